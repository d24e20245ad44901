package driver

import (
	"net/netip"
	"slices"

	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

// Subject is what an Inquiry is about: an address, or else the ID of a Neutron resource.
type Subject struct {
	IP netip.Addr
	ID string
}

// maxHolders is far more than anyone reads. Every tenant may have the same address.
const maxHolders = 256

// Inquiry is the ovsdb.Store of the rows around a Subject, wherever in the cloud they
// are. It is for one goroutine.
type Inquiry struct {
	ovsdb.Replica[*narrowView]
	db       ovsdb.Database
	searches []ovsdb.Search
	// holders selects the rows that the searches have found.
	holders []ovsdb.Clause
}

func (s *store) Inquiry(about Subject) *Inquiry {
	q := &Inquiry{db: s.db}
	q.New, q.Changed = s.New, func(*narrowView) {}
	q.Select = func(v *narrowView) ovsdb.Conditions {
		n := newNeeds(v.answered)
		for _, c := range q.holders {
			n.Keep(c)
		}
		v.Surroundings(n, about)
		return n.clauses
	}
	if !about.IP.IsValid() {
		return q
	}
	// OVSDB cannot match part of a string, so each row is tried here, alone in a view.
	probe := s.New()
	for _, search := range probe.Searches() {
		search.Found = func(row ovsdb.Model) {
			probe.Add(ovsdb.Change{Row: row})
			if len(q.holders) < maxHolders && len(probe.Holders(about.IP, intent.Chassis{})) > 0 {
				q.holders = append(q.holders, ovsdb.ByUUID(search.Table.Name, ovsdb.UUIDOf(row)))
			}
			probe.Add(ovsdb.Change{Row: row, Deleted: true})
		}
		q.searches = append(q.searches, search)
	}
	return q
}

// Database implements ovsdb.Store.
func (q *Inquiry) Database() ovsdb.Database { return q.db }

// Searches are to be run before the Inquiry is loaded.
func (q *Inquiry) Searches() []ovsdb.Search { return q.searches }

// Holders lists the rows that hold an address.
func (q *Inquiry) Holders(ip netip.Addr, chassis intent.Chassis) (holders []intent.Origin) {
	q.Read(func(v *narrowView) { holders = v.Holders(ip, chassis) })
	return holders
}

// Find is that of a Driver.
func (q *Inquiry) Find(id string) (intent.Resource, []netip.Addr) { return find(&q.Replica, id) }

func find(rows *ovsdb.Replica[*narrowView], id string) (resource intent.Resource, addresses []netip.Addr) {
	rows.Read(func(v *narrowView) {
		v.Find(id, func(r intent.Resource, cidrs []netip.Prefix) {
			resource = r
			for _, cidr := range cidrs {
				addresses = append(addresses, cidr.Addr())
			}
		})
	})
	slices.SortFunc(addresses, netip.Addr.Compare)
	return resource, slices.Compact(addresses)
}

// Search reads some columns, or else all, of the rows that a clause selects.
func Search(where ovsdb.Clause, columns ...string) ovsdb.Search {
	return ovsdb.Search{Table: ovsdb.Table{Name: where.Table, Columns: columns}, Where: where}
}

// PortSearches reads of most ports only the column with their addresses. The others
// have theirs in neutron:cidrs.
func PortSearches(table, column string) []ovsdb.Search {
	return []ovsdb.Search{
		Search(ovsdb.All(table), column), Search(ovsdb.Empty(table, column), "external_ids"),
		Search(ovsdb.Equals(table, column, "unknown"), "external_ids"), Search(ovsdb.Equals(table, column, "router"), "external_ids"),
	}
}
