// Package wiring turns an Intent into the State of a host. It does no I/O and
// knows nothing of databases: equal inputs give equal results.
package wiring

import (
	"fmt"
	"net/netip"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/barrier"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/vswitch"
)

// Wiring is one way of making addresses reachable.
type Wiring interface {
	// Query says what Wire must know of the host.
	Query(intent.Intent, vswitch.Snapshot) state.Query
	Wire(intent.Intent, vswitch.Snapshot, state.Observed) *Wired
}

// Wired is a State, with what had to be left out of it.
type Wired struct {
	State state.State
	// Exposed holds every prefix that the Intent wants announced.
	Exposed []Exposed
	// Refused holds those that were not admitted to the wiring, in order.
	Refused []intent.Refusal
	// Served holds the provider networks that were admitted, and Unserved the others.
	Served   []intent.Network
	Unserved []intent.Unserved
	// Closed explains the prefixes of the State's barrier.
	Closed []barrier.Rule
	// Unlisted is set if the State must not be applied, since it would withdraw VLANs
	// on which the configuration is silent.
	Unlisted error
	// Faults are things on the host that stand in the way.
	Faults []state.Fault
}

// Exposed is a prefix that should be announced.
type Exposed struct {
	Prefix netip.Prefix
	// VNI is set when it is announced in an EVPN.
	VNI    state.VNI
	Kind   intent.Kind
	Origin *intent.Origin
	// Device is where its traffic is sent, if it passes through this host.
	Device state.Device
	// Responder is the MAC of a floating IP that the kernel resolves by itself.
	Responder state.MAC
	// Held says why State has no announcement for it.
	Held string
}

// VPNPrefix returns what tells the prefix from all others.
func (e *Exposed) VPNPrefix() state.VPNPrefix { return state.VPNPrefix{VNI: e.VNI, Prefix: e.Prefix} }

func (w *Wired) fault(object, format string, args ...any) {
	w.Faults = append(w.Faults, state.Fault{Object: object, Cause: fmt.Sprintf(format, args...)})
}

func (w *Wired) warn(object, format string, args ...any) {
	w.Faults = append(w.Faults, state.Fault{Object: object, Cause: fmt.Sprintf(format, args...), Minor: true})
}

// distinct appends to slices without repeats, for the few kinds of object that
// several addresses share.
type distinct[T comparable] map[T]bool

func (seen distinct[T]) add(list *[]T, item T) {
	if !seen[item] {
		seen[item] = true
		*list = append(*list, item)
	}
}
