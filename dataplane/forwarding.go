package dataplane

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

// forwarding is the state of a sysctl that the operator must have turned on.
type forwarding struct {
	name string
	on   bool
	err  error
	// needed is set if an announced prefix depends on it.
	needed bool
}

// readForwarding lists the sysctls that a State relies on, and does not set itself.
func readForwarding(host reader, want *state.State, announced iter.Seq[state.VPNPrefix]) (all []forwarding) {
	turnsItOn := slices.Contains(want.Sysctls, state.Sysctl{Device: state.AllDevices, Switch: state.Forward4})
	if turnsItOn || !want.Claims.Underlay {
		return nil
	}
	read := func(f state.Family, device state.Device) forwarding {
		s := forwarding{name: fmt.Sprintf("net.%s.conf.%s.forwarding", f, strings.ReplaceAll(string(device), ".", "/"))}
		if s.on, s.err = host.Forwards(f, device); !s.on {
			s.needed = needs(f, announced)
		}
		return s
	}
	for _, f := range []state.Family{state.IPv4, state.IPv6} {
		if s := read(f, state.AllDevices); s.needed || !errors.Is(s.err, fs.ErrNotExist) {
			all = append(all, s)
		}
	}
	// IPv4 goes by the setting of the device at which a packet arrives.
	for _, b := range want.Bridges {
		if s := read(state.IPv4, b.Name); !s.on && s.err == nil && len(all) > 0 && all[0].on && !want.Claims.EVPN {
			all = append(all, s)
		}
	}
	return all
}

// needs expects IPv4 of a node that announces nothing yet.
func needs(f state.Family, announced iter.Seq[state.VPNPrefix]) bool {
	none := true
	for p := range announced {
		if none = false; state.FamilyOf(p.Prefix.Addr()) == f {
			return true
		}
	}
	return none && f == state.IPv4
}

func (s forwarding) problem() string {
	if s.err != nil {
		return s.err.Error()
	}
	return s.name + " is off, so no VM is reachable"
}

func (s forwarding) remedy() string {
	return fmt.Sprintf("run sysctl -w %s=1, and keep it in /etc/sysctl.d", s.name)
}

// checkForwarding only reports: the setting holds for the whole host, and is the operator's.
func (p *pass) checkForwarding() {
	if p.want.Partial {
		return
	}
	for _, s := range readForwarding(p.reader, p.want, maps.Keys(p.announced)) {
		if s.needed {
			p.fail(state.Fault{Object: "forwarding", Cause: s.problem() + "; " + s.remedy()})
		}
	}
}
