//go:build lab && full && matrix

package e2e

import (
	"os"
	"strings"
	"testing"

	"ovn-bgp-agent/test/compare"
)

// OVN 23.03 answers ARP only for single addresses, and not for a pool. A VM is
// then reached only if it knows some MAC for its gateway.
func TestLocalOVNSaysWhenItCannotAnswerARP(t *testing.T) {
	r := startLocalOVNRun(t)
	says := strings.Contains(r.agent.Ctl("status"), "ARP")
	if old := os.Getenv("LAB_SUITE") == "bookworm"; says != old {
		t.Errorf("the status is:\n%s", r.agent.Ctl("status"))
	}
	if says {
		r.vm.Run("ip", "neighbour", "replace", r.public.Gateways()[0].String(), "lladdr", foreignGatewayMAC, "dev", "eth0")
	}
	r.Client.WaitPing(r.vm.IPv4)
}

// So there is no state to compare in this mode. Ours completes what it has left.
func TestTheOriginalCannotUseANodeLocalOVN(t *testing.T) {
	s := newLocalOVNSite(t)
	spec := s.agentSpec()
	spec.ForkHelpers = true
	o := compare.StartOriginal(t, s.node, spec)
	o.WaitSync()
	o.WaitLog("Unexpected exception")
	o.Stop()
	if got := s.localColumn("BFD", "dst_ip"); len(got) > 0 || !strings.Contains(o.Log(), "BFD") {
		t.Errorf("it has made the BFD sessions %q, and logged:\n%s", got, o.Log())
	}
	s.start(spec)
	s.waitPaths(2, s.vm.IPv4)
	s.Client.WaitPing(s.vm.IPv4)
}
