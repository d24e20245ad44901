package fabric

import (
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/test/lab"
)

// A machine is a router whose kernel is read and changed without starting a process.
type machine struct {
	*lab.Host
	t       lab.T
	netlink *netlink.Handle
}

func newMachine(t lab.T, h *lab.Host) *machine {
	m := &machine{Host: h, t: t}
	h.Do(func() {
		var err error
		m.netlink, err = netlink.NewHandle(unix.NETLINK_ROUTE)
		m.must(err)
	})
	t.Cleanup(m.netlink.Close)
	h.EnableForwarding()
	h.Sysctl("net.ipv6.conf.all.keep_addr_on_down", "1")
	// A router tells its neighbours of a new MAC.
	h.Sysctl("net.ipv4.conf.default.arp_notify", "1")
	h.Sysctl("net.ipv6.conf.default.ndisc_notify", "1")
	return m
}

func (m *machine) must(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatalf("%s: %v", m.Name, err)
	}
}

func (m *machine) link(device string) netlink.Link {
	m.t.Helper()
	link, err := m.netlink.LinkByName(device)
	m.must(err)
	return link
}

func (m *machine) setUp(device string, up bool) {
	m.t.Helper()
	if up {
		m.must(m.netlink.LinkSetUp(m.link(device)))
	} else {
		m.must(m.netlink.LinkSetDown(m.link(device)))
	}
}

func (m *machine) setMAC(device string, mac net.HardwareAddr) {
	m.t.Helper()
	m.must(m.netlink.LinkSetHardwareAddr(m.link(device), mac))
}

// move gives a device to another machine, where it has a new index and no configuration.
func (m *machine) move(device string, to *machine, index int) {
	m.t.Helper()
	header := nl.NewIfInfomsg(unix.AF_UNSPEC)
	header.Index = int32(m.link(device).Attrs().Index)
	request := nl.NewNetlinkRequest(unix.RTM_SETLINK, unix.NLM_F_ACK)
	request.AddData(header)
	request.AddData(nl.NewRtAttr(unix.IFLA_NET_NS_FD, nl.Uint32Attr(uint32(to.NetNS()))))
	request.AddData(nl.NewRtAttr(unix.IFLA_NEW_IFINDEX, nl.Uint32Attr(uint32(index))))
	m.Do(func() {
		_, err := request.Execute(unix.NETLINK_ROUTE, 0)
		m.must(err)
	})
}

// addresses returns all addresses of a device, the link-local ones included.
func (m *machine) addresses(device string) (list []netip.Prefix) {
	m.t.Helper()
	addresses, err := m.netlink.AddrList(m.link(device), netlink.FAMILY_ALL)
	m.must(err)
	for _, a := range addresses {
		list = append(list, prefixOf(a.IPNet))
	}
	return list
}

func (m *machine) addAddresses(device string, addresses ...netip.Prefix) {
	m.t.Helper()
	for _, a := range addresses {
		m.must(m.netlink.AddrReplace(m.link(device), netlinkAddress(a)))
	}
}

func (m *machine) removeAddresses(device string, addresses ...netip.Prefix) {
	m.t.Helper()
	for _, a := range addresses {
		m.must(m.netlink.AddrDel(m.link(device), netlinkAddress(a)))
	}
}

func netlinkAddress(p netip.Prefix) *netlink.Addr {
	mask := net.CIDRMask(p.Bits(), p.Addr().BitLen())
	return &netlink.Addr{IPNet: &net.IPNet{IP: p.Addr().AsSlice(), Mask: mask}, Flags: unix.IFA_F_NODAD}
}

func prefixOf(n *net.IPNet) netip.Prefix {
	return netip.MustParsePrefix(n.String())
}
