package kernel

import (
	"errors"
	"net"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
)

// Supports reports whether the kernel can make a kind of device. It asks for
// one that is invalid twice over: only a kernel with the driver gets as far as
// saying so.
func (k *Kernel) Supports(kind state.LinkKind) bool {
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.HardwareAddr = "/", net.HardwareAddr{0}
	return !errors.Is(k.netlink.LinkAdd(&netlink.GenericLink{LinkAttrs: attrs, LinkType: string(kind)}), unix.EOPNOTSUPP)
}
