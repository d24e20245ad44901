//go:build lab && full

package packages

import (
	"testing"

	"ovn-bgp-agent/test/lab"
)

// pythonPackage installs a stand-in with what matters of Debian 13's package:
// its version, its conffiles, and an init script that knows the arguments.
const pythonPackage = `
cd "$(mktemp -d)"
mkdir -p p/DEBIAN p/etc/init.d p/etc/ovn-bgp-agent p/usr/bin
printf '%s\n' 'Package: ovn-bgp-agent' 'Version: 4.0.0-1' 'Architecture: all' 'Maintainer: test' 'Description: test' >p/DEBIAN/control
printf '%s\n' /etc/init.d/ovn-bgp-agent /etc/ovn-bgp-agent/bgp-agent.conf >p/DEBIAN/conffiles
printf '%s\n' '#!/bin/sh' '[ $1 = show-args ] && echo /usr/bin/ovn-bgp-agent --config-file=/etc/neutron/neutron.conf' >p/etc/init.d/ovn-bgp-agent
echo '#!/usr/bin/python3' >p/usr/bin/ovn-bgp-agent
echo '[DEFAULT]' >p/etc/ovn-bgp-agent/bgp-agent.conf
chmod +x p/etc/init.d/* p/usr/bin/*
dpkg-deb --build p python.deb
dpkg --install python.deb
`

func TestReplacesDebiansPackage(t *testing.T) {
	l := lab.New(t)
	m := newMachine(t, l, l.Host("node"), "exec sleep 600")
	m.sh(pythonPackage + "echo 'bgp_AS = 64512' >>" + lab.AgentConfig)
	before := m.sh("cat " + lab.AgentConfig)

	// With no input, a question about a conffile would fail this.
	m.install()
	if after := m.sh("cat " + lab.AgentConfig); after != before {
		t.Errorf("the configuration is now:\n%s", after)
	}
	m.expect(t, "cat /etc/ovn-bgp-agent/environment", "ARGUMENTS=--config-file="+lab.AgentConfig+" --config-file=/etc/neutron/neutron.conf")
	m.expect(t, "dpkg-query --show ovn-bgp-agent", "1:0.1.0+2.gabcdef0-1")
	m.sh("dpkg --compare-versions $(dpkg-query --show --showformat '${Version}' ovn-bgp-agent) gt 7.0.0-1")
	m.expect(t, "/usr/bin/ovn-bgp-agent version", version)
	m.expect(t, "ovn-bgp-agent-bench help", "dataplane")
	m.expect(t, "cat /usr/share/bash-completion/completions/ovn-bgp-agent", "__start_ovn-bgp-agent")
	// The lab's dpkg installs no manual pages.
	m.expect(t, "dpkg-deb --fsys-tarfile "+m.deb+" | tar -xO ./usr/share/man/man8/ovn-bgp-agent.8.gz | zcat", ".TH")
	if said := m.sh("systemd-analyze verify --man=no ovn-bgp-agent.service 2>&1"); said != "" {
		t.Errorf("systemd finds fault with the unit:\n%s", said)
	}

	m.sh("dpkg --remove ovn-bgp-agent; test -e " + lab.AgentConfig)
	m.sh("dpkg --purge ovn-bgp-agent; test ! -e " + lab.AgentConfig)
	m.install()
	m.sh("cmp /usr/share/ovn-bgp-agent/bgp-agent.conf " + lab.AgentConfig + "; test ! -e /etc/ovn-bgp-agent/environment")
}
