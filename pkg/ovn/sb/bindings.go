package sb

import (
	"errors"
	"slices"
	"strings"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

// ErrUnknownChassis says that ovn-controller has not registered the chassis.
var ErrUnknownChassis = errors.New("the database does not know this chassis")

// Bindings is an ovsdb.Store that holds only the ports that one chassis has claimed. It tells the Northbound
// driver where OVN really serves a port.
type Bindings struct {
	ovsdb.Replica[*claimedPorts]
	chassisName string
}

// NewBindings returns an empty Bindings, which calls changed after each load and each update.
func NewBindings(changed func()) *Bindings {
	b := new(Bindings)
	b.New = newClaimedPorts
	b.Changed = func(*claimedPorts) { changed() }
	b.Select = (*claimedPorts).needs
	return b
}

// SetChassis names the chassis for the next connection. Only the goroutine that makes that connection may call it.
// After a change of name, Snapshot fails until the new chassis's rows have been loaded.
func (b *Bindings) SetChassis(name string) {
	if name != b.chassisName {
		b.chassisName = name
		b.Read(func(c *claimedPorts) { c.ofPreviousChassis = true })
	}
}

// Snapshot returns the last complete list of the chassis's ports. The list is shared, and must not be modified.
// The error is intent.ErrNotLoaded or ErrUnknownChassis.
func (b *Bindings) Snapshot() (bound *intent.Bindings, err error) {
	loaded := b.Read(func(c *claimedPorts) { bound, err = c.lastComplete() })
	if !loaded {
		return nil, intent.ErrNotLoaded
	}
	return bound, err
}

// Database implements ovsdb.Store.
func (b *Bindings) Database() ovsdb.Database {
	return ovsdb.Database{Name: databaseName, Tables: []ovsdb.Table{
		{
			Name:  tableChassis,
			Model: &chassisRow{},
			Where: []ovsdb.Match{{Column: "name", Value: b.chassisName}},
		},
		{
			Name:     tableBinding,
			Model:    &claimedPortRow{},
			Rows:     ovsdb.ByPattern,
			Keys:     map[string][]string{"options": {driver.ActivatedOption}},
			Optional: map[string]string{columnAdditional: "", "requested_chassis": ""},
		},
	}}
}

// claimedPortRow holds the few columns of a Port_Binding that Bindings reads.
type claimedPortRow struct {
	UUID          string  `ovsdb:"_uuid"`
	LogicalPort   string  `ovsdb:"logical_port"`
	Up            *bool   `ovsdb:"up"`
	VirtualParent *string `ovsdb:"virtual_parent"`
	// Chassis is never read. It is here because a condition can use only a monitored column.
	Chassis    *string           `ovsdb:"chassis"`
	Additional []string          `ovsdb:"additional_chassis"`
	Requested  *string           `ovsdb:"requested_chassis"`
	Options    map[string]string `ovsdb:"options"`
}

// claimedPort is a parsed claimedPortRow. Its Move is set only in a snapshot, since that needs the Chassis row.
type claimedPort struct {
	intent.Binding
	migration *driver.Migration
}

func parseClaimedPort(r *claimedPortRow) claimedPort {
	return claimedPort{
		Binding: intent.Binding{
			Port:          r.LogicalPort,
			Up:            ovsdb.Value(r.Up),
			VirtualParent: ovsdb.Value(r.VirtualParent),
		},
		migration: driver.ParseMigration(r.Additional, ovsdb.Value(r.Requested), r.Options),
	}
}

// claimedPorts holds the rows of Bindings.
type claimedPorts struct {
	// chassisNames holds the name of the chassis by its UUID. Names are unique, so it has at most one entry.
	chassisNames map[string]string
	// ports is keyed by UUID.
	ports map[string]claimedPort
	// answered holds the conditions for which the server has sent all rows.
	answered ovsdb.Conditions

	// snapshot is the last complete list, or nil. It is up to date until the next change.
	snapshot         *intent.Bindings
	snapshotUpToDate bool
	// ofPreviousChassis is set if the chassis has been renamed since these rows were loaded.
	ofPreviousChassis bool
}

func newClaimedPorts() *claimedPorts {
	return &claimedPorts{chassisNames: map[string]string{}, ports: map[string]claimedPort{}}
}

// Add stores or deletes a row, or notes that the server has answered new conditions.
func (c *claimedPorts) Add(change ovsdb.Change) {
	c.snapshotUpToDate = false
	switch r := change.Row.(type) {
	case ovsdb.Answered:
		c.answered = r.Conditions
	case *chassisRow:
		if change.Deleted {
			delete(c.chassisNames, r.UUID)
		} else {
			c.chassisNames[r.UUID] = r.Name
		}
	case *claimedPortRow:
		if change.Deleted {
			delete(c.ports, r.UUID)
		} else {
			c.ports[r.UUID] = parseClaimedPort(r)
		}
	}
}

// needs selects the ports that the chassis has claimed, as their main or as an additional chassis. A port refers
// to the chassis by UUID, so no port can be selected before the Chassis row has arrived.
func (c *claimedPorts) needs() (needs ovsdb.Needs) {
	for id := range c.chassisNames {
		needs = append(needs, ovsdb.EqualsUUID(tableBinding, "chassis", id))
		needs = append(needs, ovsdb.IncludesUUID(tableBinding, columnAdditional, id))
	}
	return needs
}

// complete is false from the arrival of a new Chassis row until the arrival of its ports.
func (c *claimedPorts) complete() bool { return c.answered.CoverAll(c.needs()) }

// lastComplete implements Bindings.Snapshot.
func (c *claimedPorts) lastComplete() (*intent.Bindings, error) {
	if !c.snapshotUpToDate && c.complete() {
		c.snapshot = c.sortedBindings()
		c.snapshotUpToDate = true
	}

	switch {
	case c.ofPreviousChassis || c.snapshot == nil:
		return nil, intent.ErrNotLoaded
	case len(c.chassisNames) == 0:
		return nil, ErrUnknownChassis
	}
	return c.snapshot, nil
}

func (c *claimedPorts) sortedBindings() *intent.Bindings {
	var bound intent.Bindings
	for _, port := range c.ports {
		for id, name := range c.chassisNames {
			port.Move = port.migration.Move(id, name)
		}
		bound.Ports = append(bound.Ports, port.Binding)
	}
	slices.SortFunc(bound.Ports, func(x, y intent.Binding) int { return strings.Compare(x.Port, y.Port) })
	return &bound
}
