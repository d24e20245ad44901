package report

import (
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/pkg/wiring"
)

// This file converts the agent's own values to those of the package status, which users see.

// Refused lists the prefixes that admission has refused.
func Refused(w *wiring.Wired) []status.Refused {
	var list []status.Refused
	for _, r := range w.Refused {
		list = append(list, status.Refused{
			Prefix:  r.Prefix,
			VNI:     r.VNI,
			Kind:    string(r.Kind),
			Table:   r.Origin.Table,
			Row:     r.Origin.Row,
			Neutron: Resource(r.Origin.Neutron),
			Project: string(r.Origin.Project),
			Reason:  string(r.Reason),
			Detail:  r.Detail,
		})
	}
	return list
}

// Unserved lists the networks that are mapped to a bridge but not wired: first those that
// admission has refused, and then those whose VLAN is not the operator's.
func Unserved(w *wiring.Wired, in *intent.Intent) []status.UnservedNetwork {
	var list []status.UnservedNetwork
	for i := range w.Unserved {
		n := &w.Unserved[i]
		list = append(list, unservedNetwork(&n.Network, string(n.Reason), n.Detail))
	}
	for i := range in.PrivateNetworks {
		n := &in.PrivateNetworks[i]
		list = append(list, unservedNetwork(n, status.NotInProviderVLANs, n.WhyPrivate()))
	}
	return list
}

func unservedNetwork(n *intent.Network, reason, detail string) status.UnservedNetwork {
	return status.UnservedNetwork{
		ID:      string(n.Neutron),
		Physnet: n.Physnet,
		VLAN:    n.VLAN,
		Reason:  reason,
		Detail:  detail,
	}
}

// BarrierRules lists the rules of the barrier: the prefixes that are closed to VMs, and then the exceptions.
func BarrierRules(w *wiring.Wired) []status.BarrierRule {
	var list []status.BarrierRule
	for _, rule := range w.BarrierRules {
		list = append(list, status.BarrierRule{Prefix: rule.Prefix, Open: rule.Open, Reason: rule.Why})
	}
	return list
}

// Routers converts the gateways that are active on the chassis.
func Routers(routers []intent.Router) []status.Router {
	var list []status.Router
	for _, r := range routers {
		list = append(list, status.Router{Neutron: Resource(r.Neutron), Port: r.GatewayPort, Pinned: r.Pinned})
	}
	return list
}

// Resource converts a Neutron resource.
func Resource(r intent.Resource) status.Resource {
	return status.Resource{Kind: string(r.Kind), ID: r.ID, Name: r.Name}
}
