package intent

import (
	"net/netip"
	"slices"
)

// Amendment replaces some addresses of an Intent, each of which is in one VPN
// at most. An address that changes is in both lists.
type Amendment struct{ Old, New []Address }

// Amend changes the addresses in place, so they must not be shared.
func (in *Intent) Amend(change Amendment) {
	for _, a := range change.Old {
		if at, found := in.find(a.IP); found {
			in.Addresses = slices.Delete(in.Addresses, at, at+1)
		}
	}
	for _, a := range change.New {
		at, _ := in.find(a.IP)
		in.Addresses = slices.Insert(in.Addresses, at, a)
	}
}

func (in *Intent) find(ip netip.Addr) (int, bool) {
	return slices.BinarySearchFunc(in.Addresses, ip, func(a Address, ip netip.Addr) int { return a.IP.Compare(ip) })
}
