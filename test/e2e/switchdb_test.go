//go:build lab

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"ovn-bgp-agent/test/lab"
)

// movedSocket is where a switchSite has the socket of the switch's database.
const movedSocket = "/run/elsewhere/switch.sock"

// switchSite is a node in an EVPN mode, whose switch has no database socket at the usual place.
// The agent adds a port to br-ex for a provider network with a VNI. It does so on a kernel
// without VRFs too, where it never gets ready.
type switchSite struct{ *site }

func newSwitchSite(t *testing.T) switchSite {
	s := switchSite{newSite(t, lab.CloudSpec{Daemons: lab.NorthdOnly})}
	s.node.FRR = s.node.StartFRR("router bgp 64999\n")
	s.node.AdmitNobody(s.NB)
	// ovs-vswitchd keeps the connection that it has.
	s.node.Sh("mkdir /run/elsewhere; mv /run/openvswitch/db.sock %s", movedSocket)
	return s
}

func switchSpec(remote, more string) lab.AgentSpec {
	const config = "exposing_method = vrf\nevpn_local_ip = 198.18.31.1\novsdb_connection = %s\n%s"
	return lab.AgentSpec{NoWait: true, Config: fmt.Sprintf(config, remote, more)}
}

func (s switchSite) setVNI() {
	s.NBCtl("set", "Logical_Switch", s.public.Switch,
		`external_ids:"neutron_bgpvpn:type"=l3`, `external_ids:"neutron_bgpvpn:vni"=1001`)
}

func (s switchSite) clearVNI() {
	s.NBCtl("remove", "Logical_Switch", s.public.Switch, "external_ids", `"neutron_bgpvpn:type"`, `"neutron_bgpvpn:vni"`)
}

// waitOwnPorts waits until so many ports have the agent's mark.
func (s switchSite) waitOwnPorts(count int) {
	s.t.Helper()
	s.Eventually(fmt.Sprint(count, " ports of the agent's"), func() error {
		names := s.node.OVSDB.Ctl("--bare", "--columns=name", "find", "Port", "external_ids:owner=ovn-bgp-agent")
		if len(strings.Fields(names)) != count {
			return fmt.Errorf("they are %q", names)
		}
		return nil
	})
}

// expectCleanup stops the agent, and has "cleanup" remove its port.
func (s switchSite) expectCleanup(under ...string) {
	s.t.Helper()
	s.waitOwnPorts(1)
	s.agent.Stop()
	s.node.Run(append(append(under, "ovn-bgp-agent"), withConfig("cleanup")...)...)
	s.waitOwnPorts(0)
}

func TestPortsFollowOvsdbConnectionWithoutOvsVsctl(t *testing.T) {
	t.Parallel()
	s := newSwitchSite(t)
	onlyOfctl := "PATH=" + newToolbox(t, s.Dir()).dir
	spec := switchSpec("unix:"+movedSocket, "")
	spec.Env = []string{onlyOfctl}
	s.setVNI()
	s.start(spec)
	s.waitOwnPorts(1)
	s.clearVNI()
	s.waitOwnPorts(0)

	// After a reload, the unix socket is no longer needed.
	if err := os.Remove(s.node.Path(movedSocket)); err != nil {
		t.Fatal(err)
	}
	s.reloadWith(switchSpec("tcp:127.0.0.1:6640", ""))
	s.setVNI()
	s.waitOwnPorts(1)

	// check fails on a kernel without VRFs, so only its findings count.
	findings, _ := s.node.Try(append([]string{"env", onlyOfctl, "ovn-bgp-agent"}, withConfig("check")...)...)
	words := strings.Join(strings.Fields(findings), " ")
	if !containsAll(words, []string{"ok switch ports", "ok bridge br-ex"}) {
		t.Errorf("check says:\n%s", findings)
	}

	s.node.Sh("env %s ovn-bgp-agent report --config-file %s --output /run/report.tar.gz", onlyOfctl, lab.AgentConfig)
	report := s.node.Sh("tar xzOf /run/report.tar.gz --wildcards '*/ovs.txt'")
	if !containsAll(report, []string{"public:br-ex", "Bridge br-ex", "Interface br-int", "br-ex.mgmt"}) {
		t.Errorf("the report has:\n%s", report)
	}
	s.expectCleanup("env", onlyOfctl)
}

func TestTheRootHelperReachesTheSwitchByTLSWithARenewedCertificate(t *testing.T) {
	t.Parallel()
	s := newSwitchSite(t)
	s.node.AllowHelper()
	ca := s.NewCA()
	server := ca.Issue("ovsdb-server")
	// The node's own server has no certificate, so a relay in front of it speaks TLS.
	s.node.Start("ovsdb-server", "-vsyslog:off", "--unixctl=/run/elsewhere/relay.ctl", "--remote=pssl:6645:127.0.0.1",
		"--private-key="+server.Key, "--certificate="+server.Cert, "--ca-cert="+server.CA,
		"relay:Open_vSwitch:unix:"+movedSocket)
	install := func(client lab.Credentials) {
		s.node.Sh("cd /run/elsewhere; install -o nobody %s key; install %s cert; install %s ca", client.Key, client.Cert, server.CA)
	}

	install(s.NewCA().Issue("stranger"))
	spec := switchSpec("ssl:127.0.0.1:6645", `[ovn]
ovn_nb_private_key = /run/elsewhere/key
ovn_nb_certificate = /run/elsewhere/cert
ovn_nb_ca_cert = /run/elsewhere/ca
`)
	spec.Under = lab.AsNobody()
	s.setVNI()
	s.start(spec)
	s.waitFault("ports of Open vSwitch", "ssl:127.0.0.1:6645")

	install(ca.Issue("client"))
	s.expectCleanup(lab.AsNobody()...)
}

// The default of ovsdb_connection is the socket of an Open vSwitch that was built from source.
func TestCleanupWithTheDefaultConnectionFindsADistributionsSocket(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{Daemons: lab.NoDaemons})
	s.node.OFCtl("add-flow", "br-ex", "cookie=0x3e5f00000000001,table=240,actions=drop")
	s.node.WriteFile(lab.AgentConfig, "[DEFAULT]\n")
	s.expectCommand(0, append(withConfig("cleanup"), "--for-rollback"), "remove barrier on br-ex")
}
