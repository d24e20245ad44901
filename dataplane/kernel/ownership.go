package kernel

import (
	"net/netip"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
)

// ownership decides which of the kernel's objects are the agent's, and so may be changed or removed.
//
// Most kinds of object cannot be marked, and the Python agent marks none at all. So ownership first
// finds the agent's devices and routing tables. An object on those is the agent's if it has exactly
// the shape that an agent would have given it.
type ownership struct {
	have    *snapshot
	claims  state.Claims
	earlier wantedEarlier

	// bridges has the provider bridges, both those in the State and former ones.
	bridges set[state.Device]
	// bridgeOfDevice has the provider bridges that are wired or wanted, and their VLAN devices.
	bridgeOfDevice map[state.Device]state.Device
	// bridgeOfTable has the present and former routing tables of the provider bridges.
	bridgeOfTable map[state.Table]state.Device
	// arpAndNDP has the addresses that an agent gives its devices so that they answer ARP and NDP.
	// Some of them may not exist.
	arpAndNDP map[state.Address]addressLayout
	// evpnDevices has the agent's devices of VNIs.
	evpnDevices set[state.Device]
	// routedAddresses returns the addresses that have, or should have, a host route of the agent's.
	// It builds the set on its first call, since only the removal of a neighbour entry may need it.
	routedAddresses func() set[neighbourKey]
}

// addressLayout says how a device's ARP and NDP addresses were derived from its bridge and its VLAN.
type addressLayout uint8

const (
	// currentLayout is that of state.ARPAndNDPAddresses.
	currentLayout addressLayout = iota
	// oldPythonLayout is that of the Python agent up to release 4.0.0.
	oldPythonLayout
)

// wantedEarlier holds objects that earlier States of this process have listed, and that may still
// exist. It covers the few cases in which an object's shape does not show it to be the agent's.
type wantedEarlier struct {
	bridges   set[state.Bridge]
	addresses set[state.Address]
	proxies   set[state.Proxy]
}

func findOwnership(have *snapshot, want *state.State, earlier wantedEarlier) *ownership {
	o := &ownership{
		have:           have,
		claims:         want.Claims,
		earlier:        earlier,
		bridges:        set[state.Device]{},
		bridgeOfDevice: map[state.Device]state.Device{},
		bridgeOfTable:  map[state.Table]state.Device{},
		arpAndNDP:      map[state.Address]addressLayout{},
		evpnDevices:    set[state.Device]{},
	}
	o.routedAddresses = sync.OnceValue(func() set[neighbourKey] { return o.findRoutedAddresses(want) })

	if want.Claims.EVPN {
		o.findEVPNDevices()
	}
	if want.Claims.Underlay {
		o.findARPAndNDPAddresses()
		wired := o.wiredDevices()
		o.findBridges(want, wired)
		o.findVLANDevices(want, wired)
		o.findTables(want)
	}
	return o
}

// findARPAndNDPAddresses starts from the NDP addresses, whose range nothing else uses. Operators do
// use 169.254.0.0/16, so an address in that range counts only if it belongs to such an NDP address.
func (o *ownership) findARPAndNDPAddresses() {
	for a := range o.have.addresses.all() {
		if !a.Prefix.IsSingleIP() || !state.NDPRange.Contains(a.Prefix.Addr()) {
			continue
		}
		arp, layout := arpAddressFor(a.Prefix.Addr())
		o.arpAndNDP[a] = layout
		o.arpAndNDP[state.Address{Device: a.Device, Prefix: state.HostPrefix(arp)}] = layout
	}
	for a := range o.have.addresses.all() {
		if a.Prefix == state.SpareLinkLocal || o.have.isARPAddressWithoutIPv6(a) {
			o.arpAndNDP[a] = currentLayout
		}
	}
	for a := range o.earlier.addresses {
		o.arpAndNDP[a] = currentLayout
	}
}

// arpAddressFor returns the ARP address that an agent adds together with an NDP address.
func arpAddressFor(ndp netip.Addr) (netip.Addr, addressLayout) {
	v6 := ndp.As16()
	v4 := state.ARPRange.Addr().As4()
	v4[3] = v6[15]

	// The current layout ends in two groups, POSITION:LAST. The old one has only the last group.
	hasPositionGroup := v6[12] != 0 || v6[13] != 0
	if hasPositionGroup {
		v4[2] = v6[13]
		return netip.AddrFrom4(v4), currentLayout
	}
	v4[2] = v6[14]
	return netip.AddrFrom4(v4), oldPythonLayout
}

// isARPAddressWithoutIPv6 recognises the ARP address of a bridge that has IPv6 disabled, and so has no
// NDP address. It goes by the form 169.254.N.N, and by the default route in the bridge's table.
func (s *snapshot) isARPAddressWithoutIPv6(a state.Address) bool {
	if !a.Prefix.Addr().Is4() || !isARPOrNDPAddress(a.Prefix) || !s.links[a.Device].noIPv6 {
		return false
	}
	bytes := a.Prefix.Addr().As4()
	if bytes[2] != bytes[3] {
		return false
	}
	return slices.ContainsFunc(s.tablesOf(a.Device), func(table state.Table) bool {
		return s.hasDefaultRoute(table, a.Device)
	})
}

// wiredDevices returns the devices outside EVPN that have an ARP or an NDP address of an agent's.
func (o *ownership) wiredDevices() set[state.Device] {
	wired := set[state.Device]{}
	for a := range o.arpAndNDP {
		if o.have.addresses.has(a) && !o.evpnDevices[a.Device] {
			wired[a.Device] = true
		}
	}
	return wired
}

func (o *ownership) findBridges(want *state.State, wired set[state.Device]) {
	for device := range wired {
		if o.have.links[device].Kind != state.KindVLAN {
			o.bridges[device] = true
		}
	}
	for bridge := range o.earlier.bridges {
		o.bridges[bridge.Name] = true
	}
	for _, entry := range o.have.tables {
		if entry.marked {
			o.bridges[entry.name] = true
		}
	}

	// A line of rt_tables outlives the wiring. So a former bridge without the agent's addresses has a
	// table that is the agent's, but its device is not.
	for bridge := range o.bridges {
		if wired[bridge] {
			o.bridgeOfDevice[bridge] = bridge
		}
	}
	for _, bridge := range want.Bridges {
		o.bridges[bridge.Name] = true
		o.bridgeOfDevice[bridge.Name] = bridge.Name
	}
}

func (o *ownership) findVLANDevices(want *state.State, wired set[state.Device]) {
	for name, l := range o.have.links {
		isOnOurBridge := o.bridgeOfDevice[l.Parent] != ""
		if o.have.isAgentsVLAN(l, wired[name], isOnOurBridge) {
			o.bridgeOfDevice[name] = l.Parent
		}
	}
	for _, l := range want.Links {
		if l.Kind == state.KindVLAN {
			o.bridgeOfDevice[l.Name] = l.Parent
		}
	}
}

// isAgentsVLAN reports whether a device is a VLAN device that this agent or the Python agent has made.
func (s *snapshot) isAgentsVLAN(l link, hasOurAddress, isOnOurBridge bool) bool {
	if l.Kind != state.KindVLAN {
		return false
	}
	if l.hasAgentAlias {
		return true
	}
	if l.Name != state.VLANDevice(l.Parent, l.VLAN) {
		return false
	}
	if hasOurAddress {
		return true
	}
	// Release 4.0.0 of the Python agent gives the device no address, but sets both proxy sysctls.
	proxiesARP := s.sysctls[state.Sysctl{Device: l.Name, Name: state.ProxyARP}]
	proxiesNDP := s.sysctls[state.Sysctl{Device: l.Name, Name: state.ProxyNDP}]
	return isOnOurBridge && proxiesARP && proxiesNDP && len(s.firstAddresses[l.Name]) == 0
}

func (o *ownership) findTables(want *state.State) {
	for bridge := range o.bridges {
		for _, table := range o.have.tablesOf(bridge) {
			o.bridgeOfTable[table] = bridge
		}
	}
	for bridge := range o.earlier.bridges {
		o.bridgeOfTable[bridge.Table] = bridge.Name
	}
	for _, bridge := range want.Bridges {
		o.bridgeOfTable[bridge.Table] = bridge.Name
	}
	delete(o.bridgeOfTable, 0) // Zero stands for a bridge that has no table.
}

func (o *ownership) findRoutedAddresses(want *state.State) set[neighbourKey] {
	routed := set[neighbourKey]{}
	for _, r := range want.Routes {
		if r.To.IsSingleIP() {
			routed[neighbourKey{r.Device, r.To.Addr()}] = true
		}
	}
	for _, r := range o.have.routes.all() {
		if r.To.IsSingleIP() && o.ownsBridgeRoute(r) {
			routed[neighbourKey{r.Device, r.To.Addr()}] = true
		}
	}
	return routed
}

// ownsRule reports whether a rule of the agent's shape leads to a provider bridge's table.
func (o *ownership) ownsRule(r state.Rule) bool {
	return o.bridgeOfTable[r.Table] != ""
}

// ownsBridgeRoute reports whether r is one of the agent's routes in a provider bridge's table.
func (o *ownership) ownsBridgeRoute(r route) bool {
	bridge := o.bridgeOfTable[r.Table]
	return bridge != "" && o.bridgeOfDevice[r.Device] == bridge && o.have.hasBridgeRouteShape(r)
}

// ownsAnnouncedRoute reports whether r is a route that the agent has FRR announce.
func (o *ownership) ownsAnnouncedRoute(r route) bool {
	if o.ownsEVPNRoute(r) {
		return true
	}
	bgpNIC := o.claims.BGPNIC
	if bgpNIC == "" || r.Table != o.claims.Table {
		return false
	}
	if o.claims.WholeTable && r.protocol != unix.RTPROT_BGP && r.kind != unix.RTN_LOCAL {
		return true
	}
	hasOurDeviceOrMetric := r.Device == bgpNIC || r.Class != 0
	return r.plain && hasOurDeviceOrMetric && r.To.Bits() > 0
}

// ownsAnnouncedAddress reports whether a is an address that the agent has FRR announce.
func (o *ownership) ownsAnnouncedAddress(a state.Address) bool {
	isHostAddressOnBGPNIC := a.Device == o.claims.BGPNIC && a.Prefix.IsSingleIP()
	if isHostAddressOnBGPNIC && o.claims.HostAddresses {
		return true
	}
	return o.ownsEVPNAddress(a)
}

// neutronOUI is how the MAC of every port begins, in a cloud with Neutron's default settings.
var neutronOUI = [3]byte{0xfa, 0x16, 0x3e}

// ownsNeighbour reports whether a permanent neighbour entry is the agent's. On a provider network,
// that is one whose address has a route of the agent's. It is also any entry for a Neutron port,
// because the Python agent leaves those behind when it removes their routes.
func (o *ownership) ownsNeighbour(key neighbourKey, mac state.MAC) bool {
	if o.isOVSAttachment(key.device) {
		return true
	}
	if o.bridgeOfDevice[key.device] == "" {
		return false
	}
	isNeutronPort := [3]byte(mac[:3]) == neutronOUI
	return isNeutronPort || o.routedAddresses()[key]
}

// ownsProxy reports whether an NDP proxy entry is the agent's. On a provider network, the agent only
// makes entries for the network address of a subnet. That is recognised if the subnet is a /64 or
// larger, and is otherwise known only from an earlier State.
func (o *ownership) ownsProxy(proxy state.Proxy) bool {
	if o.isOVSAttachment(proxy.Device) {
		return true
	}
	if o.bridgeOfDevice[proxy.Device] == "" {
		return false
	}
	network, _ := proxy.IP.Prefix(64)
	return proxy.IP == network.Addr() || o.earlier.proxies[proxy]
}

// isUsedByOthers reports whether an operator has put one of the agent's devices to another use: it
// has an address that is not the agent's, a master, or a VLAN device on top of it.
func (o *ownership) isUsedByOthers(device state.Device) bool {
	for a := range o.have.addresses.all() {
		if a.Device != device {
			continue
		}
		_, isOurs := o.arpAndNDP[a]
		if !isOurs {
			return true
		}
	}
	for _, l := range o.have.links {
		if l.Parent == device {
			return true
		}
	}
	return o.have.links[device].Master != ""
}
