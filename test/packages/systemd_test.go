//go:build lab && full

package packages

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

// bootSystemd starts systemd as in a container, in a control group of its own
// and with no unit but the journal.
const bootSystemd = `
rm -rf /usr/lib/systemd/system/*.wants /etc/systemd/system/*.wants /usr/lib/systemd/system-generators
rm -f /etc/hostname
ln -s /dev/null /etc/systemd/system/tmp.mount
mkdir /etc/systemd/system/basic.target.wants
ln -s /usr/lib/systemd/system/systemd-journald.service /etc/systemd/system/basic.target.wants
mount -t cgroup2 lab /sys/fs/cgroup
echo 0 >"$(mktemp -d -p /sys/fs/cgroup)/cgroup.procs"
umount /sys/fs/cgroup
container=lab exec unshare --cgroup /usr/lib/systemd/systemd --unit=basic.target
`

func TestGuestRunsFromTheUnit(t *testing.T) {
	if !lab.InGuest() {
		t.Fatal("this test starts systemd, which only the guest may do")
	}
	l := lab.New(t)
	c := l.Cloud(lab.CloudSpec{Nodes: []lab.NodeSpec{{FRR: true}}})
	node := c.Nodes[0]
	m := newMachine(t, l, node.Host, bootSystemd)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(m.try("journalctl --no-pager --lines=80"))
		}
	})
	vm := c.ProviderNetwork(lab.PublicNetwork).VM("vm", node)
	l.Eventually("systemd", func() error {
		_, err := m.try("systemctl is-active basic.target")
		return err
	})
	show := func(property string) string {
		return m.sh("systemctl show --value ovn-bgp-agent --property " + property)
	}
	waitReady := func() {
		t.Helper()
		l.Eventually("the agent to be ready on the fast path", func() error {
			var st status.Status
			out, err := m.try("ovn-bgp-agent status --json")
			if err := errors.Join(err, json.Unmarshal([]byte(out), &st)); err != nil {
				return err
			}
			if !st.Ready || st.Dataplane.Mode != state.ModeEBPF || len(st.Faults) > 0 {
				return fmt.Errorf("the status is %s", out)
			}
			return nil
		})
	}

	m.sh("dpkg --install " + built(t, releasedDist, "*.deb"))
	t.Log("the first start, of the release")
	node.WriteAgentConfig(lab.AgentSpec{})
	m.sh("cp " + node.Path(lab.AgentConfig) + " " + lab.AgentConfig + "; systemctl enable --now ovn-bgp-agent")
	waitReady()
	c.Leaf.WaitRoute(vm.IPv4, node)
	c.Leaf.WaitRoute(vm.IPv6, node)
	c.Client.WaitPing(vm.IPv4, vm.IPv6)
	l.Until("systemd to hear that the agent is ready", func() bool { return strings.HasPrefix(show("StatusText"), "ready") })
	m.expect(t, "cat /etc/iproute2/rt_tables", "br-ex")

	t.Log("an upgrade that would withdraw a VLAN leaves the release running")
	tagged := c.ProviderNetwork(lab.NetworkSpec{Name: "tagged", VLAN: 100, Subnets: []string{"198.51.100.0/24"}}).VM("tagged", node)
	c.Client.WaitPing(tagged.IPv4)
	routes, stream := c.Leaf.Watch(), c.Client.Stream(vm.IPv4)
	running := show("MainPID")
	m.sh("sed -i s/^provider_vlans/#provider_vlans/ " + lab.AgentConfig)
	m.expect(t, "dpkg --install "+m.deb+" 2>&1", "provider_vlans = public:100:100", "the old version still runs")
	if now := show("MainPID"); now != running {
		t.Errorf("process %s has taken the place of %s", now, running)
	}

	t.Log("an upgrade, a reload and a crash")
	m.sh("sed -i s/^#provider_vlans/provider_vlans/ " + lab.AgentConfig)
	m.install()
	waitReady()
	m.expect(t, "ovn-bgp-agent status --json", version)
	m.expect(t, "cat /proc/"+show("MainPID")+"/status", "NoNewPrivs:\t1", "Seccomp:\t2")
	m.sh("systemctl reload ovn-bgp-agent")
	l.Until("the reload in the journal", func() bool {
		return strings.Contains(m.sh("journalctl --unit ovn-bgp-agent"), "reloaded the configuration")
	})
	m.sh("systemctl kill --signal KILL ovn-bgp-agent")
	l.Until("systemd to restart the agent", func() bool { return show("NRestarts") == "1" })
	waitReady()
	stream.ExpectNoLoss()
	routes.ExpectNone()

	m.sh("dpkg --remove ovn-bgp-agent")
	if got := show("ActiveState"); got != "inactive" {
		t.Errorf("after the removal the unit is %s", got)
	}
}
