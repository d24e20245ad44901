package speaker

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
)

// This file reads single devices and their addresses from the kernel. It never lists all of the host's,
// of which there can be thousands.

// errNoDevice says that a device does not exist, as opposed to that the kernel could not be asked.
var errNoDevice = errors.New("does not exist")

// device is a network device, as it was when it was read.
type device struct {
	// index tells the device from an earlier one of the same name.
	index int
	name  state.Device
	// flags is a set of unix.IFF_*.
	flags uint32
	// master is the index of the VRF, bond or bridge that the device belongs to, or zero.
	master int
	// vrfTable is the routing table of a VRF, and zero for any other device.
	vrfTable state.Table
}

// parseDevice decodes the data of an RTM_NEWLINK or RTM_DELLINK message.
func parseDevice(data nlsock.Bytes) device {
	const flagsOffset = 8 // In struct ifinfomsg.
	attrs := data.From(unix.SizeofIfInfomsg)
	d := device{
		index:  nlsock.Ifindex(data),
		name:   state.Device(attrs.Attr(unix.IFLA_IFNAME).String()),
		flags:  data.Uint32At(flagsOffset),
		master: int(attrs.Attr(unix.IFLA_MASTER).Uint32()),
	}
	info := attrs.Attr(unix.IFLA_LINKINFO)
	if info.Attr(unix.IFLA_INFO_KIND).String() == "vrf" {
		d.vrfTable = state.Table(info.Attr(unix.IFLA_INFO_DATA).Attr(unix.IFLA_VRF_TABLE).Uint32())
	}
	return d
}

// check says why the device cannot carry packets, or returns nil if it can.
func (d device) check() error {
	// A device gets IFF_RUNNING a moment after its carrier, and drops what is sent until then.
	const working = unix.IFF_LOWER_UP | unix.IFF_RUNNING
	switch {
	case d.flags&unix.IFF_UP == 0:
		return fmt.Errorf("%s is down", d.name)
	case d.flags&working != working:
		return fmt.Errorf("%s has no carrier", d.name)
	}
	return nil
}

// readDevice reads the device with an index, or else the one with a name.
func readDevice(index int, name state.Device) (d device, err error) {
	request := requestAbout(index, unix.SizeofIfInfomsg)
	if index == 0 {
		request = nlsock.AppendAttr(request, unix.IFLA_IFNAME, []byte(name+"\x00"))
	}
	err = nlsock.Get(unix.NETLINK_ROUTE, unix.RTM_GETLINK, request, func(data nlsock.Bytes) { d = parseDevice(data) })
	if errors.Is(err, unix.ENODEV) {
		return device{}, errNoDevice
	}
	return d, err
}

// requestAbout returns the header of a request about a device or its addresses.
func requestAbout(index, headerSize int) []byte {
	const indexOffset = 4
	request := make([]byte, headerSize)
	binary.NativeEndian.PutUint32(request[indexOffset:], uint32(index))
	return request
}

// deviceAddress is an address of a device.
type deviceAddress struct {
	// Prefix keeps its host bits.
	netip.Prefix
	// flags is a set of unix.IFA_F_*.
	flags uint8
}

// readAddresses reads the addresses of one device.
func readAddresses(d device) ([]deviceAddress, error) {
	const flagsOffset = 2 // In struct ifaddrmsg.
	request := requestAbout(d.index, unix.SizeofIfAddrmsg)
	return nlsock.Consistent("the addresses of "+string(d.name), func() (list []deviceAddress, err error) {
		err = nlsock.Dump(unix.NETLINK_ROUTE, unix.RTM_GETADDR, request, func(data nlsock.Bytes) {
			list = append(list, deviceAddress{Prefix: nlsock.ParseAddress(data), flags: data.Uint8At(flagsOffset)})
		})
		return list, err
	})
}

func containsAddress(addresses []deviceAddress, addr netip.Addr) bool {
	return slices.ContainsFunc(addresses, func(a deviceAddress) bool { return a.Addr() == addr })
}

// describeDeviceError adds the device to an error of readDevice.
func describeDeviceError(name string, err error) error {
	if errors.Is(err, errNoDevice) {
		return fmt.Errorf("%s %w", name, err)
	}
	return fmt.Errorf("read %s: %w", name, err)
}
