// Package host reads what the kernel's forwarding depends on: devices, sysctls,
// policy rules, routes and IPsec policies. It changes nothing.
package host

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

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
	Enslaved bool
	XDP      bool
	// Parent and Tag are set for an 802.1Q device.
	Parent int
	Tag    state.VLAN

	MTU4, MTU6           uint32
	Forwards4, Forwards6 bool
	RPFilter             uint32
}

// Offsets in the arrays of IFLA_INET_CONF and IFLA_INET6_CONF.
const (
	conf4Forwarding, conf4RPFilter           = 0 * 4, 7 * 4
	conf6Forwarding, conf6MTU, conf6Disabled = 0 * 4, 2 * 4, 26 * 4
)

// Links lists the devices by ifindex.
func Links() (map[int]Link, error) {
	const skipStatistics = 1 << 3 // RTEXT_FILTER_SKIP_STATS
	request := nlsock.AppendAttr(make([]byte, unix.SizeofIfInfomsg), unix.IFLA_EXT_MASK,
		binary.NativeEndian.AppendUint32(nil, skipStatistics))
	links := map[int]Link{}
	err := nlsock.Dump(unix.NETLINK_ROUTE, unix.RTM_GETLINK, request, func(m nlsock.Bytes) {
		link := ParseLink(m)
		links[link.Index] = link
	})
	if err != nil {
		return nil, fmt.Errorf("list the devices: %w", err)
	}
	return links, nil
}

// ParseLink reads a link message.
func ParseLink(m nlsock.Bytes) Link {
	link := Link{
		Index:    int(m.Uint32At(4)),
		Ethernet: m.Uint16At(2) == unix.ARPHRD_ETHER,
		Up:       m.Uint32At(8)&unix.IFF_UP != 0,
	}
	attrs := m.From(unix.SizeofIfInfomsg)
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
			kind, data := value.Attr(unix.IFLA_INFO_KIND).String(), value.Attr(unix.IFLA_INFO_DATA)
			link.VRF = kind == "vrf"
			dot1Q := string(data.Attr(unix.IFLA_VLAN_PROTOCOL)) == "\x81\x00"
			if kind == "vlan" && dot1Q && attrs.Attr(unix.IFLA_LINK_NETNSID) == nil {
				link.Parent = int(attrs.Attr(unix.IFLA_LINK).Uint32())
				link.Tag = state.VLAN(data.Attr(unix.IFLA_VLAN_ID).Uint16At(0))
			}
		case unix.IFLA_AF_SPEC:
			conf4 := value.Attr(unix.AF_INET).Attr(unix.IFLA_INET_CONF)
			link.Forwards4 = conf4.Uint32At(conf4Forwarding) != 0
			link.RPFilter = conf4.Uint32At(conf4RPFilter)
			if conf6 := value.Attr(unix.AF_INET6).Attr(unix.IFLA_INET6_CONF); conf6.Uint32At(conf6Disabled) == 0 {
				link.Forwards6 = conf6.Uint32At(conf6Forwarding) != 0
				link.MTU6 = conf6.Uint32At(conf6MTU)
			}
		}
	}
	return link
}

// Sysctls are the settings that apply to every device.
type Sysctls struct {
	RPFilter        uint32
	Forwards6       bool
	PriorityFromTOS bool
}

// ReadSysctls reads them. A kernel without IPv6 does not forward it.
func ReadSysctls() (Sysctls, error) {
	var errs []error
	read := func(name string) uint32 {
		text, err := os.ReadFile("/proc/sys/net/" + name)
		if errors.Is(err, fs.ErrNotExist) && strings.HasPrefix(name, "ipv6/") {
			return 0
		}
		var n int64
		if err == nil {
			n, err = strconv.ParseInt(strings.TrimSpace(string(text)), 10, 32)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("read sysctl net/%s: %w", name, err))
		}
		return uint32(n)
	}
	sysctls := Sysctls{
		RPFilter:        read("ipv4/conf/all/rp_filter"),
		Forwards6:       read("ipv6/conf/all/forwarding") != 0,
		PriorityFromTOS: read("ipv4/ip_forward_update_priority") != 0,
	}
	return sysctls, errors.Join(errs...)
}
