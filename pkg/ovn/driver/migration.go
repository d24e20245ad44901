package driver

import (
	"slices"
	"strings"

	"ovn-bgp-agent/pkg/ovn/intent"
)

// ActivatedOption is the option of a Port_Binding that lists the additional chassis on which the VM has
// resumed. ovn-controller sets it when it sees the VM's RARP.
const ActivatedOption = "additional-chassis-activated"

// Migration is what a Port_Binding says during a live migration. The port then has its main chassis,
// which is the source, and an additional chassis, which is the destination.
type Migration struct {
	// Additional holds the UUIDs in additional_chassis.
	Additional []string
	// Requested is the UUID in requested_chassis: the chassis that Neutron wants to be the main one.
	Requested string
	// Activated holds the chassis names in ActivatedOption.
	Activated []string
}

// ParseMigration reads the columns of a Port_Binding. It returns nil if there is no additional chassis.
func ParseMigration(additional []string, requested string, options map[string]string) *Migration {
	if len(additional) == 0 {
		return nil
	}
	return &Migration{
		Additional: SortedSet(additional),
		Requested:  requested,
		Activated:  strings.FieldsFunc(options[ActivatedOption], func(r rune) bool { return r == ',' }),
	}
}

// Move returns how far the migration has come for a chassis that has claimed the port, as its main or as
// an additional chassis. A nil Migration gives intent.Staying.
func (m *Migration) Move(chassisUUID, chassisName string) intent.Move {
	if m == nil {
		return intent.Staying
	}

	if isDestination := slices.Contains(m.Additional, chassisUUID); isDestination {
		switch {
		case m.Requested == chassisUUID:
			return intent.Claiming
		case slices.Contains(m.Activated, chassisName):
			return intent.Arrived
		}
		return intent.Arriving
	}

	resumedElsewhere := slices.ContainsFunc(m.Activated, func(name string) bool { return name != chassisName })
	destinationRequested := slices.Contains(m.Additional, m.Requested)
	if resumedElsewhere || destinationRequested {
		return intent.Left
	}
	return intent.Leaving
}

// MoveOfSubport returns the Move of a trunk's subport. OVN marks only the parent port as activated, so a
// migrating subport has come at least as far as its parent.
func MoveOfSubport(own, parent intent.Move) intent.Move {
	if own != intent.Staying && own.Incoming() == parent.Incoming() {
		return max(own, parent)
	}
	return own
}

// MoveOfFloatingIP returns the Move of a distributed floating IP, given that of its port. OVN translates
// the address only on the port's main chassis, so it stays at the source even after the VM has resumed.
func MoveOfFloatingIP(port intent.Move) intent.Move {
	switch port {
	case intent.Left:
		return intent.Leaving
	case intent.Arrived:
		return intent.Arriving
	}
	return port
}

// WhyExposed returns the reason why a port's address is exposed here. That is the usual reason, unless
// the port is migrating to this chassis or its VM has already left.
func WhyExposed(move intent.Move, usual string) string {
	switch move {
	case intent.Left:
		return "the VM has resumed on another chassis, so this one is only its backup path"
	case intent.Arriving:
		return "the port is migrating to this chassis, which does not serve it yet"
	case intent.Arrived, intent.Claiming:
		return "the port is migrating to this chassis, where its VM has resumed"
	}
	return usual
}
