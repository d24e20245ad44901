package frr

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"strings"
	"time"

	"ovn-bgp-agent/dataplane/vty"
	"ovn-bgp-agent/pkg/task"
)

// This file reads from FRR's daemons.

var (
	// allDaemons are the daemons that may hold lines of the agent's. bgpd comes last, because its lines
	// refer to what the others define.
	allDaemons        = []vty.Daemon{vty.Mgmtd, vty.Zebra, vty.BGPd}
	daemonsBesideBGPd = []vty.Daemon{vty.Mgmtd, vty.Zebra}
	onlyBGPd          = []vty.Daemon{vty.BGPd}
)

// forEachDaemon calls fn with a session to each of the daemons, and stops at the first error. It skips
// a daemon that is not running, except bgpd, whose absence is an error.
func forEachDaemon(ctx context.Context, daemons []vty.Daemon, fn func(vty.Daemon, *vty.Session) error) error {
	for _, daemon := range daemons {
		session, err := vty.Dial(ctx, daemon)
		if daemon != vty.BGPd && vty.Absent(err) {
			continue
		}
		if err != nil {
			return fmt.Errorf("%s does not answer: %w", daemon, err)
		}
		err = fn(daemon, session)
		session.Close()
		if err != nil {
			return err
		}
	}
	return nil
}

// show runs a "show ... json" command in bgpd, and decodes the reply.
func show[T any](ctx context.Context, command string) (T, error) {
	var reply T
	out, err := vty.Ask(ctx, vty.BGPd, command)
	if err != nil {
		return reply, err
	}
	if err := json.Unmarshal([]byte(out), &reply); err != nil {
		return reply, fmt.Errorf("read the answer to %q: %w", command, err)
	}
	return reply, nil
}

// readConfig returns the running configurations of the daemons, merged.
func readConfig(ctx context.Context, daemons []vty.Daemon) (config, error) {
	var parts []string
	err := forEachDaemon(ctx, daemons, func(_ vty.Daemon, session *vty.Session) error {
		part, err := session.Run("write terminal")
		parts = append(parts, part)
		return err
	})
	if err != nil {
		return nil, err
	}
	return parseConfig(strings.Join(parts, "\n")), nil
}

// readAllDaemons merges the running configurations of all daemons, but takes the agent's route maps
// from bgpd alone. Another daemon's copy would hide that a restarted bgpd has lost them.
func readAllDaemons(ctx context.Context) (config, error) {
	running, err := readConfig(ctx, daemonsBesideBGPd)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(running, func(l line, _ bool) bool { return agentRouteMap(l.node) != "" })

	ofBGPd, err := readConfig(ctx, onlyBGPd)
	if err != nil {
		return nil, err
	}
	maps.Copy(running, ofBGPd)
	return running, nil
}

// watchBGPd calls changed whenever bgpd starts or stops, until ctx ends. It holds an idle connection
// to bgpd, because the socket's file stays when bgpd dies.
func watchBGPd(ctx context.Context, changed func()) {
	const redialInterval = 200 * time.Millisecond
	var dialer net.Dialer
	for {
		conn, err := dialer.DialContext(ctx, "unix", vty.BGPd.Socket())
		if err == nil {
			changed()
			waitUntilClosed(ctx, conn)
			changed()
		}
		if !task.Sleep(ctx, redialInterval) {
			return
		}
	}
}

// waitUntilClosed closes conn once the other end has closed it, or ctx has ended.
func waitUntilClosed(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	detach := context.AfterFunc(ctx, func() { conn.Close() })
	defer detach()
	_, _ = io.Copy(io.Discard, conn) // It does not matter how the connection ends.
}
