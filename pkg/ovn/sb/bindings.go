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

// Bindings is the ovsdb.Store of what one chassis has claimed, and nothing else.
// It tells the Northbound driver where OVN really serves a port.
type Bindings struct {
	ovsdb.Replica[*claims]
	chassis string
}

// NewBindings returns an empty store, which calls changed after each update.
func NewBindings(changed func()) *Bindings {
	b := new(Bindings)
	b.Changed = func(*claims) { changed() }
	b.Select = (*claims).needs
	b.New = func() *claims { return &claims{chassis: map[string]string{}, ports: map[string]claim{}} }
	return b
}

// SetChassis names the chassis for the next connection, and is for the goroutine
// that makes it. Another name than before forgets the view.
func (b *Bindings) SetChassis(name string) {
	if name != b.chassis {
		b.chassis = name
		b.Read(func(c *claims) { c.outdated = true })
	}
}

// Snapshot returns the last complete view, which is shared and must not be
// modified. The error is intent.ErrNotLoaded or ErrUnknownChassis.
func (b *Bindings) Snapshot() (bound *intent.Bindings, err error) {
	err = intent.ErrNotLoaded
	b.Read(func(c *claims) {
		if !c.current && c.settled() {
			c.current, c.sorted = true, c.sort()
		}
		switch {
		case c.outdated || c.sorted == nil:
		case len(c.chassis) == 0:
			err = ErrUnknownChassis
		default:
			bound, err = c.sorted, nil
		}
	})
	return bound, err
}

type claimRow struct {
	UUID          string  `ovsdb:"_uuid"`
	LogicalPort   string  `ovsdb:"logical_port"`
	Up            *bool   `ovsdb:"up"`
	VirtualParent *string `ovsdb:"virtual_parent"`
	// Chassis is only there to be selected by.
	Chassis    *string           `ovsdb:"chassis"`
	Additional []string          `ovsdb:"additional_chassis"`
	Requested  *string           `ovsdb:"requested_chassis"`
	Options    map[string]string `ovsdb:"options"`
}

// Database implements ovsdb.Store.
func (b *Bindings) Database() ovsdb.Database {
	return ovsdb.Database{Name: databaseName, Tables: []ovsdb.Table{
		{Name: tableChassis, Model: &chassisRow{}, Where: []ovsdb.Match{{Column: "name", Value: b.chassis}}},
		{
			Name: tableBinding, Model: &claimRow{}, Rows: ovsdb.ByPattern, Keys: map[string][]string{"options": {driver.ActivatedOption}},
			Optional: map[string]string{columnAdditional: "", "requested_chassis": ""},
		},
	}}
}

type claim struct {
	intent.Binding
	migration *driver.Migration
}

// claims holds both tables by UUID. Of a chassis it has the name.
type claims struct {
	chassis  map[string]string
	ports    map[string]claim
	answered ovsdb.Conditions
	// sorted is the last snapshot, and current is set until the next change.
	sorted  *intent.Bindings
	current bool
	// outdated is set if the rows are those of another chassis.
	outdated bool
}

func (c *claims) needs() ovsdb.Conditions {
	needs := ovsdb.Conditions{}
	for id := range c.chassis {
		needs[ovsdb.Is(tableBinding, "chassis", id)] = true
		needs[ovsdb.Lists(tableBinding, columnAdditional, id)] = true
	}
	return needs
}

func (c *claims) sort() *intent.Bindings {
	var bound intent.Bindings
	for _, port := range c.ports {
		for id, name := range c.chassis { // Names are unique, so there is at most one.
			port.Move = port.migration.Move(id, name)
		}
		bound.Ports = append(bound.Ports, port.Binding)
	}
	slices.SortFunc(bound.Ports, func(x, y intent.Binding) int { return strings.Compare(x.Port, y.Port) })
	return &bound
}

// settled is false between a chassis's new row and the arrival of its ports.
func (c *claims) settled() bool { return c.answered.CoverAll(c.needs()) }

func (c *claims) Add(change ovsdb.Change) {
	c.current = false
	switch r := change.Row.(type) {
	case ovsdb.Answered:
		c.answered = r.Conditions
	case *chassisRow:
		if c.chassis[r.UUID] = r.Name; change.Deleted {
			delete(c.chassis, r.UUID)
		}
	case *claimRow:
		c.ports[r.UUID] = claim{
			Binding:   intent.Binding{Port: r.LogicalPort, Up: ovsdb.Value(r.Up), VirtualParent: ovsdb.Value(r.VirtualParent)},
			migration: driver.ParseMigration(r.Additional, ovsdb.Value(r.Requested), r.Options),
		}
		if change.Deleted {
			delete(c.ports, r.UUID)
		}
	}
}
