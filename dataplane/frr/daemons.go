package frr

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	"ovn-bgp-agent/dataplane/vty"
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
			return noAnswer(daemon, err)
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

// askFunc runs one command that only reads. It is vty.Ask, or the method Ask of a vty.Client.
type askFunc func(ctx context.Context, daemon vty.Daemon, command string) (string, error)

// readConfigText returns the running configurations of the daemons, one after the other. It skips a
// daemon that is not running, except bgpd, whose absence is an error.
func readConfigText(ctx context.Context, ask askFunc, daemons []vty.Daemon) (string, error) {
	var parts []string
	for _, daemon := range daemons {
		part, err := ask(ctx, daemon, "write terminal")
		if vty.Absent(err) && daemon != vty.BGPd {
			continue
		}
		if err != nil {
			return "", noAnswer(daemon, err)
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, "\n"), nil
}

func noAnswer(daemon vty.Daemon, cause error) error {
	return fmt.Errorf("%s does not answer: %w", daemon, cause)
}

// readConfig returns the running configurations of the daemons, merged.
func readConfig(ctx context.Context, ask askFunc, daemons []vty.Daemon) (config, error) {
	text, err := readConfigText(ctx, ask, daemons)
	if err != nil {
		return nil, err
	}
	return parseConfig(text), nil
}

// readAllDaemons merges the running configurations of all daemons, but takes the agent's route maps
// from bgpd alone. Another daemon's copy would hide that a restarted bgpd has lost them.
func readAllDaemons(ctx context.Context, ask askFunc) (config, error) {
	running, err := readConfig(ctx, ask, daemonsBesideBGPd)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(running, func(l line, _ bool) bool { return agentRouteMap(l.node) != "" })

	ofBGPd, err := readConfig(ctx, ask, onlyBGPd)
	if err != nil {
		return nil, err
	}
	maps.Copy(running, ofBGPd)
	return running, nil
}
