package kernel

import (
	"net/netip"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
)

// owner decides which of the kernel's objects are the agent's. Most kinds of
// object cannot carry a mark, and those of the Python agent carry none, so it
// goes by their exact shape and by where they are.
type owner struct {
	have   *snapshot
	claims state.Claims
	// bridges holds the provider bridges: true if mapped, false if former.
	bridges map[state.Device]bool
	// devices maps those bridges, and their VLAN devices, to the bridge.
	devices map[state.Device]state.Device
	// tables maps the present and former tables of bridges to the bridge.
	tables map[state.Table]state.Device
	// arpAndNDP holds the ARP and NDP addresses: true if in the present layout, false
	// if in that of releases up to 4.0.0 of the Python agent.
	arpAndNDP map[state.Address]bool
	// steered holds the addresses that have, or should have, a route of ours.
	// It is only needed when a neighbour entry may have to go.
	steered func() set[neighbourKey]
	// overlay holds the devices of VNIs.
	overlay set[state.Device]
	earlier memory
}

// memory holds objects that this process wanted and that may still exist. It
// covers the few cases where the shape alone does not prove them ours.
type memory struct {
	bridges   set[state.Bridge]
	addresses set[state.Address]
	proxies   set[state.Proxy]
}

func newOwner(have *snapshot, want *state.State, earlier memory) *owner {
	o := &owner{
		have:      have,
		claims:    want.Claims,
		bridges:   map[state.Device]bool{},
		devices:   map[state.Device]state.Device{},
		tables:    map[state.Table]state.Device{},
		arpAndNDP: map[state.Address]bool{},
		overlay:   set[state.Device]{},
		earlier:   earlier,
	}
	o.steered = sync.OnceValue(func() set[neighbourKey] { return o.findSteered(want) })
	if want.Claims.EVPN {
		o.findOverlay()
	}
	if !want.Claims.Underlay {
		return o
	}
	o.findARPAndNDP()
	o.findDevices(want)
	o.findTables(want)
	return o
}

// findARPAndNDP takes a link-local IPv4 address for ours only beside its IPv6
// twin, because operators use that range too.
func (o *owner) findARPAndNDP() {
	for a := range o.have.addresses.all() {
		if !a.Prefix.IsSingleIP() || !state.NDPRange.Contains(a.Prefix.Addr()) {
			continue
		}
		v6 := a.Prefix.Addr().As16()
		present := v6[12] != 0 || v6[13] != 0
		v4 := state.ARPRange.Addr().As4()
		v4[2], v4[3] = v6[14], v6[15]
		if present {
			v4[2] = v6[13]
		}
		o.arpAndNDP[a] = present
		o.arpAndNDP[state.Address{Device: a.Device, Prefix: state.HostPrefix(netip.AddrFrom4(v4))}] = present
	}
	for a := range o.have.addresses.all() {
		if o.have.isLoneARPAddress(a) {
			o.arpAndNDP[a] = true
		}
	}
	for a := range o.earlier.addresses {
		o.arpAndNDP[a] = true
	}
}

// isLoneARPAddress knows the ARP address of a bridge without IPv6 by its form,
// 169.254.N.N, and by the default route in the bridge's table.
func (s *snapshot) isLoneARPAddress(a state.Address) bool {
	if !a.Prefix.Addr().Is4() || !isARPOrNDPAddress(a.Prefix) || !s.links[a.Device].noIPv6 {
		return false
	}
	bytes := a.Prefix.Addr().As4()
	return bytes[2] == bytes[3] && slices.ContainsFunc(slices.Concat(s.namedTables(a.Device), s.unnamedTables(a.Device)), func(t state.Table) bool {
		fallback := state.Route{Table: t, To: state.IPv4.Default(), Device: a.Device}
		return s.routes.get(keyOf(fallback)) == plainRoute(fallback)
	})
}

func (o *owner) findDevices(want *state.State) {
	wired := set[state.Device]{}
	for a := range o.arpAndNDP {
		if o.have.addresses.has(a) && !o.overlay[a.Device] {
			wired[a.Device] = true
		}
	}
	for device := range wired {
		if o.have.links[device].Kind != state.KindVLAN {
			o.bridges[device] = false
		}
	}
	for b := range o.earlier.bridges {
		o.bridges[b.Name] = false
	}
	for _, n := range o.have.tables {
		if n.marked {
			o.bridges[n.name] = false
		}
	}
	for _, b := range want.Bridges {
		o.bridges[b.Name] = true
	}
	for bridge, mapped := range o.bridges {
		// A name in rt_tables outlives the wiring, and proves only the table ours.
		if mapped || wired[bridge] {
			o.devices[bridge] = bridge
		}
	}
	for name, l := range o.have.links {
		if o.have.isAgentsVLAN(l, wired[name], o.devices[l.Parent] != "") {
			o.devices[name] = l.Parent
		}
	}
	for _, l := range want.Links {
		if l.Kind == state.KindVLAN {
			o.devices[l.Name] = l.Parent
		}
	}
}

// isAgentsVLAN reports whether an agent has made a VLAN device. Release 4.0.0 of the Python
// agent gives one no address, so that is known by its bridge and its two proxy settings.
func (s *snapshot) isAgentsVLAN(l link, hasOurAddress, onOurBridge bool) bool {
	if l.Kind != state.KindVLAN {
		return false
	}
	proxies := s.sysctls[state.Sysctl{Device: l.Name, Switch: state.ProxyARP}] && s.sysctls[state.Sysctl{Device: l.Name, Switch: state.ProxyNDP}]
	ofOldRelease := onOurBridge && proxies && len(s.firstAddresses[l.Name]) == 0
	return l.marked || l.Name == state.VLANDevice(l.Parent, l.VLAN) && (hasOurAddress || ofOldRelease)
}

func (o *owner) findTables(want *state.State) {
	for bridge := range o.bridges {
		for _, t := range append(o.have.namedTables(bridge), o.have.unnamedTables(bridge)...) {
			o.tables[t] = bridge
		}
	}
	for b := range o.earlier.bridges {
		o.tables[b.Table] = b.Name
	}
	for _, b := range want.Bridges {
		o.tables[b.Table] = b.Name
	}
	delete(o.tables, 0)
}

func (o *owner) findSteered(want *state.State) set[neighbourKey] {
	steered := set[neighbourKey]{}
	note := func(r state.Route) {
		if r.To.IsSingleIP() {
			steered[neighbourKey{r.Device, r.To.Addr()}] = true
		}
	}
	for _, r := range want.Routes {
		note(r)
	}
	for _, r := range o.have.routes.all() {
		if o.ownsSteering(r) {
			note(r.Route)
		}
	}
	return steered
}

func (o *owner) ownsRule(r state.Rule) bool { return o.tables[r.Table] != "" }

// ownsSteering reports whether r is one of our routes in a bridge's table.
func (o *owner) ownsSteering(r route) bool {
	bridge := o.tables[r.Table]
	if !r.plain || r.Class != 0 || bridge == "" || o.devices[r.Device] != bridge {
		return false
	}
	if r.To.Bits() == 0 {
		return r.Device == bridge && !r.Via.IsValid()
	}
	return r.To.IsSingleIP() || r.Via.IsValid()
}

// ownsAnnouncing reports whether r is a route that we give FRR to announce.
func (o *owner) ownsAnnouncing(r route) bool {
	if o.ownsOverlayRoute(r) {
		return true
	}
	if o.claims.Announcer == "" || r.Table != o.claims.Table {
		return false
	}
	if o.claims.WholeTable && r.protocol != unix.RTPROT_BGP && r.kind != unix.RTN_LOCAL {
		return true
	}
	return r.plain && (r.Device == o.claims.Announcer || r.Class != 0) && r.To.Bits() > 0
}

func (o *owner) ownsAnnounced(a state.Address) bool {
	return o.claims.HostAddresses && a.Device == o.claims.Announcer && a.Prefix.IsSingleIP() || o.ownsOverlayAnnounced(a)
}

// neutronOUI begins the MAC of every port in a cloud with default settings.
var neutronOUI = [3]byte{0xfa, 0x16, 0x3e}

// ownsNeighbour also takes entries for Neutron ports that have lost their
// route, which the Python agent leaves behind.
func (o *owner) ownsNeighbour(key neighbourKey, mac state.MAC) bool {
	return o.isAccess(key.device) || o.devices[key.device] != "" && ([3]byte(mac[:3]) == neutronOUI || o.steered()[key])
}

// ownsProxy goes by the agent proxying only the addresses of networks.
func (o *owner) ownsProxy(p state.Proxy) bool {
	network, _ := p.IP.Prefix(64)
	return o.isAccess(p.Device) || o.devices[p.Device] != "" && (network.Addr() == p.IP || o.earlier.proxies[p])
}

// isUsedByOthers reports whether deleting a device of ours would take an
// operator's address or child device with it.
func (o *owner) isUsedByOthers(device state.Device) bool {
	for a := range o.have.addresses.all() {
		if _, ours := o.arpAndNDP[a]; a.Device == device && !ours {
			return true
		}
	}
	for _, l := range o.have.links {
		if l.Parent == device || l.Name == device && l.Master != "" {
			return true
		}
	}
	return false
}
