package wiring

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/vswitch"
)

// RouterMAC is the MAC of the node-local router on the provider network.
var RouterMAC = state.MAC{0x40, 0x44, 0, 0, 0, 0x06}

// InnerName stands for the inner network in the names of the router's ports.
const InnerName intent.Physnet = "openstack"

// LocalOVN has a second OVN on the node route between one provider bridge, the
// inner one, and an outer bridge for each uplink. The kernel forwards nothing.
type LocalOVN struct {
	Announcer
	// Chassis is the name of the second ovn-controller.
	Chassis string
	NICs    []state.Device
	Peers   []netip.Addr
	// Pools cover the provider networks, and may have host bits.
	Pools []netip.Prefix
}

// Query implements Wiring.
func (l LocalOVN) Query(_ intent.Intent, local vswitch.Snapshot) state.Query {
	q := l.query()
	mappings, _ := local.MappingsOf(l.Chassis)
	for _, m := range mappings {
		q.Devices = append(q.Devices, m.Bridge)
	}
	return q
}

// localRouter builds the Wired of one pass.
type localRouter struct {
	LocalOVN
	*Wired
	inner vswitch.Bridge
	// innerReady and outerReady say that a bridge of the kind leads to the router.
	innerReady, outerReady bool
	// unpatched holds the outer bridges that do not.
	unpatched []state.Device
}

// Wire implements Wiring.
func (l LocalOVN) Wire(in intent.Intent, local vswitch.Snapshot, seen state.Observed) *Wired {
	r := &localRouter{LocalOVN: l, Wired: &Wired{}}
	r.State.LocalOVN = state.LocalOVN{Chassis: l.Chassis, Pools: l.Pools}
	r.State.Claims = state.Claims{OVS: true, HostAddresses: true}
	l.wire(r.Wired, seen, state.Leak{Connected: true})
	if local.Chassis.ID == "" {
		return r.Wired // Open vSwitch has not been read, so nothing can be said to be missing.
	}

	key := "external_ids:ovn-bridge-mappings-" + l.Chassis
	mappings, skipped := local.MappingsOf(l.Chassis)
	for _, f := range skipped {
		r.warn(key, "%s", f.Origin.Why)
	}
	for _, m := range mappings {
		bridge, exists := local.Bridge(m.Bridge)
		switch object := "bridge " + string(m.Bridge); {
		case !exists:
			r.fault(object, "%s maps it to %s, but Open vSwitch has not created it", key, m.Physnet)
		case slices.Contains(r.State.Bridges, state.Bridge{Name: m.Bridge}):
			r.fault(object, "%s maps it twice", key)
		case !slices.ContainsFunc(local.Chassis.Mappings, func(o intent.Mapping) bool { return o.Bridge == m.Bridge }):
			if err := r.addUplink(m, bridge, seen.Devices[m.Bridge]); err != nil {
				r.fault(object, "%v", err)
			}
		case r.State.LocalOVN.Inner != "":
			r.fault(object, "the router has one inner bridge, which is %s", r.inner.Name)
		default:
			r.addInner(m, bridge, in.Networks)
		}
	}
	for _, bridge := range r.unpatched {
		// Until one is wired, as on a new node, nothing is announced and so nothing lost.
		r.Faults = append(r.Faults, state.Fault{
			Object: "bridge " + string(bridge), Minor: !r.outerReady,
			Cause: fmt.Sprintf("the ovn-controller of chassis %s has not made its patch port yet", l.Chassis),
		})
	}
	if r.State.LocalOVN.Inner == "" {
		r.fault(key, "it names no bridge that is also in ovn-bridge-mappings")
	}
	if len(l.Pools) == 0 {
		r.fault("provider_networks_pool_prefixes", "it is empty, so nothing can be routed to the provider networks")
	}
	for _, peer := range l.Peers {
		if !r.isPaired(peer) {
			r.fault("peer "+peer.String(), "no outer bridge has an address in its subnet")
		}
	}
	r.expose(in)
	r.limitRates(in)
	return r.Wired
}

// localPatch returns the port from a bridge to the node-local OVN, or zero.
func localPatch(bridge vswitch.Bridge, network intent.Physnet) state.OFPort {
	for _, port := range bridge.Ports {
		if isPatchOf(port, intent.Network{ID: intent.NetworkID(network + "-localnet")}) {
			return state.OFPort(port.OFPort)
		}
	}
	return 0
}

func (r *localRouter) addInner(m intent.Mapping, bridge vswitch.Bridge, networks []intent.Network) {
	r.State.LocalOVN.Inner, r.inner = m.Physnet, bridge
	r.State.Bridges = append(r.State.Bridges, state.Bridge{Name: m.Bridge})
	patch := localPatch(bridge, m.Physnet)
	r.innerReady = patch != 0
	networks = slices.DeleteFunc(slices.Clone(networks), func(n intent.Network) bool { return n.Bridge != m.Bridge || !isFlat(n) })
	for _, f := range macRewrites(bridge, networks, state.Inherited{}, RouterMAC) {
		f.Kind = state.FlowToRouter
		r.State.Flows = append(r.State.Flows, f)
	}
	r.enter(state.Entrance{Bridge: m.Bridge, Port: patch})
	for _, n := range networks {
		r.gatePatchPorts(bridge, n, state.Gate{})
	}
}

func (r *localRouter) isPaired(peer netip.Addr) bool {
	return slices.ContainsFunc(r.State.LocalOVN.Uplinks, func(u state.RouterUplink) bool { return slices.Contains(u.Peers, peer) })
}

// uplinkAddress prefers the address beside a peer.
func (r *localRouter) uplinkAddress(device state.ObservedDevice) netip.Prefix {
	var first netip.Prefix
	for _, p := range device.Addresses {
		if slices.ContainsFunc(r.Peers, p.Contains) {
			return p
		}
		if p.Addr().Is4() && !p.IsSingleIP() {
			first = cmp.Or(first, p)
		}
	}
	return first
}

func (r *localRouter) addUplink(m intent.Mapping, bridge vswitch.Bridge, device state.ObservedDevice) error {
	u := state.RouterUplink{Network: m.Physnet, MAC: device.MAC, Address: r.uplinkAddress(device)}
	switch pool := slices.IndexFunc(r.Pools, u.Address.Overlaps); {
	case m.Physnet == InnerName:
		return fmt.Errorf("an outer network cannot be named %s, as the router's inner port is", InnerName)
	case !u.Address.IsValid():
		return errors.New("it is an outer bridge, but has no IPv4 address")
	case pool >= 0:
		return fmt.Errorf("its subnet %s overlaps the pool %s, so OVN would take the host's own traffic", u.Address.Masked(), r.Pools[pool])
	}
	for _, peer := range r.Peers {
		if u.Address.Contains(peer) && !r.isPaired(peer) && !slices.Contains(u.Peers, peer) {
			u.Peers = append(u.Peers, peer)
		}
	}
	r.State.LocalOVN.Uplinks = append(r.State.LocalOVN.Uplinks, u)
	r.State.Bridges = append(r.State.Bridges, state.Bridge{Name: m.Bridge})

	nics := slices.DeleteFunc(slices.Clone(bridge.Ports), func(p vswitch.Port) bool {
		return p.OFPort == 0 || !slices.Contains(r.NICs, state.Device(p.Name))
	})
	if len(nics) == 0 {
		return errors.New("it is an outer bridge, but has no working port from external_nics")
	}
	patch := localPatch(bridge, m.Physnet)
	if patch == 0 {
		r.unpatched = append(r.unpatched, m.Bridge)
		return nil
	}
	r.outerReady = true
	r.State.OVS.Pins = append(r.State.OVS.Pins, state.StaticMAC{Bridge: m.Bridge, MAC: u.MAC})
	for _, nic := range nics {
		r.divert(state.Flow{Bridge: m.Bridge, Family: state.IPv4, InPort: state.OFPort(nic.OFPort), Output: patch}, u)
	}
	return nil
}

// divert takes the router's share of what a NIC receives. The static MAC gives all the
// rest to the host, which would include the answers to the router's ARP and BFD.
func (r *localRouter) divert(base state.Flow, u state.RouterUplink) {
	add := func(kind state.FlowKind, prefix netip.Prefix, mac state.MAC) {
		f := base
		f.Kind, f.Prefix, f.SetDst = kind, prefix, mac
		r.State.Flows = append(r.State.Flows, f)
	}
	add(state.FlowARP, netip.Prefix{}, state.MAC{})
	for _, peer := range u.Peers {
		add(state.FlowBFD, state.HostPrefix(peer), state.MAC{})
	}
	for _, pool := range r.Pools {
		add(state.FlowPool, pool.Masked(), u.MAC)
	}
}

// expose reports what this mode can never carry as a minor fault, one for each
// reason: a dual-stack VM must not take the node out of service.
func (r *localRouter) expose(in intent.Intent) {
	networks := map[intent.NetworkID]intent.Network{}
	for _, n := range in.Networks {
		networks[n.ID] = n
	}
	var reasons []string
	unfit := map[string][]netip.Prefix{}
	leaveOut := func(why string, p netip.Prefix) {
		if unfit[why] = append(unfit[why], p); len(unfit[why]) == 1 {
			reasons = append(reasons, why)
		}
	}
	for _, a := range in.Addresses {
		network, host := networks[a.Network], state.HostPrefix(a.IP)
		mac := cmp.Or(a.MAC, a.Responder)
		if why := r.cannotCarry(a, mac, network); why != "" {
			leaveOut(why, host)
			continue
		}
		if r.State.LocalOVN.Inner != "" {
			r.State.LocalOVN.Bindings = append(r.State.LocalOVN.Bindings, state.MACBinding{IP: a.IP, MAC: mac})
		}
		r.announce(r.Wired, Exposed{Prefix: host, Kind: a.Kind, Origin: new(a.Origin), Device: network.Bridge, Held: r.waitsFor(network)},
			state.Announcement{By: state.ByAddress, Path: state.Path{Bridge: network.Bridge}})
	}
	for _, s := range in.Subnets {
		if s.Announce {
			leaveOut(noTenants, s.Prefix)
		}
	}
	for _, why := range reasons {
		object := unfit[why][0].String()
		if more := len(unfit[why]) - 1; more > 0 {
			object += fmt.Sprintf(" and %d more", more)
		}
		r.warn(object, "not announced: %s", why)
	}
}

const noTenants = "exposing_method ovn does not carry tenant networks"

func (r *localRouter) cannotCarry(a intent.Address, mac state.MAC, network intent.Network) string {
	switch {
	case a.Behind.IsValid():
		return noTenants
	case a.IP.Is6():
		return "exposing_method ovn carries only IPv4"
	case network.VLAN != 0:
		return "exposing_method ovn carries only flat provider networks"
	case r.State.LocalOVN.Inner != "" && string(network.Bridge) != r.inner.Name:
		return fmt.Sprintf("bridge %s is not the inner bridge, %s", network.Bridge, r.inner.Name)
	case !slices.ContainsFunc(r.Pools, func(pool netip.Prefix) bool { return pool.Contains(a.IP) }):
		return "it is outside provider_networks_pool_prefixes"
	case mac.IsZero():
		return "OVN does not say which MAC it has"
	}
	return ""
}

// waitsFor says why the addresses of a network must not be announced yet.
func (r *localRouter) waitsFor(n intent.Network) string {
	switch {
	case r.State.LocalOVN.Inner == "":
		return "there is no inner bridge"
	case !r.innerReady:
		return fmt.Sprintf("the ovn-controller of chassis %s has not made its patch port on %s yet", r.Chassis, r.inner.Name)
	case !r.outerReady:
		return "no outer bridge is wired"
	case !slices.ContainsFunc(r.inner.Ports, func(p vswitch.Port) bool { return isPatchOf(p, n) }):
		return fmt.Sprintf("ovn-controller has not made the patch port of %s on %s yet", n.ID, r.inner.Name)
	}
	return ""
}
