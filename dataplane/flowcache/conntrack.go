package flowcache

import (
	"os"
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

const conntrackDir = "/proc/sys/net/netfilter/"

// sysctl is a file in conntrackDir, and the value that it must have.
type sysctl struct {
	name, value string
}

// tuneConntrack makes conntrack lenient, and returns the changes. Conntrack sees only some
// segments of a cached TCP connection, and with its default settings it would take the gaps for
// errors. A dry run only returns the changes.
func tuneConntrack(dryRun bool) ([]state.Change, error) {
	established, err := readSysctl("nf_conntrack_tcp_timeout_established")
	if err != nil {
		return nil, err
	}
	wanted := []sysctl{
		// Conntrack may miss the last acknowledgement before a connection goes idle. It would
		// then forget the connection after this timeout, which is short by default.
		{"nf_conntrack_tcp_timeout_unacknowledged", established},
		// A reset, like any other segment, may lie far beyond the window that conntrack knows.
		{"nf_conntrack_tcp_ignore_invalid_rst", "1"},
		{"nf_conntrack_tcp_be_liberal", "1"},
	}

	var changes []state.Change
	for _, want := range wanted {
		value, err := readSysctl(want.name)
		if err != nil {
			return changes, err
		}
		if value == want.value {
			continue
		}

		if !dryRun {
			if err := os.WriteFile(conntrackDir+want.name, []byte(want.value), 0); err != nil {
				return changes, err
			}
		}
		object := "sysctl net.netfilter." + want.name + " = " + want.value
		changes = append(changes, state.Change{Op: state.Update, Object: object})
	}
	return changes, nil
}

func readSysctl(name string) (string, error) {
	text, err := os.ReadFile(conntrackDir + name)
	return strings.TrimSpace(string(text)), err
}
