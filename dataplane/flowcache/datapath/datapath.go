// Package datapath is what the flow cache asks of Open vSwitch's kernel datapath before it starts: that
// ovs-vswitchd uses it, and that the kernel functions which the cache probes can be made to run.
//
// Each function acts on the network namespace of the thread that calls it.
package datapath

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
)

// Probe says why there is no kernel datapath here, or returns nil.
func Probe() error {
	if _, err := nlsock.DeviceByName("ovs-system"); err != nil {
		return errors.New("there is no device ovs-system, so Open vSwitch does not use the kernel's datapath")
	}
	_, err := findFamily(datapathFamily)
	return err
}

// The names of the datapath's families of generic netlink.
const (
	datapathFamily = "ovs_datapath"
	flowFamily     = "ovs_flow"
	packetFamily   = "ovs_packet"
)

// findFamily returns the number that the kernel has given to a family.
func findFamily(name string) (uint16, error) {
	var id uint16
	decode := func(message nlsock.Bytes) {
		id = message.From(unix.GENL_HDRLEN).Attr(unix.CTRL_ATTR_FAMILY_ID).Uint16At(0)
	}

	request := genlHeader(unix.CTRL_CMD_GETFAMILY)
	request = nlsock.AppendAttr(request, unix.CTRL_ATTR_FAMILY_NAME, []byte(name+"\x00"))
	if err := nlsock.Get(unix.NETLINK_GENERIC, unix.GENL_ID_CTRL, request, decode); err != nil {
		return 0, fmt.Errorf("find the netlink family %s: %w", name, err)
	}
	return id, nil
}

// genlHeader returns the struct genlmsghdr of a request.
func genlHeader(command byte) []byte {
	const version = 1
	return []byte{command, version, 0, 0}
}
