#!/bin/sh
# The argument is "remove" from dpkg and 0 from rpm, unless this is an upgrade.
# Routes and wiring stay, as after any stop.
set -e
case $1 in
remove | 0)
	[ ! -d /run/systemd/system ] || systemctl disable --now ovn-bgp-agent.service
	;;
esac
