package admission

import (
	"fmt"

	"ovn-bgp-agent/pkg/ovn/intent"
)

// quota counts what is announced.
type quota struct {
	*judge
	total      int
	perProject map[string]int // The keys are canonical IDs.
}

// applyLimits keeps all that is announced already. The room that is left goes to
// gateways first, since subnets depend on them, and then to subnets, which serve
// the most addresses.
func (j *judge) applyLimits(in *intent.Intent) {
	if j.rules.MaxPrefixes == 0 && j.rules.MaxPerProject == 0 {
		return
	}
	q := quota{judge: j, perProject: map[string]int{}}
	for i := range in.Addresses {
		q.countIncumbent(new(j.addressClaim(&in.Addresses[i])))
	}
	for i := range in.Subnets {
		q.countIncumbent(new(j.subnetClaim(&in.Subnets[i])))
	}
	in.Addresses = keep(in.Addresses, func(a *intent.Address) bool { return a.Kind != intent.KindGateway || q.takes(new(j.addressClaim(a))) })
	j.dropOrphans(in)
	in.Subnets = keep(in.Subnets, func(s *intent.Subnet) bool { return q.takes(new(j.subnetClaim(s))) })
	subnets := subnetsOf(*in)
	in.Addresses = keep(in.Addresses, func(a *intent.Address) bool {
		return a.Kind == intent.KindGateway || subnets.carries(a) && q.takes(new(j.addressClaim(a)))
	})
}

func (q *quota) count(c *claim) {
	q.total++
	q.perProject[c.origin.Project.Canonical()]++
}

func (q *quota) countIncumbent(c *claim) {
	if c.announced && q.node.Announced[c.VPNPrefix] {
		q.count(c)
	}
}

func (q *quota) takes(c *claim) bool {
	switch project, rules := c.origin.Project, &q.rules; {
	case !c.announced || q.node.Announced[c.VPNPrefix]:
	case rules.MaxPerProject > 0 && project != "" && q.perProject[project.Canonical()] >= rules.MaxPerProject:
		return q.passes(c, verdict{intent.OverLimit, fmt.Sprintf("project %s has reached max_prefixes_per_project, %d", project, rules.MaxPerProject)})
	case rules.MaxPrefixes > 0 && q.total >= rules.MaxPrefixes:
		return q.passes(c, verdict{intent.OverLimit, fmt.Sprintf("the node has reached max_prefixes, %d", rules.MaxPrefixes)})
	default:
		q.count(c)
	}
	return true
}
