package report

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/reconcile"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/pkg/wiring"
)

// This file tells which networks the node leaves alone, and what it keeps VMs from.

// Unserved lists the networks on mapped physical networks that a pass has left alone.
func Unserved(w *wiring.Wired, in *intent.Intent) (list []status.UnservedNetwork) {
	add := func(n *intent.Network, reason, detail string) {
		list = append(list, status.UnservedNetwork{ID: string(n.Neutron), Physnet: n.Physnet, VLAN: n.VLAN, Reason: reason, Detail: detail})
	}
	for i := range w.Unserved {
		n := &w.Unserved[i]
		add(&n.Network, string(n.Reason), n.Detail)
	}
	for i := range in.PrivateNetworks {
		n := &in.PrivateNetworks[i]
		add(n, status.NotInProviderVLANs, n.WhyPrivate())
	}
	return list
}

// Closed lists what a pass closes to VMs, and then the exceptions.
func Closed(w *wiring.Wired) (list []status.Closed) {
	for _, rule := range w.Closed {
		list = append(list, status.Closed{Prefix: rule.Prefix, Open: rule.Open, Reason: rule.Why})
	}
	return list
}

// Drops asks the host how many packets it has kept from the infrastructure.
func (n Node) Drops(ctx context.Context, out *reconcile.Outcome) (state.Drops, error) {
	var bridges []state.Device
	for _, gate := range out.Wired.State.Barrier.Gates {
		if !slices.Contains(bridges, gate.Bridge) {
			bridges = append(bridges, gate.Bridge)
		}
	}
	return n.Host.Drops(ctx, bridges)
}

// rates tells what becomes of a port's QoS policy.
func (x *explainer) rates(limits []intent.RateLimit, faults []state.Fault) {
	i := slices.IndexFunc(limits, func(l intent.RateLimit) bool { return slices.Contains(l.IPs, x.IP) })
	if i < 0 {
		return
	}
	kilobits := func(bits uint64) string { return fmt.Sprintf("%d kbit/s", bits/1000) }
	if limit := limits[i].Max; limit > 0 {
		failed := slices.IndexFunc(faults, func(f state.Fault) bool { return strings.HasPrefix(f.Object, "meters of ") })
		if failed >= 0 {
			x.step(status.LayerOVS, "limit of "+kilobits(limit), false, faults[failed].Cause)
		} else {
			x.step(status.LayerOVS, "limit of "+kilobits(limit), true, "a meter on the provider bridge keeps it")
		}
	}
	if minimum := limits[i].Min; minimum > 0 {
		x.step(status.LayerOVS, "minimum of "+kilobits(minimum), false,
			"it cannot be kept: OVN reserves it in a queue on a NIC of the provider bridge, and routed traffic does not leave by one")
	}
}
