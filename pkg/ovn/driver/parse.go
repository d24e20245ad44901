package driver

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

// The limits past which a row is refused. They are far above real use.
const (
	// MaxName is the length in bytes of a name, an ID or one address.
	MaxName = 255
	// MaxText is the length in bytes of a value that holds a list.
	MaxText = ovsdb.MaxValue
	// MaxItems is the number of addresses or names in one column or key.
	MaxItems = 1024
	// MaxNATText and MaxNATItems apply to an entry of nat_addresses, which holds
	// all the centralised floating IPs of a router.
	MaxNATText  = 512 << 10
	MaxNATItems = 8192
)

// Parser turns the text of one row into types, and keeps the first fault. Each
// method takes the name of the column or key, for the message. An empty value
// is an absent one, as Neutron writes both.
type Parser struct{ fault string }

// Failf records a fault.
func (p *Parser) Failf(what, format string, args ...any) {
	if p.fault == "" {
		p.fault = what + ": " + fmt.Sprintf(format, args...)
	}
}

// Fault returns the first fault, or "".
func (p *Parser) Fault() string { return p.fault }

// Row finishes a row, after everything else has been parsed.
func (p *Parser) Row(table, id, name string) Row {
	name = p.Name("name", name)
	return Row{Table: table, ID: id, Name: cmp.Or(name, id), Fault: p.fault}
}

// NeutronRow is Row for one that stands for a resource.
func (p *Parser) NeutronRow(table, id, name string, resource intent.Resource) Row {
	row := p.Row(table, id, name)
	row.Neutron = resource
	return row
}

func (p *Parser) text(what, s string, limit int) string {
	if n := ovsdb.Length(s); n > limit {
		p.Failf(what, "%d bytes are more than the limit of %d", n, limit)
		return ""
	}
	return s
}

// Within checks the number of items in a list.
func (p *Parser) Within(what string, n, limit int) bool {
	if n > limit {
		p.Failf(what, "more items than the limit of %d", limit)
	}
	return n <= limit
}

// Name checks the length of a name.
func (p *Parser) Name(what, s string) string { return p.text(what, s, MaxName) }

// Key is Name for a key of a map column.
func (p *Parser) Key(column map[string]string, key string) string { return p.Name(key, column[key]) }

// fields splits a list at spaces and commas.
func (p *Parser) fields(what, s string, maxText int) []string {
	return strings.Fields(strings.ReplaceAll(p.text(what, s, maxText), ",", " "))
}

func (p *Parser) limit(what string, items []string, limit int) []string {
	if !p.Within(what, len(items), limit) {
		return nil
	}
	return items
}

func (p *Parser) list(what, s string) []string {
	return p.limit(what, p.fields(what, s, MaxText), MaxItems)
}

// Names reads a list as a sorted set.
func (p *Parser) Names(what, s string) []string {
	return Sorted(slices.DeleteFunc(p.list(what, s), func(name string) bool {
		return p.Name(what, name) == ""
	}))
}

// MAC reads an Ethernet address.
func (p *Parser) MAC(what, s string) state.MAC {
	if s = p.Name(what, s); s == "" {
		return state.MAC{}
	}
	mac, err := state.ParseMAC(s)
	if err != nil {
		p.Failf(what, "%v", err)
	}
	return mac
}

// Prefix reads any address, with or without a length, and keeps its host bits.
func (p *Parser) Prefix(what, s string) netip.Prefix {
	if s = p.Name(what, s); s == "" {
		return netip.Prefix{}
	}
	var prefix netip.Prefix
	if strings.Contains(s, "/") {
		prefix, _ = netip.ParsePrefix(s) // Invalid on failure.
	} else if ip, err := netip.ParseAddr(s); err == nil && ip.Zone() == "" {
		prefix = Host(ip)
	}
	if !prefix.IsValid() {
		p.Failf(what, "%.60q is not an IP address", s)
	}
	return prefix
}

// CIDR is Prefix for an address that a port can have. A link-local one is no
// fault, but is left out because it cannot be announced.
func (p *Parser) CIDR(what, s string) netip.Prefix {
	prefix := p.Prefix(what, s)
	switch ip := prefix.Addr(); {
	case !prefix.IsValid() || ip.IsLinkLocalUnicast():
	case !ip.IsGlobalUnicast() || ip.Is4In6() || prefix.Bits() == 0:
		p.Failf(what, "%.60q is not the unicast address of a host", s)
	default:
		return prefix
	}
	return netip.Prefix{}
}

// CIDRs reads a list of CIDR.
func (p *Parser) CIDRs(what, s string) []netip.Prefix {
	return p.cidrs(what, p.list(what, s))
}

// CIDRSet reads a column that is a set of CIDR, in the database's order.
func (p *Parser) CIDRSet(what string, set []string) []netip.Prefix {
	return p.cidrs(what, Sorted(p.limit(what, set, MaxItems)))
}

func (p *Parser) cidrs(what string, items []string) []netip.Prefix {
	var all []netip.Prefix
	for _, item := range items {
		if prefix := p.CIDR(what, item); prefix.IsValid() {
			all = append(all, prefix)
		}
	}
	return all
}

// Endpoint is an address of a port.
type Endpoint struct {
	// CIDR has the length of its network where the database gives one.
	CIDR netip.Prefix
	// MAC is unset if the address came from neutron:cidrs.
	MAC state.MAC
}

// Endpoints reads the addresses of a switch port or the mac of a port binding:
// entries of the form "MAC IP...", and OVN's keywords. A port whose addresses
// are "unknown" gets those of cidrs.
func (p *Parser) Endpoints(what string, entries []string, cidrs []netip.Prefix) []Endpoint {
	entries = p.limit(what, entries, MaxItems)
	var all []Endpoint
	for _, entry := range Sorted(entries) {
		fields := p.fields(what, entry, MaxText)
		if len(fields) == 0 || slices.Contains(fields, "dynamic") || entry == "unknown" || entry == "router" {
			continue
		}
		mac := p.MAC(what, fields[0])
		for _, cidr := range p.cidrs(what, p.limit(what, fields[1:], MaxItems)) {
			all = append(all, Endpoint{CIDR: cidr, MAC: mac})
		}
		if !p.Within(what, len(all), MaxItems) {
			return nil
		}
	}
	if len(all) == 0 && slices.Contains(entries, "unknown") {
		for _, cidr := range cidrs {
			all = append(all, Endpoint{CIDR: cidr})
		}
	}
	return all
}

// VIPs returns the distinct addresses among the keys of a load balancer's vips,
// which are IP, IP:PORT or [IP]:PORT.
func (p *Parser) VIPs(vips map[string]string) []netip.Prefix {
	hosts := make([]string, 0, len(vips))
	for key := range vips {
		if len(key) <= MaxName {
			if hostPort, err := netip.ParseAddrPort(key); err == nil {
				key = hostPort.Addr().String()
			}
		}
		hosts = append(hosts, strings.Trim(key, "[]"))
	}
	return p.CIDRSet("vips", Sorted(hosts))
}

// NATEntry reads `MAC IP... is_chassis_resident("PORT")`, an entry of
// nat_addresses. The port is empty if the entry names none.
func (p *Parser) NATEntry(entry string) (port string, ips []Endpoint) {
	const what = "nat_addresses"
	addresses, condition, _ := strings.Cut(entry, `is_chassis_resident("`)
	port, _, _ = strings.Cut(condition, `")`)
	port = strings.Clone(p.Name(what, port)) // It must not keep a refused entry in memory.
	if fields := p.fields(what, addresses, MaxNATText); len(fields) > 0 {
		mac := p.MAC(what, fields[0])
		for _, cidr := range p.cidrs(what, p.limit(what, fields[1:], MaxNATItems)) {
			ips = append(ips, Endpoint{CIDR: cidr, MAC: mac})
		}
	}
	return port, ips
}

// Localnet is what a localnet port says of its physical network.
type Localnet struct {
	Physnet intent.Physnet
	VLAN    state.VLAN
	QinQ    bool
}

// LocalnetOptions lists the options that Parser.Localnet reads.
func LocalnetOptions() []string { return []string{"network_name", "ethtype"} }

// Localnet takes both of the spellings of 802.1ad that OVN does.
func (p *Parser) Localnet(options map[string]string, tag int) *Localnet {
	qinq := strings.EqualFold(options["ethtype"], "802.1ad") || strings.EqualFold(options["ethtype"], "802.11ad")
	return &Localnet{Physnet: intent.Physnet(p.Key(options, "network_name")), VLAN: p.VLAN(tag), QinQ: qinq && tag != 0}
}

// VLAN reads the tag of a localnet port.
func (p *Parser) VLAN(tag int) state.VLAN {
	if tag < 0 || tag > 4094 {
		p.Failf("tag", "%d is not a VLAN that a device can have", tag)
		return 0
	}
	return state.VLAN(tag)
}

// Host returns the prefix that holds only ip.
func Host(ip netip.Addr) netip.Prefix { return netip.PrefixFrom(ip, ip.BitLen()) }

// Holds reports whether ip is the address of one of the CIDRs.
func Holds(cidrs []netip.Prefix, ip netip.Addr) bool {
	return slices.ContainsFunc(cidrs, func(c netip.Prefix) bool { return c.Addr() == ip })
}

// CIDRsOf drops the MACs.
func CIDRsOf(endpoints []Endpoint) []netip.Prefix {
	cidrs := make([]netip.Prefix, len(endpoints))
	for i, e := range endpoints {
		cidrs[i] = e.CIDR
	}
	return cidrs
}
