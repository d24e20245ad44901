package state

import (
	"errors"
	"net/netip"
)

// PrefixList is a list of prefixes that takes little memory, and little time to send to the root helper.
// Each prefix is a byte for the size of its address, the address, and a byte for its length.
type PrefixList []byte

// Append adds a valid prefix to the list.
func (l *PrefixList) Append(prefix netip.Prefix) {
	*l = append(*l, byte(prefix.Addr().BitLen()/8)) //nolint:gosec // It is 4 or 16.
	*l, _ = prefix.AppendBinary(*l)                 // It never fails.
}

// All yields the prefixes. It stops at one that Validate refuses.
func (l PrefixList) All(yield func(netip.Prefix) bool) {
	for {
		prefix, rest, ok := l.cut()
		if !ok || !yield(prefix) {
			return
		}
		l = rest
	}
}

// Validate refuses a list that holds anything but whole prefixes without host bits.
func (l PrefixList) Validate() error {
	for len(l) > 0 {
		_, rest, ok := l.cut()
		if !ok {
			return errors.New("it is not a list of prefixes")
		}
		l = rest
	}
	return nil
}

func (l PrefixList) cut() (first netip.Prefix, rest PrefixList, ok bool) {
	if len(l) == 0 || len(l) < int(l[0])+2 {
		return netip.Prefix{}, nil, false
	}
	end := 1 + int(l[0])
	addr, _ := netip.AddrFromSlice(l[1:end])
	first = netip.PrefixFrom(addr, int(l[end]))
	return first, l[end+1:], first.IsValid() && first == first.Masked()
}
