#!/bin/sh
# A first installation starts nothing, as the agent has yet to be configured.
set -e
[ "$1" = configure ] || exit 0
config=/etc/ovn-bgp-agent/bgp-agent.conf

# It may come to hold passwords.
[ -e $config ] || [ -L $config ] || install -m 640 /usr/share/ovn-bgp-agent/bgp-agent.conf $config

if [ -d /run/systemd/system ]; then
	systemctl daemon-reload
	deb-systemd-invoke try-restart ovn-bgp-agent.service ||
		echo 'ovn-bgp-agent: the restart failed; see "journalctl -u ovn-bgp-agent"' >&2
fi
