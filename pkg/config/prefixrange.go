package config

import (
	"fmt"
	"net/netip"
	"strings"
)

// PrefixRange is an entry of a list of prefixes. Written as 192.0.2.0/24, it matches that very prefix.
// Written as 192.0.2.0/24+, it also matches all the longer prefixes within it.
type PrefixRange struct {
	Prefix netip.Prefix
	// OrLonger is set for an entry with "+".
	OrLonger bool
}

// Contains reports whether the entry matches a prefix.
func (r PrefixRange) Contains(prefix netip.Prefix) bool {
	if prefix == r.Prefix {
		return true
	}
	return r.OrLonger && prefix.Bits() > r.Prefix.Bits() && r.Prefix.Contains(prefix.Addr())
}

// String returns the entry as it is written in an option.
func (r PrefixRange) String() string {
	if r.OrLonger {
		return r.Prefix.String() + "+"
	}
	return r.Prefix.String()
}

// parsePrefixRange reads a prefix without host bits, which may be followed by "+".
func parsePrefixRange(s string) (PrefixRange, error) {
	text, orLonger := strings.CutSuffix(s, "+")
	prefix, err := parsePrefix(text)
	if err != nil {
		return PrefixRange{}, err
	}
	if prefix != prefix.Masked() {
		return PrefixRange{}, fmt.Errorf("%s has host bits; did you mean %s?", prefix, prefix.Masked())
	}
	return PrefixRange{Prefix: prefix, OrLonger: orLonger}, nil
}
