#!/bin/sh
# A first installation starts nothing, as the agent has yet to be configured.
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload
	systemctl try-restart ovn-bgp-agent.service ||
		echo 'ovn-bgp-agent: the restart failed; see "journalctl -u ovn-bgp-agent"' >&2
fi
