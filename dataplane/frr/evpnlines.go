package frr

import (
	"net/netip"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

// This file compares the wanted VNIs with the running configuration. It does no I/O.

const (
	evpnFamily = "address-family l2vpn evpn"

	// ownerMark, on an interface, says that the interface's lines are the agent's. On the bridge of a VNI
	// it says the same of all lines of that VNI. It is there exactly as long as those lines are.
	ownerMark = "description ovn-bgp-agent"
	// ownerMarkWithTargets says that the VNI's route targets are the agent's too. With ownerMark, they
	// are the operator's.
	ownerMarkWithTargets = ownerMark + ", with route targets"

	routeTargetPrefix = "route-target "
)

// sequences returns what the running configuration needs to match e. The sequences are independent of
// each other: each VNI and each interface has its own.
func (e EVPN) sequences(running config, routerID netip.Addr) []sequence {
	c := running.index()

	// The route map comes first, so that bgpd has it before a redistribution names it.
	redistributesKernel := slices.ContainsFunc(e.config.VNIs, func(v state.L3VNI) bool { return v.RedistributeKernel })
	use := routeMapUse{
		plainRoutes: redistributesKernel || len(e.config.VNIs) == 0,
		keepClasses: e.keepClasses,
	}
	all := []sequence{{c.routeMapChanges(e.config.Classes, use)}}

	if e.drained {
		for _, l := range c.connectedRedistributions() {
			if l.command == redistributeConnected {
				all = append(all, sequence{{l.negated()}})
			}
		}
	}

	for _, v := range e.config.VNIs {
		if slices.Contains(e.withVRF, v.VNI) {
			all = append(all, e.configureVNI(c, v, routerID))
		}
	}
	for _, advert := range e.config.Adverts {
		all = append(all, sequence{c.advertChanges(advert)})
	}
	all = append(all, e.removals(c)...)

	return append(all, sequence{c.shutdownChanges(e.config)})
}

// removals returns the sequences that remove the agent's interfaces that are not wanted. The
// bridge of a VNI takes all lines of the VNI with it, but only once the VNI's VRF is gone.
func (e EVPN) removals(c indexedConfig) []sequence {
	if !e.prune {
		return nil
	}
	wanted := map[string]bool{}
	for _, v := range e.config.VNIs {
		wanted[interfaceNode(v.VNI.Bridge())] = true
	}
	for _, advert := range e.config.Adverts {
		wanted[interfaceNode(advert.Device)] = true
	}

	var all []sequence
	for _, node := range c.sortedNodes() {
		name, isInterface := strings.CutPrefix(node, "interface ")
		if !isInterface || wanted[node] || !c.hasOwnerMark(node) {
			continue
		}
		vni, err := state.ParseVNI(strings.TrimPrefix(name, "br-"))
		isBridge := err == nil
		if !isBridge {
			all = append(all, sequence{c.removeNode(node)})
		} else if !slices.Contains(e.withVRF, vni) {
			// The bridge goes last, because it has the mark by which the other lines are found.
			steps := append(c.removeInstances(vni, ""), c.removeNode(vrfNode(vni)), c.removeNode(node))
			all = append(all, steps)
		}
	}
	return all
}

func (c config) hasOwnerMark(node string) bool {
	return c[line{node, "", ownerMark}] || c[line{node, "", ownerMarkWithTargets}]
}

// connectedRedistributions returns the "redistribute connected" lines, with any arguments, in the
// instances of the agent's VNIs. It goes by the owner mark, since the agent may not know yet which VNIs
// are wanted.
func (c indexedConfig) connectedRedistributions() []line {
	var lines []line
	for _, node := range c.sortedNodes() {
		_, number, inVRF := strings.Cut(node, " vrf vrf-")
		vni, err := state.ParseVNI(number)
		if !inVRF || err != nil || !c.hasOwnerMark(interfaceNode(vni.Bridge())) {
			continue
		}
		for _, l := range c.byNode[node] {
			if strings.HasPrefix(l.command, redistributeConnected) {
				lines = append(lines, l)
			}
		}
	}
	return lines
}

// removeInstances returns the steps that remove any BGP instance of a VNI's VRF other than keep. FRR
// refuses to remove an instance while its VRF has a VNI, so the first step removes the "vni" line.
func (c indexedConfig) removeInstances(vni state.VNI, keep string) sequence {
	vrf := vrfNode(vni)
	var removals []line
	for _, node := range c.sortedNodes() {
		isInstanceOfVRF := strings.HasPrefix(node, "router bgp ") && strings.HasSuffix(node, " "+vrf)
		if isInstanceOfVRF && node != keep {
			removals = append(removals, c.removeNode(node)...)
		}
	}
	if len(removals) == 0 && keep != "" {
		return nil
	}
	return sequence{c.removeUnwanted(vrf, nil, "vni "), removals}
}

// configureVNI returns the steps that configure one VNI. The "vni" line comes last, so that no route
// leaves with the route target that FRR derives when it has been given none.
func (e EVPN) configureVNI(c indexedConfig, v state.L3VNI, routerID netip.Addr) sequence {
	instance := instanceNode(v.AS, v.VNI.VRF())
	steps := c.removeInstances(v.VNI, instance) // The VRF may have an instance with another AS.
	return append(steps, e.instanceChanges(c, v, routerID), c.vniLineChanges(v.VNI))
}

// instanceChanges returns the lines that make the BGP instance of a VNI right, and mark its bridge.
func (e EVPN) instanceChanges(c indexedConfig, v state.L3VNI, routerID netip.Addr) []line {
	instance := instanceNode(v.AS, v.VNI.VRF())
	bridge := interfaceNode(v.VNI.Bridge())

	var want []line
	// Without a router ID, FRR takes an address from the VRF, and withdraws all routes when that address
	// changes. Setting the ID withdraws them too, so only a new instance is given one.
	if !c.hasNode(instance) {
		want = append(want, line{instance, "", "bgp router-id " + routerID.String()})
	}
	want = append(want, e.linesOfInstance(instance, v)...)

	// owned has the beginnings of the commands that are removed unless they are wanted. A wanted route
	// distinguisher replaces the old one by itself.
	var owned []string
	if !v.RD.IsValid() {
		owned = append(owned, "rd ")
	}

	// The agent owns the route targets if it wants any, and until it has removed the last of its own.
	mark := line{bridge, "", ownerMark}
	markWithTargets := line{bridge, "", ownerMarkWithTargets}
	wantsTargets := len(v.Import)+len(v.Export) > 0
	hasOwnTargets := c.config[markWithTargets] && len(c.removeUnwanted(instance, nil, routeTargetPrefix)) > 0
	if wantsTargets || hasOwnTargets {
		mark = markWithTargets
		owned = append(owned, routeTargetPrefix)
	}

	use := routeMapUse{plainRoutes: v.RedistributeKernel, keepClasses: e.keepClasses}
	return slices.Concat(
		c.missingExactly(mark),
		c.withRouteMap(c.missing(want), instance, e.config, use),
		// Old route targets go after the new ones have come, or FRR would derive one in between.
		c.removeUnwanted(instance, want, owned...),
	)
}

// linesOfInstance returns the wanted lines of a VNI's BGP instance, apart from the router ID.
func (e EVPN) linesOfInstance(instance string, v state.L3VNI) []line {
	var lines []line
	for _, family := range unicastFamilies {
		if !e.drained {
			lines = append(lines, line{instance, family, redistributeConnected})
		}
		if v.RedistributeKernel {
			lines = append(lines, line{instance, family, redistributeKernel})
		}
	}

	commands := []string{"advertise ipv4 unicast", "advertise ipv6 unicast"}
	if v.RD.IsValid() {
		commands = append(commands, "rd "+v.RD.String())
	}
	for _, target := range v.Import {
		commands = append(commands, "route-target import "+target.String())
	}
	for _, target := range v.Export {
		commands = append(commands, "route-target export "+target.String())
	}
	for _, command := range commands {
		lines = append(lines, line{instance, evpnFamily, command})
	}
	return lines
}

// vniLineChanges returns the lines that give a VRF its VNI, in place of any other.
func (c indexedConfig) vniLineChanges(vni state.VNI) []line {
	vrf := vrfNode(vni)
	missing := c.missing([]line{{vrf, "", "vni " + vni.String()}})
	if len(missing) == 0 {
		return nil
	}
	return append(c.removeUnwanted(vrf, nil, "vni "), missing...)
}
