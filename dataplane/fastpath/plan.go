package fastpath

import (
	"math/bits"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/fastpath/host"
	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
	loader "ovn-bgp-agent/loader/fastpath"
)

// This file derives the contents of the eBPF maps from two inputs: the snapshot of the host
// (snapshot.go), and the entries, which are the prefixes that the agent routes to provider networks. It
// plans the devices itself. targets.go, routes.go and blockers.go plan the rest.

// plan is what the maps should hold, and where the filters should be. Making one does no I/O.
type plan struct {
	// targets holds the prefixes that the main table does not decide on: the exposed ones,
	// the host's own, and those that are left to the kernel.
	targets map[netip.Prefix]loader.Target
	// routes holds what rp_filter and route MTUs need to know of the main table.
	routes map[netip.Prefix]loader.Route
	// routesFrom says what routes was derived from.
	routesFrom routeInputs
	// devices holds, by ifindex, the devices by which the programs may take or send packets.
	devices map[int]loader.Device
	hooks   []hook
	// vlans are the bridges' VLAN devices that have an entry. The bridge's program takes
	// their packets before their own ingress hook runs.
	vlans    []host.Link
	blockers blockerList
}

// hook is a device that should have a program attached.
type hook struct {
	state.Hook
	// ifindex is zero if the device cannot take the program. Reason then says why.
	ifindex int
}

func (h hook) isUsable() bool { return h.ifindex != 0 }

func (p *plan) hasUnusableHook() bool {
	return slices.ContainsFunc(p.hooks, func(h hook) bool { return !h.isUsable() })
}

// planner holds a plan while it is being made, and what it is made from.
type planner struct {
	plan
	opts        Options
	want        state.FastPath
	host        *snapshot
	linksByName map[state.Device]host.Link
	// bridgeOf maps the table of each bridge to the bridge's ifindex, or to zero if the
	// bridge does not exist.
	bridgeOf map[state.Table]int
}

// makePlan returns the plan for want on a host. It takes the previous plan so that each
// uplink keeps its bit. It also reuses that plan's large map of targets, which the caller
// must no longer read.
func makePlan(opts Options, want state.FastPath, s *snapshot, previous plan, capacity int) plan {
	p := &planner{
		plan:        plan{devices: map[int]loader.Device{}, targets: previous.targets},
		opts:        opts,
		want:        want,
		host:        s,
		linksByName: make(map[state.Device]host.Link, len(s.links)),
		bridgeOf:    map[state.Table]int{},
	}
	for _, link := range s.links {
		p.linksByName[link.Name] = link
	}

	p.planBridges()
	p.planUplinks(previous.devices)
	p.planTargets()
	p.planRoutes(&previous)
	p.findBlockers(capacity)
	return p.plan
}

// whyUnusable says why the programs may neither take packets from a device nor send any
// to it. It is empty if they may.
func whyUnusable(link host.Link) string {
	switch {
	case link.Index == 0:
		return "the device does not exist"
	case !link.Ethernet:
		return "it is not an Ethernet device"
	case link.VRF:
		return "it is a VRF"
	case link.Enslaved:
		return "it is enslaved to another device"
	}
	return ""
}

// addDevice completes a device from its link, and makes it known to the programs if it is up.
func (p *planner) addDevice(link host.Link, device loader.Device) {
	if !link.Up {
		return
	}
	device.MAC = link.MAC
	device.MTU4 = link.MTU4
	device.MTU6 = link.MTU6
	device.Forwards4 = link.Forwards4
	device.Forwards6 = link.Forwards6 && p.host.sysctls.Forwards6
	device.PriorityFromTOS = p.host.sysctls.PriorityFromTOS
	p.devices[link.Index] = device
}

// addHook lists a device that should have a program. Unless refusal is empty, it says why
// the device cannot.
func (p *planner) addHook(name state.Device, role state.HookRole, refusal string) {
	h := hook{Hook: state.Hook{Device: name, Role: role, Reason: refusal}}
	if refusal == "" {
		h.ifindex = p.linksByName[name].Index
	}
	p.hooks = append(p.hooks, h)
}

func (p *planner) planBridges() {
	for _, bridge := range p.want.Bridges {
		link := p.linksByName[bridge.Name]
		p.bridgeOf[bridge.Table] = link.Index
		refusal := whyUnusable(link)
		p.addHook(bridge.Name, state.RoleBridge, refusal)
		if refusal == "" {
			p.addDevice(link, loader.Device{OnlyPatchPorts: bridge.OnlyPatchPorts})
		}
	}
}

// planUplinks gives each uplink a bit, which stands for it in the routes. An uplink keeps
// the bit that it had, and no new one gets a bit that the maps may still hold for another.
func (p *planner) planUplinks(previous map[int]loader.Device) {
	var bitsInUse uint32
	for _, device := range previous {
		bitsInUse |= device.UplinkBit
	}
	for _, name := range p.uplinkNames() {
		link := p.linksByName[name]
		refusal := p.whyNoUplink(link)
		p.addHook(name, state.RoleUplink, refusal)
		if refusal != "" {
			continue
		}

		device := loader.Device{Uplink: true, UplinkBit: previous[link.Index].UplinkBit}
		if device.UplinkBit == 0 {
			// Past 32 uplinks the bit is zero, and the strict rp_filter check is left to the kernel.
			device.UplinkBit = 1 << bits.TrailingZeros32(^bitsInUse)
			bitsInUse |= device.UplinkBit
		}
		device.StrictRP, device.LooseRP = p.rpFilterOf(link)
		p.addDevice(link, device)
	}
}

// uplinkNames returns the configured uplinks, or else those that the main table implies, sorted.
func (p *planner) uplinkNames() []state.Device {
	names := slices.Clone(p.opts.Uplinks)
	if len(names) == 0 {
		for _, ifindex := range devicesWithGateways(p.host.mainTable) {
			link := p.host.links[ifindex]
			if p.whyNoUplink(link) == "" {
				names = append(names, link.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func devicesWithGateways(routes []nlsock.Route) []int {
	var devices []int
	for i := range routes {
		for _, hop := range routes[i].Hops {
			if hop.HasGateway() && !slices.Contains(devices, hop.Device) {
				devices = append(devices, hop.Device)
			}
		}
	}
	return devices
}

// whyNoUplink is whyUnusable for a device that is to be an uplink.
func (p *planner) whyNoUplink(link host.Link) string {
	for _, bridge := range p.want.Bridges {
		isVLANOfBridge := link.Parent != 0 && p.host.links[link.Parent].Name == bridge.Name
		if link.Name == bridge.Name || isVLANOfBridge {
			return "it is a provider bridge, or a VLAN device of one"
		}
	}
	return whyUnusable(link)
}

// rpFilterOf returns the reverse-path check that the kernel makes on a device, if any.
func (p *planner) rpFilterOf(link host.Link) (strict, loose bool) {
	const modeOff, modeStrict = 0, 1
	mode := max(link.RPFilter, p.host.sysctls.RPFilter)
	if mode == modeOff {
		return false, false
	}
	// On a device without an IPv4 address, the kernel's loose mode acts like the strict one.
	strict = mode == modeStrict || !p.hasIPv4Address(link)
	return strict, !strict
}

func (p *planner) hasIPv4Address(link host.Link) bool {
	return slices.ContainsFunc(p.host.localTable, func(route nlsock.Route) bool {
		isOnLink := len(route.Hops) > 0 && route.Hops[0].Device == link.Index
		return isOnLink && route.Type == unix.RTN_LOCAL && route.To.Addr().Is4()
	})
}
