package wiring

import (
	"fmt"
	"hash/crc32"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/vswitch"
)

// This file chooses the devices by which EVPNRouters connects VRFs to provider networks.

// attachmentKey identifies a VNI's connection to a provider network.
type attachmentKey struct {
	vni     state.VNI
	network intent.NetworkID
}

// vrfLink is the device that connects a VNI's VRF to a provider network.
type vrfLink struct {
	vpn     intent.VPN
	network intent.Network
	// link has no name until one has been chosen.
	link state.Link
}

// chooseVRFLinks returns a device for each VNI and provider network that have a router gateway in
// common. A device that is a port in OVS already keeps its name, so that none is renamed in service.
// One for which no name is free is left out.
func chooseVRFLinks(in intent.Intent, local vswitch.Snapshot) []vrfLink {
	links := neededVRFLinks(in)
	taken := map[state.Device]bool{}

	// assignNames gives each link that has no name yet its first candidate that is free and accepted.
	assignNames := func(accept func(*vrfLink, state.Link) bool) {
		for i := range links {
			l := &links[i]
			if l.link.Name != "" {
				continue
			}
			for _, candidate := range l.candidates() {
				if !taken[candidate.Name] && accept(l, candidate) {
					l.link = candidate
					taken[candidate.Name] = true
					break
				}
			}
		}
	}
	assignNames(func(l *vrfLink, candidate state.Link) bool { return l.isInOVS(candidate, local) })
	assignNames(func(*vrfLink, state.Link) bool { return true })

	return slices.DeleteFunc(links, func(l vrfLink) bool { return l.link.Name == "" })
}

// neededVRFLinks lists the links that the router gateways of an Intent need, still without names.
func neededVRFLinks(in intent.Intent) []vrfLink {
	var links []vrfLink
	seen := map[attachmentKey]bool{}
	for i := range in.Addresses {
		address := &in.Addresses[i]
		key := attachmentKey{address.VPN.VNI, address.Network}
		if address.Kind != intent.KindGateway || seen[key] {
			continue
		}
		if network, found := findNetwork(in.Networks, address.Network); found {
			seen[key] = true
			links = append(links, vrfLink{vpn: address.VPN, network: network})
		}
	}
	return links
}

// candidates lists the devices that the link could be, the preferred one first. A flat network needs
// a veth pair, and a VLAN network an internal port of OVS.
//
// The preferred name has only the VNI in it. That name may be too long for a device, and only one
// of a VNI's networks can have it. So the second name has a checksum of the VNI and the network.
func (l *vrfLink) candidates() []state.Link {
	vni := l.vpn.VNI
	number := vni.String()
	identity := fmt.Append(nil, vni, " ", l.network.ID)
	checksum := fmt.Sprintf("%08x", crc32.ChecksumIEEE(identity))
	name := func(kind, id string) state.Device { return state.Device(kind + "-" + id) }

	var links []state.Link
	if isFlat(l.network) {
		links = []state.Link{
			{VNI: vni, Kind: state.KindVeth, Name: name("veth-vrf", number), Peer: name("veth-ovs", number)},
			{VNI: vni, Kind: state.KindVeth, Name: name("veth-v", checksum), Peer: name("veth-o", checksum)},
		}
	} else {
		links = []state.Link{
			{VNI: vni, Kind: state.KindOVS, Name: name("vlan", number)},
			{VNI: vni, Kind: state.KindOVS, Name: name("vlan-v", checksum)},
		}
	}
	return slices.DeleteFunc(links, func(link state.Link) bool { return len(link.Name) > state.MaxDeviceName })
}

// isInOVS reports whether a candidate is a port of the network's bridge already, with its VLAN tag.
func (l *vrfLink) isInOVS(candidate state.Link, local vswitch.Snapshot) bool {
	bridge, _ := local.Bridge(l.network.Bridge) // A bridge that is missing has no ports.
	return slices.ContainsFunc(bridge.Ports, func(port vswitch.Port) bool {
		sameName := port.Name == string(candidate.Name) || port.Name == string(candidate.Peer)
		return sameName && port.Tag == l.network.VLAN
	})
}
