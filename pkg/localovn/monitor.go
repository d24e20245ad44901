package localovn

import "ovn-bgp-agent/pkg/ovsdb"

// This file makes a Writer an ovsdb.Store. The Writer keeps none of the monitored rows.

// Database implements ovsdb.Store. It names the columns to monitor.
func (*Writer) Database() ovsdb.Database {
	db := ovsdb.Database{Name: database}
	for _, t := range tables {
		monitored := ovsdb.Table{Name: t.name, Columns: t.monitored}
		if t == policies {
			monitored.Optional = map[string]string{sessionsColumn: "avoiding a dead peer while the agent is stopped"}
		}
		db.Tables = append(db.Tables, monitored)
	}

	// The agent needs an OVN whose option arp_proxy takes prefixes, which the schema does not show.
	// The column ACL.tier came in the same release, so it is asked for only to learn whether it exists.
	db.Tables = append(db.Tables, ovsdb.Table{
		Name:    "ACL",
		Columns: []string{"tier"},
		Optional: map[string]string{
			"tier": "answering ARP for the pools, without which VMs find no gateway; use OVN 23.06 or later",
		},
	})
	return db
}

// Load implements ovsdb.Store. A complete download counts as a change.
func (w *Writer) Load() ovsdb.Loader { return loader{writer: w} }

// Apply implements ovsdb.Store. It has the next Sync read the database again.
func (w *Writer) Apply([]ovsdb.Change) {
	w.drifted.Store(true)
	w.changed()
}

type loader struct {
	ovsdb.NoNeeds
	writer *Writer
}

func (loader) Add(ovsdb.Change) {}

func (l loader) Commit() { l.writer.Apply(nil) }
