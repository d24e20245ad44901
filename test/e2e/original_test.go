//go:build lab && full

package e2e

import (
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/txtar"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/compare"
	"ovn-bgp-agent/test/lab"
)

// startConverged starts our agent and waits until it has done all its writes.
// It need not be ready, since FRR may filter a prefix or lack a VRF to find it in.
func (s *site) startConverged(spec lab.AgentSpec) {
	s.t.Helper()
	spec.NoWait = true
	s.start(spec)
	s.waitStatus("convergence", func(st status.Status) bool { return st.Converged && st.Speaker.Error == "" })
}

var announcingLine = regexp.MustCompile(`^(?:address (\S+) dev bgp-nic|route (\S+/\d+) .*dev bgp-nic .*)$`)

// announcedIn returns the prefixes that lines of hostState hand to FRR.
func announcedIn(host []string) (prefixes []netip.Prefix) {
	for _, line := range host {
		if m := announcingLine.FindStringSubmatch(line); m != nil {
			prefixes = append(prefixes, netip.MustParsePrefix(m[1]+m[2]))
		}
	}
	slices.SortFunc(prefixes, netip.Prefix.Compare)
	return slices.Compact(prefixes)
}

// seenByFRR drops the routes in the VRF's table where there is no VRF.
func seenByFRR(prefixes []netip.Prefix) []netip.Prefix {
	return slices.DeleteFunc(prefixes, func(p netip.Prefix) bool { return !p.IsSingleIP() && !lab.InGuest() })
}

// announcedState returns the node's state, once the leaf holds just what that announces.
func (s *site) announcedState() []string {
	s.t.Helper()
	host := hostState(s.node)
	want := seenByFRR(announcedIn(host))
	s.Eventually("the leaf to hold what the node announces", func() error {
		got := slices.DeleteFunc(slices.SortedFunc(maps.Keys(s.Leaf.Routes()), netip.Prefix.Compare), func(p netip.Prefix) bool {
			return state.ARPRange.Overlaps(p) && p.IsSingleIP() || state.NDPRange.Overlaps(p) && p.IsSingleIP()
		})
		if !slices.Equal(got, want) {
			return fmt.Errorf("it holds %v, want %v", got, want)
		}
		return nil
	})
	return host
}

var (
	oldHelper  = regexp.MustCompile(`^address (169\.254\.0\.\d+|fd53:d91e:400:7f17::\w+)/`)
	subnetRule = regexp.MustCompile(`^(rule .* to )(\S+/\d+)( .*)$`)
)

// withoutOldForms undoes what a node keeps from the original for good: its
// ARP and NDP addresses, and the host bits in the rules of subnets.
func withoutOldForms(host []string) (out []string) {
	for _, line := range host {
		if m := subnetRule.FindStringSubmatch(line); m != nil {
			line = m[1] + netip.MustParsePrefix(m[2]).Masked().String() + m[3]
		}
		if !oldHelper.MatchString(line) {
			out = append(out, line)
		}
	}
	slices.Sort(out)
	return out
}

// expectCommon checks what both agents announce against testdata/common.txtar,
// so that they cannot pass by agreeing on nothing.
func expectCommon(t *testing.T, scenario string, theirs, ours []string) {
	t.Helper()
	got := slices.DeleteFunc(announcedIn(ours), func(p netip.Prefix) bool { return !slices.Contains(announcedIn(theirs), p) })
	archive, err := txtar.ParseFile("testdata/common.txtar")
	if err != nil {
		t.Fatal(err)
	}
	var want []netip.Prefix
	for _, f := range archive.Files {
		if _, scenarios, _ := strings.Cut(f.Name, ": "); slices.Contains(strings.Fields(scenarios), scenario) {
			for field := range strings.FieldsSeq(string(f.Data)) {
				want = append(want, netip.MustParsePrefix(field))
			}
		}
	}
	if slices.SortFunc(want, netip.Prefix.Compare); !slices.Equal(got, want) {
		t.Errorf("%s: both agents announce\n%v\nwant\n%v", scenario, got, want)
	}
}

func TestEveryDifferenceIsInTheManual(t *testing.T) {
	compare.ExpectDocumented(t, "Differences on the host")
}
