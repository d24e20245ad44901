// Package drain decides whether a node can be taken out of service without cutting
// anything off. It does no I/O.
package drain

import (
	"cmp"
	"slices"

	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/reconcile"
	"ovn-bgp-agent/pkg/report"
	"ovn-bgp-agent/pkg/status"
)

// Step is a change that a drain is about to make.
type Step uint8

const (
	// Withdraw is all of a plain drain. A router may stay if the node exposes nothing of it.
	Withdraw Step = iota
	// LeaveGatewayDuty is the first step of a drain of the gateways. It counts on
	// Neutron to move every router that is not pinned.
	LeaveGatewayDuty
	// WithdrawAfterGateways is the second step, by which every router must have left.
	WithdrawAfterGateways
)

// FirstStep is the one by which a dry run judges.
func FirstStep(opts status.DrainOptions) Step {
	if opts.Gateways {
		return LeaveGatewayDuty
	}
	return Withdraw
}

// LastStep is the one that withdraws.
func LastStep(opts status.DrainOptions) Step {
	if opts.Gateways {
		return WithdrawAfterGateways
	}
	return Withdraw
}

// Node is what the agent knows to be on its node.
type Node struct {
	Prefixes []reconcile.Homed
	Routers  []intent.Router
	// Unknown gives each reason why the lists cannot be trusted.
	Unknown []string
}

// Judge refuses a step that is neither safe nor forced.
func (n Node) Judge(step Step, force bool) status.DrainVerdict {
	safe := n.safe(step)
	return status.DrainVerdict{
		Safe:     safe,
		Refused:  !safe && !force,
		Unknown:  n.Unknown,
		Prefixes: n.prefixes(),
		Routers:  report.Routers(n.Routers),
	}
}

func (n Node) safe(step Step) bool {
	if len(n.Unknown) > 0 || n.exposes(status.HomeVM) {
		return false
	}
	switch step {
	case LeaveGatewayDuty:
		return !slices.ContainsFunc(n.Routers, func(r intent.Router) bool { return r.Pinned })
	case WithdrawAfterGateways:
		return len(n.Routers) == 0 && !n.exposes(status.HomeRouter)
	default:
		return !n.exposes(status.HomeRouter)
	}
}

func (n Node) exposes(home status.Home) bool {
	return slices.ContainsFunc(n.Prefixes, func(p reconcile.Homed) bool { return p.Home == home })
}

func (n Node) prefixes() []status.DrainPrefix {
	var list []status.DrainPrefix
	for _, p := range n.Prefixes {
		list = append(list, status.DrainPrefix{
			Prefix: p.Prefix, VNI: p.VNI, Kind: string(p.Kind),
			Row: p.Origin.Row, Neutron: report.Resource(p.Origin.Neutron), Home: p.Home,
		})
	}
	slices.SortFunc(list, func(a, b status.DrainPrefix) int {
		return cmp.Or(cmp.Compare(a.VNI, b.VNI), a.Prefix.Compare(b.Prefix))
	})
	return list
}
