package nlsock

import (
	"encoding/binary"
	"net/netip"

	"golang.org/x/sys/unix"
)

// RouteQuery describes a packet whose route is asked for, as in "ip route get".
type RouteQuery struct {
	From, To netip.Addr
	// ArrivesAt is an ifindex. If it is zero, the host itself sends the packet, and From does not count.
	ArrivesAt int
}

// Route returns the kernel's decision. With unix.RTM_F_FIB_MATCH among the flags, that is the route as its
// table has it.
func (q RouteQuery) Route(flags uint32) (route Route, err error) {
	request := make([]byte, unix.SizeofRtMsg)
	request[RtmFamily] = unix.AF_INET6
	if q.To.Is4() {
		request[RtmFamily] = unix.AF_INET
	}
	request[RtmDstLen] = uint8(q.To.BitLen())
	binary.NativeEndian.PutUint32(request[RtmFlags:], flags)
	request = AppendAttr(request, unix.RTA_DST, q.To.AsSlice())
	if q.ArrivesAt != 0 {
		request[RtmSrcLen] = uint8(q.From.BitLen())
		request = AppendAttr(request, unix.RTA_SRC, q.From.AsSlice())
		request = AppendAttr(request, unix.RTA_IIF, binary.NativeEndian.AppendUint32(nil, uint32(q.ArrivesAt)))
	}
	err = Get(unix.NETLINK_ROUTE, unix.RTM_GETROUTE, request, func(data Bytes) {
		route, _ = ParseRoute(data) // The answer may count as a cached route, which is as good here.
	})
	return route, err
}
