package wholepath

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"ovn-bgp-agent/bench/traffic"
)

func TestBadOptionsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"--arms=fast,quick":          `"--arms" flag: "quick" is not one of`,
		"--arms=":                    `"--arms" flag: "" is not one of`,
		"--measure=udp":              `"--measure" flag: "udp" is not one of`,
		"--paths=nat":                `"--paths" flag: "nat" is not one of`,
		"--arms=floor --measure=tcp": "none of these loads",
		"--sets=0":                   "--sets: 0 is not between",
		"cache":                      `unexpected argument "cache"`,
	} {
		if _, err := parseOptions(strings.Fields(args)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

func TestTablesHoldWhatWasMeasured(t *testing.T) {
	r := results{Lifetime: 5 * time.Second}
	note := func(arm, path string, q quantity, cost, lookups float64) {
		r.Figures = append(r.Figures, figure{Arm: arm, Path: path, Quantity: q, sample: sample{cost, lookups}})
	}
	note(floor, "snat", established4, 5000, 0)
	note(insideOVS, "snat", established4, 15000, 3)
	note(byDefault, "snat", established4, 6000, 0)
	note(byDefault, "local", established4, 6500, 0)
	note(insideOVS, "snat", amongMany, 18000, 3)
	note(byDefault, "snat", amongMany, 7000, 0.06)
	note(byDefault, "snat", renewalAmongMany, 22000, 3)

	var got [][]string
	for _, table := range r.tables() {
		got = append(append(got, table.Header), table.Rows...)
	}
	want := [][]string{
		{"Path", "Uplink inside OVS", "Default", "Floor", "Uplink inside OVS ÷ default", "Uplink inside OVS ÷ floor"},
		{"Gateway node, SNAT", "15.0", "6.00", "5.00", "2.50", "3.00"},
		{"VM to VM, on one node", "", "6.50", "", "", ""},
		{"Path", "Uplink inside OVS", "Default", "Uplink inside OVS ÷ default", "Hits", "A renewal", "With renewals, at 10 frames a second", "At 1 frame a second"},
		{"Gateway node, SNAT", "18.0", "7.00", "2.57", "98.0%", "22.0", "2.47", "1.80"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the tables differ (-want +got):\n%s", diff)
	}
}

// The client is behind a tunnel, so that a decoder that is not ours reads both kinds of frame.
func TestAWholeConnectionIsValidTCP(t *testing.T) {
	mac, one, two := net.HardwareAddr{2, 0, 0, 0, 0, 1}, netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2")
	tunnel := &traffic.Tunnel{SrcMAC: mac, DstMAC: mac, Src: otherTunnelIP, Dst: nodeTunnelIP, Datapath: 3, InPort: 4, OutPort: 5}
	g := &group{firstPort: firstClientPort, count: 1, route: route{
		{srcMAC: mac, dstMAC: mac, own: addresses{one}, peer: addresses{two}, tunnel: tunnel},
		{srcMAC: mac, dstMAC: mac, own: addresses{two}, peer: addresses{one}},
	}}
	var got []string
	for _, st := range g.whole(10) {
		packet := gopacket.NewPacket(st.frames[0], layers.LayerTypeEthernet, gopacket.Default)
		tcp, isTCP := packet.Layer(layers.LayerTypeTCP).(*layers.TCP)
		if !isTCP {
			t.Fatalf("the frame holds no TCP: %v", packet)
		}
		line := fmt.Sprintf("%d: flags %02x seq %d ack %d data %d", st.from, tcp.Contents[13], tcp.Seq%1000, tcp.Ack%1000, len(tcp.Payload))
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
	if frames := g.whole(56).frames(); frames != 56 {
		t.Errorf("the long connection has %d frames, want 56", frames)
	}
}
