package driver

import (
	"bytes"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

// This file reads a port's port_security column. Each entry has one of these forms:
//
//	MAC [IP[/LENGTH]...]
//	VRRPv3 MAC [VMAC[/LENGTH]...] [IP[/LENGTH]...]
//
// The first lets the port use the addresses with that MAC. The second lets it use them with the virtual MACs of
// VRRP, but not with its own MAC. Neutron 28 writes both for an allowed address pair that has a MAC of its own.

// vrrpKeyword starts an entry of the second form.
const vrrpKeyword = "VRRPv3"

// securityEntry is one entry of port_security.
type securityEntry struct {
	// macs holds the MACs that the port may use with the addresses. It leaves out ranges of virtual MACs.
	macs []state.MAC
	// hasMACRange is set if the entry allows such a range too.
	hasMACRange bool
	// prefixes holds the addresses. If it is empty, the entry allows any address.
	prefixes []netip.Prefix
}

// parseSecurityEntry reads an entry, and reports whether it is valid. OVN ignores the whole entry if any item is not.
func parseSecurityEntry(text string) (entry securityEntry, valid bool) {
	var p Parser
	items := p.list("", text)
	isVRRP := len(items) > 0 && items[0] == vrrpKeyword
	if isVRRP {
		items = items[1:]
	}
	if len(items) == 0 {
		return securityEntry{}, false
	}

	mac := p.MAC("", items[0])
	if !isVRRP {
		entry.macs = []state.MAC{mac}
	}
	for _, item := range items[1:] {
		if isVRRP && entry.addVirtualMAC(item) {
			continue
		}
		prefix := p.Prefix("", item)
		if prefix != prefix.Masked() { // With host bits, the item stands for that one address.
			prefix = state.HostPrefix(prefix.Addr())
		}
		entry.prefixes = append(entry.prefixes, prefix)
	}
	if len(entry.macs) == 0 { // A VRRPv3 entry that names no virtual MAC allows all of them.
		entry.hasMACRange = true
	}
	return entry, p.Fault() == ""
}

// The virtual MACs of VRRP start with these bytes, and end with the ID of the virtual router (RFC 9568).
var (
	vrrpMACs4 = []byte{0x00, 0x00, 0x5e, 0x00, 0x01}
	vrrpMACs6 = []byte{0x00, 0x00, 0x5e, 0x00, 0x02}
)

// addVirtualMAC adds an item of the form VMAC[/LENGTH], and reports whether it is one.
func (e *securityEntry) addVirtualMAC(item string) bool {
	const shortest, exact = 40, 48
	text, lengthText, hasLength := strings.Cut(item, "/")
	length := exact
	if hasLength {
		length, _ = strconv.Atoi(lengthText) // After an error the length is out of range.
	}
	mac, err := state.ParseMAC(text)
	isVirtual := bytes.HasPrefix(mac[:], vrrpMACs4) || bytes.HasPrefix(mac[:], vrrpMACs6)
	if err != nil || !isVirtual || length < shortest || length > exact {
		return false
	}

	routerID := int(mac[len(mac)-1])
	if length < exact {
		e.hasMACRange = true
		return routerID%(1<<(exact-length)) == 0
	}
	e.macs = append(e.macs, mac)
	return routerID != 0
}

// macFor returns the MAC with which the port uses an address, or zero if the entry leaves it a choice.
func (e *securityEntry) macFor(ip netip.Addr) state.MAC {
	macs := e.macs
	if len(macs) > 1 {
		otherFamily := vrrpMACs4
		if ip.Is4() {
			otherFamily = vrrpMACs6
		}
		ofOtherFamily := func(mac state.MAC) bool { return bytes.HasPrefix(mac[:], otherFamily) }
		macs = slices.DeleteFunc(slices.Clone(macs), ofOtherFamily)
	}
	if len(macs) != 1 || e.hasMACRange {
		return state.MAC{}
	}
	return macs[0]
}

// securityEntries parses the valid entries of port_security.
func (p *Port) securityEntries() (entries []securityEntry) {
	for _, text := range p.portSecurity {
		if entry, valid := parseSecurityEntry(text); valid {
			entries = append(entries, entry)
		}
	}
	return entries
}

// allowedMAC reports whether port security lets the port use an address, and with which MAC. A port
// without port security may use any address, and is assumed to do so with its own MAC.
func (p *Port) allowedMAC(ip netip.Addr) (_ state.MAC, allowed bool) {
	if len(p.portSecurity) == 0 {
		if len(p.Endpoints) == 0 {
			return state.MAC{}, true
		}
		return p.Endpoints[0].MAC, true
	}

	// An entry that names both the address and its MAC beats those that merely allow them.
	var fallback state.MAC
	for _, entry := range p.securityEntries() {
		mac := entry.macFor(ip)
		listed := InSubnets(entry.prefixes, ip)
		if listed && !mac.IsZero() {
			return mac, true
		}
		if !allowed && (listed || len(entry.prefixes) == 0) {
			fallback = mac
			allowed = true
		}
	}
	return fallback, allowed
}

// AllowedAddressPairs returns the addresses that port security allows besides the port's own, each once. It leaves
// out the pairs that are a whole subnet.
func (p *Port) AllowedAddressPairs() (pairs []netip.Addr) {
	// Each pass asks this of every local port, and nearly none has a pair.
	if !p.mayHavePairs {
		return nil
	}

	for _, entry := range p.securityEntries() {
		for _, prefix := range entry.prefixes {
			if prefix.IsSingleIP() && !p.HasAddress(prefix.Addr()) {
				pairs = append(pairs, prefix.Addr())
			}
		}
	}
	slices.SortFunc(pairs, netip.Addr.Compare)
	return slices.Compact(pairs)
}
