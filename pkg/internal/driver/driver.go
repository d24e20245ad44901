// Package driver defines what the agent asks of a driver, and holds what the
// drivers share: the indexed store, the parsers of OVN's and Neutron's text,
// the tenant filters and the assembly of an Intent.
package driver

import (
	"net/netip"
	"sync"

	"ovn-bgp-agent/pkg/internal/intent"
	"ovn-bgp-agent/pkg/internal/ovsdb"
)

// Driver derives an Intent from one OVN database, which an ovsdb.Conn feeds to
// it. It is safe for concurrent use.
type Driver interface {
	ovsdb.Store
	// Changed receives after a load, and after an update that may change the
	// latest Intent. Signals are merged.
	Changed() <-chan struct{}
	// Intent depends on nothing but its arguments and the last complete view. It
	// fails with intent.ErrNotLoaded or intent.ErrEmpty.
	Intent(intent.Chassis, intent.Policy) (intent.Intent, error)
	// Amendment brings the latest Intent up to date, at a cost that depends only
	// on what has changed. It fails unless the changes are those of a few
	// addresses that no two rows claim; Intent must then be called.
	Amendment() (intent.Amendment, bool)
	// Explain lists the rows that hold an address, each with the reason why it
	// is or is not exposed here. It reads the whole view.
	Explain(netip.Addr, intent.Chassis, intent.Policy) []intent.Origin
}

// View is the part of a driver that knows its database. Decide must read rows
// only through Table, Index and Links, which tell when to call it again.
type View interface {
	// Add parses and stores one change.
	Add(ovsdb.Change)
	// Empty reports that the database has no switch or datapath.
	Empty() bool
	// Decide tells the Builder what a chassis should expose.
	Decide(*Builder, intent.Chassis, intent.Policy)
	// Holders lists every row that holds an address. The reasons are for those
	// rows on which Decide is silent, because they belong elsewhere.
	Holders(netip.Addr) []intent.Origin
}

// New makes a Driver of a kind of View.
func New(db ovsdb.Database, newView func(*Watch) View) Driver {
	return &store{db: db, newView: newView, changed: make(chan struct{}, 1)}
}

type store struct {
	db      ovsdb.Database
	newView func(*Watch) View
	changed chan struct{}

	mu    sync.Mutex
	view  View
	watch *Watch
	// claims is the Builder's largest buffer, kept for the next one.
	claims []intent.Address
}

func (s *store) Database() ovsdb.Database { return s.db }

func (s *store) Changed() <-chan struct{} { return s.changed }

func (s *store) Load() ovsdb.Loader {
	watch := new(Watch)
	return loader{View: s.newView(watch), watch: watch, store: s}
}

type loader struct {
	View
	watch *Watch
	store *store
}

func (l loader) Commit() {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	l.store.view, l.store.watch = l.View, l.watch
	l.store.wake()
}

func (s *store) Apply(batch []ovsdb.Change) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, change := range batch {
		s.view.Add(change)
	}
	if s.watch.outdated() {
		s.wake()
	}
}

func (s *store) wake() {
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

func (s *store) Intent(chassis intent.Chassis, policy intent.Policy) (intent.Intent, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.view == nil {
		return intent.Intent{}, intent.ErrNotLoaded
	}
	b := newBuilder()
	clear(s.claims)
	b.claims = s.claims[:0]
	defer s.watch.record(b)()
	if s.view.Empty() {
		return intent.Intent{}, intent.ErrEmpty
	}
	s.view.Decide(b, chassis, policy)
	s.claims = b.claims
	return b.intent(), nil
}

func (s *store) Amendment() (intent.Amendment, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.view == nil {
		return intent.Amendment{}, false
	}
	return s.watch.amend()
}

func (s *store) Explain(ip netip.Addr, chassis intent.Chassis, policy intent.Policy) []intent.Origin {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.view == nil {
		return nil
	}
	ip = ip.Unmap().WithZone("")
	b := newBuilder()
	s.view.Decide(b, chassis, policy)
	return b.explain(ip, s.view.Holders(ip))
}
