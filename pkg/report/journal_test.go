package report

import (
	"log/slog"
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// pass is one pass of a node, and the lines that it must log.
type pass struct {
	set  func(*fixture)
	want []string
}

func TestJournalLogsOnlyChanges(t *testing.T) {
	const (
		exposed = `level=INFO msg=exposed prefix=192.0.2.10/32 kind=port row=vm`
		held    = `level=INFO msg="held back" prefix=192.0.2.10/32 kind=port row=vm reason=`
	)
	empty := func(*fixture) {}
	withVM := func(f *fixture) { f.expose("192.0.2.10/32", 0, "vm") }
	withHeldVM := func(f *fixture) { f.expose("192.0.2.10/32", 0, "vm").Held = "no bridge" }
	withDrainedVM := func(f *fixture) {
		withVM(f)
		f.out.Wired.State.Drained = true
	}
	withWrite := func(f *fixture) {
		withVM(f)
		f.out.Changes = []state.Change{{Op: state.Add, Object: "route"}}
	}
	withRefusal := func(reason intent.Reason) func(*fixture) {
		return func(f *fixture) { f.refuse("192.0.2.10/32", reason, "detail") }
	}
	withFault := func(cause string, minor bool) func(*fixture) {
		return func(f *fixture) { f.out.Faults = []state.Fault{{Object: "br-ex", Cause: cause, Minor: minor}} }
	}
	withoutView := func(f *fixture) { f.out.View.Incomplete = errAway }
	waiting := []string{`level=INFO msg="waiting for a complete view; nothing is withdrawn" reason="it is away"`}

	for name, passes := range map[string][]pass{
		"a prefix comes and goes": {
			{withVM, []string{exposed}},
			{withVM, nil},
			{empty, []string{`level=INFO msg=withdrew prefix=192.0.2.10/32`}},
			{empty, nil},
		},
		"a held prefix has nothing to withdraw": {
			{withHeldVM, []string{held + `"no bridge"`}},
			{withHeldVM, nil},
			{empty, nil},
		},
		"a drain": {
			{withVM, []string{exposed}},
			{withDrainedVM, []string{held + `"the node is drained"`}},
			{withVM, []string{exposed}},
		},
		"a VNI": {
			{
				func(f *fixture) { f.expose("192.0.2.10/32", 7, "vm") },
				[]string{`level=INFO msg=exposed prefix=192.0.2.10/32 vni=7 kind=port row=vm`},
			},
		},
		"a repair gets a line of its own": {
			{withWrite, []string{`level=DEBUG msg=wrote op=add object=route`, exposed}},
			{withWrite, []string{
				`level=DEBUG msg=wrote op=add object=route`,
				`level=INFO msg="updated the host" writes=1 first="add route"`,
			}},
		},
		"the operator's own refusal is no warning": {
			{withRefusal(intent.Denied), []string{`level=INFO msg=refused prefix=192.0.2.10/32 kind=port row=vm reason=detail`}},
			{withRefusal(intent.Denied), nil},
			{withRefusal(intent.OwnPath), []string{`level=WARN msg=refused prefix=192.0.2.10/32 kind=port row=vm reason=detail`}},
		},
		"a fault changes and ends": {
			{withFault("gone", false), []string{`level=ERROR msg=fault object=br-ex cause=gone`}},
			{withFault("gone", false), nil},
			{withFault("slow", true), []string{`level=WARN msg=fault object=br-ex cause=slow`}},
			{empty, []string{`level=INFO msg="fault is over" object=br-ex`}},
		},
		"the view is lost twice": {{withoutView, waiting}, {withoutView, nil}, {empty, nil}, {withoutView, waiting}},
	} {
		t.Run(name, func(t *testing.T) {
			journal, takeLines := newJournal()
			for _, p := range passes {
				f := newFixture()
				p.set(f)
				journal.Record(f.out, []string{"never ready, which is tested apart"})
				expectEqual(t, "lines", p.want, takeLines())
			}
		})
	}
}

func TestJournalLogsChangesOfReadiness(t *testing.T) {
	journal, takeLines := newJournal()
	for _, notReady := range [][]string{{"starting"}, nil, nil, {"first", "second"}, {"third"}, nil} {
		journal.Record(newFixture().out, notReady)
	}
	expectEqual(t, "lines", []string{
		`level=INFO msg=ready exposed=0`,
		`level=WARN msg="not ready" reason=first`,
		`level=INFO msg=ready exposed=0`,
	}, takeLines())
}

// newJournal also returns a function that gives the lines since its last call, without their time.
func newJournal() (*Journal, func() []string) {
	var text strings.Builder
	handler := slog.NewTextHandler(&text, &slog.HandlerOptions{Level: slog.LevelDebug})
	takeLines := func() []string {
		var lines []string
		for line := range strings.Lines(text.String()) {
			_, afterTime, _ := strings.Cut(line, " ")
			lines = append(lines, strings.TrimSpace(afterTime))
		}
		text.Reset()
		return lines
	}
	return &Journal{Log: slog.New(handler)}, takeLines
}
