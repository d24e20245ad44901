package nlsock

import (
	"bytes"
	"encoding/binary"
	"iter"

	"golang.org/x/sys/unix"
)

func align(n int) int { return (n + unix.NLA_ALIGNTO - 1) &^ (unix.NLA_ALIGNTO - 1) }

// Bytes is a structure from the kernel. Reading past its end gives zero, which
// is what a field means that an older kernel does not have.
type Bytes []byte

// From returns what follows an offset.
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

// String reads text up to its NUL.
func (b Bytes) String() string {
	text, _, _ := bytes.Cut(b, []byte{0})
	return string(text)
}

// Attrs yields the type and value of each attribute.
func (b Bytes) Attrs() iter.Seq2[uint16, Bytes] {
	return func(yield func(uint16, Bytes) bool) {
		for rest := b; ; {
			size := int(rest.Uint16At(0))
			kind := rest.Uint16At(2) &^ (unix.NLA_F_NESTED | unix.NLA_F_NET_BYTEORDER)
			if size < unix.NLA_HDRLEN || size > len(rest) || !yield(kind, rest[unix.NLA_HDRLEN:size]) {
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
