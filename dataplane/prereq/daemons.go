package prereq

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/task"
)

// This file checks ovs-vswitchd and ovn-controller. Without them, established traffic may flow on for a while,
// but no new port or flow is set up.

var (
	aboutSwitch     = subject{"ovs-vswitchd", state.CauseVSwitchd}
	aboutController = subject{"ovn-controller", state.CauseController}
)

// The directories of the control sockets. Some distributions have that of ovn-controller with those of OVS.
const (
	ovsRunDir = "/run/openvswitch"
	ovnRunDir = "/run/ovn"
)

// A failure is reported only after so many more ticks, which leaves time for a restart or a reconnection.
const (
	restartRetries   = 3
	reconnectRetries = 5
)

// confirm repeats a probe once a tick for as long as it fails, up to the number of retries that it asks for.
func confirm(ctx context.Context, probe func() (_ state.Finding, retries int)) []state.Finding {
	for waited := 0; ; waited++ {
		finding, retries := probe()
		if !isFailure(finding) || waited >= retries || !task.Sleep(ctx, tick) {
			return []state.Finding{finding}
		}
	}
}

// A survey is what the control sockets of one program have said.
type survey struct {
	// answers holds those of each process that has answered.
	answers [][]string
	// silent is set if a process does not answer, and abandoned if a socket has no process.
	silent, abandoned bool
}

// askAll sends some commands to each process of a program that has a control socket in one of dirs.
func askAll(ctx context.Context, program string, dirs []string, commands ...string) (s survey) {
	var sockets []os.FileInfo
	for _, dir := range dirs {
		paths, _ := filepath.Glob(filepath.Join(dir, program+".*ctl")) // It fails only for a bad pattern.
		for _, path := range paths {
			// Both directories may be mounts of the same one.
			socket, err := os.Stat(path)
			if err != nil || slices.ContainsFunc(sockets, func(o os.FileInfo) bool { return os.SameFile(socket, o) }) {
				continue
			}
			sockets = append(sockets, socket)

			answers, err := ask(ctx, path, commands...)
			if err == nil {
				s.answers = append(s.answers, answers)
			}
			s.silent = s.silent || errors.Is(err, errSilent)
			s.abandoned = s.abandoned || errors.Is(err, errNobodyListens)
		}
	}
	return s
}

func checkSwitch(ctx context.Context, needs Needs) []state.Finding {
	if len(needs.Controllers) == 0 {
		return nil
	}
	return confirm(ctx, func() (state.Finding, int) {
		return judgeSwitch(askAll(ctx, aboutSwitch.name, []string{ovsRunDir}, "version"), readSockets)
	})
}

func judgeSwitch(s survey, readSockets func() socketList) (_ state.Finding, retries int) {
	const consequence = ", so no new flow is set up"
	switch {
	case s.silent:
		return aboutSwitch.failure("it does not answer"+consequence, "see its log, and restart Open vSwitch"), 0
	case len(s.answers) > 0:
		return aboutSwitch.ok("it answers"), 0
	}

	// ovs-vswitchd has a socket for each bridge, and is in the network namespace of their devices.
	sockets := readSockets()
	if !sockets.known || slices.ContainsFunc(sockets.listening, isBridgeSocket) {
		return aboutSwitch.warning("the agent cannot see its control socket, and so cannot tell whether it works",
			"give the agent access to "+ovsRunDir), 0
	}
	return aboutSwitch.failure("it is not running"+consequence, "start Open vSwitch"), restartRetries
}

func isBridgeSocket(name string) bool { return strings.HasSuffix(name, ".mgmt") }

// controllerCheck checks the instances of ovn-controller.
type controllerCheck struct {
	// mostSeen is the largest number of them that were seen to run at once.
	mostSeen int
}

func (c *controllerCheck) run(ctx context.Context, needs Needs) []state.Finding {
	if len(needs.Controllers) == 0 {
		return nil
	}
	return confirm(ctx, func() (state.Finding, int) {
		s := askAll(ctx, aboutController.name, []string{ovnRunDir, ovsRunDir}, "connection-status", "debug/status")
		_, err := os.ReadDir(ovnRunDir)
		return c.judge(needs.Controllers, s, err == nil, readSockets)
	})
}

// judge says how the controllers are. seesRunDir is set if the agent can read the directory of their sockets.
func (c *controllerCheck) judge(
	wanted []state.Controller, s survey, seesRunDir bool, readSockets func() socketList,
) (_ state.Finding, retries int) {
	const consequence = ", so no new port is bound here"
	says := func(answer string) bool { return slices.Contains(slices.Concat(s.answers...), answer) }
	c.mostSeen = max(c.mostSeen, len(s.answers))
	switch {
	case s.silent:
		return aboutController.failure("it does not answer"+consequence, "see its log, and restart it"), 0
	case says("paused"):
		return aboutController.failure("it is paused"+consequence,
			"run ovn-appctl -t ovn-controller debug/resume"), restartRetries
	case says("not connected"):
		return aboutController.failure("it is not connected to its Southbound database"+consequence,
			"check external_ids:ovn-remote of Open vSwitch, and the controller's log"), reconnectRetries
	case len(s.answers) >= len(wanted):
		return aboutController.ok("it answers, and is connected to the Southbound database"), 0
	}

	const remedy = "give the agent access to the directory of its control socket, as " + ovnRunDir
	running := max(len(s.answers), readSockets().countControllers(wanted))
	c.mostSeen = max(c.mostSeen, running)
	if running >= len(wanted) {
		const detail = "it runs, but the agent cannot see its control socket, and so cannot tell whether it works"
		return aboutController.warning(detail, remedy), 0
	}

	// A controller that has ended in order leaves no socket, only its mark on the integration bridge.
	allHaveRun := !slices.ContainsFunc(wanted, func(c state.Controller) bool { return !c.HasRun })
	if s.abandoned || c.mostSeen > running || (allHaveRun && seesRunDir) {
		detail := "it is not running"
		if len(wanted) > 1 {
			detail = fmt.Sprintf("%d of the node's %d instances are running", running, len(wanted))
		}
		return aboutController.failure(detail+consequence, "start ovn-controller"), restartRetries
	}
	return aboutController.warning("the agent cannot see it, and so cannot tell whether it runs", remedy), 0
}

// socketList holds the file names of the unix sockets in this network namespace. The kernel lists those of other
// containers too, whose files the agent cannot open.
type socketList struct {
	// known is unset if the list cannot be read.
	known bool
	// listening holds the sockets of servers, and connected has an entry for each client of one.
	listening, connected []string
}

func readSockets() socketList {
	text, err := os.ReadFile("/proc/self/net/unix")
	if err != nil {
		return socketList{}
	}
	return parseSockets(string(text))
}

func parseSockets(text string) socketList {
	const (
		flagsField, pathField = 3, 7
		acceptsConnections    = "00010000"
	)
	list := socketList{known: true}
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		if len(fields) <= pathField {
			continue
		}
		name := filepath.Base(fields[len(fields)-1])
		if fields[flagsField] == acceptsConnections {
			list.listening = append(list.listening, name)
		} else {
			list.connected = append(list.connected, name)
		}
	}
	return list
}

// countControllers counts the controllers that show a sign of life: a control socket with the usual name, or
// an OpenFlow connection to their integration bridge.
func (l socketList) countControllers(wanted []state.Controller) int {
	var bySocket, byBridge int
	for _, name := range l.listening {
		if strings.HasPrefix(name, aboutController.name+".") {
			bySocket++
		}
	}
	for _, controller := range wanted {
		if slices.Contains(l.connected, string(controller.Bridge)+".mgmt") {
			byBridge++
		}
	}
	return max(bySocket, byBridge)
}
