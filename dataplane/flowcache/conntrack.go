package flowcache

import (
	"cmp"
	"os"
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

const conntrackDir = "/proc/sys/net/netfilter/"

func readSysctl(name string) (string, error) {
	text, err := os.ReadFile(conntrackDir + name)
	return strings.TrimSpace(string(text)), err
}

// tuneConntrack keeps conntrack, which sees only some segments of a cached connection,
// from holding that against it. A dry run only returns the changes.
func tuneConntrack(dry bool) (changes []state.Change, _ error) {
	established, err := readSysctl("nf_conntrack_tcp_timeout_established")
	if err != nil {
		return nil, err
	}
	for _, want := range []struct{ name, value string }{
		// It may miss the last acknowledgement, and would then forget an idle connection.
		{"nf_conntrack_tcp_timeout_unacknowledged", established},
		// A reset, like any other segment, may lie far beyond the window that it knows.
		{"nf_conntrack_tcp_ignore_invalid_rst", "1"},
		{"nf_conntrack_tcp_be_liberal", "1"},
	} {
		value, err := readSysctl(want.name)
		if value == want.value {
			continue
		}
		if !dry {
			err = cmp.Or(err, os.WriteFile(conntrackDir+want.name, []byte(want.value), 0))
		}
		if err != nil {
			return changes, err
		}
		changes = append(changes, state.Change{Op: state.Update, Object: "sysctl net.netfilter." + want.name + " = " + want.value})
	}
	return changes, nil
}
