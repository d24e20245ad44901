package firewall

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
)

// This file reads the chains and sets of nftables when a walk first needs them, and keeps them for later walks.

// nftSnapshot is what has been read of the rule set.
type nftSnapshot struct {
	kernel ruleSet
	chains []hookedChain
	// isVolatile is set if a base chain may change without a notification: its device may be renamed, or its
	// table may go when a process ends.
	isVolatile bool
	// err is the first failure to read. The walks mean nothing after one.
	err error
}

// readNftables lists the base chains.
func readNftables(kernel ruleSet) *nftSnapshot {
	s := &nftSnapshot{kernel: kernel}
	bases, err := kernel.baseChains()
	if err != nil && !meansNoSubsystem(err) {
		s.err = fmt.Errorf("list the nftables chains: %w", err)
	}

	tables := map[table]*nftTable{}
	for _, base := range bases {
		if tables[base.table] == nil {
			tables[base.table] = &nftTable{
				table:          base.table,
				snapshot:       s,
				chains:         map[chainID][]rule{},
				sets:           map[string]*set{},
				isFilledByRule: map[string]bool{},
			}
		}
		t := tables[base.table]
		id := chainID{name: base.name}
		if !base.isNAT {
			t.mentioned = append(t.mentioned, id)
		}
		s.chains = append(s.chains, hookedChain{baseChain: base, source: t, id: id})
		s.isVolatile = s.isVolatile || base.isOnDevices() || base.goesWithOwner
	}
	return s
}

// nftTable is the chainSource of nftables.
type nftTable struct {
	table
	snapshot *nftSnapshot
	chains   map[chainID][]rule
	sets     map[string]*set
	// setFlags holds unix.NFT_SET_* for each set of the table, once one is needed.
	setFlags map[string]uint32
	// mentioned holds the base chains but those of NAT, and the chains that the rules read so far lead to.
	mentioned []chainID
	// isFilledByRule holds the sets that the rules read so far add to or delete from.
	isFilledByRule map[string]bool
}

func (t *nftTable) noteFailure(what string, err error) {
	if errors.Is(err, unix.ENOENT) { // It was deleted after a rule had named it.
		err = nlsock.ErrInterrupted
	}
	if err != nil && t.snapshot.err == nil {
		t.snapshot.err = fmt.Errorf("read %s of %s: %w", what, t.table, err)
	}
}

func (t *nftTable) describe(chain chainID, r rule, part string) string {
	return fmt.Sprintf("%s in %s", nameRule(r.number, part, chain.name), t.table)
}

func (t *nftTable) rules(chain chainID) []rule {
	rules, isRead := t.chains[chain]
	if isRead || t.snapshot.err != nil {
		return rules
	}
	var listed []nlsock.Bytes
	err := t.snapshot.kernel.eachRule(t.table, chain.name, func(r nlsock.Bytes) {
		listed = append(listed, slices.Clone(r))
	})
	t.noteFailure("chain "+chain.name, err)

	for _, attrs := range listed {
		r := rule{number: handleOf(attrs)}
		for _, expression := range attrs.Attr(unix.NFTA_RULE_EXPRESSIONS).Attrs() {
			r.steps = append(r.steps, t.stepOf(expression))
		}
		rules = append(rules, r)
	}
	t.chains[chain] = rules
	return rules
}

func (t *nftTable) mention(v verdict) {
	if v.kind == jumps || v.kind == goes {
		t.mentioned = append(t.mentioned, v.to)
	}
}

// changesSilently reports whether the elements of a set may come or go without a notification.
func (t *nftTable) changesSilently(name string) bool {
	flags := t.flagsOf(name)
	switch {
	case flags&(unix.NFT_SET_TIMEOUT|unix.NFT_SET_EVAL) != 0:
		return true
	case flags&unix.NFT_SET_CONSTANT != 0:
		return false
	}
	// The kernel also lets a rule fill a set that is not declared as dynamic, and no sample need reach that rule.
	for len(t.mentioned) > 0 {
		chain := t.mentioned[0]
		t.mentioned = t.mentioned[1:]
		t.rules(chain)
	}
	return t.isFilledByRule[name]
}

func (t *nftTable) flagsOf(name string) uint32 {
	if t.setFlags == nil {
		t.setFlags = map[string]uint32{}
		request := nlsock.AppendAttr(newRequest(t.family), unix.NFTA_SET_TABLE, []byte(t.name+"\x00"))
		err := t.snapshot.kernel.dump(unix.NFT_MSG_GETSET, request, func(data nlsock.Bytes) {
			attrs := data.From(nfgenmsgSize)
			t.setFlags[attrs.Attr(unix.NFTA_SET_NAME).String()] = attrs.Attr(unix.NFTA_SET_FLAGS).BigUint32()
		})
		t.noteFailure("the sets", err)
	}
	return t.setFlags[name]
}
