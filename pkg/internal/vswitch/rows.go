package vswitch

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/internal/ovsdb"
)

type rootRow struct {
	UUID        string            `ovsdb:"_uuid"`
	ExternalIDs map[string]string `ovsdb:"external_ids"`
}

type bridgeRow struct {
	UUID      string   `ovsdb:"_uuid"`
	Name      string   `ovsdb:"name"`
	Ports     []string `ovsdb:"ports"`
	Protocols []string `ovsdb:"protocols"`
}

type portRow struct {
	UUID       string   `ovsdb:"_uuid"`
	Interfaces []string `ovsdb:"interfaces"`
	Tag        *int     `ovsdb:"tag"`
}

type interfaceRow struct {
	UUID    string            `ovsdb:"_uuid"`
	Name    string            `ovsdb:"name"`
	Type    string            `ovsdb:"type"`
	Options map[string]string `ovsdb:"options"`
	OFPort  *int              `ovsdb:"ofport"`
}

// rows holds each table by UUID.
type rows struct {
	roots      map[string]rootRow
	bridges    map[string]bridgeRow
	ports      map[string]portRow
	interfaces map[string]interfaceRow
}

func newRows() *rows {
	return &rows{map[string]rootRow{}, map[string]bridgeRow{}, map[string]portRow{}, map[string]interfaceRow{}}
}

func (r *rows) Add(c ovsdb.Change) {
	switch row := c.Row.(type) {
	case *rootRow:
		put(r.roots, row.UUID, row, c.Deleted)
	case *bridgeRow:
		put(r.bridges, row.UUID, row, c.Deleted)
	case *portRow:
		put(r.ports, row.UUID, row, c.Deleted)
	case *interfaceRow:
		put(r.interfaces, row.UUID, row, c.Deleted)
	}
}

func put[R any](table map[string]R, id string, row *R, deleted bool) {
	if deleted {
		delete(table, id)
	} else {
		table[id] = *row
	}
}

func (r *rows) snapshot(hostname string) Snapshot {
	var ids map[string]string
	for _, root := range r.roots { // The schema allows only one.
		ids = root.ExternalIDs
	}
	s := Snapshot{SBRemote: ids["ovn-remote"], NBRemote: ids["ovn-nb-remote"]}
	s.Chassis.ID = ids["system-id"]
	s.Chassis.Hostname = cmp.Or(ids["hostname"], hostname)
	s.Chassis.Mappings, s.Skipped = parseMappings(ids[mappingsKey])
	for key, list := range ids {
		if chassis, ok := strings.CutPrefix(key, mappingsKey+"-"); ok {
			if s.OtherMappings == nil {
				s.OtherMappings = map[string]string{}
			}
			s.OtherMappings[chassis] = list
		}
	}
	for _, row := range r.bridges {
		s.Bridges = append(s.Bridges, Bridge{
			Name:      row.Name,
			Protocols: slices.Sorted(slices.Values(row.Protocols)),
			Ports:     r.portsOf(row),
		})
	}
	slices.SortFunc(s.Bridges, func(a, b Bridge) int { return strings.Compare(a.Name, b.Name) })
	return s
}

func (r *rows) portsOf(bridge bridgeRow) []Port {
	var ports []Port
	for _, portID := range bridge.Ports {
		for _, id := range r.ports[portID].Interfaces {
			row := r.interfaces[id]
			port := Port{Name: row.Name, Type: row.Type, Peer: row.Options["peer"], Tag: state.VLAN(ovsdb.Value(r.ports[portID].Tag))}
			if n := ovsdb.Value(row.OFPort); n > 0 && n <= math.MaxUint16 {
				port.OFPort = uint16(n)
			}
			ports = append(ports, port)
		}
	}
	slices.SortFunc(ports, func(a, b Port) int { return strings.Compare(a.Name, b.Name) })
	return ports
}
