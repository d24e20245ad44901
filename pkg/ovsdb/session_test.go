//go:build lab

package ovsdb

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"ovn-bgp-agent/test/lab"
)

func (f *follower) waitPort(what string, cond func(testPort) bool) {
	f.lab.Until(what, func() bool { return slices.ContainsFunc(slices.Collect(maps.Values(f.content().Ports)), cond) })
}

func TestUnwantedKeysAreNeitherKeptNorReported(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	db := l.Database(lab.DatabaseSpec{Schema: lab.SchemaNB})
	db.Ctl(strings.Fields("ls-add s -- lsp-add s p -- lsp-set-options p wanted=1 other=1")...)
	var applied atomic.Int32
	f := start(t, l, &mirror{portKeys: map[string][]string{"options": {"wanted"}}, inspect: func(content) { applied.Add(1) }},
		Options{Remote: db.Remote()})
	f.waitSwitches("s")
	before := applied.Load()
	db.Ctl("lsp-set-options", "p", "wanted=1", "other=2", "more=1")
	db.Ctl("lsp-set-options", "p", "wanted=2")
	f.waitPort("the wanted key alone", func(p testPort) bool { return maps.Equal(p.Options, map[string]string{"wanted": "2"}) })
	if got := applied.Load() - before; got != 1 {
		t.Errorf("the store was given %d transactions, want 1", got)
	}
	for _, option := range []string{"wanted=", "wanted=3", "other=3", "wanted=", "other=4", "wanted=4"} {
		db.Ctl("lsp-set-options", "p", option)
		_, want, _ := strings.Cut(option, "wanted=")
		f.waitPort(option, func(p testPort) bool { return p.Options["wanted"] == want && len(p.Options) == len(want) })
	}
}

// A server names the member of a set to remove by its value, so long values that
// differ only in what is dropped must stay apart.
func TestLongValuesComeAndGo(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	db := l.Database(lab.DatabaseSpec{Schema: lab.SchemaNB})
	long := func(middle string) string {
		return strings.Repeat("é", MaxValue/4) + middle + strings.Repeat("y", MaxValue/2)
	}
	db.Ctl("ls-add", "s", "--", "lsp-add", "s", "p", "--", "add", "Logical_Switch_Port", "p", "addresses", "short", long("1"))
	f := start(t, l, &mirror{}, Options{Remote: db.Remote()})
	wait := func(want ...int) {
		f.waitPort(fmt.Sprint("addresses of the lengths ", want), func(p testPort) bool {
			var got []int
			for _, a := range p.Addresses {
				if got = append(got, OriginalLength(a)); len(a) > 1024 {
					t.Fatalf("%d bytes of a value were kept", len(a))
				}
			}
			slices.Sort(got)
			return slices.Equal(got, want)
		})
	}
	wait(5, MaxValue+1)
	db.Ctl("add", "Logical_Switch_Port", "p", "addresses", long("2"))
	wait(5, MaxValue+1, MaxValue+1)
	db.Ctl("remove", "Logical_Switch_Port", "p", "addresses", long("1"))
	wait(5, MaxValue+1)
	db.Ctl("remove", "Logical_Switch_Port", "p", "addresses", long("2"))
	wait(5)
	if loads := f.Status().Loads; loads != 1 {
		t.Errorf("loads = %d, want 1", loads)
	}
}

// The server drops a client that leaves two of its probes unanswered.
func TestAnswersProbes(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	db := l.Database(lab.DatabaseSpec{Schema: lab.SchemaNB})
	const remote = "tcp:127.0.0.1:9641"
	db.Ctl("init", "--", "ls-add", "a", "--", "--inactivity-probe=1000", "set-connection", "ptcp:9641:127.0.0.1")
	appctl := func(args ...string) {
		l.Local().Run(append([]string{"ovs-appctl", "-t", db.Servers[0].Control}, args...)...)
	}
	appctl("ovsdb-server/add-remote", "db:OVN_Northbound,NB_Global,connections")
	f := start(t, l, &mirror{}, Options{Remote: remote, SilenceTimeout: time.Hour})
	f.waitSwitches("a")
	appctl("vlog/set", "reconnect:console:dbg")
	l.Until("two answered probes", func() bool { return strings.Count(db.Servers[0].Log(), "entering ACTIVE") >= 2 })
}
