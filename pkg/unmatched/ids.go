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

// Database is view.Sources, as far as this package needs it.
type Database interface {
	Search(context.Context, ...ovsdb.Search) error
}

// IDs returns a fault for each ID of the configuration that no row of the cloud has.
// It asks the database only about those that this node's Intent does not show.
func IDs(ctx context.Context, db Database, cfg config.Config, in intent.Intent) ([]state.Fault, error) {
	missing, err := notInCloud(ctx, db, cfg.Driver, notInIntent(cfg.NamedIDs(), in))
	if err != nil {
		return nil, err
	}
	return idFaults(missing), nil
}

func idFaults(missing []config.NamedID) (faults []state.Fault) {
	for _, entry := range missing {
		cause := fmt.Sprintf("OVN has no port in this %s", entry.Kind)
		if entry.Kind == config.IDNetwork {
			cause = "OVN has no network with this ID"
		}
		faults = append(faults, state.Fault{Object: entry.Option + " " + entry.ID, Cause: cause, Minor: true})
	}
	return faults
}

// resource is what an entry names, whichever option holds it.
type resource struct {
	kind config.IDKind
	id   string
}

// without returns a copy of the entries that lacks those of some resources.
func without(entries []config.NamedID, found map[resource]bool) []config.NamedID {
	return slices.DeleteFunc(slices.Clone(entries), func(e config.NamedID) bool { return found[resource{e.Kind, e.ID}] })
}

// notInIntent returns the entries whose ID an Intent does not show. It shows no address scope.
func notInIntent(entries []config.NamedID, in intent.Intent) []config.NamedID {
	if len(entries) == 0 {
		return nil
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
	return without(entries, found)
}

// notInCloud returns the entries whose ID no row has. It asks for the usual spelling
// first, and for the others only if that finds nothing.
func notInCloud(ctx context.Context, db Database, d config.Driver, entries []config.NamedID) ([]config.NamedID, error) {
	lookup := sb.Lookup()
	if d == config.DriverNB {
		lookup = nb.Lookup()
	}
	found := map[resource]bool{}
	for batch := range slices.Chunk(entries, batchSize) {
		for round := 0; ; round++ {
			searches := searchesFor(lookup, without(batch, found), round, found)
			if len(searches) == 0 {
				break
			}
			if err := db.Search(ctx, searches...); err != nil {
				return nil, fmt.Errorf("ask OVN about the configured IDs: %w", err)
			}
		}
	}
	return without(entries, found), nil
}

// searchesFor returns the searches for the nth spelling of each entry that has so many.
// They record their results in found.
func searchesFor(lookup driver.Lookup, entries []config.NamedID, n int, found map[resource]bool) (searches []ovsdb.Search) {
	for _, entry := range entries {
		spellings := cloudid.Spellings(entry.ID)
		if n >= len(spellings) {
			continue
		}
		record := func() { found[resource{entry.Kind, entry.ID}] = true }
		switch entry.Kind {
		case config.IDNetwork:
			searches = append(searches, lookup.Network(spellings[n], record)...)
		case config.IDProject:
			searches = append(searches, lookup.Project(spellings[n], record)...)
		case config.IDScope:
			searches = append(searches, lookup.Scope(spellings[n], record)...)
		}
	}
	return searches
}
