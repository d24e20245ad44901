package fastpath

import (
	"math/bits"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/fastpath/host"
	"ovn-bgp-agent/dataplane/state"
	loader "ovn-bgp-agent/loader/fastpath"
)

// plan is what the maps and filters should be. Making one does no I/O.
type plan struct {
	targets map[netip.Prefix]loader.Target
	routes  map[netip.Prefix]loader.Route
	devices map[int]loader.Device
	hooks   []hook
	// vlans are the VLAN devices whose own ingress the bridge's program bypasses.
	vlans    []host.Link
	blockers []string
}

// hook is a device that should carry a program. If it cannot, Reason is set
// and ifindex is not.
type hook struct {
	state.Hook
	ifindex int
}

type planner struct {
	plan
	opts   Options
	want   state.FastPath
	host   *mirror
	byName map[state.Device]host.Link
	// bridgeOf has the ifindex, or zero, of the bridge that each table belongs to.
	bridgeOf map[state.Table]int
}

func newPlanner(opts Options, want state.FastPath, m *mirror, targets map[netip.Prefix]loader.Target) *planner {
	p := &planner{
		plan: plan{devices: map[int]loader.Device{}, targets: targets},
		opts: opts, want: want, host: m,
		byName:   make(map[state.Device]host.Link, len(m.links)),
		bridgeOf: map[state.Table]int{},
	}
	for _, link := range m.links {
		p.byName[link.Name] = link
	}
	return p
}

// makePlan takes the plan before, so that an uplink keeps its bit, and uses up
// its targets, whose map is large.
func makePlan(opts Options, want state.FastPath, m *mirror, before plan, capacity int) plan {
	p := newPlanner(opts, want, m, before.targets)
	p.planBridges()
	p.planUplinks(before.devices)
	p.planTargets()
	p.planRoutes()
	p.findBlockers(capacity)
	return p.plan
}

// unusable says why no packet may be taken from, or sent to, a device.
func unusable(link host.Link) string {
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

// addDevice makes a device known to the programs, if it is up.
func (p *planner) addDevice(link host.Link, device loader.Device) {
	if !link.Up {
		return
	}
	device.MAC, device.MTU4, device.MTU6 = link.MAC, link.MTU4, link.MTU6
	device.Forwards4 = link.Forwards4
	device.Forwards6 = link.Forwards6 && p.host.sysctls.Forwards6
	device.PriorityFromTOS = p.host.sysctls.PriorityFromTOS
	p.devices[link.Index] = device
}

// addHook reports whether the device can take the program.
func (p *planner) addHook(name state.Device, role state.HookRole, objection string) bool {
	h := hook{Hook: state.Hook{Device: name, Role: role, Reason: objection}}
	if objection == "" {
		h.ifindex = p.byName[name].Index
	}
	p.hooks = append(p.hooks, h)
	return objection == ""
}

func (p *planner) planBridges() {
	for _, bridge := range p.want.Bridges {
		link := p.byName[bridge.Name]
		p.bridgeOf[bridge.Table] = link.Index
		if p.addHook(bridge.Name, state.RoleBridge, unusable(link)) {
			p.addDevice(link, loader.Device{OnlyPatchPorts: bridge.OnlyPatchPorts})
		}
	}
}

func (p *planner) isProvider(link host.Link) bool {
	return slices.ContainsFunc(p.want.Bridges, func(b state.FastBridge) bool {
		return b.Name == link.Name || link.Parent != 0 && b.Name == p.host.links[link.Parent].Name
	})
}

func (p *planner) unfitUplink(link host.Link) string {
	if p.isProvider(link) {
		return "it is a provider bridge, or a VLAN device of one"
	}
	return unusable(link)
}

func (p *planner) uplinkNames() []state.Device {
	names := slices.Clone(p.opts.Uplinks)
	if len(names) == 0 {
		gateways := map[int]bool{}
		for _, route := range p.host.main {
			for _, hop := range route.Hops {
				if hop.Gateway {
					gateways[hop.Device] = true
				}
			}
		}
		for ifindex := range gateways {
			if link := p.host.links[ifindex]; p.unfitUplink(link) == "" {
				names = append(names, link.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (p *planner) planUplinks(before map[int]loader.Device) {
	var taken uint32
	for _, device := range before {
		taken |= device.UplinkBit
	}
	for _, name := range p.uplinkNames() {
		link := p.byName[name]
		if !p.addHook(name, state.RoleUplink, p.unfitUplink(link)) {
			continue
		}
		device := loader.Device{Uplink: true, UplinkBit: before[link.Index].UplinkBit}
		if device.UplinkBit == 0 {
			// Past 32 uplinks this is zero, and a strict check is left to the kernel.
			device.UplinkBit = 1 << bits.TrailingZeros32(^taken)
			taken |= device.UplinkBit
		}
		// On a device without an IPv4 address, the kernel's loose mode is strict.
		if mode := max(link.RPFilter, p.host.sysctls.RPFilter); mode != 0 {
			device.LooseRP = mode != 1 && p.hasAddress4(link)
			device.StrictRP = !device.LooseRP
		}
		p.addDevice(link, device)
	}
}

func (p *planner) hasAddress4(link host.Link) bool {
	return slices.ContainsFunc(p.host.local, func(r host.Route) bool {
		return r.Type == unix.RTN_LOCAL && r.To.Addr().Is4() && len(r.Hops) > 0 && r.Hops[0].Device == link.Index
	})
}
