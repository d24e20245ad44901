package kernel

import (
	"maps"
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
)

// This file lists the devices and addresses in the VRF of each VNI. Package vrffilter needs them to
// keep a VNI's packets out of the host.

// VRF describes the ways from a VNI into the host, and the addresses that the host has there.
type VRF struct {
	VNI state.VNI
	// Wanted is false for a VNI that the kernel still has and the State does not.
	Wanted bool
	// Devices are the VRF itself and the agent's other devices of the VNI.
	Devices []state.Device
	// AgentAddresses are those with which the host acts as the VNI's router.
	AgentAddresses []netip.Addr
	// OperatorAddresses are those that someone else has put on a device in the VRF.
	OperatorAddresses []netip.Addr
}

// VRFs lists the VNIs that a State wants, and those that the kernel still has from an
// earlier one. The result is sorted throughout. It writes nothing.
func (k *Kernel) VRFs(want *state.State) ([]VRF, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	err := k.refresh()
	if err != nil {
		return nil, err
	}
	return describeVRFs(k.have, want), nil
}

// vrfSurvey gathers the VRFs by their names.
type vrfSurvey struct {
	have *snapshot
	want *state.State
	vrfs map[state.Device]*VRF
	// ours maps each of the agent's devices to the VRF that it is meant for.
	ours map[state.Device]*VRF
}

func describeVRFs(have *snapshot, want *state.State) []VRF {
	s := vrfSurvey{have: have, want: want, vrfs: map[state.Device]*VRF{}, ours: map[state.Device]*VRF{}}
	s.findDevices()
	s.findAddresses()

	var all []VRF
	for _, name := range slices.Sorted(maps.Keys(s.vrfs)) {
		v := s.vrfs[name]
		slices.Sort(v.Devices)
		slices.SortFunc(v.AgentAddresses, netip.Addr.Compare)
		slices.SortFunc(v.OperatorAddresses, netip.Addr.Compare)
		v.AgentAddresses = slices.Compact(v.AgentAddresses)
		v.OperatorAddresses = slices.Compact(v.OperatorAddresses)
		all = append(all, *v)
	}
	return all
}

// findDevices leaves out a device of the operator's that only has a name which the State wants.
func (s vrfSurvey) findDevices() {
	devicesOnly := &state.State{Claims: state.Claims{EVPN: true}}
	p := newPlanner(findOwnership(s.have, devicesOnly, wantedEarlier{}), devicesOnly)
	for _, l := range s.want.Links {
		if l.VNI == 0 {
			continue
		}
		p.addEVPNLink(l)
		if !p.refused[l.Name] {
			s.addDevice(l.VNI, l.Name).Wanted = true
		}
	}
	for name := range p.evpnDevices {
		vrf := s.have.links[s.have.links[name].Master]
		if vrf.Kind == state.KindBridge {
			vrf = s.have.links[vrf.Master]
		}
		vni := state.VNI(vrf.Table)
		if vni != 0 && vrf.Name == vni.VRF() && s.ours[name] == nil {
			s.addDevice(vni, vni.VRF())
			s.addDevice(vni, name)
		}
	}
}

func (s vrfSurvey) addDevice(vni state.VNI, device state.Device) *VRF {
	v := s.vrfs[vni.VRF()]
	if v == nil {
		v = &VRF{VNI: vni}
		s.vrfs[vni.VRF()] = v
	}
	if s.ours[device] == nil {
		s.ours[device] = v
		v.Devices = append(v.Devices, device)
	}
	return v
}

func (s vrfSurvey) findAddresses() {
	for _, a := range s.want.Addresses {
		v := s.ours[a.Device]
		if v != nil {
			v.AgentAddresses = append(v.AgentAddresses, a.Prefix.Addr())
		}
	}
	for a := range s.have.addresses.all() {
		s.classify(a)
	}

	// A subnet's gateway comes from a database row, and may equal an address of the
	// host. That must not open the host's address.
	hosts := set[netip.Addr]{}
	for _, a := range s.have.underlay("").Addresses {
		hosts[a.Prefix.Addr()] = true
	}
	for _, v := range s.vrfs {
		v.AgentAddresses = slices.DeleteFunc(v.AgentAddresses, func(ip netip.Addr) bool { return hosts[ip] })
	}
}

// classify decides whose an address in the kernel is. It goes by the shapes by which
// the planner decides what to remove.
func (s vrfSurvey) classify(a state.Address) {
	v := s.vrfs[a.Device]
	if v == nil {
		v = s.vrfs[s.have.links[a.Device].Master]
	}
	if v == nil {
		return
	}
	ip := a.Prefix.Addr()
	isOurs := s.ours[a.Device] != nil
	isCore := a.Device == v.VNI.VRF() || a.Device == v.VNI.Bridge() || a.Device == v.VNI.Dummy()
	switch {
	case isOurs && a.Device == v.VNI.Dummy() && a.Prefix.IsSingleIP():
		// This is a VM's address. The host has it only so that FRR announces it.
	case isOurs && !isCore && (a.Prefix.IsSingleIP() || a.Prefix == s.have.links[a.Device].mac.LinkLocal()):
		// A complete State names all of these that are to stay.
		if s.want.Partial || !v.Wanted {
			v.AgentAddresses = append(v.AgentAddresses, ip)
		}
	default:
		v.OperatorAddresses = append(v.OperatorAddresses, ip)
	}
}
