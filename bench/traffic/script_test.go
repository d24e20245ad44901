package traffic

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
)

// The client is behind a tunnel, so that a decoder that is not ours reads both kinds of frame.
func TestAWholeConnectionIsValidTCP(t *testing.T) {
	one, two := netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2")
	tunnel := &Tunnel{SrcMAC: someMAC, DstMAC: someMAC, Src: one, Dst: two, Datapath: 3, InPort: 4, OutPort: 5}
	g := &Group{FirstPort: 10000, Count: 1, ServerPort: DiscardPort, Ends: [2]End{
		{SrcMAC: someMAC, DstMAC: someMAC, Own: one, Peer: two, Tunnel: tunnel},
		{SrcMAC: someMAC, DstMAC: someMAC, Own: two, Peer: one},
	}}
	var got []string
	for _, st := range g.Whole(10) {
		packet := gopacket.NewPacket(st.Frames[0], layers.LayerTypeEthernet, gopacket.Default)
		tcp, isTCP := packet.Layer(layers.LayerTypeTCP).(*layers.TCP)
		if !isTCP {
			t.Fatalf("the frame holds no TCP: %v", packet)
		}
		line := fmt.Sprintf("%d: flags %02x seq %d ack %d data %d", st.From, tcp.Contents[13], tcp.Seq%1000, tcp.Ack%1000, len(tcp.Payload))
		if geneve, wrapped := packet.Layer(layers.LayerTypeGeneve).(*layers.Geneve); wrapped {
			line += fmt.Sprintf(" in %d/%x", geneve.VNI, geneve.Options[0].Data)
		}
		got = append(got, line)
	}
	want := []string{
		"0: flags 02 seq 0 ack 0 data 0 in 3/00040005",
		"1: flags 12 seq 0 ack 1 data 0",
		"0: flags 10 seq 1 ack 1 data 0 in 3/00040005",
		"0: flags 18 seq 1 ack 1 data 6 in 3/00040005",
		"1: flags 18 seq 1 ack 7 data 6",
		"0: flags 18 seq 7 ack 7 data 6 in 3/00040005",
		"1: flags 18 seq 7 ack 13 data 6",
		"0: flags 11 seq 13 ack 13 data 0 in 3/00040005",
		"1: flags 11 seq 13 ack 14 data 0",
		"0: flags 10 seq 14 ack 14 data 0 in 3/00040005",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the frames differ (-want +got):\n%s", diff)
	}
	if frames := g.Whole(56).Frames(); frames != 56 {
		t.Errorf("the long connection has %d frames, want 56", frames)
	}
}
