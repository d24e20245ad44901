package state

import (
	"fmt"
	"net/netip"
)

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
	// KindOVS is the device of an internal Port. Open vSwitch creates and deletes it with the port.
	KindOVS LinkKind = "openvswitch"
)

// Link is a device that should exist and be up.
type Link struct {
	Name Device   `json:"name"`
	Kind LinkKind `json:"kind"`
	// Master is the VRF or the Linux bridge to which the device belongs. In a State, a master comes
	// before its slaves.
	Master Device `json:"master,omitzero"`
	// Table is a VRF's routing table.
	Table Table `json:"table,omitzero"`
	// Parent and VLAN define a VLAN device, which follows its parent's MTU and MAC. With QinQ, its tag
	// is an 802.1ad one.
	Parent Device `json:"parent,omitzero"`
	VLAN   VLAN   `json:"vlan,omitzero"`
	QinQ   bool   `json:"qinq,omitzero"`
	// AnyKind accepts an existing device of this name, whatever its kind.
	AnyKind bool `json:"any_kind,omitzero"`

	// VNI is set on every device of an EVPN. The fields below are meant for those devices.
	VNI VNI `json:"vni,omitzero"`
	// Local and Port are the address and the UDP port of a VXLAN device's tunnel endpoint. If Local is
	// unset, an existing device is kept, but a missing one is not created.
	Local netip.Addr `json:"local,omitzero"`
	Port  uint16     `json:"port,omitzero"`
	// NeighSuppress gives a bridge port "neigh_suppress on" and "learning off", so that it neither floods
	// ARP and NDP nor learns MACs.
	NeighSuppress bool `json:"suppress,omitzero"`
	// Peer is the other end of a veth.
	Peer Device `json:"peer,omitzero"`
	// MAC is unset when the kernel should choose it. If it is set, the kernel makes no IPv6 link-local
	// address, and the State has to list one.
	MAC MAC `json:"mac,omitzero"`
	// MTU applies to the Peer too. Zero leaves the MTU as it is.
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

// Sysctl is a per-device sysctl that should be on.
type Sysctl struct {
	Device Device     `json:"device"`
	Name   SysctlName `json:"switch"`
}

func (s Sysctl) String() string { return fmt.Sprintf("sysctl %s on %s", s.Name, s.Device) }

// Address is an IP address of a device.
type Address struct {
	Device Device       `json:"device"`
	Prefix netip.Prefix `json:"prefix"`
}

func (a Address) String() string { return fmt.Sprintf("address %s dev %s", a.Prefix, a.Device) }

// Route is a unicast route of protocol "boot", as "ip route add" makes it. It has the default metric,
// unless it has a class.
type Route struct {
	Table Table        `json:"table"`
	To    netip.Prefix `json:"to"`
	// Via is unset for a destination on the link.
	Via    netip.Addr `json:"via,omitzero"`
	Device Device     `json:"device,omitzero"`
	// Unreachable makes it the last resort of a VRF, which has no device. Without such a route, a
	// look-up that fails in the VRF's table would go on to the main table.
	Unreachable bool `json:"unreachable,omitzero"`
	// Class is set on a route that FRR announces with attributes. It decides the metric.
	Class ClassID `json:"class,omitzero"`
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

// Proxy is an NDP proxy entry: an IPv6 address for which a device answers neighbour solicitations.
type Proxy struct {
	Device Device     `json:"device"`
	IP     netip.Addr `json:"ip"`
}

func (p Proxy) String() string { return fmt.Sprintf("proxy %s dev %s", p.IP, p.Device) }

// Rule is a policy rule, at RulePriority, that has the kernel look a destination up in a table. If To
// is a default prefix, the rule matches every destination but ignores the table's default route.
type Rule struct {
	To    netip.Prefix `json:"to"`
	Table Table        `json:"table"`
}

// IsForBridge reports whether the rule is for all routes of a bridge's table, and not for one prefix.
func (r Rule) IsForBridge() bool { return r.To.Bits() == 0 }

func (r Rule) String() string {
	if r.IsForBridge() {
		return fmt.Sprintf("rule %s lookup %d suppress_prefixlength 0", FamilyOf(r.To.Addr()), r.Table)
	}
	return fmt.Sprintf("rule to %s lookup %d", r.To, r.Table)
}

// RulePriority is the priority of every policy rule of the agent.
const RulePriority = 32000

// RuleScope says whether a bridge's table gets a policy rule for each prefix, or one for all.
type RuleScope string

// The rule scopes.
const (
	// ScopeAddress is one rule "to PREFIX lookup TABLE" for each prefix.
	ScopeAddress RuleScope = "address"
	// ScopeBridge is one rule for each bridge and family.
	ScopeBridge RuleScope = "bridge"
	// ScopeAuto is ScopeBridge, except for a bridge whose table holds a route of someone else's.
	ScopeAuto RuleScope = "auto"
)
