// Package host reads those parts of the host's configuration on which the kernel's
// forwarding depends: devices, sysctls, policy rules and IPsec policies. It changes nothing.
package host

import (
	"fmt"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
)

// Link is a network device.
type Link struct {
	Index    int
	Name     state.Device
	MAC      state.MAC
	Ethernet bool
	Up       bool
	VRF      bool
	// Enslaved is set if the device has a master, such as a bond, a bridge or a VRF.
	Enslaved bool
	// XDP is set if an XDP program is attached to the device.
	XDP bool
	// Parent and Tag are set for an 802.1Q device whose parent is in the same namespace.
	Parent int
	Tag    state.VLAN

	// MTU6 is zero, and Forwards6 is false, while IPv6 is disabled on the device.
	MTU4, MTU6           uint32
	Forwards4, Forwards6 bool
	// RPFilter is the device's own rp_filter sysctl.
	RPFilter uint32
}

// Links lists the devices by ifindex.
func Links() (map[int]Link, error) {
	links := map[int]Link{}
	err := nlsock.EachLink(func(data nlsock.Bytes) {
		link := ParseLink(data)
		links[link.Index] = link
	})
	if err != nil {
		return nil, fmt.Errorf("list the devices: %w", err)
	}
	return links, nil
}

// ParseLink decodes the data of an RTM_NEWLINK or RTM_DELLINK message.
func ParseLink(data nlsock.Bytes) Link {
	const typeOffset = 2 // In struct ifinfomsg.
	link := Link{
		Index:    nlsock.Ifindex(data),
		Ethernet: data.Uint16At(typeOffset) == unix.ARPHRD_ETHER,
		Up:       nlsock.LinkFlags(data)&unix.IFF_UP != 0,
	}
	attrs := data.From(unix.SizeofIfInfomsg)
	for kind, value := range attrs.Attrs() {
		switch kind {
		case unix.IFLA_IFNAME:
			link.Name = state.Device(value.String())
		case unix.IFLA_ADDRESS:
			copy(link.MAC[:], value)
		case unix.IFLA_MTU:
			link.MTU4 = value.Uint32()
		case unix.IFLA_MASTER:
			link.Enslaved = value.Uint32() != 0
		case unix.IFLA_XDP:
			link.XDP = value.Attr(unix.IFLA_XDP_ATTACHED).Uint8At(0) != 0
		case unix.IFLA_LINKINFO:
			link.parseLinkInfo(value, attrs)
		case unix.IFLA_AF_SPEC:
			link.parseSysctls(value)
		}
	}
	return link
}

// parseLinkInfo reads what depends on the kind of device. A VLAN device's parent is not in
// info, but among the attributes of the whole message.
func (link *Link) parseLinkInfo(info, attrs nlsock.Bytes) {
	kind := info.Attr(unix.IFLA_INFO_KIND).String()
	link.VRF = kind == "vrf"
	if kind != "vlan" {
		return
	}

	const etherType8021Q = "\x81\x00"
	vlan := info.Attr(unix.IFLA_INFO_DATA)
	is8021Q := string(vlan.Attr(unix.IFLA_VLAN_PROTOCOL)) == etherType8021Q
	parentIsInThisNamespace := attrs.Attr(unix.IFLA_LINK_NETNSID) == nil
	if is8021Q && parentIsInThisNamespace {
		link.Parent = int(attrs.Attr(unix.IFLA_LINK).Uint32())
		link.Tag = state.VLAN(vlan.Attr(unix.IFLA_VLAN_ID).Uint16At(0))
	}
}

// parseSysctls reads the device's sysctls. The kernel sends each family's as an array of 32-bit numbers.
func (link *Link) parseSysctls(byFamily nlsock.Bytes) {
	const (
		forwarding4 = 0 * 4
		rpFilter4   = 7 * 4
		forwarding6 = 0 * 4
		mtu6        = 2 * 4
		disabled6   = 26 * 4
	)
	conf4 := byFamily.Attr(unix.AF_INET).Attr(unix.IFLA_INET_CONF)
	link.Forwards4 = conf4.Uint32At(forwarding4) != 0
	link.RPFilter = conf4.Uint32At(rpFilter4)

	conf6 := byFamily.Attr(unix.AF_INET6).Attr(unix.IFLA_INET6_CONF)
	if conf6.Uint32At(disabled6) == 0 {
		link.Forwards6 = conf6.Uint32At(forwarding6) != 0
		link.MTU6 = conf6.Uint32At(mtu6)
	}
}
