package replay

import (
	"errors"
	"slices"

	mdnetlink "github.com/mdlayher/netlink"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

func (s *site) conntrack(n *node) (entries []*netlink.ConntrackFlow) {
	n.Do(func() {
		s.Eventually("a whole dump of conntrack", func() (err error) {
			entries, err = netlink.ConntrackTableList(netlink.ConntrackTable, unix.AF_UNSPEC)
			return err
		})
	})
	return entries
}

func (s *site) flushConntrack(nodes ...*node) {
	for _, n := range nodes {
		n.Do(func() { s.must(netlink.ConntrackTableFlush(netlink.ConntrackTable)) })
	}
}

// connectionOf finds an entry's connection by the client's port, which no NAT here changes.
func connectionOf(f *netlink.ConntrackFlow, conns []*connection) *connection {
	for _, c := range conns {
		if port := c.sides[request].local.Port(); f.Forward.SrcPort == port || f.Forward.DstPort == port {
			return c
		}
	}
	return nil
}

// The entries of a node's own firewall are in zone 0, and those of OVN in the others.
func inHostZone(f *netlink.ConntrackFlow) bool { return f.Zone == 0 }
func inOVNZone(f *netlink.ConntrackFlow) bool  { return f.Zone != 0 }

// editEntries sends a request of ctnetlink, with more attributes, for some entries of the connections.
func (sc scene) editEntries(chosen func(*netlink.ConntrackFlow) bool, operation int, more ...mdnetlink.Attribute) {
	entries := slices.DeleteFunc(sc.conntrack(sc.node), func(f *netlink.ConntrackFlow) bool {
		return connectionOf(f, sc.conns) == nil || !chosen(f)
	})
	conn, err := mdnetlink.Dial(unix.NETLINK_NETFILTER, &mdnetlink.Config{NetNS: sc.node.NetNS()})
	sc.must(err)
	defer conn.Close()
	for _, f := range entries {
		name, nameErr := nameOf(f)
		rest, restErr := mdnetlink.MarshalAttributes(more)
		_, err := conn.Execute(mdnetlink.Message{
			Header: mdnetlink.Header{Type: mdnetlink.HeaderType(unix.NFNL_SUBSYS_CTNETLINK<<8 | operation), Flags: mdnetlink.Request | mdnetlink.Acknowledge},
			Data:   slices.Concat([]byte{f.FamilyType, unix.NFNETLINK_V0, 0, 0}, name, rest),
		})
		sc.must(errors.Join(nameErr, restErr, err))
	}
}

// nameOf returns the attributes by which ctnetlink finds an entry.
func nameOf(f *netlink.ConntrackFlow) ([]byte, error) {
	e := mdnetlink.NewAttributeEncoder()
	e.ByteOrder = wireOrder
	e.Nested(nl.CTA_TUPLE_ORIG, func(tuple *mdnetlink.AttributeEncoder) error {
		tuple.Nested(nl.CTA_TUPLE_IP, func(ip *mdnetlink.AttributeEncoder) error {
			if f.FamilyType == unix.AF_INET {
				ip.Bytes(nl.CTA_IP_V4_SRC, f.Forward.SrcIP.To4())
				ip.Bytes(nl.CTA_IP_V4_DST, f.Forward.DstIP.To4())
			} else {
				ip.Bytes(nl.CTA_IP_V6_SRC, f.Forward.SrcIP)
				ip.Bytes(nl.CTA_IP_V6_DST, f.Forward.DstIP)
			}
			return nil
		})
		tuple.Nested(nl.CTA_TUPLE_PROTO, func(proto *mdnetlink.AttributeEncoder) error {
			proto.Uint8(nl.CTA_PROTO_NUM, f.Forward.Protocol)
			proto.Uint16(nl.CTA_PROTO_SRC_PORT, f.Forward.SrcPort)
			proto.Uint16(nl.CTA_PROTO_DST_PORT, f.Forward.DstPort)
			return nil
		})
		return nil
	})
	e.Uint16(nl.CTA_ZONE, f.Zone)
	return e.Encode()
}

func (sc scene) deleteEntries(chosen func(*netlink.ConntrackFlow) bool) {
	sc.editEntries(chosen, nl.IPCTNL_MSG_CT_DELETE)
}

func (sc scene) setMark(chosen func(*netlink.ConntrackFlow) bool, mark uint32) {
	sc.editEntries(chosen, nl.IPCTNL_MSG_CT_NEW, mdnetlink.Attribute{Type: nl.CTA_MARK, Data: wireOrder.AppendUint32(nil, mark)})
}

// labelBit is one that OVN leaves alone in a connection that no ACL has a label for.
const labelBit = 40

func (sc scene) setLabelBit(chosen func(*netlink.ConntrackFlow) bool) {
	labels := make([]byte, 16)
	labels[labelBit/8] = 1 << (labelBit % 8)
	sc.editEntries(chosen, nl.IPCTNL_MSG_CT_NEW, mdnetlink.Attribute{Type: nl.CTA_LABELS, Data: labels})
}
