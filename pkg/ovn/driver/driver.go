// Package driver defines what the agent asks of a driver, and holds all that the Northbound
// and Southbound drivers (packages nb and sb) share. It does no I/O.
//
// A row takes these steps on its way to an exposed address:
//
//  1. The driver says which rows this chassis needs (Needs), and the connection monitors only
//     those. The rows that arrive may refer to further rows, so this repeats until none is missing.
//  2. A Parser turns the text of each row into types. The result is stored in a Table.
//  3. Tables.Decide follows the references from the chassis to its ports, gateways, floating IPs
//     and load balancers. It tells a Builder what to expose, and why not the rest.
//  4. The Builder resolves duplicates, and sorts the result into an intent.Intent.
//
// A Tracker records the look-ups of step 3, so that only an update that touches one of them
// causes a new pass. While rows are missing, each change of the Intent waits for its own (hold.go).
//
// These packages use three terms of their own:
//
//   - A workload is a port whose addresses a guest uses: the port of a VM, the subport of a
//     trunk, or a virtual port.
//   - A switch key identifies a logical switch. It is the switch's name in the Northbound
//     database, and the UUID of its datapath in the Southbound database.
//   - A holder of an address is a row that contains the address, whether or not it is exposed.
package driver

import (
	"net/netip"

	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

// Driver derives an Intent from one OVN database, whose rows an ovsdb.Conn feeds to it.
// It is safe for concurrent use.
type Driver interface {
	ovsdb.Store

	// Changed returns a channel that receives after a load, and after each update that may
	// change the latest Intent. Signals that have not been received yet are merged into one.
	Changed() <-chan struct{}

	// Follow sets the chassis and the policy for which the driver requests rows.
	Follow(intent.Chassis, intent.Policy)

	// Intent calls Follow, and returns what the chassis should make reachable. The result
	// depends only on the arguments and on the rows of the last complete transaction.
	//
	// While requested rows are still on their way, the prefixes that depend on them stay as they were
	// in the last Intent. The error is intent.ErrNotLoaded, intent.ErrAwaitingRows or intent.ErrEmpty.
	Intent(intent.Chassis, intent.Policy) (intent.Intent, error)

	// Explain lists the rows that hold an address, each with the reason why the address is or is
	// not exposed here. The driver has only the rows that concern this chassis, so the caller may
	// add the holders that an Inquiry has found in the rest of the cloud.
	Explain(_ netip.Addr, _ intent.Chassis, _ intent.Policy, holders ...intent.Origin) []intent.Origin

	// Find returns the Neutron resource with an ID, and its sorted addresses. The resource is
	// zero if none of the driver's rows has that ID.
	Find(id string) (intent.Resource, []netip.Addr)

	// Inquiry returns a new Inquiry into the same database, with no rows loaded yet.
	Inquiry(Subject) *Inquiry
}

// Tables is the part that each driver implements for itself: the parsed rows of its database,
// and the rules that lead from those rows to addresses. New makes a Driver of it, which calls
// one method at a time.
type Tables interface {
	// Add parses and stores one changed row, or deletes it.
	Add(ovsdb.Change)

	// Empty reports whether the database has no logical switch or datapath.
	Empty() bool

	// Decide tells the Builder what a chassis should expose. It must read rows only through this
	// package's Table, its indexes and References. Those report each look-up to the Tracker,
	// which tells when Decide has to run again.
	Decide(*Builder, intent.Chassis, intent.Policy)

	// Needs requests every row that Decide reads. It may run parts of Decide on the Builder to
	// learn which rows those are. The Builder is discarded afterwards.
	Needs(Needs, *Builder, intent.Chassis, intent.Policy)

	// Holders lists every row that holds an address, each with a reason why the address is not
	// exposed here. That reason is shown only if Decide says nothing about the row, which is the
	// case when the row belongs to another chassis.
	Holders(netip.Addr, intent.Chassis) []intent.Origin

	// Find calls found, with the row's addresses, for each row that stands for the Neutron
	// resource with an ID or belongs to that resource.
	Find(id string, found func(intent.Resource, []netip.Prefix))

	// Searches returns the queries with which an Inquiry looks for the holders of an address in
	// the whole cloud. They read only the columns that can contain an address.
	Searches() []ovsdb.Search

	// InquiryNeeds requests the rows of an Inquiry. For an ID, those are the rows that Find reads.
	// For an address, they are the rows that Holders reads besides the holders themselves.
	InquiryNeeds(Needs, Subject)
}
