package bgp

import (
	"errors"
	"fmt"
	"slices"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"
)

// asPath is what this speaker needs to know of an AS_PATH or an AS4_PATH.
//
// The first AS is not compared with the peer's, although FRR does so by default. A route server does not
// add its own AS to a path (RFC 7947), and must work as a peer.
type asPath struct {
	// length counts a set as one, and the segments of a confederation not at all (RFC 5065).
	length int
	// hasOwnAS is set if a segment outside a confederation has this speaker's AS, and hasOwnMemberAS if
	// one of a confederation has it.
	hasOwnAS, hasOwnMemberAS bool
	hasConfederation         bool
}

// readASPath reads a path whose AS numbers have asSize bytes (RFC 7606, section 7.2).
func readASPath(value []byte, asSize int, ownAS uint32) (asPath, error) {
	const headerSize = 2 // The type of a segment, and the count of its numbers.
	var path asPath
	for len(value) > 0 {
		if len(value) < headerSize || len(value) < headerSize+int(value[1])*asSize {
			return asPath{}, errors.New("a segment is cut short")
		}
		segmentType := value[0]
		count := int(value[1])
		if count == 0 {
			return asPath{}, errors.New("a segment is empty")
		}
		foundOwnAS := &path.hasOwnAS
		switch segmentType {
		case wire.BGP_ASPATH_ATTR_TYPE_SEQ:
			path.length += count
		case wire.BGP_ASPATH_ATTR_TYPE_SET:
			path.length++
		case wire.BGP_ASPATH_ATTR_TYPE_CONFED_SEQ, wire.BGP_ASPATH_ATTR_TYPE_CONFED_SET:
			path.hasConfederation = true
			foundOwnAS = &path.hasOwnMemberAS
		default:
			return asPath{}, fmt.Errorf("a segment has the type %d", segmentType)
		}

		end := headerSize + count*asSize
		for field := range slices.Chunk(value[headerSize:end], asSize) {
			as := bigEndian(field)
			if as == 0 {
				return asPath{}, errReservedAS
			}
			if as == ownAS {
				*foundOwnAS = true
			}
		}
		value = value[end:]
	}
	return path, nil
}

// errReservedAS makes any attribute malformed that names AS 0 (RFC 7607).
var errReservedAS = errors.New("it names the reserved AS 0")

// asSize returns how many bytes an AS number has in AS_PATH and in AGGREGATOR (RFC 6793).
func (p *Peer) asSize() int {
	if p.fourOctetAS {
		return 4
	}
	return 2
}
