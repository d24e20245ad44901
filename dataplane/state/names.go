package state

import (
	"fmt"
	"net"
	"net/netip"
)

// Device is the name of a network device or of an OVS bridge.
type Device string

// MaxDeviceName is the longest name that the kernel gives a device.
const MaxDeviceName = 15

// ParseDevice reads a device name. It accepts only names that are safe in a sysctl's path, in
// rt_tables, in an FRR command and as a program's argument.
func ParseDevice(s string) (Device, error) {
	if s == "" || len(s) > MaxDeviceName {
		return "", fmt.Errorf("device name %.40q must have 1 to %d characters", s, MaxDeviceName)
	}
	for i, c := range s {
		isLetter := c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z'
		isDigit := c >= '0' && c <= '9'
		isInnerPunctuation := i > 0 && (c == '-' || c == '.')
		allowed := isLetter || isDigit || c == '_' || isInnerPunctuation
		if !allowed {
			return "", fmt.Errorf("device name %q must not have %q at position %d", s, c, i+1)
		}
	}
	return Device(s), nil
}

// Table is the number of a kernel routing table.
type Table uint32

// VLAN is an 802.1Q tag. Zero stands for a flat network.
type VLAN uint16

// VLANDevice returns the name of the device for a VLAN of a provider bridge. The bridge's name is cut
// to ten characters, which leaves room for any tag.
func VLANDevice(bridge Device, tag VLAN) Device { return Device(fmt.Sprintf("%.10s.%d", bridge, tag)) }

// MAC is an Ethernet address. The zero value stands for "not known".
type MAC [6]byte

// ParseMAC reads a 48-bit Ethernet address.
func ParseMAC(s string) (MAC, error) {
	hw, err := net.ParseMAC(s)
	if err != nil || len(hw) != len(MAC{}) {
		return MAC{}, fmt.Errorf("%.40q is not an Ethernet address", s)
	}
	return MAC(hw), nil
}

// IsZero reports whether the address is unset.
func (m MAC) IsZero() bool { return m == MAC{} }

func (m MAC) String() string { return net.HardwareAddr(m[:]).String() }

// MarshalText implements encoding.TextMarshaler.
func (m MAC) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (m *MAC) UnmarshalText(text []byte) (err error) {
	*m, err = ParseMAC(string(text))
	return err
}

// LinkLocal returns the IPv6 link-local address for a device that has the same MAC on every chassis.
// It is fe80::/64 with the MAC's six bytes as they are, unlike in EUI-64.
func (m MAC) LinkLocal() netip.Prefix {
	ip := [16]byte{0xfe, 0x80}
	copy(ip[10:], m[:])
	return netip.PrefixFrom(netip.AddrFrom16(ip), 64)
}
