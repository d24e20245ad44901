//go:build lab

package e2e

import (
	"bytes"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"ovn-bgp-agent/test/lab"
)

// passedBytes has the VM send far more than any limit of the test, and returns how much
// reached the leaf, and in what time at most.
func (s *site) passedBytes(source lab.Packet) (passed int, took time.Duration) {
	const frames, size = 1500, 1000
	atLeaf, wire := s.Leaf.Wire(s.node.LeafDevice), s.vm.Wire("eth0")
	source.Dst, source.Payload = netip.AddrPortFrom(client4, lab.ProbePort), bytes.Repeat([]byte("x"), size)
	if source.Src.Addr().Is6() {
		source.Dst = netip.AddrPortFrom(client6, lab.ProbePort)
	}
	frame, began := source.Frame(), time.Now()
	for i := range frames {
		wire.Send(frame)
		if i%50 == 49 { // The switch's queue is short, and must not be what limits.
			s.Client.Ping(s.node.IPv4, 1)
			time.Sleep(10 * time.Millisecond)
		}
	}
	for _, got := range atLeaf.Take() {
		if bytes.HasSuffix(got, source.Payload) {
			passed += len(got)
		}
	}
	return passed, time.Since(began)
}

func (s *site) keepsRateLimits(driver string) {
	const rate, burst = 200_000, 1_100_000 // Bits.
	s.start(lab.AgentSpec{Driver: driver})
	s.NBCtl("lsp-set-port-security", s.vm.Name)
	s.Sync()
	s.vm.WaitPing(client4, client6)
	own := lab.Packet{SrcMAC: s.vm.HardwareAddr, DstMAC: s.node.MAC("br-ex"), Src: netip.AddrPortFrom(s.vm.IPv4, 1000)}
	forged := own
	forged.SrcMAC, forged.Src = []byte{2, 0, 0, 0, 0, 1}, netip.AddrPortFrom(s.vm.IPv6, 1000)
	hasMeter := func() bool {
		return strings.Contains(s.node.OFCtl("-O", "OpenFlow13", "dump-meters", "br-ex"), "meter=")
	}
	allowed := func(took time.Duration) int { return int(burst+rate*(took+time.Second).Seconds()) / 8 }

	// This is what Neutron writes for a policy with a limit and a minimum.
	s.NBCtl("set", "Logical_Switch_Port", s.vm.Name, "options:qos_max_rate=200000", "options:qos_min_rate=100000", "options:qos_burst=1100000")
	s.expectExplanation(s.vm.IPv4, 0, "ovs yes limit of 200 kbit/s", "ovs no minimum of 100 kbit/s", "cannot be kept")
	s.expectCommand(0, withConfig("plan"), "0 changes")
	for _, source := range []lab.Packet{own, forged} {
		if passed, took := s.passedBytes(source); passed == 0 || passed > allowed(took) {
			s.t.Errorf("from %v, %d bytes passed in %v; the limit allows %d", source.Src, passed, took, allowed(took))
		}
	}

	s.NBCtl("remove", "Logical_Switch_Port", s.vm.Name, "options", "qos_max_rate")
	s.Until("the meter to go", func() bool { return !hasMeter() })
	s.Eventually("more to pass without the limit", func() error {
		if passed, took := s.passedBytes(own); passed <= allowed(took) {
			return fmt.Errorf("%d bytes passed in %v", passed, took)
		}
		return nil
	})
}

func TestAPortsRateLimitHolds(t *testing.T) {
	onBothDrivers(t, lab.CloudSpec{}, (*site).keepsRateLimits)
}

func TestGuestAPortsRateLimitHoldsInTheKernel(t *testing.T) {
	newSite(t, lab.CloudSpec{}).keepsRateLimits(lab.DriverNB)
}
