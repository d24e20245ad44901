package driver

import (
	"net/netip"
	"reflect"
	"sync/atomic"

	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
	"ovn-bgp-agent/pkg/task"
)

// This file joins a driver's Tables to the OVSDB monitor. It stores the rows that arrive, says which
// further rows are needed, and derives an Intent when the rows allow it. The Tracker (tracker.go) tells
// which updates can change that Intent.

// New returns a Driver for a database. It calls newTables for empty Tables at each download.
func New(db ovsdb.Database, newTables func(*Tracker) Tables) Driver {
	s := &store{db: db, changed: task.NewSignal(), selectionChanged: task.NewSignal()}
	s.New = func() *monitoredTables {
		tracker := newTracker()
		return &monitoredTables{Tables: newTables(tracker), tracker: tracker}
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

	// lastIntent is the latest Intent that was returned, or nil.
	lastIntent *intent.Intent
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

	// mayWithdrawWrongly is set if the rows or the configuration have changed since the last time that
	// every needed clause was answered. Something exposed may then depend on a row that is still
	// on its way, as when a floating IP has moved to a new port.
	//
	// A change to the Southbound bindings alone does not set it, since the Tables then still have
	// all rows that the last Intent was derived from. So a port that leaves the chassis is withdrawn
	// even while the Northbound database is unreachable.
	mayWithdrawWrongly bool
}

// Add stores a changed row, or notes that the server has answered new conditions.
func (t *monitoredTables) Add(change ovsdb.Change) {
	t.request = nil
	if answered, ok := change.Row.(ovsdb.Answered); ok {
		t.answered = answered.Conditions
		return
	}
	t.mayWithdrawWrongly = true
	t.Tables.Add(change)
}

// requestFor returns the rows that a selection needs, as far as the present rows show.
func (t *monitoredTables) requestFor(s *selection) *request {
	if t.request != nil && t.selection == s {
		return t.request
	}

	n := newNeeds(t.answered)
	if s != nil {
		t.Needs(n, newBuilder(), s.chassis, s.policy)
	}

	if n.complete() {
		t.mayWithdrawWrongly = false
	} else if !t.mayWithdrawWrongly {
		configChanged := !reflect.DeepEqual(s.withoutBindings(), t.selection.withoutBindings())
		t.mayWithdrawWrongly = configChanged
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

// safeIntent derives an Intent, unless rows that are still on their way could make it wrong.
func (s *store) safeIntent(t *monitoredTables, chassis intent.Chassis, policy intent.Policy) (intent.Intent, error) {
	request := t.requestFor(s.selection.Load())

	// The first Intent must be complete. It has no predecessor to be compared with, and the node
	// may still announce prefixes from before the agent's start.
	isFirst := s.lastIntent == nil
	if request.lacksRequired || (request.lacksAdditions && isFirst) {
		return t.awaitRows()
	}

	in, err := s.decide(t, chassis, policy)
	if err != nil {
		return intent.Intent{}, err
	}
	if request.lacksAdditions && t.mayWithdrawWrongly && withdraws(s.lastIntent, &in) {
		return t.awaitRows()
	}
	s.lastIntent = new(in)
	return in, nil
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

// withdraws reports whether the next Intent lacks an address or a subnet of the last.
func withdraws(last, next *intent.Intent) bool {
	kept := make(map[exposedPrefix]bool, len(next.Addresses))
	forEachPrefix(next, func(p exposedPrefix) { kept[p] = true })

	lacksOne := false
	forEachPrefix(last, func(p exposedPrefix) { lacksOne = lacksOne || !kept[p] })
	return lacksOne
}

// exposedPrefix identifies an address or a subnet of an Intent.
type exposedPrefix struct {
	prefix  netip.Prefix
	vpn     intent.VPN
	network intent.NetworkID
}

func forEachPrefix(in *intent.Intent, visit func(exposedPrefix)) {
	for i := range in.Addresses {
		a := &in.Addresses[i]
		visit(exposedPrefix{a.VPNPrefix().Prefix, a.VPN, a.Network})
	}
	for _, s := range in.Subnets {
		visit(exposedPrefix{s.Prefix, s.VPN, s.Network})
	}
}

func (s *store) Find(id string) (intent.Resource, []netip.Addr) { return find(&s.Replica, id) }
