package state

import (
	"net/netip"
	"slices"
	"testing"
)

func TestSampleTunnelPeers(t *testing.T) {
	racks := func(count, nodes int) (peers []netip.Addr) {
		for rack := range count {
			for node := range nodes {
				peers = append(peers, netip.AddrFrom4([4]byte{198, 18, byte(rack), byte(node + 1)}))
			}
		}
		return peers
	}
	lone := netip.MustParseAddr("2001:db8::1")

	if got := SampleTunnelPeers(racks(2, 3)); !slices.Equal(got, racks(2, 3)) {
		t.Errorf("of six peers, the sample has %v", got)
	}
	if got := SampleTunnelPeers(append(racks(3, 200), lone)); !slices.Equal(got, append(racks(3, 1), lone)) {
		t.Errorf("of four subnets, the sample has %v", got)
	}
	if got := SampleTunnelPeers(racks(128, 40)); len(got) != 32 || got[31].As4()[2] != 124 {
		t.Errorf("of 128 subnets, the sample has %v", got)
	}
}
