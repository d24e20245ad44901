package prereq

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"ovn-bgp-agent/dataplane/process"
	"ovn-bgp-agent/dataplane/state"
)

// This file looks for OpenStack's Python agent. That one holds no lock and marks nothing, so only the list of
// processes can show it.

var aboutPython = subject{"Python agent", state.CausePythonAgent}

const (
	pythonProgram = "ovn-bgp-agent"
	pythonPackage = "ovn_bgp_agent"
)

// youngScans is for how many scans a new process is examined each time. A process may become the Python agent
// at any time, by exec, but does so mostly at the end of a start script. An older one is examined only once in
// so many scans, which keeps a scan cheap on a host with thousands of processes.
const youngScans = 10

// pythonCheck finds the Python agent among the processes.
type pythonCheck struct {
	// ages counts the scans that have seen each process, by its ID.
	ages map[int]int
	// found holds the processes that the last scan took for the Python agent, sorted.
	found []int
}

func newPythonCheck() *pythonCheck { return &pythonCheck{} }

func (c *pythonCheck) run() []state.Finding {
	if err := c.scan(); err != nil {
		return []state.Finding{aboutPython.warning("the agent cannot look for it: "+err.Error(), "mount /proc")}
	}
	if len(c.found) == 0 {
		return []state.Finding{aboutPython.ok("it is not among the processes that are visible here")}
	}
	detail := fmt.Sprintf("it runs in this network namespace as process %d, and two agents undo each other's work",
		c.found[0])
	return []state.Finding{aboutPython.failure(detail, "stop it, and disable its service or container")}
}

func (c *pythonCheck) scan() error {
	proc, err := os.Open("/proc")
	if err != nil {
		return err
	}
	defer proc.Close()
	names, err := proc.Readdirnames(-1)
	if err != nil {
		return err
	}

	ages := make(map[int]int, len(c.ages))
	var found []int
	for _, name := range names {
		pid, err := strconv.Atoi(name)
		if err != nil {
			continue
		}
		age := c.ages[pid]
		ages[pid] = age + 1
		due := age < youngScans || (age+pid)%youngScans == 0 || slices.Contains(c.found, pid)
		if due && isPythonAgentHere(name) {
			found = append(found, pid)
		}
	}
	slices.Sort(found)
	c.ages = ages
	c.found = found
	return nil
}

// isPythonAgentHere reports whether the process with an ID is the Python agent, and is in the
// agent's network namespace. A process that ends meanwhile is not.
func isPythonAgentHere(pid string) bool {
	dir := "/proc/" + pid
	// The name comes first, since reading the arguments has to wait for a process that is short of memory.
	name, _ := os.ReadFile(dir + "/comm")
	if !isInterpreter(string(name)) && !strings.HasPrefix(string(name), pythonProgram) {
		return false
	}
	arguments, _ := os.ReadFile(dir + "/cmdline")
	return runsPythonAgent(strings.Split(string(arguments), "\x00")) && process.SharesNetwork(os.DirFS("/proc"), pid)
}

func isInterpreter(name string) bool {
	return strings.HasPrefix(strings.TrimPrefix(name, "platform-"), "python")
}

// runsPythonAgent reports whether a command line is that of the Python agent. What counts is the script, the
// module or the code that the interpreter runs, and not any later argument.
func runsPythonAgent(argv []string) bool {
	// One of the backends of oslo.service replaces the command line by a title.
	if strings.HasPrefix(argv[0], pythonProgram+":") {
		return true
	}
	if !isInterpreter(filepath.Base(argv[0])) {
		return false
	}

	for i := 1; i < len(argv); i++ {
		argument := argv[i]
		if !strings.HasPrefix(argument, "-") {
			isItsModule := strings.HasSuffix(argument, pythonPackage+"/cmd/agent.py")
			return filepath.Base(argument) == pythonProgram || isItsModule
		}

		// Of the interpreter's short options, only these take a value. It is the rest of the argument, or the next.
		at := strings.IndexAny(argument, "cmWX")
		if at < 0 || strings.HasPrefix(argument, "--") {
			continue
		}
		value := argument[at+1:]
		if value == "" && i+1 < len(argv) {
			i++
			value = argv[i]
		}
		if argument[at] == 'c' || argument[at] == 'm' {
			return strings.Contains(value, pythonPackage+".cmd.agent")
		}
	}
	return false
}
