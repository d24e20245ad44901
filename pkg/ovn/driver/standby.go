package driver

import "ovn-bgp-agent/pkg/ovsdb"

// Both databases list the chassis that may host a gateway in these tables. An HA_Chassis row names
// one chassis, an HA_Chassis_Group lists such rows, and a gateway port refers to a group.
const (
	TableHAChassis      = "HA_Chassis"
	tableHAChassisGroup = "HA_Chassis_Group"
)

// HAGroupRow is the model of an HA_Chassis_Group row.
type HAGroupRow struct {
	UUID    string   `ovsdb:"_uuid"`
	Members []string `ovsdb:"ha_chassis"`
}

// HAGroupTable describes the HA_Chassis_Group table, which is the same in both databases.
func HAGroupTable() ovsdb.Table {
	return ovsdb.Table{Name: tableHAChassisGroup, Model: &HAGroupRow{}, Rows: ovsdb.ByPattern}
}

// Standby leads from a chassis to the gateways that may fail over to it. OVN fails over even while the
// Northbound database is unreachable, so the rows of those gateways must be fetched beforehand.
type Standby struct {
	// candidates holds the HA_Chassis and Gateway_Chassis rows. The Name of each is its chassis.
	candidates *Table[*Row]
	byChassis  *Index[*Row]
	// groups holds HA_Chassis_Group.ha_chassis.
	groups *References
}

// NewStandby returns an empty Standby.
func NewStandby(tracker *Tracker) *Standby {
	s := &Standby{candidates: NewTable[*Row](tracker), groups: NewReferences(tracker)}
	s.byChassis = s.candidates.Index(func(r *Row) string { return r.Name })
	return s
}

// PutCandidate stores or deletes an HA_Chassis or Gateway_Chassis row. The Northbound database gives
// the chassis by name, and the Southbound database by UUID.
func (s *Standby) PutCandidate(table, id, chassis string, deleted bool) {
	s.candidates.Put(&Row{Table: table, ID: id, Name: chassis}, deleted)
}

// PutGroup stores or deletes an HA_Chassis_Group row.
func (s *Standby) PutGroup(r *HAGroupRow, deleted bool) { s.groups.Put(r.UUID, r.Members, deleted) }

// ReferencesTo returns the UUIDs through which a gateway port can name a chassis as a candidate: the
// chassis's HA_Chassis_Group rows and its Gateway_Chassis rows. It also requests those groups.
func (s *Standby) ReferencesTo(n Needs, chassis string) (groups, gatewayChassis []string) {
	for _, candidate := range s.byChassis.All(chassis) {
		if candidate.Table != TableHAChassis {
			gatewayChassis = append(gatewayChassis, candidate.ID)
			continue
		}

		group := s.groups.Owner(candidate.ID)
		if group == "" {
			n.Keep(ovsdb.IncludesUUID(tableHAChassisGroup, "ha_chassis", candidate.ID))
			continue
		}
		// Once the group is known, its UUID is the cheaper condition for the server.
		n.Keep(ovsdb.ByUUID(tableHAChassisGroup, group))
		groups = append(groups, group)
	}
	return groups, gatewayChassis
}
