package driver

import (
	"net/netip"
	"reflect"
	"sync"
	"sync/atomic"

	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
	"ovn-bgp-agent/pkg/task"
)

// This file joins a driver's Tables to the OVSDB monitor. It stores the rows that arrive, says which
// further rows are needed, and derives an Intent as far as the rows allow it (hold.go). The Tracker
// (tracker.go) tells which updates can change that Intent.

// New returns a Driver for a database. It calls newTables for empty Tables at each download.
func New(db ovsdb.Database, newTables func(*Tracker) Tables) Driver {
	s := &store{db: db, changed: task.NewSignal(), selectionChanged: task.NewSignal()}
	s.New = func() *monitoredTables {
		tracker := newTracker()
		return &monitoredTables{Tables: newTables(tracker), tracker: tracker, missing: new(missingRows)}
	}
	s.Replica.Changed = func(t *monitoredTables) {
		if !t.tracker.upToDate {
			s.changed.Send()
		}
	}
	s.Select = func(t *monitoredTables) ovsdb.Needs {
		return t.requestFor(s.selection.Load()).clauses
	}
	s.Reselect = s.selectionChanged
	return s
}

// store implements Driver.
type store struct {
	ovsdb.Replica[*monitoredTables]
	db ovsdb.Database
	// changed wakes the agent's loop, and selectionChanged the connection.
	changed, selectionChanged task.Signal
	// selection is nil until the first call of Follow.
	selection atomic.Pointer[selection]

	// The Replica's lock guards the fields below.

	// lastIntent is the latest Intent that was derived. It outlives the Tables, and so spans a new download.
	lastIntent intent.Intent
	// started is set once an Intent has been returned.
	started bool
	// buffers are those of the latest Builder.
	buffers buffers
}

// selection is the chassis and the policy for which rows are requested.
type selection struct {
	chassis intent.Chassis
	policy  intent.Policy
}

// withoutBindings returns a copy without the chassis's Southbound bindings, or nil for nil.
func (s *selection) withoutBindings() *selection {
	if s != nil {
		s = new(*s)
		s.chassis.Bound = nil
		s.chassis.RouterFlows = nil
	}
	return s
}

// monitoredTables is a driver's Tables, together with the monitor conditions that the server has
// answered and those that the rows now call for.
type monitoredTables struct {
	Tables
	tracker *Tracker
	// answered holds the conditions for which the server has sent all rows.
	answered ovsdb.Conditions

	// request caches the result of Tables.Needs for selection. Each change resets it to nil.
	request   *request
	selection *selection

	// rowsChanged is set if a row has changed since the last request was worked out.
	rowsChanged bool

	// missing describes the unanswered clauses of the last request, and holds the changes that wait for them.
	missing *missingRows
	holds   holds
}

// Add stores a changed row, or notes that the server has answered new conditions.
func (t *monitoredTables) Add(change ovsdb.Change) {
	t.request = nil
	if answered, ok := change.Row.(ovsdb.Answered); ok {
		t.answered = answered.Conditions
		return
	}
	t.rowsChanged = true
	t.Tables.Add(change)
}

// requestFor returns the rows that a selection needs, as far as the present rows show.
func (t *monitoredTables) requestFor(s *selection) *request {
	if t.request != nil && t.selection == s {
		return t.request
	}

	n := newNeeds(t.answered, t.missing)
	if s != nil {
		t.Needs(n, newBuilder(), s.chassis, s.policy)
	}

	n.missing.noteRestarts(t.missing, n.clauses)
	t.missing = n.missing

	// After a change of the configuration or of the chassis's own row, everything waits anew.
	configChanged := t.selection != s && !reflect.DeepEqual(s.withoutBindings(), t.selection.withoutBindings())
	if configChanged || t.missing.requires(wholeIntent) {
		t.holds = holds{rowsChanged: t.missing.now}
	}
	if t.rowsChanged {
		t.holds.rowsChanged = t.missing.now
		t.rowsChanged = false
	}

	t.request = n.request
	t.selection = s
	return t.request
}

func (s *store) Database() ovsdb.Database { return s.db }

func (s *store) Changed() <-chan struct{} { return s.changed }

func (s *store) Follow(chassis intent.Chassis, policy intent.Policy) {
	next := &selection{chassis, policy}
	if !reflect.DeepEqual(next, s.selection.Load()) {
		s.selection.Store(next)
		s.selectionChanged.Send()
	}
}

func (s *store) Intent(chassis intent.Chassis, policy intent.Policy) (in intent.Intent, err error) {
	s.Follow(chassis, policy)
	loaded := s.Read(func(t *monitoredTables) { in, err = s.safeIntent(t, chassis, policy) })
	if !loaded {
		return intent.Intent{}, intent.ErrNotLoaded
	}
	return in, err
}

// safeIntent derives an Intent, in which nothing has changed that rows still on their way could make wrong.
func (s *store) safeIntent(t *monitoredTables, chassis intent.Chassis, policy intent.Policy) (intent.Intent, error) {
	missing := t.requestFor(s.selection.Load()).missing
	if missing.requires(wholeIntent) || missing.requires(Networks) && t.Empty() {
		return t.awaitRows()
	}

	draft, err := s.decide(t, chassis, policy)
	if err != nil {
		return intent.Intent{}, err
	}
	s.lastIntent = t.holds.apply(missing, &s.lastIntent, draft, t.departed(chassis, policy))

	// The node may still announce prefixes from before the agent's start. The first Intent must have all of them.
	if !s.started && !t.holds.caughtUp() {
		return t.awaitRows()
	}
	s.started = true

	// An answer may end a wait without changing any row.
	if len(t.holds.changes) > 0 {
		t.tracker.upToDate = false
	}
	return s.lastIntent, nil
}

// departed returns the test of Departures, which it prepares only if it is used.
func (t *monitoredTables) departed(chassis intent.Chassis, policy intent.Policy) func(*intent.Address) bool {
	departures, known := t.Tables.(Departures)
	test := sync.OnceValue(func() func(*intent.Address) bool {
		return departures.Departed(newBuilder(), chassis, policy)
	})
	return func(a *intent.Address) bool { return known && t.holds.backlogEnd != 0 && test()(a) }
}

// awaitRows gives no Intent for now, and makes the next update signal Changed, whatever it touches.
func (t *monitoredTables) awaitRows() (intent.Intent, error) {
	t.tracker.upToDate = false
	return intent.Intent{}, intent.ErrAwaitingRows
}

// decide derives an Intent from the present rows, while the Tracker records the look-ups.
func (s *store) decide(t *monitoredTables, chassis intent.Chassis, policy intent.Policy) (intent.Intent, error) {
	t.tracker.startRecording()
	defer t.tracker.stopRecording()

	if t.Empty() {
		return intent.Intent{}, intent.ErrEmpty
	}

	s.buffers.reset()
	b := newBuilder()
	b.buffers = s.buffers
	t.Decide(b, chassis, policy)
	s.buffers = b.buffers
	return b.finish(), nil
}

func (s *store) Find(id string) (intent.Resource, []netip.Addr) { return find(&s.Replica, id) }
