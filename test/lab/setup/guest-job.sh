# The first process of a job's namespaces in the guest. The launcher appends
# the line that runs the program.
set -e
mount -t tmpfs lab /lab
mount -t tmpfs lab /usr/local/bin
mount -t sysfs sysfs /sys
cp "$1/program" /lab
[ ! -e "$1/agent" ] || cp "$1/agent" /usr/local/bin/ovn-bgp-agent
ip link set lo up
