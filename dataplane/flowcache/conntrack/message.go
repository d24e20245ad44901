package conntrack

import (
	"encoding/binary"
	"fmt"
	"math"
	"net/netip"
	"time"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/loader/flowcache"
)

// This file encodes and decodes the messages of ctnetlink; see linux/netfilter/nfnetlink_conntrack.h.

const (
	// messageNew changes an entry. It creates one only with the flag NLM_F_CREATE.
	messageNew    = unix.NFNL_SUBSYS_CTNETLINK<<8 | nl.IPCTNL_MSG_CT_NEW
	messageGet    = unix.NFNL_SUBSYS_CTNETLINK<<8 | nl.IPCTNL_MSG_CT_GET
	messageDelete = unix.NFNL_SUBSYS_CTNETLINK<<8 | nl.IPCTNL_MSG_CT_DELETE

	// attrTupleZone is CTA_TUPLE_ZONE. It takes the place of CTA_ZONE if a zone applies to one direction only.
	attrTupleZone = 3
)

// The flags of each direction of a TCP entry, from linux/netfilter/nf_conntrack_tcp.h.
const (
	flagLiberal        = 0x08 // IP_CT_TCP_FLAG_BE_LIBERAL
	flagUnacknowledged = 0x10 // IP_CT_TCP_FLAG_DATA_UNACKNOWLEDGED
	flagMaxAck         = 0x20 // IP_CT_TCP_FLAG_MAXACK_SET
)

// Key identifies an entry.
type Key struct {
	Zone     uint16
	Protocol uint8
	// Src and Dst are those of the entry's original direction.
	Src, Dst netip.AddrPort
}

func (k Key) String() string {
	return fmt.Sprintf("from %v to %v (protocol %d, zone %d)", k.Src, k.Dst, k.Protocol, k.Zone)
}

func keyOf(c *flowcache.Correction) Key {
	return Key{Zone: c.Zone, Protocol: c.Protocol, Src: c.Src, Dst: c.Dst}
}

// appendHeader adds struct nfgenmsg.
func appendHeader(request []byte, family uint8) []byte {
	return append(request, family, unix.NFNETLINK_V0, 0, 0)
}

// appendKey begins a request about one entry.
func appendKey(request []byte, key Key) []byte {
	family := uint8(unix.AF_INET6)
	if key.Src.Addr().Is4() {
		family = unix.AF_INET
	}
	request = appendHeader(request, family)
	request = appendTuple(request, nl.CTA_TUPLE_ORIG, key.Protocol, key.Src, key.Dst)
	if key.Zone == 0 {
		return request // A kernel without zones refuses the attribute.
	}
	return appendUint16(request, nl.CTA_ZONE, key.Zone)
}

func appendTuple(request []byte, kind uint16, protocol uint8, src, dst netip.AddrPort) []byte {
	addresses := func(request []byte) []byte {
		request = appendAddr(request, nl.CTA_IP_V4_SRC, nl.CTA_IP_V6_SRC, src.Addr())
		return appendAddr(request, nl.CTA_IP_V4_DST, nl.CTA_IP_V6_DST, dst.Addr())
	}
	ports := func(request []byte) []byte {
		request = nlsock.AppendAttr(request, nl.CTA_PROTO_NUM, []byte{protocol})
		request = appendUint16(request, nl.CTA_PROTO_SRC_PORT, src.Port())
		return appendUint16(request, nl.CTA_PROTO_DST_PORT, dst.Port())
	}
	return nlsock.AppendNested(request, kind, func(request []byte) []byte {
		request = nlsock.AppendNested(request, nl.CTA_TUPLE_IP, addresses)
		return nlsock.AppendNested(request, nl.CTA_TUPLE_PROTO, ports)
	})
}

func appendAddr(request []byte, kind4, kind6 uint16, addr netip.Addr) []byte {
	if addr.Is4() {
		value := addr.As4()
		return nlsock.AppendAttr(request, kind4, value[:])
	}
	value := addr.As16()
	return nlsock.AppendAttr(request, kind6, value[:])
}

func appendUint16(request []byte, kind, n uint16) []byte {
	var value [2]byte
	binary.BigEndian.PutUint16(value[:], n)
	return nlsock.AppendAttr(request, kind, value[:])
}

// appendTimeout rounds a timeout to whole seconds, but not to zero, which would end the entry.
func appendTimeout(request []byte, timeout time.Duration) []byte {
	seconds := min(max(timeout.Round(time.Second)/time.Second, 1), math.MaxUint32)
	var value [4]byte
	binary.BigEndian.PutUint32(value[:], uint32(seconds)) //nolint:gosec // It is within range.
	return nlsock.AppendAttr(request, nl.CTA_TIMEOUT, value[:])
}

func appendCorrection(request []byte, c *flowcache.Correction) []byte {
	request = appendKey(request, keyOf(c))
	if c.Timeout != 0 {
		request = appendTimeout(request, c.Timeout)
	}
	if c.Protocol != unix.IPPROTO_TCP {
		return request
	}
	return nlsock.AppendNested(request, nl.CTA_PROTOINFO, func(request []byte) []byte {
		return nlsock.AppendNested(request, nl.CTA_PROTOINFO_TCP, func(request []byte) []byte {
			return appendTCPCorrection(request, c)
		})
	})
}

func appendTCPCorrection(request []byte, c *flowcache.Correction) []byte {
	if c.Close {
		request = nlsock.AppendAttr(request, nl.CTA_PROTOINFO_TCP_STATE, []byte{nl.TCP_CONNTRACK_CLOSE})
	}

	// The kernel changes the flags in the mask, and leaves the others.
	var flags, mask uint8
	if c.Loosen {
		flags |= flagLiberal
		mask |= flagLiberal
	}
	if c.ClearUnacknowledged {
		mask |= flagUnacknowledged
	}
	if c.ClearMaxAck {
		mask |= flagMaxAck
	}
	if mask == 0 {
		return request
	}
	request = nlsock.AppendAttr(request, nl.CTA_PROTOINFO_TCP_FLAGS_ORIGINAL, []byte{flags, mask})
	return nlsock.AppendAttr(request, nl.CTA_PROTOINFO_TCP_FLAGS_REPLY, []byte{flags, mask})
}

// entry is an entry as the kernel lists it.
type entry struct {
	Key
	// responder is the address that answers, which differs from Dst after destination NAT.
	responder netip.Addr
	// tcpState is one of nl.TCP_CONNTRACK_*, and zero for another protocol.
	tcpState uint8
}

// eachEntry lists the entries of both families and all zones, and keeps none of them in memory.
func eachEntry(each func(entry)) error {
	request := appendHeader(nil, unix.AF_UNSPEC)
	err := nlsock.Dump(unix.NETLINK_NETFILTER, messageGet, request, func(data nlsock.Bytes) {
		each(parseEntry(data))
	})
	if err != nil {
		return fmt.Errorf("list conntrack's entries: %w", err)
	}
	return nil
}

func parseEntry(data nlsock.Bytes) entry {
	attrs := data.From(nl.SizeofNfgenmsg)
	key := parseTuple(attrs.Attr(nl.CTA_TUPLE_ORIG))
	key.Zone |= parseUint16(attrs.Attr(nl.CTA_ZONE))
	tcp := attrs.Attr(nl.CTA_PROTOINFO).Attr(nl.CTA_PROTOINFO_TCP)
	return entry{
		Key:       key,
		responder: parseTuple(attrs.Attr(nl.CTA_TUPLE_REPLY)).Src.Addr(),
		tcpState:  tcp.Attr(nl.CTA_PROTOINFO_TCP_STATE).Uint8At(0),
	}
}

func parseTuple(tuple nlsock.Bytes) Key {
	var src, dst netip.Addr
	for kind, value := range tuple.Attr(nl.CTA_TUPLE_IP).Attrs() {
		switch kind {
		case nl.CTA_IP_V4_SRC, nl.CTA_IP_V6_SRC:
			src = value.Addr()
		case nl.CTA_IP_V4_DST, nl.CTA_IP_V6_DST:
			dst = value.Addr()
		}
	}
	ports := tuple.Attr(nl.CTA_TUPLE_PROTO)
	return Key{
		Zone:     parseUint16(tuple.Attr(attrTupleZone)),
		Protocol: ports.Attr(nl.CTA_PROTO_NUM).Uint8At(0),
		Src:      netip.AddrPortFrom(src, parseUint16(ports.Attr(nl.CTA_PROTO_SRC_PORT))),
		Dst:      netip.AddrPortFrom(dst, parseUint16(ports.Attr(nl.CTA_PROTO_DST_PORT))),
	}
}

// parseUint16 reads a number in network byte order. A missing attribute gives zero.
func parseUint16(value nlsock.Bytes) uint16 {
	return uint16(value.Uint8At(0))<<8 | uint16(value.Uint8At(1))
}
