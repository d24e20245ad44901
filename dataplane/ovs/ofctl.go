package ovs

import (
	"bytes"
	"context"
	"fmt"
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
	ofctlProgram = "ovs-ofctl"
	// timeout limits each run of a program, and each read or write of the switch's database.
	timeout = 10 * time.Second
	// runDir is where distributions have the sockets of Open vSwitch, and where deployers mount them.
	runDir = "/run/openvswitch"
)

// Lists of OpenFlow versions, for the flag -O. A bridge may allow only some versions.
const (
	oldVersions = "OpenFlow10,OpenFlow11,OpenFlow12"
	// bundleVersions have bundles, which apply several changes atomically, and meters.
	bundleVersions = "OpenFlow13,OpenFlow14,OpenFlow15"
	allVersions    = oldVersions + "," + bundleVersions
)

// ofctl runs ovs-ofctl with some OpenFlow versions, and returns its output.
func ofctl(ctx context.Context, versions, input string, args ...string) (string, error) {
	args = append([]string{"-O", versions}, args...)
	return command.Run(ctx, timeout, input, ofctlProgram, args...)
}

// ofctlTarget returns the argument by which ovs-ofctl finds a bridge. That is the bridge's
// socket in runDir if it exists. Given only the name, ovs-ofctl looks where it was built to look.
func ofctlTarget(bridge state.Device) string {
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

func readFlows(ctx context.Context, bridge state.Device) (bridgeFlows, error) {
	dump, err := ofctl(ctx, allVersions, "", "--no-names", "--no-stats", "dump-flows", ofctlTarget(bridge))
	if err != nil {
		return bridgeFlows{}, err
	}
	return bridgeFlows{table: parseTable(bridge, dump), barrier: parseBarrier(dump)}, nil
}

// readFlowsIfExists returns no flows for a bridge that does not exist.
func readFlowsIfExists(ctx context.Context, bridge state.Device) (bridgeFlows, error) {
	flows, err := readFlows(ctx, bridge)
	if err != nil && !strings.Contains(err.Error(), "is not a bridge or a socket") {
		return bridgeFlows{}, fmt.Errorf("read: %w", err)
	}
	return flows, nil
}

// writeFlows runs the commands as one bundle, so all or none take effect. On a bridge that
// allows no OpenFlow version with bundles, it runs them one by one.
func writeFlows(ctx context.Context, bridge state.Device, commands []string) error {
	input := strings.Join(commands, "")
	_, err := ofctl(ctx, bundleVersions, input, "--no-names", "--bundle", "add-flows", ofctlTarget(bridge), "-")
	if err != nil && strings.Contains(err.Error(), "version negotiation failed") {
		_, err = ofctl(ctx, oldVersions, input, "--no-names", "add-flows", ofctlTarget(bridge), "-")
	}
	return err
}

// monitorFlows calls changed whenever the flows of a bridge may have changed, until ctx ends.
// While the bridge cannot be monitored, it calls changed about once a second, so the caller polls.
func monitorFlows(ctx context.Context, bridge state.Device, changed func()) {
	const (
		firstDelay = 100 * time.Millisecond
		lastDelay  = time.Second
	)
	delays := task.Backoff(firstDelay, lastDelay)
	for {
		started := time.Now()
		// Before OVS 3.0, only OpenFlow 1.0 has flow monitors. But a bridge may forbid that version.
		runMonitor(ctx, bridge, "OpenFlow10", changed)
		runMonitor(ctx, bridge, allVersions, changed)
		if ctx.Err() != nil {
			return
		}

		changed()
		if time.Since(started) > lastDelay {
			delays.Reset()
		}
		slept := task.Sleep(ctx, delays.NextBackOff())
		if !slept {
			return
		}
	}
}

// runMonitor runs "ovs-ofctl monitor" until ovs-vswitchd goes away or refuses the monitor.
func runMonitor(ctx context.Context, bridge state.Device, versions string, changed func()) {
	// The kernel sends the parent-death signal when the thread that started the child ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	// "watch:" first lists all flows. That output causes a read, after which no change can be missed.
	cmd := exec.CommandContext(ctx, ofctlProgram,
		"-O", versions, "--no-names", "--unixctl=none", "monitor", ofctlTarget(bridge), "watch:")
	output := &monitorOutput{changed: changed, refused: cancel}
	cmd.Stdout = output
	cmd.Stderr = output
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cmd.WaitDelay = time.Second
	_ = cmd.Run() // The read that follows reports why the bridge cannot be reached.
}

// monitorOutput takes the output of "ovs-ofctl monitor". Any output counts as a change.
type monitorOutput struct {
	changed func()
	// refused is called on an OpenFlow error, which ovs-ofctl only prints before it waits for ever.
	refused func()
}

func (o *monitorOutput) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte("OFPT_ERROR")) {
		o.refused()
	}
	o.changed()
	return len(p), nil
}
