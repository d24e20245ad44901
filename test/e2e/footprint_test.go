//go:build lab && full

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"ovn-bgp-agent/test/lab"
)

// descendants lists a process and all below it, parents first.
func descendants(pid int) []int {
	pids := []int{pid}
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		text, _ := os.ReadFile(list) // The thread may have ended.
		for field := range strings.FieldsSeq(string(text)) {
			child, _ := strconv.Atoi(field)
			pids = append(pids, descendants(child)...)
		}
	}
	return pids
}

// agentProcesses lists the processes that run the agent's own program.
func agentProcesses(a *lab.Agent) (pids []int) {
	program := func(pid int) string {
		path, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
		return path
	}
	for _, pid := range descendants(a.PID()) {
		if program(pid) == program(a.PID()) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// footprint is what all the processes of an agent hold.
type footprint struct {
	// Processes includes the tools that the agent runs.
	Processes, Descriptors int
	ResidentMiB, PeakMiB   int
}

func footprintOf(a *lab.Agent) footprint {
	f := footprint{Processes: len(descendants(a.PID()))}
	for _, pid := range agentProcesses(a) {
		open, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
		f.Descriptors += len(open)
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		f.ResidentMiB += int(numberAfter(string(status), "VmRSS:")) >> 10
		f.PeakMiB += int(numberAfter(string(status), "VmHWM:")) >> 10
	}
	return f
}

// numberAfter reads the second field of the line whose first is name, or gives 0.
func numberAfter(text, name string) float64 {
	for line := range strings.Lines(text) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == name {
			number, _ := strconv.ParseFloat(fields[1], 64)
			return number
		}
	}
	return 0
}
