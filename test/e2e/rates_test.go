//go:build lab

package e2e

import (
	"bytes"
	"fmt"
	"net"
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

// limitRate writes what Neutron does for a policy with a limit and a minimum.
func (s *site) limitRate() {
	s.NBCtl("set", "Logical_Switch_Port", s.vm.Name, "options:qos_max_rate=200000", "options:qos_min_rate=100000", "options:qos_burst=1100000")
}

// allowed is how many bytes that limit lets through in a time, with a second to spare.
func allowed(took time.Duration) int { return int(1_100_000+200_000*(took+time.Second).Seconds()) / 8 }

func (s *site) expectLimited(source lab.Packet) {
	s.t.Helper()
	if passed, took := s.passedBytes(source); passed == 0 || passed > allowed(took) {
		s.t.Errorf("from %v, %d bytes passed in %v; the limit allows %d", source.Src, passed, took, allowed(took))
	}
}

func (s *site) keepsRateLimits(driver string) {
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

	s.limitRate()
	s.expectExplanation(s.vm.IPv4, 0, "ovs yes limit of 200 kbit/s", "ovs no minimum of 100 kbit/s", "cannot be kept")
	s.expectCommand(0, withConfig("plan"), "0 changes")
	s.expectLimited(own)
	s.expectLimited(forged)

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

// Neutron writes the same options for a port on a project's VLAN network.
func TestAPortsRateLimitHoldsForItsFloatingIP(t *testing.T) {
	onBothDrivers(t, lab.CloudSpec{}, func(s *site, driver string) {
		tenant := s.TenantNetwork(lab.NetworkSpec{Name: "tenant", Subnets: []string{"198.19.1.0/24"}})
		router := s.Router(lab.RouterSpec{Name: "r", External: s.public, Gateways: s.Nodes}, tenant)
		s.vm = tenant.VM("floating", s.node)
		fip := router.FloatingIP(s.vm)
		s.limitRate()
		s.start(lab.AgentSpec{Driver: driver})
		s.expectExplanation(fip.Addr, 0, "limit of 200 kbit/s")
		s.vm.WaitPing(client4)
		gateway, err := net.ParseMAC(strings.Trim(s.NBCtl("get", "Logical_Router_Port", "lrp-r-tenant", "mac"), `"`))
		if err != nil {
			s.t.Fatal(err)
		}
		s.expectLimited(lab.Packet{SrcMAC: s.vm.HardwareAddr, DstMAC: gateway, Src: netip.AddrPortFrom(s.vm.IPv4, 1000)})
	})
}
