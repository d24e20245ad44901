package flowcache

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/flowcache/datapath"
	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
	cacheloader "ovn-bgp-agent/loader/flowcache"
)

// This file keeps the list of devices for the guard (guard.go), and attaches the programs to them. The
// slow path is what a cached packet skips between a VM's tap and an uplink: OVS, conntrack and the
// host's routing.

// device is a tap, an uplink, or a bridge between the two. The programs are not attached to a
// bridge, which is only watched for tc filters.
type device struct {
	name state.Device
	role state.HookRole
	port datapath.Port

	// attachment is nil until the programs are attached.
	attachment *cacheloader.Attachment
	// caching is set while the programs may learn the device's flows.
	caching bool

	// The other fields hold the reasons for which the device may be left out.

	// attachErr is why the programs could not be attached, or could not be given the device's
	// role. It is cleared, for another attempt, whenever the devices are listed.
	attachErr error
	// filterProblem describes a tc filter that cached packets would skip, or is empty.
	filterProblem string
	// filtersStale is set when the tc filters must be read again.
	filtersStale bool
	// skipsOtherProgram is set while another tcx program is between the cache's and the slow path.
	skipsOtherProgram bool
	// usesALG is set once a conntrack helper has read one of the device's packets. It is never
	// cleared, because only a connection's first packet shows that it has a helper.
	usesALG bool
}

// listDevices brings g.devices in line with the host's links and with g.want.
func (g *guard) listDevices() error {
	ports, err := g.datapath.Ports()
	if err != nil {
		return err
	}
	found, err := findDevices(g.want, ports)
	// An interrupted dump may lack a device. So the guard lists them again at its next check,
	// and until then drops no device merely for being absent.
	interrupted := errors.Is(err, nlsock.ErrInterrupted)
	if err != nil && !interrupted {
		return fmt.Errorf("list the devices: %w", err)
	}
	g.linksStale = interrupted

	for ifindex, known := range g.devices {
		current, exists := found[ifindex]
		switch {
		case exists && current.role == known.role:
			known.name = current.name
			known.port = current.port
			known.attachErr = nil
		case exists || !interrupted:
			g.dropDevice(ifindex)
		}
	}
	for ifindex, current := range found {
		if g.devices[ifindex] == nil {
			g.devices[ifindex] = current
		}
	}
	return nil
}

// findDevices returns the host's taps and the devices that want names, by ifindex. With an error
// it also returns those that it has found so far.
func findDevices(want *Want, ports map[int]datapath.Port) (map[int]*device, error) {
	const ifindexOffset = 4 // In struct ifinfomsg.

	found := map[int]*device{}
	addLink := func(message nlsock.Bytes) {
		ifindex := int(message.Uint32At(ifindexOffset))
		attrs := message.From(unix.SizeofIfInfomsg)
		name := state.Device(attrs.Attr(unix.IFLA_IFNAME).String())
		port, inSwitch := ports[ifindex]

		var role state.HookRole
		switch {
		case slices.Contains(want.Uplinks, name):
			role = state.RoleUplink
		case slices.Contains(want.Bridges, name):
			role = state.RoleBridge
		case inSwitch && isTap(attrs):
			role = state.RoleTap
		default:
			return
		}
		found[ifindex] = &device{name: name, role: role, port: port, filtersStale: true}
	}

	request := make([]byte, unix.SizeofIfInfomsg)
	err := nlsock.Dump(unix.NETLINK_ROUTE, unix.RTM_GETLINK, request, addLink)
	return found, err
}

// isTap tells from a link's attributes whether a port of OVS leads to a VM or a container. A VM
// has a tun device, and a container has a veth whose peer is in another network namespace.
func isTap(attrs nlsock.Bytes) bool {
	kind := attrs.Attr(unix.IFLA_LINKINFO).Attr(unix.IFLA_INFO_KIND).String()
	peerElsewhere := attrs.Attr(unix.IFLA_LINK_NETNSID) != nil
	return kind == "tun" || (kind == "veth" && peerElsewhere)
}

// dropDevice stops caching a device, detaches the programs, and removes it from g.devices.
func (g *guard) dropDevice(ifindex int) {
	d := g.devices[ifindex]
	if d.caching {
		_ = g.programs.StopCaching(ifindex) // The programs are detached even if this fails.
	}
	if d.attachment != nil {
		d.attachment.Close()
	}
	delete(g.devices, ifindex)
}

func (g *guard) dropDevices() {
	for ifindex := range g.devices {
		g.dropDevice(ifindex)
	}
}

// attachOne attaches the programs to one device that lacks them. The kernel takes some
// milliseconds for each. Attaching to all at once would delay the guard's next check for so long
// that the cache would stop.
func (g *guard) attachOne() {
	for ifindex, d := range g.devices {
		if d.role != state.RoleBridge && d.attachment == nil && d.attachErr == nil {
			d.attachment, d.attachErr = g.programs.Attach(ifindex, cacheloader.Tap)
			return
		}
	}
}
