package nb

import (
	"net/netip"
	"strings"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

// In an EVPN, the host is the router of a provider network's subnets. Only their DHCP_Options rows tell which
// address the VMs expect that router to have. No column leads from a switch to those rows, so they are found
// through the ports that use them.

const tableDHCP = "DHCP_Options"

type dhcpRow struct {
	UUID        string            `ovsdb:"_uuid"`
	CIDR        string            `ovsdb:"cidr"`
	Options     map[string]string `ovsdb:"options"`
	ExternalIDs map[string]string `ovsdb:"external_ids"`
}

// dhcpOptions is a DHCP_Options row.
type dhcpOptions struct {
	driver.Row
	// subnetID is the ID of the Neutron subnet.
	subnetID string
	// perPort is set for a row that Neutron has made for one port with extra DHCP options. The tenant chooses
	// its values, so they are not even read, and the subnet's own row is used instead.
	perPort bool
	subnet  intent.DHCPSubnet
}

func parseDHCP(r *dhcpRow) *dhcpOptions {
	var p driver.Parser
	out := &dhcpOptions{subnetID: p.Key(r.ExternalIDs, "subnet_id"), perPort: r.ExternalIDs["port_id"] != ""}
	if !out.perPort {
		out.subnet = parseDHCPSubnet(&p, r)
	}
	out.Row = p.Row(tableDHCP, r.UUID, "")
	return out
}

func parseDHCPSubnet(p *driver.Parser, r *dhcpRow) intent.DHCPSubnet {
	prefix := p.Prefix("cidr", r.CIDR).Masked()
	subnet := intent.DHCPSubnet{Prefix: prefix}

	// The host takes the router's address for itself, so an address outside the subnet is ignored.
	routers := parseAddressOption(p, r, "router", prefix)
	if len(routers) > 0 && routers[0].IsGlobalUnicast() && prefix.Contains(routers[0]) {
		subnet.Router = routers[0]
	}

	// For an IPv6 subnet, the host also sends router advertisements.
	if ip := prefix.Addr(); ip.Is6() {
		subnet.DNS = parseAddressOption(p, r, "dns_server", prefix)
		subnet.Stateless = r.Options["dhcpv6_stateless"] == "true"
		if !ip.IsGlobalUnicast() || ip.Is4In6() {
			p.Failf("cidr", "%s cannot be advertised", prefix)
		}
	}
	return subnet
}

// parseAddressOption reads a DHCP option that holds one address, or several in braces. Each must be a unicast
// address of the subnet's family.
func parseAddressOption(p *driver.Parser, r *dhcpRow, option string, subnet netip.Prefix) (addresses []netip.Addr) {
	source := "options:" + option
	list := strings.Trim(r.Options[option], "{}")
	for item := range strings.SplitSeq(list, ",") {
		ip := p.Prefix(source, strings.Trim(item, " ")).Addr()
		if !ip.IsValid() {
			continue
		}

		sameFamily := ip.Is4() == subnet.Addr().Is4() && !ip.Is4In6()
		unicast := ip.IsGlobalUnicast() || ip.IsLinkLocalUnicast()
		if !sameFamily || !unicast {
			p.Failf(source, "%s is not a unicast address of the subnet's family", ip)
			continue
		}
		if p.CheckCount(source, len(addresses)+1, driver.MaxItems) {
			addresses = append(addresses, ip)
		}
	}
	return addresses
}

// dhcpTable holds the DHCP_Options rows, and knows which of them the ports of each switch use.
type dhcpTable struct {
	*driver.Table[*dhcpOptions]
	// bySubnet holds the subnets' own rows, and not the per-port rows.
	bySubnet *driver.Index[*dhcpOptions]
	// usedBySwitch holds, by the name of a switch, the UUIDs of the rows that its ports refer to.
	usedBySwitch *driver.ValueIndex
}

func newDHCPTable(tracker *driver.Tracker) *dhcpTable {
	t := &dhcpTable{Table: driver.NewTable[*dhcpOptions](tracker), usedBySwitch: driver.NewValueIndex(tracker)}
	t.bySubnet = t.Index(func(o *dhcpOptions) string {
		if o.perPort {
			return ""
		}
		return o.subnetID
	})
	return t
}

// putPort notes which rows a port refers to.
func (t *dhcpTable) putPort(r *portRow, deleted bool) {
	var used []string
	for _, id := range []*string{r.DHCPv4, r.DHCPv6} {
		if id != nil && !deleted {
			used = append(used, *id)
		}
	}
	t.usedBySwitch.Put(r.UUID, r.ExternalIDs["neutron:network_name"], used)
}

// subnetsOf returns the subnets of a switch on which some port uses DHCP. It reports faulty rows to the Builder.
func (t *dhcpTable) subnetsOf(b *driver.Builder, switchName string) (subnets []intent.DHCPSubnet) {
	var subnetRows []string
	for _, id := range t.usedBySwitch.Values(switchName) {
		options := t.Get(id)
		if options != nil && options.perPort {
			options = t.bySubnet.First(options.subnetID)
		}
		if options != nil && b.CheckRow(&options.Row) {
			subnetRows = append(subnetRows, options.ID)
		}
	}

	// Several per-port rows may have led to the same subnet.
	for _, id := range driver.SortedSet(subnetRows) {
		subnets = append(subnets, t.Get(id).subnet)
	}
	return subnets
}

// requireSubnetsOf requests the rows that subnetsOf reads, apart from the ports.
func (t *dhcpTable) requireSubnetsOf(n driver.Needs, switchName string) {
	for _, id := range t.usedBySwitch.Values(switchName) {
		options := driver.RequireRow(n, tableDHCP, t.Table, id)
		if options != nil && options.perPort {
			n.Next().Require(ovsdb.IncludesPairs(tableDHCP, "external_ids", "subnet_id", options.subnetID))
		}
	}
}
