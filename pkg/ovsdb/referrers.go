package ovsdb

// This file answers the ReferrerOf clauses, which no monitor does.

// updateReferrers deletes the Referrer of each ReferrerOf that has left the conditions,
// and looks up the Referrer of each that is new.
func (s *session) updateReferrers(previous Conditions) error {
	for c := range previous {
		if c.Kind == KindReferrer && !s.sub.conditions[c] {
			s.emit(Change{Row: &Referrer{UUID: c.Value}, Deleted: true})
		}
	}

	wanted := map[referringColumn]map[string]*Referrer{}
	for c := range s.sub.conditions {
		if c.Kind != KindReferrer || previous[c] {
			continue
		}
		column := referringColumn{c.Table, c.Column}
		if wanted[column] == nil {
			wanted[column] = map[string]*Referrer{}
		}
		wanted[column][c.Value] = &Referrer{UUID: c.Value}
	}

	for column, referrers := range wanted {
		if err := s.findOwners(column, referrers); err != nil {
			return err
		}
		for _, referrer := range referrers {
			s.emit(Change{Row: referrer})
		}
	}
	return nil
}

// A referringColumn is a column that lists UUIDs.
type referringColumn struct{ table, name string }

// findOwners sets the Owner of some Referrers, which are indexed by their UUID.
func (s *session) findOwners(column referringColumn, referrers map[string]*Referrer) error {
	if len(referrers) > manyScans {
		return s.readParents(column.table, column.name, func(p parent) {
			for _, member := range p.Members {
				if referrer := referrers[member]; referrer != nil {
					referrer.addOwner(p.UUID)
				}
			}
		})
	}

	type uuidOnly struct {
		UUID string `ovsdb:"_uuid"`
	}
	var searches []Search
	for _, referrer := range referrers {
		searches = append(searches, Search{
			Table: Table{Name: column.table, Model: &uuidOnly{}},
			Where: IncludesUUID(column.table, column.name, referrer.UUID),
			Found: func(row Model) { referrer.addOwner(row.(*uuidOnly).UUID) },
		})
	}
	return s.search(s.db.Name, searches...)
}

// addOwner keeps the lowest owner, so that the result does not depend on the order of the rows.
func (r *Referrer) addOwner(uuid string) {
	if r.Owner == "" || uuid < r.Owner {
		r.Owner = uuid
	}
}
