package datapath

import (
	"fmt"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
)

// family is a family of generic netlink. The kernel assigns its numbers at run time.
type family struct {
	id uint16
	// group is the multicast group to which the family sends its events.
	group int
}

// findFamily asks the kernel for a family's numbers.
func findFamily(name string) (family, error) {
	var found family
	decode := func(message nlsock.Bytes) {
		attrs := message.From(unix.GENL_HDRLEN)
		firstGroup := attrs.Attr(unix.CTRL_ATTR_MCAST_GROUPS).Attr(1)
		found.id = attrs.Attr(unix.CTRL_ATTR_FAMILY_ID).Uint16At(0)
		found.group = int(firstGroup.Attr(unix.CTRL_ATTR_MCAST_GRP_ID).Uint32())
	}

	request := genlHeader(unix.CTRL_CMD_GETFAMILY)
	request = nlsock.AppendAttr(request, unix.CTRL_ATTR_FAMILY_NAME, []byte(name+"\x00"))
	if err := nlsock.Get(unix.NETLINK_GENERIC, unix.GENL_ID_CTRL, request, decode); err != nil {
		return family{}, fmt.Errorf("find the datapath's netlink families: %w", err)
	}
	return found, nil
}

// genlHeader returns the struct genlmsghdr of a request.
func genlHeader(command byte) []byte {
	const version = 1
	return []byte{command, version, 0, 0}
}
