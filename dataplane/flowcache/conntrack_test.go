//go:build lab

package flowcache

import (
	"testing"

	"ovn-bgp-agent/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

func TestSyncReadsTheHostOnlyAtFirstAndAfterForget(t *testing.T) {
	const liberal = "net.netfilter.nf_conntrack_tcp_be_liberal"
	node := lab.New(t).Host("node")
	// A rule that uses conntrack has the kernel load the module that owns the sysctls.
	node.Sh("nft 'add table inet t; add chain inet t c; add rule inet t c ct state new accept'")

	var cache Cache
	expectChanges := func(when string, want int) {
		t.Helper()
		node.Do(func() {
			changes, err := cache.Sync()
			if err != nil || len(changes) != want {
				t.Errorf("%s: Sync changed %v with the error %v, want %d changes", when, changes, err, want)
			}
		})
	}

	expectChanges("at first", 3)
	node.Sysctl(liberal, "0")
	expectChanges("before Forget", 0)
	cache.Forget()
	expectChanges("after Forget", 1)
	cache.Forget()
	expectChanges("with nothing to repair", 0)
}
