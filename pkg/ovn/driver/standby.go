package driver

import "ovn-bgp-agent/pkg/ovsdb"

// The tables that both databases have for the chassis that may host a gateway.
const (
	TableMember = "HA_Chassis"
	tableGroup  = "HA_Chassis_Group"
)

// GroupRow is an HA_Chassis_Group.
type GroupRow struct {
	UUID    string   `ovsdb:"_uuid"`
	Members []string `ovsdb:"ha_chassis"`
}

// GroupTable is the table of GroupRow.
func GroupTable() ovsdb.Table {
	return ovsdb.Table{Name: tableGroup, Model: &GroupRow{}, Rows: ovsdb.ByPattern}
}

// Standby knows the groups in which a chassis may become active. OVN fails over
// without the Northbound database, so their gateways' rows must be at hand before.
type Standby struct {
	members   *Table[*Row]
	byChassis *Index[*Row]
	groups    *Links
}

// NewStandby returns an empty Standby.
func NewStandby(w *Watch) *Standby {
	s := &Standby{members: NewTable[*Row](w), groups: NewLinks(w)}
	s.byChassis = s.members.Index(func(r *Row) string { return r.Name })
	return s
}

// PutMember stores a row that names a chassis as a candidate, or deletes it.
func (s *Standby) PutMember(table, id, chassis string, deleted bool) {
	s.members.Put(&Row{Table: table, ID: id, Name: chassis}, deleted)
}

// PutGroup stores or deletes a group.
func (s *Standby) PutGroup(r *GroupRow, deleted bool) { s.groups.Put(r.UUID, r.Members, deleted) }

// Schedulers returns the UUIDs by which a gateway may refer to a chassis: its groups,
// and its rows of any other table than TableMember.
func (s *Standby) Schedulers(n Needs, chassis string) (groups, others []string) {
	for _, member := range s.byChassis.All(chassis) {
		if member.Table != TableMember {
			others = append(others, member.ID)
		} else if group := s.groups.Owner(member.ID); group != "" {
			n.Keep(ovsdb.ByUUID(tableGroup, group))
			groups = append(groups, group)
		} else {
			n.Keep(ovsdb.Lists(tableGroup, "ha_chassis", member.ID))
		}
	}
	return groups, others
}
