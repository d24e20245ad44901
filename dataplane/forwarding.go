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

// checkForwarding reports a fault if IP forwarding is off and an announced prefix needs it. It does
// not turn forwarding on, because that setting affects the whole host and is the operator's choice.
func (p *pass) checkForwarding() {
	if p.want.Partial {
		return
	}
	for _, sysctl := range readForwarding(p.reader, p.want, maps.Keys(p.announced)) {
		if sysctl.needed {
			p.addFault(state.Fault{Object: "forwarding", Cause: sysctl.problem() + "; " + sysctl.remedy()})
		}
	}
}

// forwardingSysctl is what was read of one sysctl that turns IP forwarding on.
type forwardingSysctl struct {
	name string
	on   bool
	err  error
	// needed is set if the sysctl is not on, although an announced prefix depends on it.
	needed bool
}

func (s forwardingSysctl) problem() string {
	if s.err != nil {
		return s.err.Error()
	}
	return s.name + " is off, so no VM is reachable"
}

func (s forwardingSysctl) remedy() string {
	return fmt.Sprintf("run sysctl -w %s=1, and keep it in /etc/sysctl.d", s.name)
}

// readForwarding reads the forwarding sysctls that a State relies on but does not set itself. It
// returns those of the whole host, and those of provider bridges that are off on their own.
func readForwarding(host reader, want *state.State, announced iter.Seq[state.VPNPrefix]) []forwardingSysctl {
	setByState := slices.Contains(want.Sysctls, state.Sysctl{Device: state.AllDevices, Name: state.Forward4})
	if setByState || !want.Claims.Underlay {
		return nil
	}

	var sysctls []forwardingSysctl
	for _, family := range []state.Family{state.IPv4, state.IPv6} {
		sysctl := readForwardingSysctl(host, family, state.AllDevices, announced)
		kernelLacksFamily := errors.Is(sysctl.err, fs.ErrNotExist)
		if sysctl.needed || !kernelLacksFamily {
			sysctls = append(sysctls, sysctl)
		}
	}
	hostForwards := len(sysctls) > 0 && sysctls[0].on
	if !hostForwards || want.Claims.EVPN {
		return sysctls
	}

	// For IPv4, the kernel goes by the setting of the device at which a packet arrives. That can be
	// off while the host's setting is on.
	for _, bridge := range want.Bridges {
		sysctl := readForwardingSysctl(host, state.IPv4, bridge.Name, announced)
		if !sysctl.on && sysctl.err == nil {
			sysctls = append(sysctls, sysctl)
		}
	}
	return sysctls
}

func readForwardingSysctl(
	host reader, family state.Family, device state.Device, announced iter.Seq[state.VPNPrefix],
) forwardingSysctl {
	// sysctl(8) spells a dot in a device's name as a slash.
	deviceName := strings.ReplaceAll(string(device), ".", "/")
	sysctl := forwardingSysctl{name: fmt.Sprintf("net.%s.conf.%s.forwarding", family, deviceName)}
	sysctl.on, sysctl.err = host.Forwards(family, device)
	if !sysctl.on {
		sysctl.needed = needsForwarding(family, announced)
	}
	return sysctl
}

// needsForwarding reports whether a prefix of the family is announced. A node that announces nothing
// yet is expected to need IPv4.
func needsForwarding(family state.Family, announced iter.Seq[state.VPNPrefix]) bool {
	announcesAny := false
	for prefix := range announced {
		if state.FamilyOf(prefix.Prefix.Addr()) == family {
			return true
		}
		announcesAny = true
	}
	return !announcesAny && family == state.IPv4
}
