package kernel

import (
	"fmt"
	"regexp"

	"ovn-bgp-agent/dataplane/state"
)

// This file decides which of the devices of VNIs are the agent's. Operators give the devices of their
// own VNIs the same names as the agent does, so a name like vrf-100 proves nothing.

// findEVPNDevices finds the devices that have the agent's alias, and those of the Python agent. That
// agent marks nothing, so its VNIs are recognised by the device that attaches them to Open vSwitch.
func (o *ownership) findEVPNDevices() {
	for name, l := range o.have.links {
		if l.hasEVPNAlias {
			o.evpnDevices[name] = true
			continue
		}
		vni := state.VNI(o.have.links[l.Master].Table)
		isInVRFOfVNI := vni != 0 && l.Master == vni.VRF()
		if isInVRFOfVNI && isNamedAsOVSAttachment(l, vni) {
			o.evpnDevices[name] = true
			o.addPythonAgentsVNI(vni)
		}
	}
}

// addPythonAgentsVNI takes a VNI's VRF for the agent's, and each of its other devices that is in
// its usual place.
func (o *ownership) addPythonAgentsVNI(vni state.VNI) {
	links := o.have.links
	o.evpnDevices[vni.VRF()] = true

	if links[vni.Bridge()].Master == vni.VRF() && links[vni.VXLAN()].Master == vni.Bridge() {
		o.evpnDevices[vni.Bridge()] = true
		o.evpnDevices[vni.VXLAN()] = true
	}
	dummy := links[vni.Dummy()]
	if dummy.Kind == state.KindDummy && dummy.Master == vni.VRF() {
		o.evpnDevices[vni.Dummy()] = true
	}
}

// vethOfNetwork matches the name that the Northbound driver gives a veth: "vrf", and the start of the
// UUID of the network's localnet port.
var vethOfNetwork = regexp.MustCompile(`^vrf[0-9a-f]{8}-[0-9a-f]{2}$`)

// isNamedAsOVSAttachment reports whether a device has the kind and the name with which an agent
// attaches a VNI's VRF to Open vSwitch.
func isNamedAsOVSAttachment(l link, vni state.VNI) bool {
	name := string(l.Name)
	switch l.Kind {
	case state.KindVeth:
		return vethOfNetwork.MatchString(name) || name == fmt.Sprint("veth-vrf-", vni)
	case state.KindOVS:
		return name == fmt.Sprint("vlan-", vni)
	}
	return false
}

// isOVSAttachment reports whether a device is the agent's, and attaches a VRF to Open vSwitch. The
// addresses, routes and neighbours on such a device are the agent's too.
func (o *ownership) isOVSAttachment(device state.Device) bool {
	if !o.evpnDevices[device] {
		return false
	}
	switch o.have.links[device].Kind {
	case state.KindVRF, state.KindBridge, state.KindVXLAN, state.KindDummy:
		return false
	}
	return true
}

// ownsEVPNRoute reports whether r is one of the agent's routes from a VRF to Open vSwitch.
func (o *ownership) ownsEVPNRoute(r route) bool {
	return r.plain && r.To.Bits() > 0 && o.isOVSAttachment(r.Device)
}

// ownsEVPNAddress reports whether a is an address that the agent has FRR announce in a VNI.
func (o *ownership) ownsEVPNAddress(a state.Address) bool {
	isOnOurDummy := o.evpnDevices[a.Device] && o.have.links[a.Device].Kind == state.KindDummy
	return isOnOurDummy && a.Prefix.IsSingleIP()
}
