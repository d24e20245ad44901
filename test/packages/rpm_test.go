//go:build lab && full

package packages

import (
	"fmt"
	"strings"
	"testing"

	"ovn-bgp-agent/test/lab"
)

// notedSystemctl has the package's scripts believe in systemd, and notes what they ask of it.
const notedSystemctl = `
mkdir -p /run/systemd/system
printf '#!/bin/sh\necho "$*" >>/run/systemctl.log\n' >/usr/bin/systemctl
`

func TestRPMIsInstalledUpgradedAndRemoved(t *testing.T) {
	l := lab.New(t)
	c := l.Cloud(lab.CloudSpec{})
	node := c.Nodes[0]
	vm := c.ProviderNetwork(lab.PublicNetwork).VM("vm", node)
	m := newMachine(t, l, node.Host, "exec sleep 600")
	m.sh(notedSystemctl + "rpm --initdb")
	expectCalls := func(step, want string) {
		t.Helper()
		if got := m.sh("paste -s /run/systemctl.log; rm /run/systemctl.log"); got != want {
			t.Errorf("%s ran systemctl with %q, want %q", step, got, want)
		}
	}
	const (
		unit    = " ovn-bgp-agent.service"
		look    = "daemon-reload\tis-active --quiet" + unit
		restart = look + "\tshow --value --property MainPID" + unit + "\ttry-restart" + unit
	)
	released, current := built(t, releasedDist, "*.rpm"), built(t, dist, "*.rpm")

	// Debian's Open vSwitch is not in rpm's database.
	if _, err := m.try("rpm --install " + current); err == nil || !strings.Contains(err.Error(), "/usr/bin/ovs-ofctl is needed") {
		t.Errorf("without Open vSwitch, the installation gave: %v", err)
	}
	m.sh("rpm --install --nodeps " + released + "; echo 'bgp_AS = 64512' >>" + lab.AgentConfig)
	expectCalls("the installation", "daemon-reload\ttry-restart"+unit)
	edited := m.sh("cat " + lab.AgentConfig)

	m.sh("rpm --upgrade --nodeps " + current)
	expectCalls("the upgrade", restart)
	m.expect(t, "/usr/bin/ovn-bgp-agent version", version)
	if now := m.sh("cat " + lab.AgentConfig); now != edited {
		t.Errorf("the upgrade has changed the configuration to:\n%s", now)
	}

	m.sh("rpm --erase ovn-bgp-agent; test ! -e /usr/bin/ovn-bgp-agent; grep 64512 " + lab.AgentConfig + ".rpmsave")
	expectCalls("the removal", "disable --now ovn-bgp-agent.service")

	t.Log("a fresh installation needs only the speaker and its peer; the switch names the database")
	m.sh("rpm --install --nodeps " + current + "; rpm --verify --nodeps ovn-bgp-agent")
	m.sh(fmt.Sprintf(`printf '[DEFAULT]\nbgp_speaker = gobgp\n[peer:leaf]\naddress = %v\nremote_as = %d\n' >>%s`, node.LeafIPv4, lab.LeafAS, lab.AgentConfig))
	node.Start(m.command("exec /usr/bin/ovn-bgp-agent --config-dir /etc/ovn-bgp-agent")...)
	c.Leaf.WaitRoute(vm.IPv4, node)
	c.Client.WaitPing(vm.IPv4)
}
