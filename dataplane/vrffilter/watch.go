package vrffilter

import (
	"context"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
)

// watch compares the table after each nftables transaction that has touched it, and
// whenever events may have been missed. Our own transactions leave no difference.
func (f *Filter) watch(ctx context.Context) {
	subscribe := func() (nlsock.Source, error) {
		return nlsock.Subscribe(unix.NETLINK_NETFILTER, unix.NFNLGRP_NFTABLES)
	}
	touched := false
	nlsock.Follow(ctx, subscribe, f.checkForDrift, func(event nlsock.Message) {
		switch {
		case !endsTransaction(event):
			touched = touched || concernsTable(event)
		case touched:
			touched = false
			f.checkForDrift()
		}
	})
}

// checkForDrift takes a table that cannot be read as drifted, so that Sync reports the error.
func (f *Filter) checkForDrift() {
	f.mu.Lock()
	changes, err := Plan(f.want)
	f.mu.Unlock()
	if err != nil || len(changes) > 0 {
		f.absent.Store(false)
		f.inSync.Store(false)
		f.drifted()
	}
}

// endsTransaction reports whether an event announces a new generation of the rule set,
// which is the last event of every transaction.
func endsTransaction(event nlsock.Message) bool {
	const commandMask = 0xff // The type's upper byte names the netfilter subsystem.
	return event.Type&commandMask == unix.NFT_MSG_NEWGEN
}

// concernsTable reports whether an event is about the agent's table, or about something in it.
// The events of tables, chains, rules, sets and objects all name the table in attribute 1.
func concernsTable(event nlsock.Message) bool {
	const headerSize = 4 // struct nfgenmsg, which starts with the family
	family := event.Data.Uint8At(0)
	name := event.Data.From(headerSize).Attr(unix.NFTA_TABLE_NAME).String()
	return family == unix.NFPROTO_INET && name == table.Name
}
