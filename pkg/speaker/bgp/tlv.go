package bgp

// This file splits the fields that say their own length, of which BGP's messages are made.

// tlv is a field with a type, a length and a value.
type tlv struct {
	code  uint8
	value []byte
}

// splitTLVs splits a list of fields whose lengths have lengthSize bytes. It fails if the last one is
// cut short.
func splitTLVs(encoded []byte, lengthSize int) (list []tlv, ok bool) {
	for len(encoded) > 0 {
		value, rest, ok := cutValue(encoded[1:], lengthSize)
		if !ok {
			return nil, false
		}
		list = append(list, tlv{code: encoded[0], value: value})
		encoded = rest
	}
	return list, true
}

// cutValue reads a length of lengthSize bytes. It returns as many bytes after it, and the rest. It fails
// if there are too few.
func cutValue(encoded []byte, lengthSize int) (value, rest []byte, ok bool) {
	if len(encoded) < lengthSize {
		return nil, nil, false
	}
	length := int(bigEndian(encoded[:lengthSize]))
	rest = encoded[lengthSize:]
	if len(rest) < length {
		return nil, nil, false
	}
	return rest[:length], rest[length:], true
}

// bigEndian returns the number in a field of up to four bytes.
func bigEndian(field []byte) uint32 {
	var number uint32
	for _, b := range field {
		number = number<<8 | uint32(b)
	}
	return number
}
