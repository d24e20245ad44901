package driver

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovsdb"
)

// A row that exceeds one of these limits is reported as a fault. They are far above real use.
const (
	// MaxName is the length in bytes of a name, an ID or one address.
	MaxName = 255
	// MaxText is the length in bytes of a value that holds a list.
	MaxText = ovsdb.MaxValue
	// MaxItems is the number of addresses or names in one column or key.
	MaxItems = 1024
	// MaxNATText and MaxNATItems replace MaxText and MaxItems for nat_addresses, where a single entry
	// holds all centralised floating IPs of a router.
	MaxNATText  = 512 << 10
	MaxNATItems = 8192
)

// Parser turns the text of one row into types. Its methods return no error. Instead it remembers the first
// fault, and Row puts that into the parsed row. The zero value is ready to use.
//
// The parameter called source names the column or key that is being read, for the text of a fault. An empty
// value counts as absent, since Neutron writes it both ways.
type Parser struct{ fault string }

// Failf records a fault, unless there already is one.
func (p *Parser) Failf(source, format string, args ...any) {
	if p.fault == "" {
		p.fault = source + ": " + fmt.Sprintf(format, args...)
	}
}

// Fault returns the first fault, or "".
func (p *Parser) Fault() string { return p.fault }

// CheckCount reports whether a number of items is within a limit, and records a fault if not.
func (p *Parser) CheckCount(source string, count, limit int) bool {
	if count > limit {
		p.Failf(source, "more items than the limit of %d", limit)
		return false
	}
	return true
}

// limitText returns a text if its length is within a limit. Otherwise it records a fault and returns "".
func (p *Parser) limitText(source, text string, limit int) string {
	if length := ovsdb.OriginalLength(text); length > limit {
		p.Failf(source, "%d bytes are more than the limit of %d", length, limit)
		return ""
	}
	return text
}

// limitItems returns some items if their number is within a limit. Otherwise it records a fault and returns nil.
func (p *Parser) limitItems(source string, items []string, limit int) []string {
	if !p.CheckCount(source, len(items), limit) {
		return nil
	}
	return items
}

// Name returns a name or an ID unchanged. If it is too long, Name records a fault and returns "".
func (p *Parser) Name(source, text string) string { return p.limitText(source, text, MaxName) }

// Key is like Name, for the value of a key in a map column.
func (p *Parser) Key(column map[string]string, key string) string { return p.Name(key, column[key]) }

// fields splits a text of at most maxLength bytes at spaces and commas.
func (p *Parser) fields(source, text string, maxLength int) []string {
	text = p.limitText(source, text, maxLength)
	return strings.Fields(strings.ReplaceAll(text, ",", " "))
}

// list splits a text at spaces and commas, under the usual limits.
func (p *Parser) list(source, text string) []string {
	items := p.fields(source, text, MaxText)
	return p.limitItems(source, items, MaxItems)
}

// Names reads a list of names, and returns them sorted and without duplicates.
func (p *Parser) Names(source, text string) []string {
	isTooLong := func(name string) bool { return p.Name(source, name) == "" }
	names := slices.DeleteFunc(p.list(source, text), isTooLong)
	return SortedSet(names)
}

// MAC reads an Ethernet address.
func (p *Parser) MAC(source, text string) state.MAC {
	text = p.Name(source, text)
	if text == "" {
		return state.MAC{}
	}
	mac, err := state.ParseMAC(text)
	if err != nil {
		p.Failf(source, "%v", err)
	}
	return mac
}

// Prefix reads an IP address of any kind, with or without a prefix length, and keeps its host bits. The
// result is invalid if the text is empty or faulty.
func (p *Parser) Prefix(source, text string) netip.Prefix {
	text = p.Name(source, text)
	if text == "" {
		return netip.Prefix{}
	}

	var prefix netip.Prefix
	if strings.Contains(text, "/") {
		prefix, _ = netip.ParsePrefix(text) // On an error the prefix is invalid, which is checked below.
	} else if ip, err := netip.ParseAddr(text); err == nil && ip.Zone() == "" {
		prefix = state.HostPrefix(ip)
	}
	if !prefix.IsValid() {
		p.Failf(source, "%.60q is not an IP address", text)
	}
	return prefix
}

// CIDR is like Prefix, but accepts only a unicast address that a port can have. A link-local address is no
// fault, but gives an invalid result too, because it cannot be announced.
func (p *Parser) CIDR(source, text string) netip.Prefix {
	prefix := p.Prefix(source, text)
	ip := prefix.Addr()
	if !prefix.IsValid() || ip.IsLinkLocalUnicast() {
		return netip.Prefix{}
	}
	if !ip.IsGlobalUnicast() || ip.Is4In6() || prefix.Bits() == 0 {
		p.Failf(source, "%.60q is not the unicast address of a host", text)
		return netip.Prefix{}
	}
	return prefix
}

// CIDRs reads a text that lists addresses, each as CIDR does.
func (p *Parser) CIDRs(source, text string) []netip.Prefix {
	return p.cidrs(source, p.list(source, text))
}

// CIDRSet reads a set column of addresses, each as CIDR does. The elements of a set arrive in no particular
// order, so they are sorted as strings, which is the database's own order.
func (p *Parser) CIDRSet(source string, set []string) []netip.Prefix {
	set = p.limitItems(source, set, MaxItems)
	return p.cidrs(source, SortedSet(set))
}

// cidrs calls CIDR for each item, and returns the valid results.
func (p *Parser) cidrs(source string, items []string) []netip.Prefix {
	var cidrs []netip.Prefix
	for _, item := range items {
		if cidr := p.CIDR(source, item); cidr.IsValid() {
			cidrs = append(cidrs, cidr)
		}
	}
	return cidrs
}

// Endpoint is an IP address of a port, with the MAC that goes with it.
type Endpoint struct {
	// CIDR has the prefix length of its subnet where the database gives one, as it does for a router's port.
	CIDR netip.Prefix
	// MAC is unset if the address was taken from neutron:cidrs.
	MAC state.MAC
}

// Endpoints reads Logical_Switch_Port.addresses or Port_Binding.mac. An entry has the form "MAC IP...", or
// uses one of OVN's keywords. If one entry is "unknown" and no other has an address, the port gets the
// addresses in neutronCIDRs.
func (p *Parser) Endpoints(source string, entries []string, neutronCIDRs []netip.Prefix) []Endpoint {
	entries = p.limitItems(source, entries, MaxItems)

	var endpoints []Endpoint
	for _, entry := range SortedSet(entries) {
		fields := p.fields(source, entry, MaxText)
		isKeyword := entry == "unknown" || entry == "router" || slices.Contains(fields, "dynamic")
		if isKeyword {
			continue
		}
		endpoints = p.appendEndpoints(endpoints, source, fields, MaxItems)
		if !p.CheckCount(source, len(endpoints), MaxItems) {
			return nil
		}
	}

	if len(endpoints) == 0 && slices.Contains(entries, "unknown") {
		for _, cidr := range neutronCIDRs {
			endpoints = append(endpoints, Endpoint{CIDR: cidr})
		}
	}
	return endpoints
}

// appendEndpoints reads the fields of "MAC IP...", with at most maxIPs addresses.
func (p *Parser) appendEndpoints(endpoints []Endpoint, source string, fields []string, maxIPs int) []Endpoint {
	if len(fields) == 0 {
		return endpoints
	}
	mac := p.MAC(source, fields[0])
	ips := p.limitItems(source, fields[1:], maxIPs)
	for _, cidr := range p.cidrs(source, ips) {
		endpoints = append(endpoints, Endpoint{CIDR: cidr, MAC: mac})
	}
	return endpoints
}

// VIPs returns the distinct addresses among the keys of Load_Balancer.vips. A key has the form IP, IP:PORT
// or [IP]:PORT.
func (p *Parser) VIPs(vips map[string]string) []netip.Prefix {
	addresses := make([]string, 0, len(vips))
	for key := range vips {
		if len(key) <= MaxName { // A longer key is passed on as it is, and CIDRSet reports it.
			if addrPort, err := netip.ParseAddrPort(key); err == nil {
				key = addrPort.Addr().String()
			}
		}
		addresses = append(addresses, strings.Trim(key, "[]"))
	}
	// Duplicates go first, so that many ports of one address count only once against the limit.
	return p.CIDRSet("vips", SortedSet(addresses))
}

// NATEntry reads an entry of Port_Binding.nat_addresses, which has the form
//
//	MAC IP... is_chassis_resident("PORT")
//
// OVN serves the addresses on the chassis where that port is bound. The port is "" if the entry names none.
func (p *Parser) NATEntry(entry string) (residentPort string, endpoints []Endpoint) {
	const source = "nat_addresses"
	addresses, condition, _ := strings.Cut(entry, `is_chassis_resident("`)
	residentPort, _, _ = strings.Cut(condition, `")`)

	// Without the copy, the short name would keep the whole entry in memory, even an over-long one.
	residentPort = strings.Clone(p.Name(source, residentPort))

	fields := p.fields(source, addresses, MaxNATText)
	return residentPort, p.appendEndpoints(nil, source, fields, MaxNATItems)
}

// HasAddress reports whether ip is the address of one of the CIDRs. Their prefix lengths are ignored.
func HasAddress(cidrs []netip.Prefix, ip netip.Addr) bool {
	return slices.ContainsFunc(cidrs, func(cidr netip.Prefix) bool { return cidr.Addr() == ip })
}

// InSubnets reports whether ip lies in the subnet of one of the CIDRs.
func InSubnets(cidrs []netip.Prefix, ip netip.Addr) bool {
	return slices.ContainsFunc(cidrs, func(cidr netip.Prefix) bool { return cidr.Contains(ip) })
}

// CIDRsOf returns the addresses of some endpoints, without their MACs.
func CIDRsOf(endpoints []Endpoint) []netip.Prefix {
	cidrs := make([]netip.Prefix, len(endpoints))
	for i, e := range endpoints {
		cidrs[i] = e.CIDR
	}
	return cidrs
}
