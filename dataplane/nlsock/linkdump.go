package nlsock

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// EachLink dumps the devices, without their statistics. It passes on the data of an RTM_NEWLINK message for each.
func EachLink(each func(Bytes)) error {
	const skipStatistics = 1 << 3 // RTEXT_FILTER_SKIP_STATS
	request := make([]byte, unix.SizeofIfInfomsg)
	request = AppendAttr(request, unix.IFLA_EXT_MASK, binary.NativeEndian.AppendUint32(nil, skipStatistics))
	return Dump(unix.NETLINK_ROUTE, unix.RTM_GETLINK, request, each)
}
