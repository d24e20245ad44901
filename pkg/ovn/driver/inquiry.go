package driver

import (
	"net/netip"
	"slices"

	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

// Subject is what an Inquiry is about: either an address or the ID of a Neutron resource.
type Subject struct {
	IP netip.Addr
	ID string
}

// maxHolders limits the rows that an Inquiry fetches for one address. Every tenant may use the same
// address, and this is far more than anyone would read.
const maxHolders = 256

// Inquiry is an ovsdb.Store for the explain command. While a Driver has only the rows that concern this
// chassis, an Inquiry fetches the rows about one Subject, wherever in the cloud they are.
//
// The caller first runs its Searches, then loads it, and then reads Holders or Find. It is not safe for
// concurrent use.
type Inquiry struct {
	ovsdb.Replica[*monitoredTables]
	db       ovsdb.Database
	searches []ovsdb.Search
	// holders selects the rows in which the searches have found the address.
	holders []ovsdb.Clause
}

// Inquiry implements Driver.
func (s *store) Inquiry(about Subject) *Inquiry {
	q := &Inquiry{db: s.db}
	q.New = s.New
	q.Changed = func(*monitoredTables) {}
	q.Select = func(t *monitoredTables) ovsdb.Needs {
		n := newNeeds(t.answered, t.missing)
		for _, holder := range q.holders {
			n.Keep(holder)
		}
		t.InquiryNeeds(n, about)
		return n.clauses
	}
	if about.IP.IsValid() {
		q.prepareSearches(about.IP)
	}
	return q
}

// prepareSearches sets up the searches for the holders of an address.
//
// An address is part of a longer string, which OVSDB cannot match. So the server lists all rows, and each
// is tested here: it is put into otherwise empty Tables, checked, and taken out again.
func (q *Inquiry) prepareSearches(ip netip.Addr) {
	scratch := q.New()
	holdsAddress := func(row ovsdb.Model) bool {
		scratch.Add(ovsdb.Change{Row: row})
		defer scratch.Add(ovsdb.Change{Row: row, Deleted: true})
		return len(scratch.Holders(ip, intent.Chassis{})) > 0
	}

	for _, search := range scratch.Searches() {
		search.Found = func(row ovsdb.Model) {
			if len(q.holders) < maxHolders && holdsAddress(row) {
				q.holders = append(q.holders, ovsdb.ByUUID(search.Table.Name, ovsdb.UUIDOf(row)))
			}
		}
		q.searches = append(q.searches, search)
	}
}

// Database implements ovsdb.Store.
func (q *Inquiry) Database() ovsdb.Database { return q.db }

// Searches returns the queries that must be run before the Inquiry is loaded.
func (q *Inquiry) Searches() []ovsdb.Search { return q.searches }

// Holders lists the rows that hold an address, for Driver.Explain.
func (q *Inquiry) Holders(ip netip.Addr, chassis intent.Chassis) (holders []intent.Origin) {
	q.Read(func(t *monitoredTables) { holders = t.Holders(ip, chassis) })
	return holders
}

// Find is like Driver.Find, on the rows of the Inquiry.
func (q *Inquiry) Find(id string) (intent.Resource, []netip.Addr) { return find(&q.Replica, id) }

func find(replica *ovsdb.Replica[*monitoredTables], id string) (resource intent.Resource, addresses []netip.Addr) {
	collect := func(found intent.Resource, cidrs []netip.Prefix) {
		resource = found
		for _, cidr := range cidrs {
			addresses = append(addresses, cidr.Addr())
		}
	}
	replica.Read(func(t *monitoredTables) { t.Find(id, collect) })

	slices.SortFunc(addresses, netip.Addr.Compare)
	return resource, slices.Compact(addresses)
}

// Search returns a query for the rows that a clause selects. It reads the given columns, or all columns
// of the table's model if none is given.
func Search(where ovsdb.Clause, columns ...string) ovsdb.Search {
	return ovsdb.Search{Table: ovsdb.Table{Name: where.Table, Columns: columns}, Where: where}
}

// PortSearches returns the queries that list the addresses of all ports. For most ports, addressColumn is
// enough. The far larger external_ids, with neutron:cidrs, are read only where that column has no address.
func PortSearches(table, addressColumn string) []ovsdb.Search {
	return []ovsdb.Search{
		Search(ovsdb.All(table), addressColumn),
		Search(ovsdb.Empty(table, addressColumn), "external_ids"),
		Search(ovsdb.Equals(table, addressColumn, "unknown"), "external_ids"),
		Search(ovsdb.Equals(table, addressColumn, "router"), "external_ids"),
	}
}
