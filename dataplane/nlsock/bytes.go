package nlsock

import (
	"bytes"
	"encoding/binary"
	"iter"
	"net/netip"

	"golang.org/x/sys/unix"
)

// align rounds a size up to the boundary on which the next message or attribute starts.
func align(n int) int { return (n + unix.NLA_ALIGNTO - 1) &^ (unix.NLA_ALIGNTO - 1) }

// Bytes is a structure from the kernel, or a sequence of netlink attributes. Reading past
// its end gives zero, which is the right value for a field that an older kernel lacks.
type Bytes []byte

// From returns the bytes from an offset on.
func (b Bytes) From(offset int) Bytes { return b[min(offset, len(b)):] }

// Uint8At reads a byte.
func (b Bytes) Uint8At(offset int) uint8 {
	if offset >= len(b) {
		return 0
	}
	return b[offset]
}

// Uint16At reads a number in the host's byte order.
func (b Bytes) Uint16At(offset int) uint16 {
	if offset+2 > len(b) {
		return 0
	}
	return binary.NativeEndian.Uint16(b[offset:])
}

// Uint32At reads a number in the host's byte order.
func (b Bytes) Uint32At(offset int) uint32 {
	if offset+4 > len(b) {
		return 0
	}
	return binary.NativeEndian.Uint32(b[offset:])
}

// Uint32 reads an attribute's number in the host's byte order.
func (b Bytes) Uint32() uint32 { return b.Uint32At(0) }

// BigUint32 reads an attribute's number in network byte order.
func (b Bytes) BigUint32() uint32 {
	if len(b) < 4 {
		return 0
	}
	return binary.BigEndian.Uint32(b)
}

// Addr reads an attribute's IPv4 or IPv6 address. Any other length gives the invalid address.
func (b Bytes) Addr() netip.Addr {
	addr, _ := netip.AddrFromSlice(b)
	return addr
}

// String reads text up to its NUL.
func (b Bytes) String() string {
	text, _, _ := bytes.Cut(b, []byte{0})
	return string(text)
}

// Attrs yields the type and value of each attribute. It stops at one that is cut short.
func (b Bytes) Attrs() iter.Seq2[uint16, Bytes] {
	return func(yield func(uint16, Bytes) bool) {
		rest := b
		for {
			size := int(rest.Uint16At(0))
			if size < unix.NLA_HDRLEN || size > len(rest) {
				return
			}
			kind := rest.Uint16At(2) &^ (unix.NLA_F_NESTED | unix.NLA_F_NET_BYTEORDER)
			if !yield(kind, rest[unix.NLA_HDRLEN:size]) {
				return
			}
			rest = rest.From(align(size))
		}
	}
}

// Attr returns the value of the first attribute of a type, or nil.
func (b Bytes) Attr(kind uint16) Bytes {
	for k, value := range b.Attrs() {
		if k == kind {
			return value
		}
	}
	return nil
}
