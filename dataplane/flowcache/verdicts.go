package flowcache

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
	cacheloader "ovn-bgp-agent/loader/flowcache"
)

// This file decides, without any I/O, which devices and paths the cache leaves out. An obstacle takes away only
// the flows that would skip it.

// verdicts is what the programs may cache.
type verdicts struct {
	// leftOut says, by ifindex, why a device gets no role. It lacks the devices that get one.
	leftOut map[int]string
	policy  cacheloader.Policy
	paths   []state.CachedPath
}

// judge returns the verdicts on the host. whyNotAttached says why an end lacks the programs.
func (h *hostView) judge(whyNotAttached func(*device) string) verdicts {
	v := verdicts{leftOut: map[int]string{}}
	// The order makes the same obstacle be named each time.
	ifindexes := slices.Sorted(maps.Keys(h.devices))
	uses := make(map[int]use, len(ifindexes))
	for ifindex, d := range h.devices {
		uses[ifindex] = d.use
	}

	for _, ifindex := range ifindexes {
		d := h.devices[ifindex]
		var unattached string
		if d.use.isEnd() {
			unattached = whyNotAttached(d)
		}
		v.leaveOut(ifindex, cmp.Or(h.obstacleOn(ifindex), unattached))

		// The programs take what a stacked device sends for its base's, unless they see it there first.
		base := baseOf(ifindex, h.links, uses)
		switch {
		case base != 0 && d.use == useStacked:
			v.leaveOut(base, v.leftOut[ifindex])
		case base != 0 && unattached != "":
			v.leaveOut(base, fmt.Sprintf("on %s, %s", h.links[ifindex].name, unattached))
		}
	}

	ipsec := judgeIPsec(h.ipsec, h.addresses)
	routed := h.judgeRouting(&v, ifindexes, ipsec.forward)
	toTunnel, fromTunnel := h.judgeTunnel(&v, ifindexes, ipsec)
	v.policy.CheckWindows = h.firewall.ReadsState && !h.liberalConntrack
	v.paths = []state.CachedPath{
		{Kind: state.PathLocal},
		{Kind: state.PathRouted, LeftOut: routed},
	}
	if v.policy.Tunnel != 0 || len(h.want.TunnelPeers) > 0 {
		v.paths = append(v.paths,
			state.CachedPath{Kind: state.PathToTunnel, LeftOut: toTunnel},
			state.CachedPath{Kind: state.PathFromTunnel, LeftOut: fromTunnel})
	}
	return v
}

// leaveOut keeps a device's first reason. An empty reason changes nothing.
func (v *verdicts) leaveOut(ifindex int, reason string) {
	if reason != "" && v.leftOut[ifindex] == "" {
		v.leftOut[ifindex] = reason
	}
}

// obstacleOn says what on one device keeps its flows from being cached, or is empty.
func (h *hostView) obstacleOn(ifindex int) string {
	d := h.devices[ifindex]
	l := h.links[ifindex]
	master := h.devices[l.master]
	rules := h.firewall.Ends
	if d.use.skipsEgress() {
		rules = h.firewall.Devices
	}
	rule := rules.Of(string(l.name))

	switch {
	case d.skippedTC != "":
		return fmt.Sprintf("%s has %s", l.name, d.skippedTC)
	case d.skippedTCX != "":
		return fmt.Sprintf("cached packets would skip %s on %s", d.skippedTCX, l.name)
	case l.xdp && (d.use == useCrossed || d.use == useTunnel):
		return fmt.Sprintf("cached packets would skip an XDP program on %s", l.name)
	case rule != "":
		return mustSeePackets(rule)
	case l.mtu < cacheloader.MinMTU:
		return fmt.Sprintf("the MTU of %s is below %d", l.name, cacheloader.MinMTU)
	case d.use == useUplink && !l.ethernet:
		return fmt.Sprintf("%s is not an Ethernet device", l.name)
	case d.use == useUplink && l.master != 0 && (master == nil || master.use != useCrossed):
		return fmt.Sprintf("%s is enslaved to another device", l.name)
	}
	return ""
}

// mustSeePackets makes a reason of the name of a firewall rule, which may be empty.
func mustSeePackets(rule string) string {
	if rule == "" {
		return ""
	}
	return rule + " must see each packet"
}

// judgeRouting leaves out the crossed devices that packets must not skip, and returns one of the reasons.
//
// The programs see only some of the devices that a packet crosses. So an obstacle on one takes away all that are
// joined to it: a provider bridge with its VLAN devices, or the devices of a VNI.
func (h *hostView) judgeRouting(v *verdicts, ifindexes []int, ipsec string) (reason string) {
	var firewall, ipvs string
	if !h.want.SkipsFirewall {
		firewall = mustSeePackets(h.firewall.Forward)
	}
	if h.hasIPVS {
		ipvs = "IPVS has a virtual service, which can change without notice"
	}
	everywhere := cmp.Or(firewall, ipsec, ipvs)

	groups := h.groupCrossedDevices()
	obstacles := map[int]string{}
	for _, ifindex := range ifindexes {
		if h.devices[ifindex].use == useCrossed {
			group := groups.find(ifindex)
			obstacles[group] = cmp.Or(obstacles[group], everywhere, v.leftOut[ifindex])
			reason = cmp.Or(reason, obstacles[group])
		}
	}
	for _, ifindex := range ifindexes {
		switch h.devices[ifindex].use {
		case useCrossed:
			v.leaveOut(ifindex, obstacles[groups.find(ifindex)])
		case useUplink:
			// A VXLAN device is reached through its VNI's bridge, also by packets from another VRF.
			v.leaveOut(ifindex, obstacles[groups.find(h.links[ifindex].master)])
		default:
		}
	}
	return cmp.Or(everywhere, reason)
}

// groups is a disjoint-set forest of ifindexes. It holds the parent of each that is not the root of its group.
type groups map[int]int

func (g groups) find(ifindex int) int {
	for g[ifindex] != 0 {
		ifindex = g[ifindex]
	}
	return ifindex
}

func (g groups) join(a, b int) {
	a = g.find(a)
	b = g.find(b)
	if a != b {
		g[max(a, b)] = min(a, b)
	}
}

func (h *hostView) groupCrossedDevices() groups {
	joined := groups{}
	for ifindex, d := range h.devices {
		l := h.links[ifindex]
		for _, next := range []int{l.master, l.lower} {
			other := h.devices[next]
			if d.use == useCrossed && other != nil && other.use == useCrossed {
				joined.join(ifindex, next)
			}
		}
	}
	return joined
}

// judgeTunnel sets the policy for Geneve, and returns why each direction is not cached.
func (h *hostView) judgeTunnel(v *verdicts, ifindexes []int, ipsec ipsecObstacles) (toTunnel, fromTunnel string) {
	at := slices.IndexFunc(ifindexes, func(ifindex int) bool { return h.devices[ifindex].use == useTunnel })
	if at < 0 {
		reason := fmt.Sprintf("Open vSwitch has no Geneve tunnel on UDP port %d", genevePort)
		return reason, reason
	}
	tunnel := ifindexes[at]

	bothWays := cmp.Or(v.leftOut[tunnel], ipsec.tunnel)
	toTunnel = cmp.Or(bothWays, mustSeePackets(h.firewall.TunnelOut))
	fromTunnel = cmp.Or(bothWays, mustSeePackets(h.firewall.TunnelIn))
	v.policy.Tunnel = tunnel
	v.policy.Wrap = toTunnel == ""
	v.policy.Unwrap = fromTunnel == ""

	var noCarrier string
	isCached := func(ifindex int) bool { return h.isUplink(ifindex) && v.leftOut[ifindex] == "" }
	if len(h.want.TunnelPeers) > 0 && !slices.ContainsFunc(h.carriers, isCached) {
		noCarrier = "no uplink that is cached leads to the other chassis"
	}
	toTunnel = cmp.Or(toTunnel, noCarrier)
	fromTunnel = cmp.Or(fromTunnel, noCarrier)
	if fromTunnel != "" && v.leftOut[tunnel] == "" {
		fromTunnel += ", so they are cached only after the host has unwrapped them"
	}
	return toTunnel, fromTunnel
}

// describe lists the taps and the uplinks for the status.
func (h *hostView) describe(v verdicts) []state.CachedDevice {
	names := map[use]state.HookRole{useTap: state.RoleTap, useUplink: state.RoleUplink}
	var list []state.CachedDevice
	for ifindex, d := range h.devices {
		if role, listed := names[d.use]; listed {
			name := h.links[ifindex].name
			list = append(list, state.CachedDevice{Device: name, Role: role, LeftOut: v.leftOut[ifindex]})
		}
	}
	slices.SortFunc(list, func(a, b state.CachedDevice) int { return cmp.Compare(a.Device, b.Device) })
	return list
}

// Survey returns what the cache would leave out on this host, if its programs ran. It changes nothing.
func Survey(want Want) (state.FlowCacheStatus, error) {
	h := newHostView()
	h.follow(&want)
	return nlsock.Consistent("what the flow cache would skip", func() (state.FlowCacheStatus, error) {
		if err := h.refresh(); err != nil {
			return state.FlowCacheStatus{}, err
		}
		v := h.judge(func(*device) string { return "" })
		return state.FlowCacheStatus{Paths: v.paths, Devices: h.describe(v)}, nil
	})
}
