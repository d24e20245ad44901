package frr

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"time"

	"ovn-bgp-agent/dataplane/vty"
	"ovn-bgp-agent/pkg/task"
)

// daemons are those that have a part in the agent's lines. bgpd comes last, as it
// names what the others define.
var (
	daemons           = []vty.Daemon{vty.Mgmtd, vty.Zebra, vty.BGPd}
	daemonsBesideBGPd = []vty.Daemon{vty.Mgmtd, vty.Zebra}
	onlyBGPd          = []vty.Daemon{vty.BGPd}
)

// visit calls fn for each of some daemons that runs. bgpd must.
func visit(ctx context.Context, some []vty.Daemon, fn func(vty.Daemon, *vty.Session) error) error {
	for _, d := range some {
		s, err := vty.Dial(ctx, d)
		if d != vty.BGPd && vty.Absent(err) {
			continue
		}
		if err != nil {
			return fmt.Errorf("%s does not answer: %w", d, err)
		}
		err = fn(d, s)
		if s.Close(); err != nil {
			return err
		}
	}
	return nil
}

// show asks bgpd.
func show[T any](ctx context.Context, query string) (T, error) {
	var reply T
	out, err := vty.Ask(ctx, vty.BGPd, query)
	if err != nil {
		return reply, err
	}
	if err := json.Unmarshal([]byte(out), &reply); err != nil {
		return reply, fmt.Errorf("read the answer to %q: %w", query, err)
	}
	return reply, nil
}

// runningConfig is that of bgpd.
func runningConfig(ctx context.Context) (config, error) {
	return readConfig(ctx, onlyBGPd)
}

// readConfig merges the running configurations of some daemons.
func readConfig(ctx context.Context, some []vty.Daemon) (config, error) {
	var text string
	err := visit(ctx, some, func(_ vty.Daemon, s *vty.Session) error {
		part, err := s.Run("write terminal")
		text += part + "\n"
		return err
	})
	return parseConfig(text), err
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

// watchDaemon calls changed whenever bgpd goes or comes, until ctx ends. It
// holds a silent connection, since a socket file is no proof of life.
func watchDaemon(ctx context.Context, changed func()) {
	const redial = 200 * time.Millisecond
	var dialer net.Dialer
	for {
		if conn, err := dialer.DialContext(ctx, "unix", vty.BGPd.Socket()); err == nil {
			changed()
			stop := context.AfterFunc(ctx, func() { conn.Close() })
			_, _ = io.Copy(io.Discard, conn) // Any end of the connection means the same.
			stop()
			conn.Close()
			changed()
		}
		if !task.Sleep(ctx, redial) {
			return
		}
	}
}
