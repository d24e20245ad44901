// Package driver defines what the agent asks of a driver, and holds what the
// drivers share: the indexed store, the parsers of OVN's and Neutron's text,
// the tenant filters and the assembly of an Intent.
package driver

import (
	"net/netip"

	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

// Driver derives an Intent from one OVN database, which an ovsdb.Conn feeds to
// it. It is safe for concurrent use.
type Driver interface {
	ovsdb.Store
	// Changed receives after a load, and after an update that may change the
	// latest Intent. Signals are merged.
	Changed() <-chan struct{}
	// Follow says whose rows are needed.
	Follow(intent.Chassis, intent.Policy)
	// Intent calls Follow, and depends on nothing but its arguments and the last
	// complete view. While the conditions widen it may lack what is new, but nothing of
	// the Intent before. It fails with intent.ErrNotLoaded, ErrWidening or ErrEmpty.
	Intent(intent.Chassis, intent.Policy) (intent.Intent, error)
	// Explain lists the rows that hold an address, each with the reason why it is or is
	// not exposed here. It knows the rows at hand, and the holders of an Inquiry.
	Explain(_ netip.Addr, _ intent.Chassis, _ intent.Policy, holders ...intent.Origin) []intent.Origin
	// Find returns the addresses of a Neutron resource, in order. The resource is zero
	// if no row at hand has that ID.
	Find(id string) (intent.Resource, []netip.Addr)
	// Inquiry returns one with nothing loaded.
	Inquiry(Subject) *Inquiry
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
	// Needs asks for all that Decide reads. The Builder is for scratch.
	Needs(Needs, *Builder, intent.Chassis, intent.Policy)
	// Holders lists every row that holds an address. The reasons are for those
	// rows on which Decide is silent, because they belong elsewhere.
	Holders(netip.Addr, intent.Chassis) []intent.Origin
	// Find calls found for each row that stands for a Neutron resource or belongs
	// to it, with the row's addresses.
	Find(id string, found func(intent.Resource, []netip.Prefix))
	// Searches reads as little as shows whether a row holds an address.
	Searches() []ovsdb.Search
	// Surroundings asks for what Find reads for a Subject's ID, and for what Holders
	// reads besides the rows that hold its address.
	Surroundings(Needs, Subject)
}
