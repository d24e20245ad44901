// Package routeclass gives announcements their BGP attributes. It does no I/O.
//
// A class is one set of communities, local preference and MED. The [routes:NAME] sections
// of the configuration decide which classes there are. Each class also has a lowered form,
// with which a route is its peers' last choice during a drain or a live migration.
//
// The embedded speaker is given a class's attributes directly. FRR is given a kernel route
// whose metric stands for the class, and a route map that sets the attributes by that metric.
package routeclass

import (
	"encoding/json"
	"hash/crc32"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// selector is all that decides a route's class.
type selector struct {
	kind config.RouteKind
	// network is empty in a Table for all the networks that no rule names.
	network intent.NeutronNetwork
	lowered bool
}

// Table holds every class that a configuration can call for, so that FRR can be given them
// all before any route needs one. It is not modified after New.
type Table struct {
	// hasRules is set if the configuration has a [routes:NAME] section. Every route then has a
	// class, even a route that no rule matches. With a mixture, bgp_nic would lose its last
	// IPv4 address whenever that address got a class, and the kernel would then delete the
	// classless routes through bgp_nic.
	hasRules   bool
	classes    []state.Class
	ids        map[selector]state.ClassID
	attributes map[state.ClassID]*state.Attributes
}

// New returns the classes of a configuration.
func New(bgp config.BGP) *Table {
	t := &Table{
		hasRules:   len(bgp.Routes) > 0,
		ids:        map[selector]state.ClassID{},
		attributes: map[state.ClassID]*state.Attributes{},
	}
	known := map[string]state.ClassID{}
	for _, network := range bgp.RouteNetworks() {
		for _, kind := range config.RouteKinds() {
			attributes := bgp.RouteAttributes(kind, network)
			s := selector{kind: kind, network: intent.NeutronNetwork(network)}
			if t.hasRules {
				t.ids[s] = t.classOf(attributes, known)
			}
			s.lowered = true
			t.ids[s] = t.classOf(lowered(attributes), known)
		}
	}
	return t
}

// classOf returns the ID of the class that has these attributes, and adds the class if it is
// new. known holds the IDs so far, by the JSON encoding of their attributes.
//
// The ID is a checksum of that encoding. A restarted agent thus arrives at the same IDs, and
// takes over the routes in the kernel as they are.
func (t *Table) classOf(attributes state.Attributes, known map[string]state.ClassID) state.ClassID {
	encoded, _ := json.Marshal(attributes) // This cannot fail, since they hold only numbers.
	if id := known[string(encoded)]; id != 0 {
		return id
	}

	// IDs run from 1 to MaxClassID. After a collision, the class takes the next free ID.
	checksum := crc32.ChecksumIEEE(encoded)
	id := state.ClassID(checksum%uint32(state.MaxClassID)) + 1
	for t.attributes[id] != nil {
		id = id%state.MaxClassID + 1
	}

	known[string(encoded)] = id
	t.attributes[id] = new(attributes)
	t.classes = append(t.classes, state.Class{ID: id, Attributes: attributes})
	return id
}

// lowered returns attributes that make a route the last choice, in three ways. The
// GRACEFUL_SHUTDOWN community (RFC 8326) works in any AS. A local preference of zero works
// within the node's own. A higher MED works where all the other routes have that community too.
func lowered(attributes state.Attributes) state.Attributes {
	const medPenalty = 1_000_000
	return attributes.With(state.Attributes{
		Communities:     []uint32{uint32(config.GracefulShutdown)},
		LocalPreference: new(uint32(0)),
		MED:             attributes.MED + medPenalty,
	})
}

// Attributes returns the attributes of a class, which the caller must not modify. It returns
// nil for a route without a class.
func (t *Table) Attributes(id state.ClassID) *state.Attributes { return t.attributes[id] }
