package flowcache

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/flowcache/datapath"
	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
	loader "ovn-bgp-agent/loader/fastpath"
)

// device is a tap, an uplink, or a bridge between the two. A bridge takes no hooks.
type device struct {
	name state.Device
	role state.HookRole
	port datapath.Port

	hooks *hooks
	// admitted is set while the programs know its role.
	admitted bool

	// The rest is why it may be left out.
	attachErr    error
	filters      string
	filtersStale bool
	overtaken    bool
	// helped stays set, since only a connection's first packet shows its helper.
	helped bool
}

// isTap tells a VM's or a container's device from the other ports of the switch.
func isTap(attrs nlsock.Bytes) bool {
	kind := attrs.Attr(unix.IFLA_LINKINFO).Attr(unix.IFLA_INFO_KIND).String()
	return kind == "tun" || kind == "veth" && attrs.Attr(unix.IFLA_LINK_NETNSID) != nil
}

func (g *guard) listDevices() error {
	ports, err := g.datapath.Ports()
	if err != nil {
		return err
	}
	found := map[int]device{}
	err = nlsock.Dump(unix.NETLINK_ROUTE, unix.RTM_GETLINK, make([]byte, unix.SizeofIfInfomsg), func(m nlsock.Bytes) {
		ifindex, attrs := int(m.Uint32At(4)), m.From(unix.SizeofIfInfomsg)
		port, inSwitch := ports[ifindex]
		d := device{name: state.Device(attrs.Attr(unix.IFLA_IFNAME).String()), port: port, filtersStale: true}
		switch {
		case slices.Contains(g.want.Uplinks, d.name):
			d.role = state.RoleUplink
		case slices.Contains(g.want.Bridges, d.name):
			d.role = state.RoleBridge
		case inSwitch && isTap(attrs):
			d.role = state.RoleTap
		default:
			return
		}
		found[ifindex] = d
	})
	// An interrupted list may lack a device, which is then left out until the next.
	if g.linksStale = errors.Is(err, nlsock.ErrInterrupted); err != nil && !g.linksStale {
		return fmt.Errorf("list the devices: %w", err)
	}
	for ifindex, d := range g.devices {
		if now, exists := found[ifindex]; now.role == d.role {
			d.name, d.port, d.attachErr = now.name, now.port, nil
		} else if exists || !g.linksStale {
			g.dropDevice(ifindex)
		}
	}
	for ifindex, d := range found {
		if g.devices[ifindex] == nil {
			g.devices[ifindex] = &d
		}
	}
	return nil
}

func (g *guard) dropDevice(ifindex int) {
	d := g.devices[ifindex]
	if d.admitted {
		_ = g.programs.bar(ifindex) // The hooks go in any case.
	}
	d.hooks.close()
	delete(g.devices, ifindex)
}

func (g *guard) dropDevices() {
	for ifindex := range g.devices {
		g.dropDevice(ifindex)
	}
}

// hookOne attaches to one device that needs it. The kernel takes some milliseconds
// for each, and all of them at once would stop the cache meanwhile.
func (g *guard) hookOne() {
	for ifindex, d := range g.devices {
		if d.role != state.RoleBridge && d.hooks == nil && d.attachErr == nil {
			d.hooks, d.attachErr = g.programs.attach(ifindex)
			return
		}
	}
}

// readFilters describes a tc filter that cached packets would skip, if there is one.
func (d *device) readFilters(ifindex int) string {
	if d.filtersStale {
		priorities, err := loader.OtherFilters(ifindex)
		if d.filters, d.filtersStale = "", err != nil; err != nil {
			d.filters = fmt.Sprintf("the tc filters of %s cannot be read: %v", d.name, err)
		} else if len(priorities) > 0 {
			d.filters = fmt.Sprintf("%s has a tc ingress filter or policer, with priority %d", d.name, priorities[0])
		}
	}
	return d.filters
}

// bridgeObjection is empty unless a bridge has a filter, which concerns every tap.
func (g *guard) bridgeObjection() (objection string) {
	for ifindex, d := range g.devices {
		if d.role == state.RoleBridge {
			objection = max(objection, d.readFilters(ifindex))
		}
	}
	return objection
}

func (d *device) objection(ifindex int, extra datapath.Extra) string {
	if d.helped = d.helped || extra == datapath.Helped; d.helped {
		extra = datapath.Helped
	}
	switch {
	case d.attachErr != nil:
		return "the programs cannot be attached: " + d.attachErr.Error()
	case d.hooks == nil:
		return "the programs are not attached yet"
	case d.overtaken:
		return "cached packets would skip another tcx program"
	}
	return cmp.Or(d.readFilters(ifindex), extra.String())
}

// judgeDevices tells the programs whose flows they may cache.
func (g *guard) judgeDevices(active bool) ([]state.CachedDevice, error) {
	taps := make(map[datapath.Port]bool, len(g.devices))
	for _, d := range g.devices {
		if d.role == state.RoleTap {
			taps[d.port] = true
		}
	}
	extras := g.datapath.Extras(func(p datapath.Port) bool { return taps[p] })

	list := make([]state.CachedDevice, 0, len(g.devices))
	for ifindex, d := range g.devices {
		if d.role == state.RoleBridge {
			continue
		}
		objection := d.objection(ifindex, extras[d.port])
		switch admit := active && objection == ""; {
		case admit && !d.admitted:
			d.attachErr = g.programs.admit(ifindex, d.role)
			d.admitted = d.attachErr == nil
		case !admit && d.admitted:
			if err := g.programs.bar(ifindex); err != nil {
				return nil, err
			}
			d.admitted = false
		}
		list = append(list, state.CachedDevice{Device: d.name, Role: d.role, LeftOut: objection})
	}
	slices.SortFunc(list, func(a, b state.CachedDevice) int { return cmp.Compare(a.Device, b.Device) })
	return list, nil
}
