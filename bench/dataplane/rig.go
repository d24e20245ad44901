package dataplane

import (
	"fmt"
	"net/netip"
	"slices"

	"ovn-bgp-agent/bench/dataplane/result"
	"ovn-bgp-agent/test/lab"
)

// The far end of all traffic is the leaf's address on the client's network,
// which a node reaches by its default route.
var outside = map[result.Family]netip.Addr{
	result.IPv4: netip.MustParseAddr(lab.ClientIPv4).Prev(),
	result.IPv6: netip.MustParseAddr(lab.ClientIPv6).Prev(),
}

// A rig is a cloud with a lane for each arm.
type rig struct {
	t     lab.T
	lab   *lab.Lab
	cloud *lab.Cloud
	// wholePath is set when the kernel has the OVS module, and packets then pass through
	// OVS. The userspace datapath is so slow that it would hide every difference between
	// the arms, so without the module OVS is bypassed.
	wholePath bool
	lanes     []*lane
}

func newRig(t lab.T, p plan) *rig {
	r := &rig{t: t, lab: lab.New(t), wholePath: lab.KernelDatapath()}
	arms, spec := p.Arms, lab.CloudSpec{}
	if !r.wholePath {
		arms, spec.Daemons = without(arms, result.NoFlows), lab.NoDaemons
	}
	if len(arms) == 0 {
		t.Fatalf("the arm %s needs the OVS kernel module, which this kernel lacks; use --guest --native=false", result.NoFlows)
	}
	for _, arm := range arms {
		spec.Nodes = append(spec.Nodes, lab.NodeSpec{Name: string(arm)})
	}
	r.cloud = r.lab.Cloud(spec)
	r.ignoreAnnouncements()

	for i, arm := range arms {
		r.lanes = append(r.lanes, &lane{rig: r, arm: arm, node: r.cloud.Nodes[i], subnets: subnets(i)})
	}
	r.each((*lane).plug)
	if r.wholePath {
		r.freezeOVN()
	}
	r.each(func(l *lane) { l.start(p.RPFilter) })
	return r
}

// each calls fn for all lanes in parallel.
func (r *rig) each(fn func(*lane)) {
	var steps []func()
	for _, l := range r.lanes {
		steps = append(steps, func() { fn(l) })
	}
	lab.Parallel(steps...)
}

// lane returns the lane of an arm, which must be in the plan.
func (r *rig) lane(arm result.Arm) *lane {
	return r.lanes[slices.IndexFunc(r.lanes, func(l *lane) bool { return l.arm == arm })]
}

// ignoreAnnouncements makes the leaf refuse all BGP routes, which keeps its table the same
// for every arm and size. The leaf gets one static route to each lane's subnet instead.
func (r *rig) ignoreAnnouncements() {
	commands := []string{"configure terminal", "route-map nothing deny 10", "exit", fmt.Sprint("router bgp ", lab.LeafAS)}
	for _, family := range result.Families {
		commands = append(commands, fmt.Sprintf("address-family %s unicast", family), "neighbor nodes route-map nothing in", "exit-address-family")
	}
	r.cloud.Leaf.FRR.Vtysh(commands...)
}

// freezeOVN stops OVN's daemons once they have written the flows of each VM's port. Those
// flows serve all of the VM's addresses. The ports that are added later exist only for the
// agents to read. The Southbound database is stopped too, because it would tell the agents
// that these ports are not bound.
func (r *rig) freezeOVN() {
	r.cloud.Sync()
	r.cloud.Northd.Stop()
	r.each(func(l *lane) { l.node.Controller.Kill() })
	r.cloud.SB.Stop()
}

// expose grows every lane to so many addresses of each family, and returns when
// the agents have written them.
func (r *rig) expose(size int) {
	r.each(func(l *lane) { l.expose(size) })
}
