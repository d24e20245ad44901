package driver

import "slices"

// References holds a column that lists other rows by UUID, such as Logical_Router.ports. The row
// with the column is the owner, and the rows that it lists are its members.
//
// The column is stored apart from its row. So a new member causes a pass only if Decide has
// looked up that member or the whole list, and not if it has merely read the owner.
type References struct {
	// OnChange, if set, is called for each member that is added to an owner or removed from it.
	OnChange func(owner, member string, added bool)

	tracker *Tracker
	// membersID and ownerID are the index IDs under which Members and Owner are tracked.
	membersID, ownerID int

	members map[string][]string
	// owners caches the results of Owner. It is no complete reverse index, since only a few of
	// all the members are ever looked up.
	owners map[string]string
}

// NewReferences returns an empty References.
func NewReferences(tracker *Tracker) *References {
	return &References{
		tracker:   tracker,
		membersID: tracker.newIndexID(),
		ownerID:   tracker.newIndexID(),
		members:   map[string][]string{},
		owners:    map[string]string{},
	}
}

// Put replaces the members of an owner, or deletes the owner.
func (r *References) Put(owner string, members []string, deleted bool) {
	before := r.members[owner]
	after := SortedSet(members)
	if deleted || len(after) == 0 {
		after = nil
		delete(r.members, owner)
	} else {
		r.members[owner] = after
	}

	// Both lists are sorted, so walking them side by side finds the differences.
	for len(before) > 0 && len(after) > 0 {
		switch {
		case before[0] < after[0]:
			r.changed(owner, before[0], false)
			before = before[1:]
		case before[0] > after[0]:
			r.changed(owner, after[0], true)
			after = after[1:]
		default:
			before = before[1:]
			after = after[1:]
		}
	}
	for _, member := range before {
		r.changed(owner, member, false)
	}
	for _, member := range after {
		r.changed(owner, member, true)
	}
}

// changed notes that a member was added to an owner or removed from it.
func (r *References) changed(owner, member string, added bool) {
	delete(r.owners, member)
	r.tracker.wrote(r.ownerID, member)
	r.tracker.wrote(r.membersID, owner)
	if r.OnChange != nil {
		r.OnChange(owner, member, added)
	}
}

// Members returns the sorted UUIDs that an owner lists.
func (r *References) Members(owner string) []string {
	r.tracker.read(r.membersID, owner)
	return r.members[owner]
}

// Owner returns the UUID of the row that lists a member, or "". If several rows list the member,
// it returns the lowest UUID, so that the result does not depend on the order of updates.
func (r *References) Owner(member string) string {
	r.tracker.read(r.ownerID, member)
	if owner, cached := r.owners[member]; cached {
		return owner
	}

	lowest := ""
	for owner, members := range r.members {
		_, found := slices.BinarySearch(members, member)
		if found && (lowest == "" || owner < lowest) {
			lowest = owner
		}
	}
	if lowest != "" {
		r.owners[member] = lowest
	}
	return lowest
}
