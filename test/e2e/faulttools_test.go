//go:build lab && full

package e2e

import (
	"net"
	"os"
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

// toolFault is a way for a tool to break. The script replaces the tool, or is empty if the tool
// is missing. The status must then have the words.
type toolFault struct{ name, script, words string }

var toolFaults = []toolFault{
	{"missing", "", "executable file not found"},
	{"failing", "echo out of order >&2; exit 1", "out of order"},
	{"hanging", "sleep 300", "did not finish within"},
}

func (b toolbox) damage(tool string, fault toolFault) {
	b.t.Helper()
	if fault.script == "" {
		b.must(os.Remove(b.path(tool)))
	} else {
		b.replace(tool, fault.script)
	}
}

func TestBrokenOvsOfctl(t *testing.T) {
	t.Parallel()
	s := newFaultSite(t, lab.CloudSpec{})
	s.begin(state.ModeOVS, lab.AgentSpec{})
	for _, fault := range toolFaults {
		s.endures("ovs-ofctl is "+fault.name, func() {
			s.tools.damage("ovs-ofctl", fault)
			s.node.OFCtl("add-flow", "br-ex", "cookie=999,priority=900,ip,in_port=99,actions=NORMAL")
			s.waitFault("flows of br-ex", fault.words)

			// Work that needs no flow goes on: a withdrawal, and a repair.
			s.toggleSpare()
			s.waitWithdrawn(s.spare.Addrs()...)
			s.node.Sh("ip route add 192.0.2.99 dev br-ex table br-ex")
			s.waitHost("the repair", s.healthy[false], lines("flow br-ex cookie=0x3e7, priority=900,ip,in_port=99 actions=NORMAL"))

			s.toggleSpare()
			s.waitNotReady(s.spare.IPv4.String(), "is held", "flows of br-ex")
			s.tools.restore("ovs-ofctl")
		})
	}
	s.endures("ovs-ofctl hangs when there are flows to write", func() {
		calls := s.tools.path("calls")
		s.tools.replace("ovs-ofctl", `echo "$*" >>`+calls+"; sleep 300")
		s.node.Sh("ip address add 198.18.77.1/32 dev lo") // The barrier has to close it.
		s.waitFault("flows of br-ex", "did not finish within")
		s.toggleSpare()
		s.waitWithdrawn(s.spare.Addrs()...)
		s.waitStatus("the end of that pass", func(st status.Status) bool { return len(st.Exposed) == len(s.steady) })
		if writes := strings.Count(s.node.ReadFile(calls), "add-flows"); writes != 1 {
			t.Errorf("%d passes waited for a write, want only the first", writes)
		}
		s.tools.restore("ovs-ofctl")
		s.node.Sh("ip address del 198.18.77.1/32 dev lo")
	})
	s.endures("ovs-ofctl is missing at the start", func() {
		s.tools.damage("ovs-ofctl", toolFaults[0])
		s.restartUnready(lab.AgentSpec{})
		s.waitFault("flows of br-ex", toolFaults[0].words)
		s.tools.restore("ovs-ofctl")
	})
}

// hideBGPd checks that addresses are still announced and withdrawn while bgpd's socket is
// missing, and while it does not answer.
func (s *faultSite) hideBGPd() {
	s.t.Helper()
	socket := s.node.Path("/run/frr/bgpd.vty")
	endure := func(words string) {
		s.toggleSpare()
		s.waitSpare()
		s.waitNotReady("FRR", words)
	}
	s.tools.must(os.Rename(socket, socket+".hidden"))
	endure("no such file")
	silent, err := net.Listen("unix", socket)
	s.tools.must(err)
	endure("did not answer")
	s.tools.must(silent.Close())
	s.tools.must(os.Rename(socket+".hidden", socket))
}
