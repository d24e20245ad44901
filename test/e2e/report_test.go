//go:build lab

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"ovn-bgp-agent/test/lab"
)

func TestReportHasTheStateAndNoSecret(t *testing.T) {
	t.Parallel()
	const secret = "swordfish"
	s := newSite(t, lab.CloudSpec{Daemons: lab.NoDaemons})
	s.node.StartFRR("router bgp 64999\n neighbor 198.18.9.9 remote-as 1\n neighbor 198.18.9.9 password " + secret + "\n")
	s.node.VSCtl("add-port", "br-int", "ipsec", "--", "set", "Interface", "ipsec", "type=gre", "options:remote_ip=198.18.9.9", "options:psk="+secret)
	s.node.Run("ip", "link", "set", "lo", "alias", "a\x1b[2J")
	s.start(lab.AgentSpec{NoWait: true, Config: fmt.Sprintf("[peer:absent]\naddress = 198.18.9.8\nremote_as = 1\npassword = %[1]s\n[database]\nconnection = %[1]s", secret)})
	s.waitRoutes(s.vm.Addrs()...)

	expect := func(archive string, want map[string][]string) {
		t.Helper()
		s.expectCommand(0, append(withConfig("report"), "--output", archive), "Wrote "+archive)
		if all := s.node.Sh("tar xzOf %s", archive); strings.Contains(all, secret) || strings.Contains(all, "\x1b") {
			t.Errorf("%s has the secret, or an escape:\n%s", archive, all)
		}
		for name, texts := range want {
			if got := s.node.Sh("tar xzOf %s --wildcards '*/%s'", archive, name); !containsAll(got, texts) {
				t.Errorf("%s of %s is:\n%s\nwant %q in it", name, archive, got, texts)
			}
		}
	}
	want := map[string][]string{
		"versions.txt":       {"ovn-bgp-agent ", "Linux ", "(Open vSwitch) ", "FRRouting "},
		"configuration.json": {lab.DriverNB, `"***"`},
		"status.json":        {`"converged": true`, "192.0.2.10/32"},
		"check.json":         {"ovs-ofctl reads its flows"},
		"kernel.txt":         {"suppress_prefixlength 0", "2001:db8:100::a dev br-ex", "ovn_bgp_bridge"},
		"ovs.txt":            {"public:br-ex", "cookie=0x3e7", "psk=***"},
		"frr.txt":            {"neighbor 198.18.9.9 password ***"},
		"bpf.txt":            {"ovn_bgp_uplink", "c000020a"},
	}
	expect("/run/running.tar.gz", want)
	s.expectCommand(1, append(withConfig("report"), "--output", "/run/running.tar.gz"), "file exists")

	s.agent.Stop()
	s.node.WriteAgentConfig(lab.AgentSpec{Config: "[peer:a]\npassword " + secret})
	want["status.json"], want["configuration.json"], want["check.json"] = []string{"no agent"}, []string{lab.AgentConfig}, []string{`"ok": false`}
	expect("/run/stopped.tar.gz", want)
}
