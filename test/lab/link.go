package lab

import (
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"strconv"
	"strings"
	"unsafe"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"
)

// Link joins two hosts, or one host to itself, by a veth pair, and sets both
// ends up. Offloads are left on; see [Host.DisableOffload].
func Link(a *Host, aDev string, b *Host, bDev string) {
	a.t.Helper()
	veth := netlink.NewVeth(netlink.NewLinkAttrs())
	veth.Name, veth.PeerName, veth.PeerNamespace = aDev, bDev, netlink.NsFd(b.NetNS())
	if err := a.try(func() error { return netlink.LinkAdd(veth) }); err != nil {
		a.t.Fatalf("link %s of %s to %s of %s: %v", aDev, a.Name, bDev, b.Name, err)
	}
	a.SetUp(aDev)
	b.SetUp(bDev)
}

// withLink applies fn to a device of the host.
func (h *Host) withLink(dev, action string, fn func(netlink.Link) error) {
	h.t.Helper()
	err := h.try(func() error {
		link, err := netlink.LinkByName(dev)
		if err != nil {
			return err
		}
		return fn(link)
	})
	if err != nil {
		h.t.Fatalf("%s: %s %s: %v", h.Name, action, dev, err)
	}
}

// SetUp sets a device up.
func (h *Host) SetUp(dev string) {
	h.t.Helper()
	h.withLink(dev, "set up", netlink.LinkSetUp)
}

// SetMTU sets a device's MTU.
func (h *Host) SetMTU(dev string, mtu int) {
	h.t.Helper()
	h.withLink(dev, "set the MTU of", func(link netlink.Link) error { return netlink.LinkSetMTU(link, mtu) })
}

// MAC returns a device's Ethernet address.
func (h *Host) MAC(dev string) (mac net.HardwareAddr) {
	h.t.Helper()
	h.withLink(dev, "read", func(link netlink.Link) error {
		mac = link.Attrs().HardwareAddr
		return nil
	})
	return mac
}

// AddAddress gives a device addresses such as "192.0.2.1/24".
func (h *Host) AddAddress(dev string, cidrs ...string) {
	h.t.Helper()
	for _, cidr := range cidrs {
		h.withLink(dev, "add "+cidr+" to", func(link netlink.Link) error {
			addr, err := netlink.ParseAddr(cidr)
			if err != nil {
				return err
			}
			addr.Flags = unix.IFA_F_NODAD
			return netlink.AddrAdd(link, addr)
		})
	}
}

// AddDefaultRoute routes everything of each gateway's family through it.
func (h *Host) AddDefaultRoute(dev string, gateways ...string) {
	h.t.Helper()
	for _, gateway := range gateways {
		h.withLink(dev, "add a default route via "+gateway+" on", func(link netlink.Link) error {
			gw, err := netip.ParseAddr(gateway)
			if err != nil {
				return err
			}
			all := netip.PrefixFrom(gw, 0).Masked()
			return netlink.RouteAdd(&netlink.Route{LinkIndex: link.Attrs().Index, Dst: netipx.PrefixIPNet(all), Gw: gw.AsSlice()})
		})
	}
}

// EnableForwarding makes the host a router for both families.
func (h *Host) EnableForwarding() {
	h.t.Helper()
	h.Sysctl("net.ipv4.ip_forward", "1")
	h.Sysctl("net.ipv6.conf.all.forwarding", "1")
}

// DisableOffload makes a device fill in checksums, and so also segment, before
// it transmits. OVS's userspace datapath needs that of whatever sends to it.
func (h *Host) DisableOffload(dev string) {
	h.t.Helper()
	h.withLink(dev, "turn off checksum offload on", func(netlink.Link) error {
		fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		value := &struct{ cmd, data uint32 }{cmd: unix.ETHTOOL_STXCSUM}
		request := struct {
			name [unix.IFNAMSIZ]byte
			data unsafe.Pointer
			_    [16]byte
		}{data: unsafe.Pointer(value)}
		copy(request.name[:], dev)
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.SIOCETHTOOL, uintptr(unsafe.Pointer(&request)))
		runtime.KeepAlive(value)
		if errno != 0 {
			return errno
		}
		return nil
	})
}

// Forwarded counts the packets that a host's kernel has routed.
type Forwarded struct{ IPv4, IPv6 uint64 }

// Forwarded reads the kernel's forwarded-packet counters.
func (h *Host) Forwarded() Forwarded {
	h.t.Helper()
	var f Forwarded
	var err error
	// The first two lines of snmp are the names and the values of "Ip:".
	lines := strings.Split(h.ReadFile("/proc/thread-self/net/snmp"), "\n")
	names, values := strings.Fields(lines[0]), strings.Fields(lines[1])
	f.IPv4, err = counter(names, values, "ForwDatagrams")
	h.must(err)
	pairs := strings.Fields(h.ReadFile("/proc/thread-self/net/snmp6"))
	f.IPv6, err = counter(pairs[:len(pairs)-1], pairs[1:], "Ip6OutForwDatagrams")
	h.must(err)
	return f
}

func counter(names, values []string, name string) (uint64, error) {
	for i := range names {
		if names[i] == name {
			return strconv.ParseUint(values[i], 10, 64)
		}
	}
	return 0, fmt.Errorf("the kernel has no counter %s", name)
}
