package nlsock

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
)

// This file reads single devices and their addresses. It never lists all of the host's, of which there
// can be thousands.

// ErrNoDevice says that a device does not exist, as opposed to that the kernel could not be asked.
var ErrNoDevice = errors.New("does not exist")

// Device is a network device, as it was when it was read.
type Device struct {
	// Index tells the device from an earlier one of the same name.
	Index int
	Name  state.Device
	// Flags is a set of unix.IFF_*.
	Flags uint32
	// MAC is zero unless the device has an Ethernet address.
	MAC state.MAC
	// Master is the index of the VRF, bond or bridge that the device belongs to, or zero.
	Master int
	// VRFTable is the routing table of a VRF, and zero for any other device.
	VRFTable state.Table
}

// ParseDevice decodes the data of an RTM_NEWLINK or RTM_DELLINK message.
func ParseDevice(data Bytes) Device {
	attrs := data.From(unix.SizeofIfInfomsg)
	d := Device{
		Index:  Ifindex(data),
		Name:   state.Device(attrs.Attr(unix.IFLA_IFNAME).String()),
		Flags:  LinkFlags(data),
		Master: int(attrs.Attr(unix.IFLA_MASTER).Uint32()),
	}
	if mac := attrs.Attr(unix.IFLA_ADDRESS); len(mac) == len(d.MAC) {
		d.MAC = state.MAC(mac)
	}
	info := attrs.Attr(unix.IFLA_LINKINFO)
	if info.Attr(unix.IFLA_INFO_KIND).String() == "vrf" {
		d.VRFTable = state.Table(info.Attr(unix.IFLA_INFO_DATA).Attr(unix.IFLA_VRF_TABLE).Uint32())
	}
	return d
}

// IsNamed reports whether the device in an RTM_NEWLINK or RTM_DELLINK message has a name, or an
// alternative name, for which matches is true.
func IsNamed(data Bytes, matches func(state.Device) bool) bool {
	attrs := data.From(unix.SizeofIfInfomsg)
	for _, altName := range attrs.Attr(unix.IFLA_PROP_LIST).Attrs() {
		if matches(state.Device(altName.String())) {
			return true
		}
	}
	return matches(state.Device(attrs.Attr(unix.IFLA_IFNAME).String()))
}

// Check says why the device cannot carry packets, or returns nil if it can.
func (d Device) Check() error {
	// A device gets IFF_RUNNING a moment after its carrier, and drops what is sent until then.
	const working = unix.IFF_LOWER_UP | unix.IFF_RUNNING
	switch {
	case d.Flags&unix.IFF_UP == 0:
		return fmt.Errorf("%s is down", d.Name)
	case d.Flags&working != working:
		return fmt.Errorf("%s has no carrier", d.Name)
	}
	return nil
}

// DeviceByIndex reads one device.
func DeviceByIndex(index int) (Device, error) {
	return getDevice(fmt.Sprint("device ", index), requestAbout(index, unix.SizeofIfInfomsg))
}

// GetLink passes on the data of an RTM_NEWLINK message about one device.
func GetLink(index int, each func(Bytes)) error {
	return Get(unix.NETLINK_ROUTE, unix.RTM_GETLINK, requestAbout(index, unix.SizeofIfInfomsg), each)
}

// DeviceByName reads one device.
func DeviceByName(name state.Device) (Device, error) {
	request := AppendAttr(make([]byte, unix.SizeofIfInfomsg), unix.IFLA_IFNAME, []byte(name+"\x00"))
	return getDevice(string(name), request)
}

// getDevice sends a request for a device, which what names in an error.
func getDevice(what string, request []byte) (d Device, err error) {
	err = Get(unix.NETLINK_ROUTE, unix.RTM_GETLINK, request, func(data Bytes) { d = ParseDevice(data) })
	switch {
	case errors.Is(err, unix.ENODEV):
		return Device{}, fmt.Errorf("%s %w", what, ErrNoDevice)
	case err != nil:
		return Device{}, fmt.Errorf("read %s: %w", what, err)
	}
	return d, nil
}

// requestAbout returns the header of a request about a device or its addresses.
func requestAbout(index, headerSize int) []byte {
	const indexOffset = 4
	request := make([]byte, headerSize)
	binary.NativeEndian.PutUint32(request[indexOffset:], uint32(index))
	return request
}

// Address is an address of a device.
type Address struct {
	// Prefix keeps its host bits.
	netip.Prefix
	// Flags is a set of unix.IFA_F_*.
	Flags uint8
}

// Addresses reads the device's addresses, in the kernel's order.
func (d Device) Addresses() ([]Address, error) {
	const flagsOffset = 2 // In struct ifaddrmsg.
	request := requestAbout(d.Index, unix.SizeofIfAddrmsg)
	return Consistent("the addresses of "+string(d.Name), func() (list []Address, err error) {
		err = Dump(unix.NETLINK_ROUTE, unix.RTM_GETADDR, request, func(data Bytes) {
			list = append(list, Address{Prefix: ParseAddress(data), Flags: data.Uint8At(flagsOffset)})
		})
		return list, err
	})
}

// IsTentative reports whether an IPv6 address cannot be used, because it has not passed duplicate address
// detection.
func (a Address) IsTentative() bool {
	return a.Flags&unix.IFA_F_TENTATIVE != 0 && a.Flags&unix.IFA_F_OPTIMISTIC == 0
}

// LinkLocal returns the first IPv6 link-local address that can be used, or the zero Addr.
func LinkLocal(addresses []Address) netip.Addr {
	for _, a := range addresses {
		if a.Addr().Is6() && a.Addr().IsLinkLocalUnicast() && !a.IsTentative() {
			return a.Addr()
		}
	}
	return netip.Addr{}
}
