package frr

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

const (
	evpnFamily = "address-family l2vpn evpn"

	// mark, on an interface, makes its lines the agent's and, on a VNI's bridge,
	// those of the VNI. It lasts exactly as long as they do.
	mark = "description ovn-bgp-agent"
	// markWithTargets adds the route targets. Without it, they are the operator's.
	markWithTargets = mark + ", with route targets"
)

// job is the steps that bring one VNI or interface in order. FRR's daemons tell
// each other of a change at their own pace, so a step must have taken before the next is sent.
type job [][]line

func (j job) next() []line {
	for _, step := range j {
		if len(step) > 0 {
			return step
		}
	}
	return nil
}

// outline is a config with the commands of each node in order.
type outline struct {
	config
	nodes map[string][]line
}

func (c config) outline() outline {
	o := outline{c, map[string][]line{}}
	for l := range c {
		o.nodes[l.node] = append(o.nodes[l.node], l)
	}
	for _, lines := range o.nodes {
		slices.SortFunc(lines, func(a, b line) int { return strings.Compare(a.String(), b.String()) })
	}
	return o
}

func interfaceNode(device state.Device) string { return "interface " + string(device) }

func vrfNode(vni state.VNI) string { return "vrf " + string(vni.VRF()) }

// jobs compares e with what is running. It does no I/O.
func (e EVPN) jobs(running config, routerID netip.Addr) []job {
	o := running.outline()
	plain := slices.ContainsFunc(e.config.VNIs, func(v state.L3VNI) bool { return v.Kernel })
	// The route map comes first, so that bgpd has it before it is named.
	jobs := []job{{o.mendRouteMap(e.config.Classes, plain || len(e.config.VNIs) == 0, e.keepClasses)}}
	for _, l := range o.connected() {
		if e.drained && l.command == redistributeConnected {
			jobs = append(jobs, job{{{l.node, l.family, "no " + l.command}}})
		}
	}
	wanted := map[string]bool{}
	for _, v := range e.config.VNIs {
		wanted[interfaceNode(v.VNI.Bridge())] = true
		if slices.Contains(e.vrfs, v.VNI) {
			jobs = append(jobs, e.addVNI(o, v, routerID))
		}
	}
	for _, a := range e.config.Adverts {
		wanted[interfaceNode(a.Device)] = true
		jobs = append(jobs, job{o.advertise(a)})
	}
	for _, node := range slices.Sorted(maps.Keys(o.nodes)) {
		name, isInterface := strings.CutPrefix(node, "interface ")
		if !e.prune || !isInterface || wanted[node] || !o.isMarked(node) {
			continue
		}
		switch vni, err := state.ParseVNI(strings.TrimPrefix(name, "br-")); {
		case err != nil:
			jobs = append(jobs, job{o.drop(node)})
		case !slices.Contains(e.vrfs, vni):
			jobs = append(jobs, append(o.clearVNI(vni, ""), o.drop(vrfNode(vni)), o.drop(node)))
		}
	}
	return append(jobs, job{o.mendShutdown(e.config)})
}

func (o outline) isMarked(node string) bool {
	return o.config[line{node, "", mark}] || o.config[line{node, "", markWithTargets}]
}

// connected lists the redistributions of connected routes in the agent's VNIs, whether
// or not it knows yet that they are wanted.
func (o outline) connected() (lines []line) {
	for _, node := range slices.Sorted(maps.Keys(o.nodes)) {
		_, number, inVRF := strings.Cut(node, " vrf vrf-")
		if vni, err := state.ParseVNI(number); !inVRF || err != nil || !o.isMarked(interfaceNode(vni.Bridge())) {
			continue
		}
		for _, l := range o.nodes[node] {
			if strings.HasPrefix(l.command, redistributeConnected) {
				lines = append(lines, l)
			}
		}
	}
	return lines
}

// drop removes a whole node.
func (o outline) drop(node string) []line {
	if len(o.nodes[node]) == 0 {
		return nil
	}
	return []line{{node: "no " + node}}
}

// surplus negates those commands of a node that begin with one of the words,
// and are not wanted.
func (o outline) surplus(node string, want []line, words ...string) []line {
	var undo []line
	for _, l := range o.nodes[node] {
		if !slices.Contains(want, l) && slices.ContainsFunc(words, func(w string) bool { return strings.HasPrefix(l.command, w) }) {
			undo = append(undo, line{l.node, l.family, "no " + l.command})
		}
	}
	return undo
}

// absent is missing for lines that an operator is not to extend.
func (o outline) absent(want ...line) []line {
	return slices.DeleteFunc(slices.Clone(want), func(l line) bool { return o.config[l] })
}

// clearVNI removes the BGP instance of a VNI's VRF, unless it is the one to
// keep. FRR wants the VNI gone first.
func (o outline) clearVNI(vni state.VNI, keep string) job {
	var instances []line
	for _, node := range slices.Sorted(maps.Keys(o.nodes)) {
		if node != keep && strings.HasPrefix(node, "router bgp ") && strings.HasSuffix(node, " "+vrfNode(vni)) {
			instances = append(instances, o.drop(node)...)
		}
	}
	if len(instances) == 0 && keep != "" {
		return nil
	}
	return job{o.surplus(vrfNode(vni), nil, "vni "), instances}
}

// addVNI names the VNI last, so that no route leaves with a derived target.
func (e EVPN) addVNI(o outline, v state.L3VNI, routerID netip.Addr) job {
	node, bridge := instance(v.AS, v.VNI.VRF()), interfaceNode(v.VNI.Bridge())
	var want []line
	// FRR would take an address from the VRF, and withdraw everything when that
	// changes. So does setting the ID, which a running instance is spared.
	if len(o.nodes[node]) == 0 {
		want = append(want, line{node, "", "bgp router-id " + routerID.String()})
	}
	for _, family := range unicast {
		if !e.drained {
			want = append(want, line{node, family, redistributeConnected})
		}
		if v.Kernel {
			want = append(want, line{node, family, redistributeKernel})
		}
	}
	evpn := func(command string) { want = append(want, line{node, evpnFamily, command}) }
	evpn("advertise ipv4 unicast")
	evpn("advertise ipv6 unicast")
	var ours []string
	if v.RD.IsValid() {
		evpn("rd " + v.RD.String())
	} else {
		ours = append(ours, "rd ")
	}
	for _, target := range v.Import {
		evpn("route-target import " + target.String())
	}
	for _, target := range v.Export {
		evpn("route-target export " + target.String())
	}
	const targets = "route-target "
	marked := line{bridge, "", mark}
	if strong := (line{bridge, "", markWithTargets}); len(v.Import)+len(v.Export) > 0 || o.config[strong] && len(o.surplus(node, nil, targets)) > 0 {
		marked, ours = strong, append(ours, targets)
	}
	// The old targets go after the new have come, or FRR would derive one meanwhile.
	settings := slices.Concat(o.absent(marked), o.withClasses(o.missing(want), node, e.config, v.Kernel, e.keepClasses), o.surplus(node, want, ours...))
	number := o.missing([]line{{vrfNode(v.VNI), "", "vni " + v.VNI.String()}})
	if len(number) > 0 {
		number = append(o.surplus(vrfNode(v.VNI), nil, "vni "), number...)
	}
	return append(o.clearVNI(v.VNI, node), settings, number)
}

// advertise derives the flags from the prefixes, as Neutron's own routers do.
func (o outline) advertise(a state.RouterAdvert) []line {
	const managed, other = "ipv6 nd managed-config-flag", "ipv6 nd other-config-flag"
	node := interfaceNode(a.Device)
	want := []line{{node, "", mark}}
	add := func(command string) {
		if l := (line{node, "", command}); !slices.Contains(want, l) {
			want = append(want, l)
		}
	}
	for _, p := range a.Prefixes {
		if p.Stateless {
			add(other)
			add("ipv6 nd prefix " + p.Prefix.String())
		} else {
			add(managed)
			add("ipv6 nd prefix " + p.Prefix.String() + " no-autoconfig")
		}
	}
	for _, ip := range a.DNS {
		// Without its zone, an address holds no text.
		add("ipv6 nd rdnss " + ip.WithZone("").String())
	}
	undo := o.surplus(node, want, managed, other, "ipv6 nd prefix ", "ipv6 nd rdnss ")
	if len(a.Prefixes) > 0 {
		add(advertsOn)
	} else if o.config[line{node, "", advertsOn}] {
		undo = append(undo, line{node, "", advertsOff})
	}
	return append(undo, o.absent(want...)...)
}
