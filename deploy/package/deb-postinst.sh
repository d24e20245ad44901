#!/bin/sh
# A first installation starts nothing, as the agent has yet to be configured.
set -e
[ "$1" = configure ] || exit 0
config=/etc/ovn-bgp-agent/bgp-agent.conf

# It may come to hold passwords.
[ -e $config ] || [ -L $config ] || install -m 640 /usr/share/ovn-bgp-agent/bgp-agent.conf $config

[ ! -d /run/systemd/system ] || /usr/share/ovn-bgp-agent/restart.sh deb-systemd-invoke
