package nb

import (
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/bgpvpn"
	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

const tableDHCP = "DHCP_Options"

// NewEVPN returns the driver for exposing_method vrf, with nothing loaded. To it,
// a provider network is one whose switch names a VNI.
func NewEVPN() driver.Driver {
	db := database()
	for i := range db.Tables {
		db.Tables[i].Omit = nil
	}
	db.Tables = append(db.Tables, ovsdb.Table{Name: tableDHCP, Model: &dhcpRow{}, Rows: ovsdb.ByPattern})
	return driver.New(db, newEVPNView)
}

type dhcpRow struct {
	UUID        string            `ovsdb:"_uuid"`
	CIDR        string            `ovsdb:"cidr"`
	Options     map[string]string `ovsdb:"options"`
	ExternalIDs map[string]string `ovsdb:"external_ids"`
}

type dhcpOptions struct {
	driver.Row
	subnetID string
	// ofPort is set for the row that Neutron makes for a port with extra options.
	// Their values are the tenant's choice, so they are not even read.
	ofPort bool
	subnet intent.DHCPSubnet
}

func parseDHCP(r *dhcpRow) *dhcpOptions {
	var p driver.Parser
	subnetID := p.Key(r.ExternalIDs, "subnet_id")
	if r.ExternalIDs["port_id"] != "" {
		return &dhcpOptions{Row: p.Row(tableDHCP, r.UUID, ""), subnetID: subnetID, ofPort: true}
	}
	subnet := intent.DHCPSubnet{Prefix: p.Prefix("cidr", r.CIDR).Masked()}
	// An option holds one value, or several in braces.
	addresses := func(option string) (all []netip.Addr) {
		what := "options:" + option
		for item := range strings.SplitSeq(strings.Trim(r.Options[option], "{}"), ",") {
			ip := p.Prefix(what, strings.Trim(item, " ")).Addr()
			switch {
			case !ip.IsValid():
			case ip.Is4() != subnet.Prefix.Addr().Is4() || ip.Is4In6() || !ip.IsGlobalUnicast() && !ip.IsLinkLocalUnicast():
				p.Failf(what, "%s is not a unicast address of the subnet's family", ip)
			case p.Within(what, len(all)+1, driver.MaxItems):
				all = append(all, ip)
			}
		}
		return all
	}
	if routers := addresses("router"); len(routers) > 0 && routers[0].IsGlobalUnicast() && subnet.Prefix.Contains(routers[0]) {
		subnet.Router = routers[0]
	}
	if ip := subnet.Prefix.Addr(); ip.Is6() {
		subnet.DNS, subnet.Stateless = addresses("dns_server"), r.Options["dhcpv6_stateless"] == "true"
		if !ip.IsGlobalUnicast() || ip.Is4In6() {
			p.Failf("cidr", "%s cannot be advertised", subnet.Prefix)
		}
	}
	return &dhcpOptions{Row: p.Row(tableDHCP, r.UUID, ""), subnetID: subnetID, subnet: subnet}
}

// annotation is what a switch says of its EVPN.
type annotation struct {
	driver.Row
	vni     state.VNI
	targets intent.Targets
	mtu     int
}

func parseAnnotation(r *switchRow) *annotation {
	a := &annotation{Row: *parseSwitch(r)}
	if mtu, err := strconv.ParseUint(r.ExternalIDs["neutron:mtu"], 10, 16); err == nil {
		a.mtu = int(mtu)
	}
	var err error
	if a.vni, a.targets, err = bgpvpn.Switch(r.ExternalIDs); err != nil {
		a.Fault = err.Error()
	}
	return a
}

type evpnView struct {
	*view
	annotations *driver.Table[*annotation]
	dhcp        *driver.Table[*dhcpOptions]
	// dhcpBySubnet holds the subnets' own rows.
	dhcpBySubnet *driver.Index[*dhcpOptions]
	// dhcpInUse holds the DHCP options of ports by the name of their switch.
	dhcpInUse *driver.Tally
}

func newEVPNView(w *driver.Watch) driver.View {
	v := &evpnView{
		view:        newView(w).(*view),
		annotations: driver.NewTable[*annotation](w),
		dhcp:        driver.NewTable[*dhcpOptions](w),
		dhcpInUse:   driver.NewTally(w),
	}
	v.dhcpBySubnet = v.dhcp.Index(func(o *dhcpOptions) string {
		if o.ofPort {
			return ""
		}
		return o.subnetID
	})
	return v
}

func (v *evpnView) Add(c ovsdb.Change) {
	v.view.Add(c)
	switch r := c.Row.(type) {
	case *switchRow:
		v.annotations.Put(parseAnnotation(r), c.Deleted)
	case *dhcpRow:
		v.dhcp.Put(parseDHCP(r), c.Deleted)
	case *portRow:
		var used []string
		for _, id := range []*string{r.DHCPv4, r.DHCPv6} {
			if id != nil && !c.Deleted {
				used = append(used, *id)
			}
		}
		v.dhcpInUse.Put(r.UUID, r.ExternalIDs["neutron:network_name"], used)
	}
}

// evpnPass is a pass that knows what the networks so far have taken.
type evpnPass struct {
	*pass
	evpn     *evpnView
	firstOf  map[state.VNI]*annotation
	segments map[segment]string
}

// segment is what the provider bridges tell networks apart by.
type segment struct {
	bridge state.Device
	vlan   state.VLAN
}

// networks finds the provider networks for a pass.
func (v *evpnView) networks(base *pass) evpnPass {
	p := evpnPass{pass: base, evpn: v, firstOf: map[state.VNI]*annotation{}, segments: map[segment]string{}}
	for _, m := range p.chassis.Mappings {
		for _, localnet := range v.localnetsByPhysnet.All(string(m.Physnet)) {
			p.network(m, localnet)
		}
	}
	return p
}

// Needs takes the networks with a VNI whole, since only their ports lead to their subnets.
func (v *evpnView) Needs(n driver.Needs, b *driver.Builder, chassis intent.Chassis, policy intent.Policy) {
	w := v.newWalk(b, chassis, policy)
	w.localnetSwitches(n)
	p := v.networks(w.pass)
	for _, segment := range p.sharingSegments() {
		n.Require(driver.OnNetwork(tablePort, segment.Key))
	}
	for network := range p.providers {
		n.Require(driver.OnNetwork(tablePort, network))
		for _, id := range v.dhcpInUse.Values(network) {
			if options := driver.NeedRow(n, tableDHCP, v.dhcp, id); options != nil && options.ofPort {
				n.Require(ovsdb.Has(tableDHCP, "external_ids", "subnet_id", options.subnetID))
			}
		}
	}
	w.everythingHere(n)
	w.standingBy(n.Ahead())
}

func (v *evpnView) Decide(b *driver.Builder, chassis intent.Chassis, policy intent.Policy) {
	p := v.networks(v.newPass(b, chassis, policy))
	routers := p.expose()
	if policy.Tenants != intent.TenantsNone && !policy.AdvertiseSubnets {
		for _, r := range routers {
			p.interfaceAddresses(r)
		}
	}
	b.ProviderSubnets(v.subnets, p.sharingSegments())
}

// network gives a switch with several mapped segments the first one.
func (p *evpnPass) network(m intent.Mapping, localnet *port) {
	sw := p.evpn.annotations.Get(p.switchIDOf(localnet))
	if sw == nil {
		return
	}
	if p.bridged[sw.Name] = true; !p.out.Usable(&sw.Row) || sw.vni == 0 || !p.out.Usable(&localnet.Row) || p.providers[sw.Name] != "" {
		return
	}
	at := segment{m.Bridge, localnet.localnet.VLAN}
	if other, taken := p.segments[at]; taken {
		p.out.Fault(sw.Origin(fmt.Sprintf("%s already has tag %d on %s", other, at.vlan, at.bridge)))
		return
	}
	p.segments[at] = sw.Name

	first := p.firstOf[sw.vni]
	if first == nil {
		first, p.firstOf[sw.vni] = sw, sw
	} else if !reflect.DeepEqual(first.targets, sw.targets) {
		p.out.Fault(sw.Origin(fmt.Sprintf("%s has another distinguisher or other route targets for VNI %d, and those are used", first.Name, sw.vni)))
	}
	network := driver.MappedNetwork(&localnet.Row, localnet.localnet, m, intent.NetworkOfSwitch(sw.Name))
	network.EVPN = &intent.EVPN{VNI: sw.vni, Targets: first.targets, UUID: localnet.ID, MTU: sw.mtu, Subnets: p.dhcpSubnets(sw.Name)}
	p.out.Network(network)
	p.providers[sw.Name] = network.ID
}

// sharingSegments lists those of the cloud whose VNI a network of this chassis has, if
// several networks have it. Only those can overlap.
func (p *evpnPass) sharingSegments() (segments []driver.Segment) {
	shared := map[state.VNI]bool{}
	for _, localnet := range p.localnets.All(tablePort) {
		sw := p.evpn.annotations.Get(p.switchIDOf(localnet))
		if sw == nil || sw.Fault != "" || p.firstOf[sw.vni] == nil {
			continue
		}
		shared[sw.vni] = shared[sw.vni] || sw != p.firstOf[sw.vni]
		segments = append(segments, driver.Segment{Localnet: localnet.localnet, Key: sw.Name, Network: intent.NetworkOfSwitch(sw.Name), VNI: sw.vni})
	}
	return slices.DeleteFunc(segments, func(s driver.Segment) bool { return !shared[s.VNI] })
}

// dhcpSubnets reads the own row of each subnet on which some port uses DHCP.
func (p *evpnPass) dhcpSubnets(network string) (subnets []intent.DHCPSubnet) {
	var rows []string
	for _, id := range p.evpn.dhcpInUse.Values(network) {
		options := p.evpn.dhcp.Get(id)
		if options != nil && options.ofPort {
			options = p.evpn.dhcpBySubnet.First(options.subnetID)
		}
		if options != nil && p.out.Usable(&options.Row) {
			rows = append(rows, options.ID)
		}
	}
	for _, id := range driver.Sorted(rows) {
		subnets = append(subnets, p.evpn.dhcp.Get(id).subnet)
	}
	return subnets
}

// interfaceAddresses announces a router's own addresses in its tenant subnets.
func (p *evpnPass) interfaceAddresses(r *localRouter) {
	for _, iface := range p.interfacesOf(r.router) {
		if iface.Fault != "" || iface.Disabled {
			continue
		}
		for _, cidr := range iface.CIDRs {
			p.out.Tenant(iface.Segment, cidr.Addr(), intent.KindTenantPort, iface.Origin(""))
		}
	}
}
