package prereq

import (
	"maps"
	"net/netip"
	"reflect"
	"slices"

	"ovn-bgp-agent/dataplane/state"
)

// Needs says what a State relies on.
type Needs struct {
	Path Path
	// Controllers lists the instances of ovn-controller that must run. It is empty in a mode whose traffic
	// does not pass through the host, which does not need ovs-vswitchd either.
	Controllers []state.Controller
}

// Path describes the way of packets between the provider bridges and the fabric.
type Path struct {
	// Unknown is set until the databases have been read.
	Unknown bool
	// Carrier says what takes the packets to the fabric.
	Carrier Carrier
	// Announced holds, for each family that is announced, the devices that its prefixes are routed to.
	Announced map[state.Family][]state.Device
	// Bridges lists the provider bridges, and Wired lists them together with their VLAN devices.
	Bridges, Wired []state.Device
	// Sysctls lists those that the agent turns on itself.
	Sysctls []state.Sysctl
	// Endpoint is the address of the node's VXLAN tunnels, and TunnelBridges are the devices that lead into them.
	Endpoint      netip.Addr
	TunnelBridges []state.Device

	// Peers are the BGP peers of either speaker.
	Peers []state.Peer
	// Uplinks are the devices that the configuration names as such.
	Uplinks []state.Device

	// want is the State itself, from which a walk takes its addresses. It must not be modified.
	want *state.State
}

// Carrier is what takes packets between the provider bridges and the fabric.
type Carrier int

// The carriers.
const (
	// NoCarrier means that no traffic passes through the host.
	NoCarrier Carrier = iota
	// Routing means that the kernel routes packets to the uplinks.
	Routing
	// Tunnels means that the kernel routes packets into VXLAN tunnels.
	Tunnels
	// LocalOVN means that the node-local OVN sends packets to the NICs, past the kernel.
	LocalOVN
)

// PathOf returns the Path of a State. frrPeers are the peers of FRR, which the Settings do not have.
func PathOf(want *state.State, settings state.Settings, frrPeers []state.Peer) Path {
	path := Path{
		Unknown:   want.Partial,
		Announced: announcedDevices(want.Announcements),
		Sysctls:   want.Sysctls,
		Peers:     slices.Concat(settings.Peers, frrPeers),
		Uplinks:   settings.Uplinks,
		want:      want,
	}
	switch {
	case len(settings.RouterNICs) > 0:
		path.Carrier = LocalOVN
		path.Uplinks = settings.RouterNICs
	case want.Claims.EVPN:
		path.Carrier = Tunnels
	case want.Claims.Underlay:
		path.Carrier = Routing
	}

	for _, bridge := range want.Bridges {
		path.Bridges = append(path.Bridges, bridge.Name)
	}
	path.Wired = slices.Clone(path.Bridges)
	for i := range want.Links {
		switch link := &want.Links[i]; link.Kind {
		case state.KindVLAN:
			path.Wired = append(path.Wired, link.Name)
		case state.KindVXLAN:
			path.Endpoint = link.Local
		}
	}
	path.TunnelBridges = tunnelBridges(want.Announcements)
	return path
}

// announcedDevices runs in every pass, so it skips an announcement that is like the one before.
func announcedDevices(announcements []state.Announcement) map[state.Family][]state.Device {
	type use struct {
		family state.Family
		device state.Device
	}
	seen := map[use]bool{}
	var previous use
	for i := range announcements {
		a := &announcements[i]
		next := use{state.FamilyOf(a.Prefix.Addr()), a.Path.Route.Device}
		if next != previous {
			seen[next] = true
			previous = next
		}
	}

	devices := map[state.Family][]state.Device{}
	for u := range seen {
		devices[u.family] = append(devices[u.family], u.device)
	}
	for _, list := range devices {
		slices.Sort(list)
	}
	return devices
}

// tunnelBridges returns the Linux bridge of each VNI in which something is announced, sorted.
func tunnelBridges(announcements []state.Announcement) (bridges []state.Device) {
	vnis := map[state.VNI]bool{}
	for i := range announcements {
		if vni := announcements[i].VNI; vni != 0 {
			vnis[vni] = true
		}
	}
	for _, vni := range slices.Sorted(maps.Keys(vnis)) {
		bridges = append(bridges, vni.Bridge())
	}
	return bridges
}

// sameDevices reports whether two Paths differ in no more than the single addresses that they announce.
func (p Path) sameDevices(other Path) bool {
	p.want = other.want
	return reflect.DeepEqual(p, other)
}

// announces reports whether a prefix of a family is announced.
func (p *Path) announces(family state.Family) bool { return len(p.Announced[family]) > 0 }

// namedDevices returns the devices that are uplinks by their names: those of the configuration, and those of
// unnumbered peers.
func (p *Path) namedDevices() []state.Device {
	devices := slices.Clone(p.Uplinks)
	for _, peer := range p.Peers {
		if peer.Device != "" && peer.VRF == "" {
			devices = append(devices, peer.Device)
		}
	}
	return devices
}

// peerAddresses returns the addresses by which the main table can tell the way to a peer.
func (p *Path) peerAddresses() (addresses []netip.Addr) {
	for _, peer := range p.Peers {
		if peer.Address.IsGlobalUnicast() && peer.VRF == "" {
			addresses = append(addresses, peer.Address)
		}
	}
	return addresses
}
