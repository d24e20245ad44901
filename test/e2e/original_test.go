//go:build lab && full

package e2e

import (
	"fmt"
	"maps"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/tools/txtar"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

// original is OpenStack's Python agent. Its debug log is all that tells of its
// progress.
type original struct {
	*lab.Process
	site *site
}

var syncEnded = regexp.MustCompile(`"released" by "\S+Driver\.sync"`)

func (s *site) startOriginal(spec lab.AgentSpec) original {
	s.t.Helper()
	spec.Config = noTimers + "debug = true\n" + spec.Config
	o := original{s.node.StartOriginal(spec), s}
	o.wait("its start", func() bool { return strings.Contains(o.Log(), "Service 'BGPAgent' started") })
	return o
}

// wait has more patience than the lab, which Python needs on a busy machine.
func (o original) wait(what string, cond func() bool) {
	o.site.t.Helper()
	for deadline := time.Now().Add(lab.Scale(3 * time.Minute)); !cond(); time.Sleep(lab.Scale(50 * time.Millisecond)) {
		if !o.Running() || time.Now().After(deadline) {
			o.site.t.Fatalf("%v: gave up waiting for %s", o, what)
		}
	}
}

// stop does not ask politely, since the original heeds SIGTERM only when one of
// its timers is next due. It does nothing on its way out.
func (o original) stop() { o.Kill() }

func (o original) syncs() int { return len(syncEnded.FindAllString(o.Log(), -1)) }

// waitSync waits until its first full sync has ended.
func (o original) waitSync() {
	o.site.t.Helper()
	o.wait("a sync", func() bool { return o.syncs() > 0 })
}

var lockWanted, lockReleased = regexp.MustCompile(`Acquiring lock "(nb)?bgp"`), regexp.MustCompile(`Lock "(nb)?bgp" "released"`)

// waitIdle waits until nothing in it holds or wants the lock that all its work takes.
func (o original) waitIdle() {
	o.site.t.Helper()
	var last string
	o.wait("the end of its work", func() bool {
		log := o.Log()
		same := log == last
		last = log
		return same && len(lockWanted.FindAllString(log, -1)) == len(lockReleased.FindAllString(log, -1))
	})
}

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

// A difference is a section of testdata/differences.txtar.
type difference struct {
	title     string
	scenarios []string
	lines     []string
}

func readDifferences(t *testing.T) (all []difference) {
	t.Helper()
	archive, err := txtar.ParseFile("testdata/differences.txtar")
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range archive.Files {
		title, scenarios, _ := strings.Cut(f.Name, ": ")
		all = append(all, difference{title, strings.Fields(scenarios), lines("%s", f.Data)})
	}
	return all
}

// expectDifferences fails unless the two states differ by just the lines that
// are listed for the scenario.
func expectDifferences(t *testing.T, scenario string, theirs, ours []string) {
	t.Helper()
	var want, got []string
	for _, d := range readDifferences(t) {
		if slices.Contains(d.scenarios, scenario) {
			want = append(want, d.lines...)
		}
	}
	for _, line := range minus(theirs, ours) {
		got = append(got, "- "+line)
	}
	for _, line := range minus(ours, theirs) {
		got = append(got, "+ "+line)
	}
	if unlisted := minus(got, want); len(unlisted) > 0 {
		t.Errorf("%s: differences that are not listed:\n%s", scenario, strings.Join(unlisted, "\n"))
	}
	if absent := minus(want, got); len(absent) > 0 {
		t.Errorf("%s: listed differences that are not there:\n%s", scenario, strings.Join(absent, "\n"))
	}
}

func TestEveryDifferenceIsInTheManual(t *testing.T) {
	page, err := os.ReadFile("../../docs/migrating.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(page), "\n## Differences on the host\n")
	section, _, _ = strings.Cut(section, "\n## ")
	documented, tested := map[string]bool{}, map[string]bool{}
	for _, m := range regexp.MustCompile(`(?m)^\| \*\*(.+?)\*\*`).FindAllStringSubmatch(section, -1) {
		documented[m[1]] = true
	}
	for _, d := range readDifferences(t) {
		tested[d.title] = true
	}
	if diff := cmp.Diff(tested, documented); diff != "" {
		t.Errorf("the manual differs from the test data (-tested +documented):\n%s", diff)
	}
}
