package driver

import (
	"cmp"
	"net/netip"
	"sync"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// This file says which missing rows hold back the change of an address or a subnet (hold.go).
//
// A new prefix waits for the rows that its driver has required for it. A prefix that the draft lacks waits for
// the rows that could bring it back. If another port or router takes over the same IP, that counts as a new prefix.

// Departures may be implemented by Tables whose rows can prove that a floating IP has left the chassis. Without
// such proof, it is withdrawn only when no missing row could show that it has moved within the chassis.
type Departures interface {
	// Departed returns a test for the floating IPs of the last Intent that Decide no longer exposes.
	// The Builder is discarded afterwards.
	Departed(*Builder, intent.Chassis, intent.Policy) func(*intent.Address) bool
}

// prefixRules holds what the rules have in common during one merge.
type prefixRules struct {
	*merger
	// ofNetworks and ofAnyClause are the same for every prefix.
	ofNetworks, ofAnyClause obstacle
	// heldNetworks holds the networks of the draft that are not in the Intent yet.
	heldNetworks map[intent.NetworkID]bool
	// heldSubnets holds the subnets whose change is held back.
	heldSubnets map[state.VPNPrefix]bool

	// Only a removal needs these, so they are worked out at their first use.
	gateways       func() gatewayIndex
	subnetNetworks func() map[state.VPNPrefix]intent.NeutronNetwork
}

func (m *merger) newPrefixRules() prefixRules {
	r := prefixRules{
		merger:         m,
		ofNetworks:     m.missing.ofNetworks(),
		ofAnyClause:    obstacle{oldest: m.missing.oldest},
		heldNetworks:   map[intent.NetworkID]bool{},
		heldSubnets:    map[state.VPNPrefix]bool{},
		gateways:       sync.OnceValue(m.indexGateways),
		subnetNetworks: sync.OnceValue(m.indexSubnetNetworks),
	}
	for i := range m.draft.Networks {
		id := m.draft.Networks[i].ID
		if findNetwork(m.out.Networks, id) == nil {
			r.heldNetworks[id] = true
		}
	}
	return r
}

// gatewayIndex leads from a prefix of the last Intent to the gateway that serves it.
type gatewayIndex struct {
	// byIP and byMAC hold the rows of the gateways in the last Intent.
	byIP  map[state.VPNPrefix]string
	byMAC map[state.MAC]string
	// inDraft holds the MACs of the gateways in the draft. A gateway keeps its MAC if its row is replaced.
	inDraft map[state.MAC]bool
}

func (m *merger) indexGateways() gatewayIndex {
	x := gatewayIndex{
		byIP:    map[state.VPNPrefix]string{},
		byMAC:   map[state.MAC]string{},
		inDraft: map[state.MAC]bool{},
	}
	for i := range m.last.Addresses {
		if a := &m.last.Addresses[i]; a.Kind == intent.KindGateway {
			x.byIP[a.VPNPrefix()] = a.Origin.Row
			x.byMAC[a.MAC] = a.Origin.Row
		}
	}
	for i := range m.draft.Addresses {
		if a := &m.draft.Addresses[i]; a.Kind == intent.KindGateway {
			x.inDraft[a.MAC] = true
		}
	}
	return x
}

// indexSubnetNetworks returns the tenant network of each subnet of the draft.
func (m *merger) indexSubnetNetworks() map[state.VPNPrefix]intent.NeutronNetwork {
	networks := make(map[state.VPNPrefix]intent.NeutronNetwork, len(m.draft.Subnets))
	for i := range m.draft.Subnets {
		networks[subnetPrefix(&m.draft.Subnets[i])] = m.draft.Subnets[i].Neutron
	}
	return networks
}

// toSetPrefix returns the obstacles that subnets and addresses have in common.
func (r prefixRules) toSetPrefix(row string, ip netip.Addr, network intent.NetworkID) obstacle {
	return r.missing.ofRow(row, ip).and(r.ofNetworks).and(obstacleIf(r.heldNetworks[network]))
}

func (r prefixRules) toSetSubnet(old, next *intent.Subnet) obstacle {
	o := r.toSetPrefix(next.Origin.Row, netip.Addr{}, next.Network)
	if old != nil && (old.Network != next.Network || old.Neutron != next.Neutron) {
		return o.and(r.toRemoveSubnet(old)) // The old claim may have lost only for lack of a row.
	}
	return o
}

func (r prefixRules) toSetAddress(old, next *intent.Address) obstacle {
	o := r.toSetPrefix(next.Origin.Row, next.IP, next.Network)
	if next.TenantSubnet.IsValid() {
		o = o.and(obstacleIf(r.heldSubnets[subnetOf(next)]))
	}
	if old != nil && (old.Network != next.Network || old.Neutron != next.Neutron) {
		return o.and(r.toRemoveAddress(old))
	}
	return o
}

// lacksRowsOf returns obstacleToAll while any clause of an owner is unanswered.
func (r prefixRules) lacksRowsOf(owner Owner) obstacle {
	return obstacleIf(r.missing.owners[owner] != nil)
}

// toRemoveGateway returns the obstacle to removing a gateway or a subnet behind it. The row is "" if the
// gateway is not known.
func (r prefixRules) toRemoveGateway(row string) obstacle {
	// Until the backlog has ended, the driver may not even have come to the gateway's router yet.
	if row == "" || r.backlogEnd == 0 {
		return r.ofAnyClause
	}
	ofRouter := obstacle{oldest: r.missing.ofRow(row, netip.Addr{}).oldest}
	return r.ofNetworks.and(r.lacksRowsOf(Owner(row))).and(ofRouter)
}

func (r prefixRules) toRemoveSubnet(old *intent.Subnet) obstacle {
	nextHop := state.VPNPrefix{VNI: old.VPN.VNI, Prefix: state.HostPrefix(old.Gateway.Addr())}
	return r.toRemoveGateway(r.gateways().byIP[nextHop])
}

func (r prefixRules) toRemoveAddress(old *intent.Address) obstacle {
	ofOwnRows := r.lacksRowsOf(Owner(old.Origin.Row))
	switch {
	case old.Kind == intent.KindPort, old.Kind == intent.KindVirtualPort:
		return ofOwnRows.and(r.ofNetworks)
	case old.Kind == intent.KindGateway:
		return r.toRemoveGateway(old.Origin.Row)
	case old.TenantSubnet.IsValid() && r.subnetNetworks()[subnetOf(old)] != old.Neutron:
		return obstacleIf(r.heldSubnets[subnetOf(old)]) // The address goes with its subnet.
	case old.Kind == intent.KindTenantPort && r.backlogEnd != 0:
		return ofOwnRows.and(r.lacksRowsOf(Owner(old.Neutron)))
	case old.Kind == intent.KindFloatingIP && r.departed(old):
		return noObstacle
	}

	// What a gateway answers for goes with that gateway.
	mac := cmp.Or(old.Responder, old.MAC)
	followsGateway := old.Kind != intent.KindFloatingIP || old.Centralised
	if followsGateway && !r.gateways().inDraft[mac] {
		return r.toRemoveGateway(r.gateways().byMAC[mac])
	}
	return r.ofAnyClause
}
