package state

import (
	"cmp"
	"fmt"
	"math"
	"net/netip"
	"strconv"
	"strings"
)

// VNI is a VXLAN network identifier. It also numbers the routing table of its
// VRF, and is part of the names of its devices.
type VNI uint32

// ParseVNI accepts the VNIs that can number a routing table.
func ParseVNI(s string) (VNI, error) {
	const last = 1<<24 - 1
	switch n, err := strconv.ParseUint(s, 10, 32); {
	case err != nil || n == 0 || n > last:
		return 0, fmt.Errorf("%.40q is not a number from 1 to %d", s, last)
	case n >= 253 && n <= 255:
		return 0, fmt.Errorf("%d is the number of one of the kernel's own routing tables", n)
	default:
		return VNI(n), nil
	}
}

func (v VNI) String() string { return strconv.FormatUint(uint64(v), 10) }

func (v VNI) device(kind string) Device { return Device(fmt.Sprintf("%s-%d", kind, v)) }

// Table returns the routing table of the VNI's VRF.
func (v VNI) Table() Table { return Table(v) }

// VRF returns the name of the VNI's VRF.
func (v VNI) VRF() Device { return v.device("vrf") }

// Bridge returns the name of the Linux bridge that joins the VXLAN device to the VRF.
func (v VNI) Bridge() Device { return v.device("br") }

// VXLAN returns the name of the VNI's tunnel device.
func (v VNI) VXLAN() Device { return v.device("vxlan") }

// Dummy returns the name of the device whose addresses are announced in the VNI.
func (v VNI) Dummy() Device { return v.device("lo") }

// VPNPrefix is a prefix in the address space of a VNI, or with VNI zero in that
// of the host. Tenants in different VNIs may use the same prefix.
type VPNPrefix struct {
	VNI    VNI
	Prefix netip.Prefix
}

const vniSeparator = " in VNI "

func (p VPNPrefix) String() string {
	if p.VNI == 0 {
		return p.Prefix.String()
	}
	return p.Prefix.String() + vniSeparator + p.VNI.String()
}

// Compare orders by VNI and then by prefix.
func (p VPNPrefix) Compare(o VPNPrefix) int {
	return cmp.Or(cmp.Compare(p.VNI, o.VNI), p.Prefix.Compare(o.Prefix))
}

// MarshalText implements encoding.TextMarshaler.
func (p VPNPrefix) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *VPNPrefix) UnmarshalText(text []byte) (err error) {
	prefix, vni, inVNI := strings.Cut(string(text), vniSeparator)
	*p = VPNPrefix{}
	if p.Prefix, err = netip.ParsePrefix(prefix); err == nil && inVNI {
		p.VNI, err = ParseVNI(vni)
	}
	return err
}

// RouteTarget is a number that is assigned by the holder of an AS or of an IPv4
// address. A route distinguisher has the same form, and uses this type too.
type RouteTarget struct {
	AS     uint32     `json:"as,omitzero"`
	IP     netip.Addr `json:"ip,omitzero"`
	Number uint32     `json:"number"`
}

// ParseRouteTarget reads AS:NUMBER or IPV4:NUMBER.
func ParseRouteTarget(s string) (RouteTarget, error) {
	holder, number, _ := strings.Cut(s, ":")
	n, err := strconv.ParseUint(number, 10, 32)
	t := RouteTarget{Number: uint32(n)}
	if as, notAS := strconv.ParseUint(holder, 10, 32); notAS == nil {
		t.AS = uint32(as)
	} else {
		t.IP, _ = netip.ParseAddr(holder) // Invalid on failure.
	}
	switch {
	case err != nil || t.AS == 0 && !t.IP.Is4():
		return RouteTarget{}, fmt.Errorf("%.40q is neither AS:NUMBER nor IPV4:NUMBER", s)
	case !t.IsValid():
		return RouteTarget{}, fmt.Errorf("%.40q does not fit: after an address or a 4-byte AS, the number ends at %d", s, math.MaxUint16)
	}
	return t, nil
}

// IsValid reports whether it is set and fits its six bytes.
func (t RouteTarget) IsValid() bool {
	if t.IP.IsValid() {
		return t.IP.Is4() && t.AS == 0 && t.Number <= math.MaxUint16
	}
	return t.AS != 0 && min(t.AS, t.Number) <= math.MaxUint16
}

func (t RouteTarget) String() string {
	if t.IP.Is4() {
		return fmt.Sprintf("%s:%d", t.IP, t.Number)
	}
	return fmt.Sprintf("%d:%d", t.AS, t.Number)
}

// L3VNI has FRR announce what a VNI's VRF holds as EVPN type-5 routes.
type L3VNI struct {
	VNI VNI    `json:"vni"`
	AS  uint32 `json:"as"`
	// Kernel redistributes the VRF's routes as well as its addresses.
	Kernel bool `json:"kernel,omitzero"`
	// FRR derives the distinguisher and the targets that are unset.
	RD     RouteTarget   `json:"rd,omitzero"`
	Import []RouteTarget `json:"import,omitempty"`
	Export []RouteTarget `json:"export,omitempty"`
}

// RouterAdvert has FRR send IPv6 router advertisements on a device. Without
// prefixes it sends none.
type RouterAdvert struct {
	Device   Device         `json:"device"`
	Prefixes []OnLinkPrefix `json:"prefixes,omitempty"`
	DNS      []netip.Addr   `json:"dns,omitempty"`
}

// OnLinkPrefix is an IPv6 subnet in a router advertisement.
type OnLinkPrefix struct {
	Prefix netip.Prefix `json:"prefix"`
	// Stateless is set when hosts form their own addresses, and ask DHCPv6 only
	// for other settings.
	Stateless bool `json:"stateless,omitzero"`
}

// LinkLocal returns the IPv6 address that a device with an anycast MAC has on
// every chassis: fe80::/64 and the six bytes as they are, unlike in EUI-64.
func (m MAC) LinkLocal() netip.Prefix {
	ip := [16]byte{0xfe, 0x80}
	copy(ip[10:], m[:])
	return netip.PrefixFrom(netip.AddrFrom16(ip), 64)
}
