//go:build lab

package conntrack

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/vishvananda/netlink/nl"

	"ovn-bgp-agent/test/lab"
)

// values are those of be_liberal, ignore_invalid_rst, and the unacknowledged and the established timeout.
type values [4]int

var (
	valueNames     = [4]sysctl{beLiberal, ignoreInvalidReset, unacknowledgedTimeout, establishedTimeout}
	kernelsValues  = values{0, 0, 300, 432000}
	releasesValues = values{1, 1, 432000, 432000}
)

func (n *node) set(v values) {
	for i, name := range valueNames {
		n.Sysctl(string(name), fmt.Sprint(v[i]))
	}
}

// giveBack returns the values afterwards, and how many changes were reported.
func (n *node) giveBack(dryRun bool) (after values, changed int) {
	n.t.Helper()
	n.Do(func() {
		changes, err := GiveBackSysctls(dryRun)
		n.must(err)
		changed = len(changes)
		read, err := readSysctls(valueNames[:]...)
		n.must(err)
		for i, name := range valueNames {
			after[i] = read[name]
		}
	})
	return after, changed
}

func TestOnlyTheReleasesSysctlsAreGivenBack(t *testing.T) {
	n := newNode(t, lab.New(t))
	all := fmt.Sprintf("%s=1\n%s=1\n%s=432000\n", beLiberal, ignoreInvalidReset, unacknowledgedTimeout)
	tests := []struct {
		what         string
		before, want values
		config       string
	}{
		{"the defaults", kernelsValues, kernelsValues, ""},
		{"the release's", releasesValues, kernelsValues, ""},
		{"the release's, with a shorter timeout", values{1, 1, 3600, 3600}, values{0, 0, 300, 3600}, ""},
		{"the release's, and then kube-proxy's timeout", values{1, 1, 432000, 86400}, values{0, 0, 300, 86400}, ""},
		{"kube-proxy's", values{1, 0, 300, 86400}, values{1, 0, 300, 86400}, ""},
		{"both switches", values{1, 1, 300, 432000}, values{1, 1, 300, 432000}, ""},
		{"both switches and a short timeout", values{1, 1, 300, 120}, values{1, 1, 300, 120}, ""},
		{"the timeout and one switch", values{1, 0, 432000, 432000}, values{1, 0, 432000, 432000}, ""},
		{"a configured switch", releasesValues, values{1, 0, 300, 432000}, string(beLiberal) + " = 1"},
		{"a configured timeout", releasesValues, values{0, 0, 60, 432000}, string(unacknowledgedTimeout) + " = 60"},
		{"all three configured", releasesValues, releasesValues, all},
		{"configured, and changed by hand", kernelsValues, kernelsValues, all},
	}
	for _, test := range tests {
		n.set(test.before)
		n.WriteFile("/run/sysctl.d/90-operator.conf", test.config)
		differing := 0
		for i := range test.want {
			if test.want[i] != test.before[i] {
				differing++
			}
		}

		if got, changed := n.giveBack(true); got != test.before || changed != differing {
			t.Errorf("%s: a dry run left %v and named %d changes, want %v and %d", test.what, got, changed, test.before, differing)
		}
		if got, changed := n.giveBack(false); got != test.want || changed != differing {
			t.Errorf("%s: got %v with %d changes, want %v with %d", test.what, got, changed, test.want, differing)
		}
		if got, changed := n.giveBack(false); got != test.want || changed != 0 {
			t.Errorf("%s: a second call left %v with %d changes", test.what, got, changed)
		}
	}
}

func TestOpenConnectionsKeepTheLeniency(t *testing.T) {
	n := newNode(t, lab.New(t))
	n.AddAddress("lo", "198.18.9.1/32", "2001:db8:9::1/128")
	hosts := map[string]netip.Addr{"IPv4": netip.MustParseAddr("198.18.9.1"), "IPv6": netip.MustParseAddr("2001:db8:9::1")}
	halfClosed, over := strict, strict
	halfClosed.state, over.state = nl.TCP_CONNTRACK_CLOSE_WAIT, nl.TCP_CONNTRACK_TIME_WAIT
	const lenient = flagWindowScale | flagLiberal

	before, after := map[Key]facts{}, map[Key]facts{}
	add := func(key Key, f facts, flagsAfter uint8) {
		n.add(f, key)
		before[key], after[key] = f, f.with(flagsAfter)
	}
	var many []Key
	for family, addrs := range families {
		add(tcpKey(addrs, 0, 1), strict, lenient)
		add(tcpKey(addrs, 5, 2), halfClosed, lenient)
		add(tcpKey(addrs, 0, 3), over, strict.flags[0])
		add(tcpKey([2]netip.Addr{hosts[family], addrs[1]}, 0, 4), strict, strict.flags[0])
		add(tcpKey([2]netip.Addr{addrs[0], hosts[family]}, 0, 5), strict, strict.flags[0])
		add(tcpKey([2]netip.Addr{addrs[0], hosts[family]}, 5, 6), strict, lenient)
		for port := range uint16(1500) {
			many = append(many, tcpKey(addrs, 6, port))
		}
	}
	n.add(strict, many...)
	expectAll := func(when string, want map[Key]facts) {
		for key, f := range want {
			n.expect(when, key, f)
		}
	}

	n.giveBack(false)
	expectAll("with the kernel's settings", before)
	n.set(releasesValues)
	n.giveBack(true)
	expectAll("after a dry run", before)
	n.giveBack(false)
	expectAll("after the release", after)
	all := n.readAll()
	for _, key := range many {
		if got := all[key]; got.flags[0] != lenient {
			t.Fatalf("the entry %v of a long table is %+v", key, got)
		}
	}
}
