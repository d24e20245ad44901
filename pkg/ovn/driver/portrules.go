package driver

import (
	"cmp"
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// This file holds the rules for workloads, which are the ports whose addresses guests use: the port of
// a VM, the subport of a trunk, and the virtual port. A virtual port's address moves between its
// parents, as with keepalived. The parent that has it is the master.

// PortRules decides whether a workload takes packets, and exposes its addresses. A subport and a virtual
// port depend on their parents, so each driver supplies the look-ups into its own database.
type PortRules struct {
	// PortNamed returns the port with a name, or nil.
	PortNamed func(name string) *Port
	// IsDisabled reports whether a port is administratively down.
	IsDisabled func(*Port) bool
}

// VMPort returns the port that is plugged into the VM: the parent of a subport, or else the port itself.
func (r PortRules) VMPort(p *Port) *Port {
	if p.Parent != "" {
		return cmp.Or(r.PortNamed(p.Parent), p)
	}
	return p
}

// possibleMasters returns the master of a virtual port or, if that is not known, all its parents.
func (r PortRules) possibleMasters(v *Virtual) (masters []*Port) {
	for _, name := range v.Parents {
		if v.Master != "" && v.Master != name {
			continue
		}
		if parent := r.PortNamed(name); parent != nil {
			masters = append(masters, parent)
		}
	}
	return masters
}

// disabled reports whether a workload is administratively down.
//
// A virtual port counts as disabled if all its possible masters are. Its own flag is ignored, since no
// packet passes through the virtual port itself. Octavia's amphorae, for example, keep theirs disabled.
func (r PortRules) disabled(p *Port) bool {
	if p.Virtual == nil {
		return r.IsDisabled(p)
	}
	masters := r.possibleMasters(p.Virtual)
	for _, master := range masters {
		if !r.IsDisabled(master) {
			return false
		}
	}
	return len(masters) > 0
}

// down reports whether a workload is down. During a live migration OVN marks the port down for a moment,
// which does not count.
func (r PortRules) down(p *Port) bool {
	if p.Up {
		return false
	}
	migrating := r.VMPort(p).Migrating || p.Move != intent.Staying
	return !migrating
}

// WhyInactive returns "down" or "disabled" if a workload takes no packets, and otherwise "".
func (r PortRules) WhyInactive(p *Port) string {
	switch {
	case r.down(p):
		return "down"
	case r.disabled(p):
		return "disabled"
	}
	return ""
}

// WhyUnreachable is like WhyInactive, for the port behind a centralised floating IP. It is more lenient:
// the floating IP is withdrawn only if it is certain that the router cannot reach the port.
//
// bridged says that the port's network has a localnet port that is mapped on this chassis.
func (r PortRules) WhyUnreachable(p *Port, bridged bool) string {
	switch {
	case !p.Workload:
		// The state of any other kind of port, such as an SR-IOV port, says nothing about its traffic.
		return ""
	case r.disabled(p):
		return "disabled"
	case bridged:
		// OVN reaches even an unbound port through the localnet port, as it does for bare metal.
		return ""
	case p.takesUnknownMACs && p.RequestedChassis == "":
		// The port only reserves the address. OVN delivers to whichever port answers for it.
		return ""
	case p.Virtual == nil && r.VMPort(p).NeutronHost != "":
		// Neutron removes the host of a VM that stays down. While the host is still there, the port may
		// be down only for the moment that its binding takes to move.
		return ""
	}
	return r.WhyInactive(p)
}

// usableEndpoints returns the endpoints of a workload that a guest may use, and skips the others. For a
// virtual port they carry the MAC of the master, or no MAC if the master is not known.
func (r PortRules) usableEndpoints(b *Builder, p *Port) []Endpoint {
	if p.Virtual == nil {
		return p.Endpoints
	}

	var usable []Endpoint
	masters := r.possibleMasters(p.Virtual)
	for _, e := range p.Endpoints {
		ip := e.CIDR.Addr()
		mac, allowed := allowedOnMasters(masters, ip)
		// OVN follows only virtual-ip. A further address works only if the master may use it too.
		if allowed || ip == p.Virtual.IP || len(masters) == 0 {
			usable = append(usable, Endpoint{CIDR: e.CIDR, MAC: mac})
		} else {
			b.SkipAddress(ip, p.Origin("it is no allowed address pair of the virtual port's parent"))
		}
	}
	return usable
}

// allowedOnMasters reports whether port security lets any of the possible masters use an address. The MAC
// is known only if there is just one of them.
func allowedOnMasters(masters []*Port, ip netip.Addr) (_ state.MAC, allowed bool) {
	if len(masters) == 1 {
		return masters[0].allowedMAC(ip)
	}
	for _, master := range masters {
		if _, allowed := master.allowedMAC(ip); allowed {
			return state.MAC{}, true
		}
	}
	return state.MAC{}, false
}

// ExposeTenantPort exposes the addresses of a workload on a tenant network, on whichever chassis it is bound.
func (r PortRules) ExposeTenantPort(b *Builder, switchKey string, p *Port) {
	if !b.CheckRow(&p.Row) {
		return
	}
	if why := r.WhyInactive(p); why != "" {
		b.SkipAddresses(p.Addresses(), p.Origin("the port is "+why))
		return
	}
	for _, e := range r.usableEndpoints(b, p) {
		b.ExposeTenantAddress(switchKey, intent.Address{
			IP:      e.CIDR.Addr(),
			Kind:    intent.KindTenantPort,
			MayFlap: r.VMPort(p).Migrating,
			Origin:  p.Origin(""),
		})
	}
}

// Neighbours says how the host learns the MAC of a VM on a provider network.
type Neighbours uint8

const (
	// ResolvedNeighbours leaves it to the kernel's ARP and neighbour discovery.
	ResolvedNeighbours Neighbours = iota
	// PermanentNeighbours asks for a permanent neighbour entry with the MAC from the port's row.
	PermanentNeighbours
)

// ExposeProviderPort exposes the addresses of an active workload of this chassis on a provider network.
//
// A virtual port never gets a permanent neighbour entry. Its MAC changes with its master, and the kernel
// learns that from the master's own announcements.
func (r PortRules) ExposeProviderPort(b *Builder, network intent.NetworkID, p *Port, entries Neighbours, why string) {
	b.UseSubnets(network, p.CIDRs)
	b.limitPort(p, network)

	for _, e := range r.usableEndpoints(b, p) {
		ip := e.CIDR.Addr()
		a := intent.Address{
			IP:      ip,
			Kind:    intent.KindPort,
			Network: network,
			Proxies: ndpProxies(ip, p.CIDRs),
			Move:    p.Move,
			MayFlap: p.Move == intent.Arrived || p.Move == intent.Claiming,
			Origin:  p.Origin(WhyExposed(p.Move, why)),
		}
		switch {
		case p.Virtual != nil:
			a.Kind = intent.KindVirtualPort
			a.Responder = e.MAC
		case entries == PermanentNeighbours:
			a.MAC = e.MAC
		}
		b.Expose(a)
	}
}

// ndpProxies returns the addresses for which the host must answer neighbour solicitations when it exposes
// an IPv6 address of a port. Those are the network addresses of the port's IPv6 subnets, such as
// 2001:db8:100::, which the subnets use as their gateway.
func ndpProxies(ip netip.Addr, cidrs []netip.Prefix) []netip.Addr {
	if !ip.Is6() {
		return nil
	}
	var proxies []netip.Addr
	for _, cidr := range cidrs {
		if cidr.Addr().Is6() {
			proxies = append(proxies, cidr.Masked().Addr())
		}
	}
	slices.SortFunc(proxies, netip.Addr.Compare)
	return slices.Compact(proxies)
}
