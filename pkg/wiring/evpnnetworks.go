package wiring

import (
	"fmt"
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/vswitch"
)

// EVPNNetworks puts whole provider networks in VRFs, and makes the host their
// router, with the same MAC on every chassis. A network is wired only while it
// has something to announce here, and a VNI only while one of its networks is.
type EVPNNetworks struct {
	Tunnels
	AS uint32
	// KeepVRFs leaves a VRF, and its lines in FRR, when its last network goes.
	KeepVRFs bool
}

// networksInUse returns those that carry an address or a subnet.
func networksInUse(in intent.Intent) []intent.Network {
	used := map[intent.NetworkID]bool{}
	for _, a := range in.Addresses {
		used[a.Network] = true
	}
	for _, s := range in.Subnets {
		used[s.Network] = true
	}
	return slices.DeleteFunc(slices.Clone(in.Networks), func(n intent.Network) bool { return !used[n.ID] })
}

func vethOf(n intent.Network) state.Link {
	vni, id := n.EVPN.VNI, fmt.Sprintf("%.11s", n.EVPN.UUID)
	return state.Link{
		VNI: vni, Name: state.Device("vrf" + id), Kind: state.KindVeth, Peer: state.Device("ovs" + id),
		MAC: state.MAC{0x02, byte(vni >> 16), byte(vni >> 8), byte(vni), byte(n.VLAN >> 8), byte(n.VLAN)},
	}
}

// Query implements Wiring.
func (e EVPNNetworks) Query(in intent.Intent, local vswitch.Snapshot) state.Query {
	q := e.query(local)
	for _, n := range networksInUse(in) {
		q.Devices = append(q.Devices, vethOf(n).Name)
	}
	return q
}

// Wire implements Wiring.
func (e EVPNNetworks) Wire(in intent.Intent, local vswitch.Snapshot, seen state.Observed) *Wired {
	o := e.begin(local, seen)
	s := &o.State
	s.Claims.KeepVRFs, s.FRR.AS = e.KeepVRFs, e.AS
	for _, m := range distinctBridges(local.Chassis.Mappings) {
		s.OVS.Create = append(s.OVS.Create, m.Bridge)
	}
	for m, networks := range servedBridges(local, in.Networks) {
		s.Bridges = append(s.Bridges, state.Bridge{Name: m.Bridge})
		if bridge, exists := local.Bridge(m.Bridge); exists {
			o.gateOwnDevice(bridge, seen.Devices[m.Bridge].MAC, networks)
		}
	}
	o.limitRates(in)
	ways, namesakes := map[intent.NetworkID]access{}, map[state.Device]intent.NetworkID{}
	sysctls := distinct[state.Sysctl]{}
	for _, n := range networksInUse(in) {
		veth := vethOf(n)
		if other, taken := namesakes[veth.Name]; taken {
			ways[n.ID] = access{vni: veth.VNI, unusable: fmt.Sprintf("the name %s is taken by provider network %s", veth.Name, other)}
			continue
		}
		namesakes[veth.Name] = n.ID
		t := n.EVPN.Targets
		o.addVNI(state.L3VNI{VNI: veth.VNI, AS: e.AS, Kernel: true, RD: t.RD, Import: t.Import, Export: t.Export}, true)
		ways[n.ID] = o.addAccess(n, veth)
		o.beRouter(n, ways[n.ID], veth.MAC, sysctls)
	}

	announce := func(a access, e Exposed, via netip.Addr) {
		o.announce(a, e, state.Announcement{
			By: state.ByRoute, NextHop: via, Device: a.device, Table: a.vni.Table(), Path: state.Path{Route: a.route(e.Prefix, via)},
		})
	}
	subnets, hosts := subnetsOf(in), make(map[state.VPNPrefix]bool, len(in.Addresses))
	for _, address := range in.Addresses {
		a, host := ways[address.Network], state.HostPrefix(address.IP)
		subnet, routed := subnets[state.VPNPrefix{VNI: a.vni, Prefix: address.Behind}]
		switch {
		case address.VPN.VNI != a.vni || address.Behind.IsValid() && !routed:
			continue // It is only held down, and what it depended on is gone.
		case !routed && a.refusal(host) == "":
			o.addNeighbour(a, address)
		}
		hosts[state.VPNPrefix{VNI: a.vni, Prefix: host}] = true
		announce(a, Exposed{Prefix: host, Kind: address.Kind, Origin: new(address.Origin)}, subnet.Gateway.Addr())
	}
	for _, subnet := range in.Subnets {
		if a := ways[subnet.Network]; subnet.Announce && subnet.VPN.VNI == a.vni && !hosts[state.VPNPrefix{VNI: a.vni, Prefix: subnet.Prefix}] {
			announce(a, Exposed{Prefix: subnet.Prefix, Kind: intent.KindTenantSubnet, Origin: new(subnet.Origin)}, subnet.Gateway.Addr())
		}
	}
	return o.Wired
}

// beRouter lets the ports of a network find the veth, and has it route for them.
func (o *overlay) beRouter(n intent.Network, a access, mac state.MAC, sysctls distinct[state.Sysctl]) {
	s := &o.State
	addresses := distinct[state.Address]{}
	own := func(p netip.Prefix) {
		if a.refusal(p) == "" {
			addresses.add(&s.Addresses, state.Address{Device: a.device, Prefix: p})
		}
	}
	advert, servers := state.RouterAdvert{Device: a.device}, distinct[netip.Addr]{}
	// The gateways come first, so that they are what a traceroute shows.
	for _, subnet := range n.EVPN.Subnets {
		if subnet.Router.IsValid() {
			own(state.HostPrefix(subnet.Router))
		}
		known := slices.ContainsFunc(advert.Prefixes, func(p state.OnLinkPrefix) bool { return p.Prefix == subnet.Prefix })
		if subnet.Prefix.Addr().Is6() && !a.noIPv6 && !known {
			advert.Prefixes = append(advert.Prefixes, state.OnLinkPrefix{Prefix: subnet.Prefix, Stateless: subnet.Stateless})
			for _, ip := range subnet.DNS {
				servers.add(&advert.DNS, ip)
			}
		}
	}
	s.FRR.Adverts = append(s.FRR.Adverts, advert)
	v4, v6 := state.ARPAndNDPAddresses(int(n.VLAN), 0)
	own(state.HostPrefix(v4))
	own(state.HostPrefix(v6))
	own(mac.LinkLocal())

	if a.waiting == "" {
		s.Barrier.Gates = append(s.Barrier.Gates, state.Gate{Bridge: a.bridge, InPort: a.patch, VLAN: n.VLAN, InVNI: true})
	}
	for _, f := range a.families() {
		forward, proxy := state.Forward4, state.ProxyARP
		if f == state.IPv6 {
			forward, proxy = state.Forward6, state.ProxyNDP
		}
		for _, device := range []state.Device{state.AllDevices, a.vni.Bridge(), a.device} {
			sysctls.add(&s.Sysctls, state.Sysctl{Device: device, Switch: forward})
		}
		s.Sysctls = append(s.Sysctls, state.Sysctl{Device: a.device, Switch: proxy})
		if a.waiting == "" {
			s.Flows = append(s.Flows, state.Flow{Bridge: a.bridge, Kind: state.FlowToHost, Family: f, InPort: a.patch, SetDst: mac})
		}
	}
}
