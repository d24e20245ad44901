package driver

import (
	"cmp"
	"strings"
	"time"

	"ovn-bgp-agent/pkg/ovn/intent"
)

// Row holds what all parsed rows have in common. Each of their types embeds it.
type Row struct {
	Table string
	// ID is the row's UUID.
	ID string
	// Name is the row's name or, if it has no usable name, its UUID.
	Name string
	// Fault says why the row cannot be used, and is empty for a good row. A faulty row keeps
	// whatever could be parsed, so that the chassis that it concerns can find and report it.
	Fault string
	// Neutron is the resource that the row stands for, and Project the owner of that resource.
	// Each is zero if the row does not say.
	Neutron intent.Resource
	Project intent.Project
	// PlacedAt is when the row's present Placement arrived, and Moved says that it replaced another. Only
	// Dated sets them.
	PlacedAt time.Time
	Moved    bool
}

// Record is a pointer to a struct that embeds Row.
type Record interface {
	comparable
	row() *Row
}

func (r *Row) row() *Row { return r }

// Origin names the row as the source of a decision, and gives the reason for that decision.
func (r *Row) Origin(why string) intent.Origin {
	return intent.Origin{Table: r.Table, Row: r.Name, Why: why, Neutron: r.Neutron, Project: r.Project}
}

// OriginInProject is like Origin, for a row that names no project itself. The caller takes the
// project from a related row.
func (r *Row) OriginInProject(project intent.Project, why string) intent.Origin {
	origin := r.Origin(why)
	origin.Project = project
	return origin
}

// Holder describes the row for Tables.Holders. If the row has a fault, that replaces the reason.
func (r *Row) Holder(why string) intent.Origin { return r.Origin(cmp.Or(r.Fault, why)) }

// Row completes a row with its identity and the first fault that was found. It must be called
// after all other columns have been parsed.
func (p *Parser) Row(table, id, name string) Row {
	name = p.Name("name", name)
	return Row{Table: table, ID: id, Name: cmp.Or(name, id), Fault: p.fault}
}

// NeutronRow is like Row, for a row that stands for a Neutron resource.
func (p *Parser) NeutronRow(table, id, name string, resource intent.Resource) Row {
	row := p.Row(table, id, name)
	row.Neutron = resource
	return row
}

// Resource describes a Neutron resource, or returns zero if the ID is empty. The ID and the name
// are only displayed, so an over-long one is truncated and is no fault.
func Resource(kind intent.ResourceKind, id, name string) intent.Resource {
	if id == "" {
		return intent.Resource{}
	}
	return intent.Resource{Kind: kind, ID: truncate(id), Name: truncate(name)}
}

// truncate cuts a text to MaxName bytes, and leaves no partial character behind.
func truncate(s string) string { return strings.ToValidUTF8(s[:min(len(s), MaxName)], "") }
