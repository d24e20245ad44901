// Package driver defines what the agent asks of a driver, and holds what the
// drivers share: the indexed store, the parsers of OVN's and Neutron's text,
// the tenant filters and the assembly of an Intent.
package driver

import (
	"net/netip"
	"slices"

	"ovn-bgp-agent/internal/wake"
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
	// Explain lists the rows that hold an address, each with the reason why it
	// is or is not exposed here. It reads the whole view.
	Explain(netip.Addr, intent.Chassis, intent.Policy) []intent.Origin
	// Find returns the addresses of a Neutron resource, in order. It reads the whole
	// view. The resource is zero if no row has that ID.
	Find(id string) (intent.Resource, []netip.Addr)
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
	Holders(netip.Addr, intent.Chassis) []intent.Origin
	// Find calls found for each row that stands for a Neutron resource or belongs
	// to it, with the row's addresses.
	Find(id string, found func(intent.Resource, []netip.Prefix))
}

// New makes a Driver of a kind of View.
func New(db ovsdb.Database, newView func(*Watch) View) Driver {
	s := &store{db: db, changed: wake.New()}
	s.New = func() watched {
		w := newWatch()
		return watched{newView(w), w}
	}
	s.Replica.Changed = func(v watched) {
		if !v.watch.current {
			s.changed.Send()
		}
	}
	return s
}

type store struct {
	ovsdb.Replica[watched]
	db      ovsdb.Database
	changed wake.Signal
	// claims is the Builder's largest buffer, kept for the next one.
	claims []intent.Address
}

type watched struct {
	View
	watch *Watch
}

func (s *store) Database() ovsdb.Database { return s.db }

func (s *store) Changed() <-chan struct{} { return s.changed }

func (s *store) Intent(chassis intent.Chassis, policy intent.Policy) (in intent.Intent, err error) {
	err = intent.ErrNotLoaded
	s.Read(func(v watched) {
		defer v.watch.record()()
		if err = intent.ErrEmpty; v.Empty() {
			return
		}
		b := newBuilder()
		clear(s.claims)
		b.claims = s.claims[:0]
		v.Decide(b, chassis, policy)
		s.claims, in, err = b.claims, b.intent(), nil
	})
	return in, err
}

func (s *store) Explain(ip netip.Addr, chassis intent.Chassis, policy intent.Policy) (verdicts []intent.Origin) {
	ip = ip.Unmap().WithZone("")
	s.Read(func(v watched) {
		b := newBuilder()
		b.explaining = true
		v.Decide(b, chassis, policy)
		verdicts = b.explain(ip, v.Holders(ip, chassis))
	})
	return verdicts
}

func (s *store) Find(id string) (resource intent.Resource, addresses []netip.Addr) {
	s.Read(func(v watched) {
		v.Find(id, func(r intent.Resource, cidrs []netip.Prefix) {
			resource = r
			for _, cidr := range cidrs {
				addresses = append(addresses, cidr.Addr())
			}
		})
	})
	slices.SortFunc(addresses, netip.Addr.Compare)
	return resource, slices.Compact(addresses)
}
