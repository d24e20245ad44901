package kernel

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
)

// Step is one write to the kernel.
type Step struct {
	Op state.Op
	// Object is what is written: one of the kernel objects of the package state, or a route,
	// tableName, oldBridgeRule or dynamicNeighbour of this package.
	Object fmt.Stringer
	// Refused is set if the write is needed, but would harm something that is not the agent's.
	// Write then returns this error and does nothing.
	Refused error
	// VNI is set if the object belongs in that VNI's VRF. Write fails if its device is not there.
	VNI state.VNI

	// skipAlias is set for an operator's device that the agent uses without marking it as its own.
	skipAlias bool
	// recreate is set for a device that must be deleted and made anew.
	recreate bool
}

// Minor reports whether traffic is unaffected if the step fails. That is so only for the name of a
// routing table.
func (s Step) Minor() bool {
	_, isTableName := s.Object.(tableName)
	return isTableName
}

// Prefix returns the destination that a step concerns, or the invalid prefix if it has none.
func (s Step) Prefix() netip.Prefix {
	switch o := s.Object.(type) {
	case state.Address:
		return o.Prefix
	case state.Route:
		return o.To
	case route:
		return o.To
	case state.Rule:
		return o.To.Masked()
	case oldBridgeRule:
		return o.To
	case state.Neighbour:
		return state.HostPrefix(o.IP)
	}
	return netip.Prefix{}
}

// Gateway returns the next hop of the route that a step concerns, or the invalid address if it has none.
func (s Step) Gateway() netip.Addr {
	switch o := s.Object.(type) {
	case state.Route:
		return o.Via
	case route:
		return o.Via
	}
	return netip.Addr{}
}

// device returns the device on which a step's object is, or "". For a VRF's unreachable route, which
// has no device, it returns the VRF.
func (s Step) device() state.Device {
	switch o := s.Object.(type) {
	case state.Address:
		return o.Device
	case state.Sysctl:
		return o.Device
	case state.Neighbour:
		return o.Device
	case state.Proxy:
		return o.Device
	case route:
		return o.Device
	case state.Route:
		if o.Unreachable {
			return state.VNI(o.Table).VRF()
		}
		return o.Device
	}
	return ""
}

// sortByText sorts steps by the text of their objects, and returns them. Removals are found in maps,
// and would otherwise come in a different order each time.
func sortByText(steps []Step) []Step {
	text := make(map[fmt.Stringer]string, len(steps))
	for _, s := range steps {
		text[s.Object] = s.Object.String()
	}
	slices.SortFunc(steps, func(a, b Step) int { return cmp.Compare(text[a.Object], text[b.Object]) })
	return steps
}

// removal returns the step that removes an object.
func removal(object fmt.Stringer) Step {
	return Step{Op: state.Remove, Object: object}
}
