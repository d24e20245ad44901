package unmatched

import (
	"context"
	"fmt"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/cloudid"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovn/nb"
	"ovn-bgp-agent/pkg/ovn/sb"
	"ovn-bgp-agent/pkg/ovsdb"
)

// batchSize is how many IDs one transaction asks for. Each costs the server a scan
// of a table, and it serves no other client until the transaction ends.
const batchSize = 16

// Database searches the central OVN database. A *databases.Sources is one.
type Database interface {
	Search(context.Context, ...ovsdb.Search) error
}

// IDs returns a fault for each network, project or address scope that the configuration
// names and no row of the cloud has. It asks the database only about the IDs that do not
// appear in this node's Intent, and waits for the answer.
func IDs(ctx context.Context, db Database, cfg config.Config, in intent.Intent) ([]state.Fault, error) {
	candidates := notInIntent(cfg.NamedIDs(), in)
	missing, err := notInCloud(ctx, db, cfg.Driver, candidates)
	if err != nil {
		return nil, err
	}
	return idFaults(missing), nil
}

func idFaults(missing []config.NamedID) (faults []state.Fault) {
	for _, entry := range missing {
		// OVN has no row for a project or an address scope. Only ports name them.
		cause := fmt.Sprintf("OVN has no port in this %s", entry.Kind)
		if entry.Kind == config.IDNetwork {
			cause = "OVN has no network with this ID"
		}
		faults = append(faults, state.Fault{Object: entry.Option + " " + entry.ID, Cause: cause, Minor: true})
	}
	return faults
}

// A resource is the network, project or address scope that an entry names. Entries of
// several options may name the same one.
type resource struct {
	kind config.IDKind
	id   string
}

// notFound returns a new list of the entries whose resource has not been found.
func notFound(entries []config.NamedID, found map[resource]bool) (rest []config.NamedID) {
	for _, entry := range entries {
		if !found[resource{entry.Kind, entry.ID}] {
			rest = append(rest, entry)
		}
	}
	return rest
}

// notInIntent returns the entries whose ID does not appear in an Intent. That includes
// all address scopes, which an Intent does not record.
func notInIntent(entries []config.NamedID, in intent.Intent) []config.NamedID {
	if len(entries) == 0 {
		return nil // This is the usual case, and spares each pass a walk through the Intent.
	}
	found := map[resource]bool{}
	for _, network := range in.Networks {
		found[resource{config.IDNetwork, string(network.Neutron)}] = true
	}
	for _, subnet := range in.Subnets {
		found[resource{config.IDNetwork, string(subnet.Neutron)}] = true
		found[resource{config.IDProject, subnet.Origin.Project.Canonical()}] = true
	}
	for i := range in.Addresses {
		found[resource{config.IDProject, in.Addresses[i].Origin.Project.Canonical()}] = true
	}
	return notFound(entries, found)
}

// notInCloud returns the entries whose ID no row of a driver's database has. It asks for
// the usual spelling of an ID first, and for each further one only if it has found nothing.
func notInCloud(ctx context.Context, db Database, d config.Driver, entries []config.NamedID) ([]config.NamedID, error) {
	lookup := sb.Lookup()
	if d == config.DriverNB {
		lookup = nb.Lookup()
	}

	found := map[resource]bool{}
	for batch := range slices.Chunk(entries, batchSize) {
		for spelling := 0; ; spelling++ {
			searches := searchesFor(lookup, notFound(batch, found), spelling, found)
			if len(searches) == 0 {
				break
			}
			if err := db.Search(ctx, searches...); err != nil {
				return nil, fmt.Errorf("ask OVN about the configured IDs: %w", err)
			}
		}
	}
	return notFound(entries, found), nil
}

// searchesFor returns the searches for one spelling of each entry's ID. The spelling is an
// index into cloudid.Spellings, and an ID that has fewer is skipped. A search that finds
// a row adds its resource to found.
func searchesFor(
	lookup driver.Lookup, entries []config.NamedID, spelling int, found map[resource]bool,
) (searches []ovsdb.Search) {
	for _, entry := range entries {
		spellings := cloudid.Spellings(entry.ID)
		if spelling >= len(spellings) {
			continue
		}
		id := spellings[spelling]
		markFound := func() { found[resource{entry.Kind, entry.ID}] = true }
		switch entry.Kind {
		case config.IDNetwork:
			searches = append(searches, lookup.Network(id, markFound)...)
		case config.IDProject:
			searches = append(searches, lookup.Project(id, markFound)...)
		case config.IDScope:
			searches = append(searches, lookup.Scope(id, markFound)...)
		}
	}
	return searches
}
