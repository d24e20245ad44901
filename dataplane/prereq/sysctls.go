package prereq

import (
	"fmt"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

// This file checks the sysctls on which the path depends. The agent does not set them, because they affect the
// whole host and are the operator's choice.

var (
	aboutForwarding  = subject{"forwarding", state.CauseForwardingOff}
	aboutReversePath = subject{"rp_filter", state.CauseReversePath}
)

// checkForwarding checks that the kernel forwards each family. A switch that is off is only a warning while
// nothing that is announced needs it.
func (h *hostPath) checkForwarding() (findings []state.Finding) {
	// A wiring that sets the switch of the whole host sets those of its devices too.
	if slices.Contains(h.Sysctls, state.Sysctl{Device: state.AllDevices, Name: state.Forward4}) {
		return nil
	}
	if h.Carrier == Tunnels && len(h.Announced) == 0 {
		return nil // There is no device on the path yet.
	}

	for _, family := range families {
		// A node that announces nothing yet is expected to need IPv4.
		needed := h.announces(family) || (len(h.Announced) == 0 && family == state.IPv4)
		off := h.switchedOff(family, h.ingressDevices(family))
		switch {
		case len(off) == 0:
			findings = append(findings, aboutForwarding.ok(familyName(family)+" is forwarded on the whole path"))
		case needed:
			detail := describeOff(off) + ", so VMs are not reachable"
			findings = append(findings, aboutForwarding.failure(detail, turnOn(off)))
		case family == state.IPv6 && !h.hasIPv6():
		default:
			detail := describeOff(off) + ", and will be needed for the first such address"
			findings = append(findings, aboutForwarding.warning(detail, turnOn(off)))
		}
	}
	return findings
}

func (h *hostPath) hasIPv6() bool {
	return slices.ContainsFunc(h.uplinks, func(l link) bool { return l.MTU6 != 0 })
}

// ingressDevices returns the devices at which packets of a family arrive to be forwarded. If nothing of the
// family is announced, it returns those at which they would.
func (h *hostPath) ingressDevices(family state.Family) (devices []link) {
	names := h.Announced[family]
	if len(names) == 0 && h.Carrier == Routing {
		names = h.Wired
	}
	for _, name := range slices.Concat(names, h.TunnelBridges) {
		// A device that is missing is a fault of the wiring.
		if l, exists := h.linksByName[name]; exists {
			devices = append(devices, l)
		}
	}

	// The packets of a tunnel are for the host itself, and so are not forwarded from the uplinks.
	if h.Carrier == Routing {
		for _, uplink := range h.uplinks {
			if uplink.works() && !slices.Contains(devices, uplink) {
				devices = append(devices, uplink)
			}
		}
	}
	return devices
}

// switchedOff returns the names of the sysctls that keep a family from being forwarded from some devices.
func (h *hostPath) switchedOff(family state.Family, devices []link) (names []string) {
	hostForwards := h.sysctl(family, state.AllDevices, "forwarding")
	hostSwitch := []string{sysctlName(family, state.AllDevices, "forwarding")}
	if len(devices) == 0 && !hostForwards {
		return hostSwitch
	}

	for _, device := range devices {
		switch {
		case family == state.IPv4:
			// The kernel goes by the device's own switch. That of the host only sets them all at once.
			if !device.Forwards4 {
				names = append(names, sysctlName(family, device.Name, "forwarding"))
			}
		case !hostForwards && !h.sysctl(family, device.Name, "force_forwarding"):
			// IPv6 goes by the host's switch, unless Linux 6.17 or later is told otherwise for a device.
			return hostSwitch
		case !device.Forwards6 && device.MTU6 != 0 && h.proxiesNDP(device.Name):
			// The kernel answers solicitations for others only on a device that is a router's.
			names = append(names, sysctlName(family, device.Name, "forwarding"))
		}
	}
	if !hostForwards && len(names) == len(devices) {
		return hostSwitch
	}
	return names
}

func (h *hostPath) proxiesNDP(device state.Device) bool {
	return slices.Contains(h.Sysctls, state.Sysctl{Device: device, Name: state.ProxyNDP})
}

// checkReversePath finds the uplinks on which a strict rp_filter drops all that arrives from the fabric, because
// the routes back lead through another uplink. That is only a warning, since the fabric may not use such an
// uplink either.
func (h *hostPath) checkReversePath() (findings []state.Finding) {
	const strict = 1
	if !h.announces(state.IPv4) {
		return nil
	}
	for _, uplink := range h.uplinks {
		way := exit{state.IPv4, uplink.Index}
		_, inUse := h.routes.exits[way]
		isStandby := uplink.works() && !inUse && h.routes.unusedExits[way]
		// The kernel takes the greater of the device's mode and the host's.
		if isStandby && max(uplink.RPFilter, h.hostRPFilter) == strict {
			detail := fmt.Sprintf("it is strict on %s, whose routes are not in use, so what arrives there is dropped",
				uplink.Name)
			remedy := fmt.Sprintf("run sysctl -w %s=2", sysctlName(state.IPv4, uplink.Name, "rp_filter"))
			findings = append(findings, aboutReversePath.warning(detail, remedy))
		}
	}
	return findings
}

// sysctlName returns a name as sysctl(8) spells it, with a slash for a dot in the device's name.
func sysctlName(family state.Family, device state.Device, name string) string {
	return fmt.Sprintf("net.%s.conf.%s.%s", family, strings.ReplaceAll(string(device), ".", "/"), name)
}

// maxNamedSysctls keeps a finding short on a node with many VLAN devices.
const maxNamedSysctls = 4

func describeOff(names []string) string {
	if len(names) == 1 {
		return names[0] + " is off"
	}
	return fmt.Sprintf("%s is off, like the switch of %d more of the path's devices", names[0], len(names)-1)
}

func turnOn(names []string) string {
	shown := names[:min(len(names), maxNamedSysctls)]
	return fmt.Sprintf("run sysctl -w %s=1, and keep it in /etc/sysctl.d", strings.Join(shown, "=1 "))
}
