package kernel

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"ovn-bgp-agent/dataplane/state"
)

// This file plans the devices outside EVPN: provider bridges, their VLAN devices, and bgp_nic with
// its VRF.

// addLinks plans to create or correct every wanted device.
func (p *planner) addLinks() {
	for _, bridge := range p.want.Bridges {
		// Open vSwitch creates a bridge's device, so the agent only brings it up.
		got, exists := p.have.links[bridge.Name]
		if exists && !got.up {
			p.plan.Links = append(p.plan.Links, Step{Op: state.Update, Object: state.Link{Name: bridge.Name}})
		}
	}
	for _, want := range p.want.Links {
		if want.VNI == 0 {
			p.addLink(want)
		} else {
			p.addEVPNLink(want)
		}
	}
}

// addLink plans the write for a device outside EVPN, if it needs one.
func (p *planner) addLink(want state.Link) {
	got, exists := p.have.links[want.Name]
	if !exists {
		p.plan.Links = append(p.plan.Links, Step{Op: state.Add, Object: want})
		return
	}

	// The agent's own VLAN device follows its parent. One that an operator has made and uses keeps
	// its settings.
	isVLAN := want.Kind == state.KindVLAN && got.Kind == state.KindVLAN
	isOwnVLAN := isVLAN && (got.hasAgentAlias || !p.isUsedByOthers(want.Name))
	if isOwnVLAN {
		parent := p.have.links[want.Parent]
		want.MTU = parent.MTU
		want.MAC = parent.mac
	}

	isSameDevice := got.Kind == want.Kind && got.Parent == want.Parent && got.VLAN == want.VLAN
	hasMaster := want.Master == "" || got.Master == want.Master
	step := Step{Op: state.Update, Object: want}
	switch {
	case !isSameDevice && !want.AnyKind:
		step.Refused = fmt.Errorf("the name is taken by a device that is not VLAN %d of %s", want.VLAN, want.Parent)
	case got.QinQ != want.QinQ && !isOwnVLAN:
		step.Refused = errors.New("the name is taken by a VLAN device with another tag protocol")
	case got.QinQ != want.QinQ:
		step.recreate = true // The kernel cannot change a device's tag protocol.
	case got.up && hasMaster && got.hasMTUAndMACOf(want):
		return
	}
	p.plan.Links = append(p.plan.Links, step)
}

// hasMTUAndMACOf reports whether a device has the wanted MTU and MAC, as far as those are set.
func (got link) hasMTUAndMACOf(want state.Link) bool {
	hasMTU := want.MTU == 0 || got.MTU == want.MTU
	hasMAC := want.MAC.IsZero() || got.mac == want.MAC
	return hasMTU && hasMAC
}

// releaseBridgeDevices plans to delete the VLAN devices that are no longer wanted. Bridges stay, as
// do the VLAN devices that an operator uses. Those only lose the agent's sysctls and addresses.
func (p *planner) releaseBridgeDevices() {
	wanted := set[state.Device]{}
	for _, bridge := range p.want.Bridges {
		wanted[bridge.Name] = true
	}
	for _, l := range p.want.Links {
		wanted[l.Name] = true
	}
	wantedSysctls := setOf(p.want.Sysctls)

	deleted := set[state.Device]{}
	for _, device := range slices.Sorted(maps.Keys(p.bridgeOfDevice)) {
		got, exists := p.have.links[device]
		switch {
		case !exists:
			continue
		case wanted[device]:
			// A bridge may still be wanted for its VLANs, and yet have lost its flat network.
		case got.Kind != state.KindVLAN:
			p.plan.FormerBridges = append(p.plan.FormerBridges, device)
		case !p.isUsedByOthers(device):
			deleted[device] = true
			p.plan.Release = append(p.plan.Release, removal(got.Link))
			continue
		}
		p.releaseProxySysctls(device, wantedSysctls)
	}
	p.releaseARPAndNDPAddresses(wanted, deleted)
}

// releaseProxySysctls plans to turn off the proxy sysctls of a device that are not wanted. They are
// taken for the agent's only if the device also has one of the agent's addresses.
func (p *planner) releaseProxySysctls(device state.Device, wanted set[state.Sysctl]) {
	for _, name := range []state.SysctlName{state.ProxyARP, state.ProxyNDP} {
		sysctl := state.Sysctl{Device: device, Name: name}
		if p.have.sysctls[sysctl] && !wanted[sysctl] && p.have.hasARPOrNDPAddress(device) {
			p.plan.Release = append(p.plan.Release, removal(sysctl))
		}
	}
}

// releaseARPAndNDPAddresses plans to remove the ARP and NDP addresses that are not wanted, from the
// devices that stay.
func (p *planner) releaseARPAndNDPAddresses(wantedDevices, deletedDevices set[state.Device]) {
	var steps []Step
	for a, layout := range p.arpAndNDP {
		isSurplus := p.have.addresses.has(a) && !p.have.addresses.isWanted(a)
		deviceStays := p.bridgeOfDevice[a.Device] != "" && !deletedDevices[a.Device]
		// An old Python agent's addresses are left for as long as their device is in use.
		isTolerated := layout == oldPythonLayout && wantedDevices[a.Device]
		if isSurplus && deviceStays && !isTolerated {
			steps = append(steps, removal(a))
		}
	}
	// Sorting puts each IPv4 address before the IPv6 address that shows it to be the agent's.
	p.plan.Release = append(p.plan.Release, sortByText(steps)...)
}
