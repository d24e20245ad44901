package driver

import (
	"slices"
	"strings"

	"ovn-bgp-agent/pkg/ovn/intent"
)

// ActivatedOption lists, in a Port_Binding, the additional chassis on which the VM has resumed.
const ActivatedOption = "additional-chassis-activated"

// Migration is what a Port_Binding says of a port that has more than one chassis.
type Migration struct {
	// Additional and Requested hold UUIDs of chassis, and Activated their names.
	Additional []string
	Requested  string
	Activated  []string
}

// ParseMigration is nil for a port with one chassis.
func ParseMigration(additional []string, requested string, options map[string]string) *Migration {
	if len(additional) == 0 {
		return nil
	}
	return &Migration{Additional: Sorted(additional), Requested: requested, Activated: strings.FieldsFunc(options[ActivatedOption], func(r rune) bool { return r == ',' })}
}

// Move is for a chassis that has claimed the port, and takes its UUID and its name.
func (m *Migration) Move(id, name string) intent.Move {
	if m == nil {
		return intent.Staying
	}
	elsewhere := slices.ContainsFunc(m.Activated, func(other string) bool { return other != name }) || slices.Contains(m.Additional, m.Requested)
	switch incoming := slices.Contains(m.Additional, id); {
	case incoming && m.Requested == id:
		return intent.Claiming
	case incoming && slices.Contains(m.Activated, name):
		return intent.Arrived
	case incoming:
		return intent.Arriving
	case elsewhere:
		return intent.Left
	}
	return intent.Leaving
}

// MoveOfSubport follows its parent's, since only that is activated.
func MoveOfSubport(own, parent intent.Move) intent.Move {
	if own != intent.Staying && own.Incoming() == parent.Incoming() {
		return max(own, parent)
	}
	return own
}

// MoveOfFloatingIP takes that of its port.
func MoveOfFloatingIP(port intent.Move) intent.Move {
	switch port {
	case intent.Left:
		return intent.Leaving
	case intent.Arrived:
		return intent.Arriving
	}
	return port
}

// Reason says why a chassis has a port, and is otherwise that given.
func Reason(m intent.Move, otherwise string) string {
	switch m {
	case intent.Left:
		return "the VM has resumed on another chassis, so this one is only its backup path"
	case intent.Arriving:
		return "the port is migrating to this chassis, which does not serve it yet"
	case intent.Arrived, intent.Claiming:
		return "the port is migrating to this chassis, where its VM has resumed"
	}
	return otherwise
}
