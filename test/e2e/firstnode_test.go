//go:build lab

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"ovn-bgp-agent/test/lab"
)

// walkThrough is a site, and the text of docs/first-node.md by which its node is set up.
type walkThrough struct {
	*site
	page lab.ManualPage
}

// newWalkThrough gives the node no static route, so that a ping also proves that the page's
// frr.conf learns the way back.
func newWalkThrough(t *testing.T) walkThrough {
	t.Helper()
	s := newSite(t, lab.CloudSpec{Nodes: []lab.NodeSpec{{LearnDefaults: true}}})
	return walkThrough{site: s, page: lab.ReadManual(t, "first-node.md")}
}

// expect takes a command that the page shows at a host's prompt, and waits until it succeeds and
// prints all the words. The output is logged, so that "go test -v" gives the text for the page.
func (w walkThrough) expect(host *lab.Host, command string, words ...string) {
	w.t.Helper()
	line := host.Name + "# " + command
	if !strings.Contains(w.page.Text, "\n"+line+"\n") {
		w.t.Errorf("the page does not show %q", line)
	}
	w.Eventually(fmt.Sprintf("%q to print %q", line, words), func() error {
		out, err := host.Try("sh", "-c", command)
		if err != nil {
			return err
		}
		if !containsAll(strings.Join(strings.Fields(out), " "), words) {
			return fmt.Errorf("it printed:\n%s", out)
		}
		w.t.Logf("%s\n%s", line, out)
		return nil
	})
}

func TestGuestFirstNodeAsTheManualSays(t *testing.T) {
	w := newWalkThrough(t)
	node := w.node.Host
	leaf := w.Leaf.Host

	// The lab has turned forwarding on, but the page must do that itself.
	node.Sysctl("net.ipv4.ip_forward", "0")
	node.Sysctl("net.ipv6.conf.all.forwarding", "0")
	node.Sh("%s", w.page.Block("# Prepare the host"))

	node.StartFRR(w.page.Block("! /etc/frr/frr.conf"))
	w.expect(node, "ip route show default", "via 198.18.1.1", "proto bgp")

	config := w.page.Block("# " + lab.AgentConfig)
	node.WriteFile(lab.AgentConfig, strings.Replace(config, "tcp:198.18.0.100:6641", w.NB.Remote(), 1))
	w.expect(node, "ovn-bgp-agent check --config-dir /etc/ovn-bgp-agent", "0 failures, 0 warnings")
	w.expect(node, "ovn-bgp-agent plan --config-dir /etc/ovn-bgp-agent", "Prefixes afterwards: announced 2")
	if routes := w.Leaf.Routes(); len(routes) > 0 {
		t.Errorf("before the agent's start, the leaf holds %v", routes)
	}

	agent := node.Start("ovn-bgp-agent", "--config-dir", "/etc/ovn-bgp-agent")
	w.waitRoutes(w.vm.Addrs()...)
	w.Client.WaitPing(w.vm.Addrs()...)
	t.Logf("the agent's log:\n%s", agent.Log())

	w.expect(node, "ovn-bgp-agent status", "State ready", "198.18.1.1 established, 1 sent")
	w.expect(node, "ovn-bgp-agent explain 192.0.2.10", "192.0.2.10 is announced here")
	w.expect(leaf, "vtysh -c 'show bgp ipv4 unicast'", "192.0.2.10/32 198.18.1.2")
	w.expect(leaf, "ip route show 192.0.2.10", "via 198.18.1.2")
	w.expect(leaf, "ip -6 route show 2001:db8:100::a", "proto bgp")
	w.expect(w.Client, "ping -c 2 192.0.2.10", "2 received")
	if routes := w.Leaf.Routes(); len(routes) != len(w.vm.Addrs()) {
		t.Errorf("the leaf holds more than the VM's addresses: %v", routes)
	}
}
