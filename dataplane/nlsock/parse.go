package nlsock

import (
	"net/netip"

	"golang.org/x/sys/unix"
)

// ParsePrefix makes a masked prefix of an address and a length. The address may be missing,
// as the kernel leaves it out of a /0. The result is invalid unless the family is IPv4 or IPv6.
func ParsePrefix(family uint8, addr Bytes, bits uint8) netip.Prefix {
	var padded [16]byte
	copy(padded[:], addr)
	switch family {
	case unix.AF_INET:
		return netip.PrefixFrom(netip.AddrFrom4([4]byte(padded[:4])), int(bits)).Masked()
	case unix.AF_INET6:
		return netip.PrefixFrom(netip.AddrFrom16(padded), int(bits)).Masked()
	}
	return netip.Prefix{}
}

// Ifindex returns the device that a message about a link, an address, a neighbour or
// traffic control concerns. All four headers have the ifindex in the same place.
func Ifindex(data Bytes) int { return int(data.Uint32At(4)) }

// LinkFlags returns the set of unix.IFF_* in an RTM_NEWLINK or RTM_DELLINK message.
func LinkFlags(data Bytes) uint32 { return data.Uint32At(8) }

// ParseAddress decodes the data of an RTM_NEWADDR or RTM_DELADDR message. The prefix keeps
// its host bits. An address with a peer has the full length, because its mask is the peer's.
func ParseAddress(data Bytes) netip.Prefix {
	const lengthOffset = 1
	bits := int(data.Uint8At(lengthOffset))
	attrs := data.From(unix.SizeofIfAddrmsg)

	// IFA_ADDRESS is the peer's address if there is a peer, and else our own. IPv6 sends
	// IFA_LOCAL only in the first case, and IPv4 in both.
	address := attrs.Attr(unix.IFA_ADDRESS).Addr()
	local := attrs.Attr(unix.IFA_LOCAL).Addr()
	if local.IsValid() && local != address {
		return netip.PrefixFrom(local, local.BitLen())
	}
	return netip.PrefixFrom(address, bits)
}

// AllDevices is the ifindex of a netconf event about the settings in conf/all.
// The settings in conf/default have another negative one.
const AllDevices = -1

// NetconfEvent tells of a change to the sysctls of a device.
type NetconfEvent struct {
	Ifindex int
	// HasForwarding is set if the event names the forwarding sysctl. An event about an
	// existing device names only the settings that have changed.
	HasForwarding bool
}

// ParseNetconf decodes the data of an RTM_NEWNETCONF message; see linux/netconf.h.
func ParseNetconf(data Bytes) NetconfEvent {
	const (
		headerSize     = 4
		attrIfindex    = 1
		attrForwarding = 2
	)
	attrs := data.From(headerSize)
	return NetconfEvent{
		Ifindex:       int(int32(attrs.Attr(attrIfindex).Uint32())),
		HasForwarding: attrs.Attr(attrForwarding) != nil,
	}
}
