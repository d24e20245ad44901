// Package drain decides whether a node can be taken out of service without cutting off a VM or
// a router. It does no I/O: the agent's loop describes the node, and carries the drain out.
package drain

import (
	"cmp"
	"slices"

	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/reconcile"
	"ovn-bgp-agent/pkg/report"
	"ovn-bgp-agent/pkg/status"
)

// Step is a change that a drain is about to make. A plain drain has one step, and a drain
// with --gateways has two.
type Step uint8

const (
	// Withdraw is the only step of a plain drain. A router may stay on the chassis, if the node
	// exposes no prefix for it.
	Withdraw Step = iota
	// LeaveGatewayDuty is the first step of a drain with --gateways. It assumes that Neutron
	// will then move every router that is not pinned to the chassis.
	LeaveGatewayDuty
	// WithdrawAfterGateways is the second step of a drain with --gateways. Every router must
	// have left by then.
	WithdrawAfterGateways
)

// FirstStep returns the step with which a drain begins. A dry run assesses this step.
func FirstStep(opts status.DrainOptions) Step {
	if opts.Gateways {
		return LeaveGatewayDuty
	}
	return Withdraw
}

// LastStep returns the step of a drain that withdraws the routes.
func LastStep(opts status.DrainOptions) Step {
	if opts.Gateways {
		return WithdrawAfterGateways
	}
	return Withdraw
}

// Node is what the agent knows to be on its node.
type Node struct {
	Prefixes []reconcile.ExposedPrefix
	Routers  []intent.Router
	// Unknown gives each reason why the lists above may be incomplete or out of date.
	Unknown []string
}

// Assess says whether a step is safe, and lists what is on the node. A step that is not safe is
// refused, unless it is forced.
func (n Node) Assess(step Step, force bool) status.DrainVerdict {
	safe := n.safe(step)
	return status.DrainVerdict{
		Safe:     safe,
		Refused:  !safe && !force,
		Unknown:  n.Unknown,
		Prefixes: n.prefixes(),
		Routers:  report.Routers(n.Routers),
	}
}

// safe reports whether a step is known to cut nothing off.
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

// exposes reports whether any exposed prefix has the given Home.
func (n Node) exposes(home status.Home) bool {
	return slices.ContainsFunc(n.Prefixes, func(p reconcile.ExposedPrefix) bool { return p.Home == home })
}

// prefixes lists the exposed prefixes for a verdict, sorted by VNI and prefix.
func (n Node) prefixes() []status.DrainPrefix {
	var list []status.DrainPrefix
	for _, p := range n.Prefixes {
		list = append(list, status.DrainPrefix{
			Prefix:  p.Prefix,
			VNI:     p.VNI,
			Kind:    string(p.Kind),
			Row:     p.Origin.Row,
			Neutron: report.Resource(p.Origin.Neutron),
			Home:    p.Home,
		})
	}
	slices.SortFunc(list, func(a, b status.DrainPrefix) int {
		return cmp.Or(cmp.Compare(a.VNI, b.VNI), a.Prefix.Compare(b.Prefix))
	})
	return list
}
