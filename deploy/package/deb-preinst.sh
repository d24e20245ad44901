#!/bin/sh
# Debian's unit for the Python agent gets its command line from an init script:
# /etc/neutron/neutron.conf, and whatever /etc/default adds. Keep it in force.
set -e
init=/etc/init.d/ovn-bgp-agent
environment=/etc/ovn-bgp-agent/environment

if [ "$1" = upgrade ] && dpkg --compare-versions "$2" lt 1:0 && [ -x $init ] && [ ! -e $environment ]; then
	command=$($init show-args) || command=
	case $command in
	*/ovn-bgp-agent\ -*)
		cat >$environment <<-END
			# The last of these arguments are those that the Python agent ran with.
			# Remove this file to read only /etc/ovn-bgp-agent/*.conf.
			ARGUMENTS=--config-file=/etc/ovn-bgp-agent/bgp-agent.conf ${command#* }
		END
		echo "ovn-bgp-agent: kept the Python agent's arguments in $environment"
		;;
	esac
fi
