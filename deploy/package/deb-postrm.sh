#!/bin/sh
set -e
if [ "$1" = purge ]; then
	rm -f /etc/ovn-bgp-agent/bgp-agent.conf /etc/ovn-bgp-agent/environment
	# Debian's package of the Python agent leaves these links.
	rm -f /etc/rc?.d/[SK]??ovn-bgp-agent
fi
[ ! -d /run/systemd/system ] || systemctl daemon-reload
