package driver

import (
	"net/netip"
	"slices"

	"ovn-bgp-agent/pkg/ovn/intent"
)

// This file finds the ports that ovn-bridge-mappings has cut off from their provider network.
//
// Such a port makes the node not ready, so no tenant may be able to bring one about. Neutron binds a VM's
// port, and schedules a gateway, only on a chassis that maps a segment of the network. So only an operator's
// later change of the mappings can leave one of those behind. Neutron makes no such check for a trunk's
// subport or a virtual port, and so those do not count. Nor does it for a floating IP. Those are listed all the
// same, and package reconcile decides which of them count.

// UnmappedSwitches holds the provider networks of which a chassis maps no segment. It has the physical
// network of each, by switch key.
type UnmappedSwitches map[string]intent.Physnet

// FindUnmappedSwitches picks those networks from the segments of the operator's networks. bridged holds the
// keys of the switches that have any segment, even a private one, that the chassis maps.
func FindUnmappedSwitches(segments []Segment, mappings []intent.Mapping, bridged map[string]bool) UnmappedSwitches {
	var unmapped UnmappedSwitches
	for _, segment := range segments {
		isItsPhysnet := func(m intent.Mapping) bool { return m.Physnet == segment.Physnet }
		if segment.Physnet == "" || slices.ContainsFunc(mappings, isItsPhysnet) {
			continue
		}
		if bridged[segment.SwitchKey] || unmapped[segment.SwitchKey] != "" {
			continue
		}
		if unmapped == nil {
			unmapped = UnmappedSwitches{}
		}
		unmapped[segment.SwitchKey] = segment.Physnet
	}
	return unmapped
}

// AppendWorkload appends a workload of this chassis to a list, if it is a VM's own port that is up on one of
// the switches.
func (u UnmappedSwitches) AppendWorkload(
	list []intent.UnmappedPort, switchKey string, port *Port,
) []intent.UnmappedPort {
	boundByNeutron := port.Parent == "" && port.Virtual == nil
	if !boundByNeutron || !port.Up || port.Disabled {
		return list
	}
	return u.Append(list, switchKey, &port.Row)
}

// Append appends a port of this chassis to a list, if it is on one of the switches.
func (u UnmappedSwitches) Append(list []intent.UnmappedPort, switchKey string, port *Row) []intent.UnmappedPort {
	physnet, isUnmapped := u[switchKey]
	if !isUnmapped || port.Fault != "" {
		return list
	}
	return append(list, intent.UnmappedPort{Name: port.Name, Physnet: physnet})
}

// AppendFloatingIP appends a distributed floating IP of a workload of this chassis to a list, if the workload is
// up and the address is on one of the switches.
func (u UnmappedSwitches) AppendFloatingIP(
	list []intent.UnmappedPort, switchKey string, ip netip.Addr, port *Port,
) []intent.UnmappedPort {
	physnet, isUnmapped := u[switchKey]
	if !isUnmapped || !ip.IsValid() || !port.Up || port.Disabled {
		return list
	}
	return append(list, intent.UnmappedPort{Name: port.Name, FloatingIP: ip, Physnet: physnet})
}
