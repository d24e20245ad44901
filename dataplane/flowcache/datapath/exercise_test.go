//go:build lab && full

package datapath

import (
	"strings"
	"testing"

	"ovn-bgp-agent/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

func TestGuestExerciseLeavesNothingBehind(t *testing.T) {
	l := lab.New(t)
	node, peer := l.Host("node"), l.Host("peer")
	lab.Link(node, "eth0", peer, "eth0")
	node.AddAddress("eth0", "198.18.0.1/24")
	peer.AddAddress("eth0", "198.18.0.2/24")
	node.Sh(`ovs-dpctl add-dp ovs-system
		ovs-dpctl add-flow ovs-system 'in_port(0),eth(),eth_type(0x0800),ipv4()' drop`)

	// The ping makes a conntrack entry if the host's hooks have been switched on.
	look := func() string {
		return node.Sh(`ping -qc1 198.18.0.2 >/dev/null
			ip -o link | cut -d: -f1,2; ovs-dpctl dump-dps; ovs-dpctl dump-flows ovs-system; conntrack -L`)
	}
	run := func(f func() error) {
		t.Helper()
		node.Do(func() {
			if err := f(); err != nil {
				t.Error(err)
			}
		})
	}
	before := look()

	run(Exercise)
	if after := look(); after != before {
		t.Errorf("the node had\n%s\nand now has\n%s", before, after)
	}

	// This is as if the agent had been killed before it cleaned up.
	run(exercise)
	if stats := node.Run("ovs-dpctl", "show", scratchName); !strings.Contains(stats, "hit:3 missed:0") {
		t.Errorf("the packets did not meet the flow:\n%s", stats)
	}
	run(Exercise)
	if after := look(); after != before {
		t.Errorf("after an interrupted call: the node had\n%s\nand now has\n%s", before, after)
	}
}
