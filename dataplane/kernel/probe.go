package kernel

import (
	"errors"
	"net"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
)

// Supports reports whether the kernel can create a kind of device. It creates none.
//
// It asks for a device whose name and MAC are both invalid, so the request always fails. A kernel
// that lacks the driver answers "not supported" before it gets to either.
func (k *Kernel) Supports(kind state.LinkKind) bool {
	attrs := netlink.NewLinkAttrs()
	attrs.Name = "/"
	attrs.HardwareAddr = net.HardwareAddr{0}
	err := k.netlink.LinkAdd(&netlink.GenericLink{LinkAttrs: attrs, LinkType: string(kind)})
	return !errors.Is(err, unix.EOPNOTSUPP)
}
