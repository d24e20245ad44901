package driver

import (
	"net/netip"
	"reflect"
	"slices"
	"sync/atomic"

	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
	"ovn-bgp-agent/pkg/task"
)

// New makes a Driver of a kind of View.
func New(db ovsdb.Database, newView func(*Watch) View) Driver {
	s := &store{db: db, changed: task.NewSignal(), reselect: task.NewSignal()}
	s.New = func() *narrowView {
		w := newWatch()
		return &narrowView{View: newView(w), watch: w}
	}
	s.Replica.Changed = func(v *narrowView) {
		if !v.watch.current {
			s.changed.Send()
		}
	}
	s.Select = func(v *narrowView) ovsdb.Conditions { return v.needsFor(s.selection.Load()).clauses }
	s.Reselect = s.reselect
	return s
}

type store struct {
	ovsdb.Replica[*narrowView]
	db                ovsdb.Database
	changed, reselect task.Signal
	selection         atomic.Pointer[selection]
	// last is the latest Intent that was given out, or nil.
	last *intent.Intent
	// claims is the Builder's largest buffer, kept for the next one.
	claims []intent.Address
}

// selection is whose rows are needed.
type selection struct {
	chassis intent.Chassis
	policy  intent.Policy
}

// withoutBindings is nil for nil.
func (s *selection) withoutBindings() *selection {
	if s != nil {
		s = new(*s)
		s.chassis.Bound = nil
	}
	return s
}

// narrowView is a View with what it has been given, and what it calls for.
type narrowView struct {
	View
	watch    *Watch
	answered ovsdb.Conditions
	// needs is nil after a change of rows, and was made for selection.
	needs     *demand
	selection *selection
	// doubtful is set if the rows or the configuration have changed since the
	// conditions were last settled.
	doubtful bool
}

func (v *narrowView) Add(c ovsdb.Change) {
	v.needs = nil
	if a, ok := c.Row.(ovsdb.Answered); ok {
		v.answered = a.Conditions
		return
	}
	v.doubtful = true
	v.View.Add(c)
}

func (v *narrowView) needsFor(s *selection) *demand {
	if v.needs != nil && v.selection == s {
		return v.needs
	}
	n := newNeeds(v.answered)
	if s != nil {
		v.Needs(n, newBuilder(), s.chassis, s.policy)
	}
	v.doubtful = !n.settled() && (v.doubtful || !reflect.DeepEqual(s.withoutBindings(), v.selection.withoutBindings()))
	v.needs, v.selection = n.demand, s
	return v.needs
}

func (s *store) Database() ovsdb.Database { return s.db }

func (s *store) Changed() <-chan struct{} { return s.changed }

func (s *store) Follow(chassis intent.Chassis, policy intent.Policy) {
	if next := (&selection{chassis, policy}); !reflect.DeepEqual(next, s.selection.Load()) {
		s.selection.Store(next)
		s.reselect.Send()
	}
}

func (s *store) Intent(chassis intent.Chassis, policy intent.Policy) (in intent.Intent, err error) {
	s.Follow(chassis, policy)
	err = intent.ErrNotLoaded
	s.Read(func(v *narrowView) {
		needs := v.needsFor(s.selection.Load())
		wait := needs.undecided || needs.partial && s.last == nil
		if !wait {
			in, err = s.decide(v, chassis, policy)
			// If only the bindings have changed, all that the last Intent rested on is still
			// at hand. So a port that leaves is withdrawn even while the database is away.
			wait = err == nil && needs.partial && v.doubtful && withdraws(s.last, &in)
		}
		if wait {
			in, err, v.watch.current = intent.Intent{}, intent.ErrWidening, false
		} else if err == nil {
			s.last = new(in)
		}
	})
	return in, err
}

func (s *store) decide(v *narrowView, chassis intent.Chassis, policy intent.Policy) (intent.Intent, error) {
	defer v.watch.record()()
	if v.Empty() {
		return intent.Intent{}, intent.ErrEmpty
	}
	b := newBuilder()
	clear(s.claims)
	b.claims = s.claims[:0]
	v.Decide(b, chassis, policy)
	s.claims = b.claims
	return b.intent(), nil
}

func (s *store) Explain(ip netip.Addr, chassis intent.Chassis, policy intent.Policy, holders ...intent.Origin) (verdicts []intent.Origin) {
	ip = ip.Unmap().WithZone("")
	s.Read(func(v *narrowView) {
		b := newBuilder()
		b.explaining = true
		v.Decide(b, chassis, policy)
		atHand := slices.DeleteFunc(v.Holders(ip, chassis), func(o intent.Origin) bool { return slices.ContainsFunc(holders, sameRow(o)) })
		verdicts = b.explain(ip, append(atHand, holders...))
	})
	return verdicts
}

func (s *store) Find(id string) (intent.Resource, []netip.Addr) { return find(&s.Replica, id) }
