package ovs

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"ovn-bgp-agent/dataplane/command"
	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/task"
)

const (
	program = "ovs-ofctl"
	timeout = 10 * time.Second
	runDir  = "/run/openvswitch"

	oldVersions    = "OpenFlow10,OpenFlow11,OpenFlow12"
	bundleVersions = "OpenFlow13,OpenFlow14,OpenFlow15"
	allVersions    = oldVersions + "," + bundleVersions
)

// target prefers the socket where deployers mount it to where ovs-ofctl was
// built to look.
func target(bridge state.Device) string {
	socket := filepath.Join(runDir, string(bridge)+".mgmt")
	if exists(socket) {
		return "unix:" + socket
	}
	return string(bridge)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func dump(ctx context.Context, bridge state.Device) (flows, error) {
	out, err := command.Run(ctx, timeout, "", program, "-O", allVersions, "--no-names", "--no-stats", "dump-flows", target(bridge))
	if err != nil {
		return flows{}, err
	}
	return flows{parseTable(bridge, out), parseMarked(out)}, nil
}

// write runs all the commands or none, unless the bridge is too old for bundles.
func write(ctx context.Context, bridge state.Device, commands []string) error {
	input := strings.Join(commands, "")
	_, err := command.Run(ctx, timeout, input, program,
		"-O", bundleVersions, "--no-names", "--bundle", "add-flows", target(bridge), "-")
	if err != nil && strings.Contains(err.Error(), "version negotiation failed") {
		_, err = command.Run(ctx, timeout, input, program,
			"-O", oldVersions, "--no-names", "add-flows", target(bridge), "-")
	}
	return err
}

func isNoBridge(err error) bool { return strings.Contains(err.Error(), "is not a bridge or a socket") }

// monitor calls changed when the flows of a bridge may have changed, until ctx
// ends. While the switch cannot be monitored, that becomes a slow poll.
func monitor(ctx context.Context, bridge state.Device, changed func()) {
	const firstDelay, lastDelay = 100 * time.Millisecond, time.Second
	for delays := task.Backoff(firstDelay, lastDelay); ; {
		started := time.Now()
		// Before OVS 3.0, only OpenFlow 1.0 has flow monitors. A bridge may forbid that version.
		for _, versions := range []string{"OpenFlow10", allVersions} {
			monitorOnce(ctx, bridge, versions, changed)
		}
		if ctx.Err() != nil {
			return
		}
		changed()
		if time.Since(started) > lastDelay {
			delays.Reset()
		}
		if !task.Sleep(ctx, delays.NextBackOff()) {
			return
		}
	}
}

// monitorOnce returns when the switch goes, or refuses. ovs-ofctl itself would print
// the refusal and wait for ever.
func monitorOnce(ctx context.Context, bridge state.Device, versions string, changed func()) {
	// The parent-death signal is tied to the thread that starts the child.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// The initial listing is the sign that no later change will be missed.
	cmd := exec.CommandContext(ctx, program,
		"-O", versions, "--no-names", "--unixctl=none", "monitor", target(bridge), "watch:")
	output := &signal{changed: changed, refused: cancel}
	cmd.Stdout, cmd.Stderr = output, output
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cmd.WaitDelay = time.Second
	_ = cmd.Run() // The dump that follows reports why the switch is away.
}

// signal is a writer that only tells what kind of thing a monitor has written.
type signal struct{ changed, refused func() }

func (s *signal) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte("OFPT_ERROR")) {
		s.refused()
	}
	s.changed()
	return len(p), nil
}
