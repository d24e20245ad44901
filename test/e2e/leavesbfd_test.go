//go:build lab && full

package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

func TestBFDAgainstBothLeaves(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct{ unnumberedBIRD, frrOverIPv4 bool }{
		"unnumbered FRR and BIRD over IPv4": {},
		"FRR over IPv6 and unnumbered BIRD": {unnumberedBIRD: true},
		"FRR over IPv4 and unnumbered BIRD": {unnumberedBIRD: true, frrOverIPv4: true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newTwoLeaves(t, leavesSpec{nodeAS: lab.NodeAS, unnumberedBIRD: tt.unnumberedBIRD, prepare: func(f *twoLeaves) {
				if tt.frrOverIPv4 {
					f.frrNeighbour, f.frrOptions = f.node.IPv4.String(), f.frrOptions+"address = "+f.node.LeafIPv4.String()+"\n"
				}
				f.enableBFD()
			}})
			f.waitBFD("300 300 3")
			f.restartUnderBFD()
			f.silenceEachLink()
			f.crashUnderBFD()
		})
	}
}

// enableBFD is for leavesSpec.prepare.
func (f *twoLeaves) enableBFD() {
	f.Leaf.FRR.StartBFD()
	// With ttl-security, FRR would speak multihop BFD to a numbered peer.
	f.frrLines, f.birdLines = []string{"bfd"}, f.birdLines+" bfd on;"
	f.birdProtocols += `protocol bfd { interface "node" { interval 300 ms; multiplier 3; }; }`
	f.frrOptions, f.birdOptions = f.frrOptions+"ttl_security = false\nbfd = true\n", f.birdOptions+"bfd = true\n"
}

// waitBFD waits until all is up at both ends, and bfdd has our timers.
func (f *twoLeaves) waitBFD(timers string) {
	f.t.Helper()
	f.waitConverged()
	for _, peer := range []string{"frr", "bird"} {
		f.waitPeer(peer, "to have BFD up", func(p status.Peer) bool { return p.BFD == "up" })
	}
	f.Eventually("both leaves to have BFD up", func() error {
		var peers []struct {
			Status     string
			Transmit   int `json:"remote-transmit-interval"`
			Receive    int `json:"remote-receive-interval"`
			Multiplier int `json:"remote-detect-multiplier"`
		}
		if err := json.Unmarshal([]byte(f.Leaf.FRR.Vtysh("show bfd peers json")), &peers); err != nil {
			return err
		}
		if fmt.Sprint(peers) != "[{up "+timers+"}]" || !f.birdHasBFD() {
			return fmt.Errorf("bfdd has %v, and BIRD has it up: %t", peers, f.birdHasBFD())
		}
		return nil
	})
}

func (f *twoLeaves) birdHasBFD() bool {
	sessions, _ := f.birdc("show bfd sessions")
	return strings.Contains(sessions, " Up ")
}

// waitLeavesNoticed waits until neither leaf has BFD up.
func (f *twoLeaves) waitLeavesNoticed() {
	f.t.Helper()
	f.Until("both leaves to have BFD down", func() bool {
		return !f.birdHasBFD() && !strings.Contains(f.Leaf.FRR.Vtysh("show bfd peers"), "Status: up")
	})
}

func (f *twoLeaves) restartUnderBFD() {
	f.t.Log("a stop, a quick restart, and reloads that change the timers and turn BIRD's BFD off and on")
	f.lossless(func() {
		f.speaker.Stop()
		f.waitLeavesNoticed()
		f.speaker.Start()
		f.waitBFD("300 300 3")
		f.speaker.Restart()
		f.waitBFD("300 300 3")

		f.frrOptions += "bfd_transmit_interval = 250\nbfd_receive_interval = 400\nbfd_multiplier = 5\n"
		f.reload("")
		f.waitBFD("250 400 5")
		f.reload("bfd = false")
		f.Until("BIRD to have BFD down", func() bool { return !f.birdHasBFD() })
		f.waitConverged()
		f.reload("")
		f.waitBFD("250 400 5")
	})
}

// silenceEachLink keeps the carrier. Without BFD, the hold time would outlast any wait here.
func (f *twoLeaves) silenceEachLink() {
	silence := func(leaf *lab.Host, device string) (restore func()) {
		leaf.Sh(`nft 'table inet silence {
			chain in { type filter hook prerouting priority 0; iifname %[1]s drop; }
			chain out { type filter hook postrouting priority 0; oifname %[1]s drop; }
		}'`, device)
		return func() { leaf.Run("nft", "delete", "table", "inet", "silence") }
	}
	f.t.Log("a silent link to FRR")
	restore := silence(f.Leaf.Host, f.node.LeafDevice)
	f.waitDefaults(birdUplink)
	f.waitWithdrawn(f.addrs()...)
	f.far.WaitPing(f.addrs()...)
	restore()
	f.waitBFD("250 400 5")

	f.t.Log("a silent link to BIRD")
	restore = silence(f.birdHost, "node")
	f.waitDefaults(lab.Uplink)
	f.Until("BIRD to drop the VM", func() bool { return !f.birdRoutes(f.vm.IPv4) })
	f.Client.WaitPing(f.addrs()...)
	restore()
	f.waitBFD("250 400 5")
}

// crashUnderBFD holds the manual to what each leaf does after a crash.
func (f *twoLeaves) crashUnderBFD() {
	f.t.Log("after a crash FRR keeps the routes, and BIRD does not")
	onFRR := f.Leaf.Watch()
	f.speaker.Kill()
	f.waitLeavesNoticed()
	f.Until("BIRD to drop the VM", func() bool { return !f.birdRoutes(f.vm.IPv4) })
	f.speaker.Start()
	f.waitBFD("250 400 5")
	onFRR.ExpectNone()

	f.t.Log(`with "bfd graceful" BIRD does too, however soon the agent is back`)
	f.birdLines = strings.Replace(f.birdLines, "bfd on", "bfd graceful", 1)
	f.exportFromBIRD("all")
	f.waitBFD("250 400 5")
	f.lossless(func() {
		f.speaker.Kill()
		f.speaker.Start()
		f.waitBFD("250 400 5")
	})
}
