#!/bin/sh
# A first installation starts nothing, as the agent has yet to be configured.
[ ! -d /run/systemd/system ] || /usr/share/ovn-bgp-agent/restart.sh systemctl
