package state

import (
	"fmt"
	"net/netip"
)

// Family is an IP version.
type Family uint8

// The IP versions.
const (
	IPv4 Family = 4
	IPv6 Family = 6
)

// FamilyOf returns the version of ip.
func FamilyOf(ip netip.Addr) Family {
	if ip.Is4() {
		return IPv4
	}
	return IPv6
}

// Default returns the prefix that covers the whole family.
func (f Family) Default() netip.Prefix {
	if f == IPv4 {
		return netip.PrefixFrom(netip.IPv4Unspecified(), 0)
	}
	return netip.PrefixFrom(netip.IPv6Unspecified(), 0)
}

func (f Family) String() string { return fmt.Sprintf("ipv%d", uint8(f)) }

// HostPrefix returns ip as a /32 or a /128.
func HostPrefix(ip netip.Addr) netip.Prefix { return netip.PrefixFrom(ip, ip.BitLen()) }

// LinkKind is the kernel's name for a type of device.
type LinkKind string

// The kinds of device that the agent creates.
const (
	KindVRF    LinkKind = "vrf"
	KindDummy  LinkKind = "dummy"
	KindVLAN   LinkKind = "vlan"
	KindBridge LinkKind = "bridge"
	KindVXLAN  LinkKind = "vxlan"
	KindVeth   LinkKind = "veth"
	// KindOVS comes and goes with an internal Port.
	KindOVS LinkKind = "openvswitch"
)

// Link is a device that should exist and be up.
type Link struct {
	Name Device   `json:"name"`
	Kind LinkKind `json:"kind"`
	// Master is the VRF or the bridge that it belongs to, and comes earlier in a State.
	Master Device `json:"master,omitzero"`
	// Table is a VRF's routing table.
	Table Table `json:"table,omitzero"`
	// Parent and VLAN define a VLAN device, which follows its parent's MTU and MAC.
	// QinQ makes its tag an 802.1ad one.
	Parent Device `json:"parent,omitzero"`
	VLAN   VLAN   `json:"vlan,omitzero"`
	QinQ   bool   `json:"qinq,omitzero"`
	// AnyKind accepts an existing device of that name as it is.
	AnyKind bool `json:"any_kind,omitzero"`

	// VNI is set on every device of an EVPN. The other fields are for those.
	VNI VNI `json:"vni,omitzero"`
	// Local and Port are a VXLAN device's endpoint. Without Local, the device
	// is kept as it is, but not created.
	Local netip.Addr `json:"local,omitzero"`
	Port  uint16     `json:"port,omitzero"`
	// Suppress keeps a bridge port from learning, and from flooding ARP and NDP.
	Suppress bool `json:"suppress,omitzero"`
	// Peer is the other end of a veth.
	Peer Device `json:"peer,omitzero"`
	// MAC is unset when the kernel should choose it, and a link-local address.
	MAC MAC `json:"mac,omitzero"`
	// MTU also holds for the Peer. Zero leaves it as it is.
	MTU int `json:"mtu,omitzero"`
}

func (l Link) String() string { return "link " + string(l.Name) }

// SysctlName names a per-device sysctl that is either off or on.
type SysctlName string

// The sysctls that the agent sets.
const (
	ProxyARP SysctlName = "proxy_arp"
	ProxyNDP SysctlName = "proxy_ndp"
	Forward4 SysctlName = "ipv4_forwarding"
	Forward6 SysctlName = "ipv6_forwarding"
)

// AllDevices stands for the whole host in a Sysctl.
const AllDevices Device = "all"

// Sysctl is a setting of a device that should be on.
type Sysctl struct {
	Device Device     `json:"device"`
	Switch SysctlName `json:"switch"`
}

func (s Sysctl) String() string { return fmt.Sprintf("sysctl %s on %s", s.Switch, s.Device) }

// Address is an IP address of a device.
type Address struct {
	Device Device       `json:"device"`
	Prefix netip.Prefix `json:"prefix"`
}

func (a Address) String() string { return fmt.Sprintf("address %s dev %s", a.Prefix, a.Device) }

// Route is a unicast route of protocol "boot", with the default metric or that of its class.
type Route struct {
	Table Table        `json:"table"`
	To    netip.Prefix `json:"to"`
	// Via is unset for a destination on the link.
	Via    netip.Addr `json:"via,omitzero"`
	Device Device     `json:"device,omitzero"`
	// Unreachable makes it a VRF's route of last resort, without a device, so
	// that a miss does not go on to the main table.
	Unreachable bool    `json:"unreachable,omitzero"`
	Class       ClassID `json:"class,omitzero"`
}

func (r Route) String() string {
	s := "route " + r.To.String()
	if r.Unreachable {
		s += " unreachable"
	}
	if r.Via.IsValid() {
		s += " via " + r.Via.String()
	}
	if r.Device != "" {
		s += " dev " + string(r.Device)
	}
	if r.Class != 0 {
		s += fmt.Sprint(" metric ", r.Class.Metric())
	}
	return fmt.Sprintf("%s table %d", s, r.Table)
}

// Neighbour is a permanent neighbour entry.
type Neighbour struct {
	Device Device     `json:"device"`
	IP     netip.Addr `json:"ip"`
	MAC    MAC        `json:"mac"`
}

func (n Neighbour) String() string {
	return fmt.Sprintf("neighbour %s lladdr %s dev %s", n.IP, n.MAC, n.Device)
}

// Proxy is an IPv6 address for which a device answers neighbour solicitations.
type Proxy struct {
	Device Device     `json:"device"`
	IP     netip.Addr `json:"ip"`
}

func (p Proxy) String() string { return fmt.Sprintf("proxy %s dev %s", p.IP, p.Device) }

// Rule sends a destination to a table, at RulePriority. When To covers a whole
// family, the rule ignores the table's default route.
type Rule struct {
	To    netip.Prefix `json:"to"`
	Table Table        `json:"table"`
}

func (r Rule) String() string {
	if r.To.Bits() == 0 {
		return fmt.Sprintf("rule %s lookup %d suppress_prefixlength 0", FamilyOf(r.To.Addr()), r.Table)
	}
	return fmt.Sprintf("rule to %s lookup %d", r.To, r.Table)
}
