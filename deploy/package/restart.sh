#!/bin/sh
# Restarts a running agent after an upgrade, unless the new one would stop at a fault
# in its configuration. The old one then goes on, and the operator is told.
# The argument is the distribution's way to call systemctl.
unit=ovn-bgp-agent.service
systemctl daemon-reload
systemctl is-active --quiet $unit || exit 0

# The new version is asked with the running one's environment and arguments.
process=/proc/$(systemctl show --value --property MainPID $unit)
findings=$({
	cat "$process/environ"
	printf '%s\0' /usr/bin/ovn-bgp-agent check --timeout=30s
	tail --zero-terminated --lines=+2 "$process/cmdline"
} | xargs -0 env -i)

if printf '%s\n' "$findings" | grep -A 1 '^FAIL  *configuration ' >&2; then
	echo "ovn-bgp-agent: the old version still runs. Mend the above, then run \"systemctl restart $unit\"." >&2
else
	"$@" try-restart $unit ||
		echo 'ovn-bgp-agent: the restart failed; see "journalctl -u ovn-bgp-agent"' >&2
fi
