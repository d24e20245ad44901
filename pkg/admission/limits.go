package admission

import (
	"fmt"

	"ovn-bgp-agent/pkg/ovn/intent"
)

// This file applies the limits on the number of prefixes. A candidate (candidate.go) is an address or a
// subnet that is being checked.

// quota counts announced prefixes against max_prefixes and max_prefixes_per_project.
type quota struct {
	*admitter
	total int
	// perProject is keyed by the canonical spelling of the project's ID.
	perProject map[string]int
}

// applyLimits refuses the prefixes that are over a limit. What the node announces already
// stays, even under a lowered limit. The room that is left goes first to router gateways,
// since subnets depend on them, then to subnets, which serve the most addresses, and last
// to the other addresses.
func (ad *admitter) applyLimits(in *intent.Intent) {
	if ad.rules.MaxPrefixes == 0 && ad.rules.MaxPerProject == 0 {
		return
	}
	q := quota{admitter: ad, perProject: map[string]int{}}
	q.countAlreadyAnnounced(in)

	in.Addresses = filter(in.Addresses, func(address *intent.Address) bool {
		if address.Kind != intent.KindGateway {
			return true // These have their turn below.
		}
		c := ad.addressCandidate(address)
		return q.admit(&c)
	})
	ad.dropBehindRefusedGateways(in)

	in.Subnets = filter(in.Subnets, func(subnet *intent.Subnet) bool {
		c := ad.subnetCandidate(subnet)
		return q.admit(&c)
	})

	subnets := indexSubnets(in.Subnets)
	in.Addresses = filter(in.Addresses, func(address *intent.Address) bool {
		if address.Kind == intent.KindGateway {
			return true // These were counted above.
		}
		if !subnets.allow(address) {
			return false
		}
		c := ad.addressCandidate(address)
		return q.admit(&c)
	})
}

// countAlreadyAnnounced counts the prefixes of an Intent that the node announces already.
func (q *quota) countAlreadyAnnounced(in *intent.Intent) {
	for i := range in.Addresses {
		c := q.addressCandidate(&in.Addresses[i])
		q.countIfAnnounced(&c)
	}
	for i := range in.Subnets {
		c := q.subnetCandidate(&in.Subnets[i])
		q.countIfAnnounced(&c)
	}
}

func (q *quota) countIfAnnounced(c *candidate) {
	if c.toAnnounce && q.node.Announced[c.VPNPrefix] {
		q.count(c)
	}
}

func (q *quota) count(c *candidate) {
	q.total++
	q.perProject[c.origin.Project.Canonical()]++
}

// admit reports whether there is room for a candidate. It counts the candidate if so, and
// records the refusal if not.
func (q *quota) admit(c *candidate) bool {
	needsRoom := c.toAnnounce && !q.node.Announced[c.VPNPrefix]
	if !needsRoom {
		return true
	}
	overLimit := q.checkLimits(c.origin.Project)
	if overLimit.applies() {
		q.record(c, overLimit)
		return false
	}
	q.count(c)
	return true
}

// checkLimits refuses one more prefix if its project or the node has reached its limit. A
// prefix whose rows name no project is subject only to the node's limit.
func (q *quota) checkLimits(project intent.Project) refusal {
	projectLimit := q.rules.MaxPerProject
	if projectLimit > 0 && project != "" && q.perProject[project.Canonical()] >= projectLimit {
		detail := fmt.Sprintf("project %s has reached max_prefixes_per_project, %d", project, projectLimit)
		return refusal{intent.OverLimit, detail}
	}
	nodeLimit := q.rules.MaxPrefixes
	if nodeLimit > 0 && q.total >= nodeLimit {
		return refusal{intent.OverLimit, fmt.Sprintf("the node has reached max_prefixes, %d", nodeLimit)}
	}
	return refusal{}
}
