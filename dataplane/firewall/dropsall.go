package firewall

import (
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
)

// This file finds a chain of nftables that is certain to drop every forwarded packet. A chain with a rule that
// may accept some is never taken for one.

// DropWatcher looks for such a chain, and reads the rule set again only when that has changed. The zero value
// is ready to use.
type DropWatcher struct {
	generation uint32
	// chains describes one such chain for each of the families unix.NFPROTO_* that has any.
	chains map[uint8]string
}

// DropsAll names a chain that drops all forwarded packets of a family that is in use. It returns "" if there is
// none, or if the rule set cannot be read.
func (w *DropWatcher) DropsAll(inUse func(state.Family) bool) string {
	generation, err := readGeneration()
	if err == nil && (w.chains == nil || generation != w.generation) {
		w.generation = generation
		w.chains, err = ruleSet{dump: dumpFromKernel}.chainsThatDropAll()
	}
	switch {
	case err != nil:
		return ""
	case w.chains[unix.NFPROTO_IPV4] != "" && inUse(state.IPv4):
		return w.chains[unix.NFPROTO_IPV4]
	case w.chains[unix.NFPROTO_IPV6] != "" && inUse(state.IPv6):
		return w.chains[unix.NFPROTO_IPV6]
	}
	return w.chains[unix.NFPROTO_INET]
}

// readGeneration returns the number that the kernel raises at each change to the rule set.
func readGeneration() (generation uint32, err error) {
	const command = unix.NFNL_SUBSYS_NFTABLES<<8 | unix.NFT_MSG_GETGEN
	err = nlsock.Get(unix.NETLINK_NETFILTER, command, newRequest(unix.NFPROTO_UNSPEC), func(data nlsock.Bytes) {
		generation = data.From(nfgenmsgSize).Attr(unix.NFTA_GEN_ID).BigUint32()
	})
	return generation, err
}

func (r ruleSet) chainsThatDropAll() (map[uint8]string, error) {
	chains, err := r.skippedChains()
	if err != nil {
		return nil, err
	}

	found := map[uint8]string{}
	for _, chain := range chains {
		if chain.hook != unix.NF_INET_FORWARD {
			continue
		}
		drops, err := r.dropsAll(chain)
		if err != nil {
			return nil, err
		}
		if t := chain.table; drops {
			found[t.family] = fmt.Sprintf("chain %s in %s", chain.name, t)
		}
	}
	return found, nil
}

// dropsAll reports whether every packet meets a drop before any rule that could let it pass.
func (r ruleSet) dropsAll(chain baseChain) (bool, error) {
	var outcomes []outcome
	err := r.eachRule(chain.table, chain.name, func(rule nlsock.Bytes) {
		outcomes = append(outcomes, outcomeOf(rule))
	})
	decisive := slices.IndexFunc(outcomes, func(o outcome) bool { return o != savesNone })
	if decisive < 0 {
		return chain.hasDropPolicy, err
	}
	return outcomes[decisive] == dropsEvery, err
}

// outcome is what a rule does to the packets that reach it.
type outcome int

const (
	// savesNone drops some packets or none, and leaves the rest to the next rule.
	savesNone outcome = iota
	dropsEvery
	mayAccept
)

func outcomeOf(rule nlsock.Bytes) outcome {
	conditional := false
	for _, expression := range rule.Attr(unix.NFTA_RULE_EXPRESSIONS).Attrs() {
		name := expression.Attr(unix.NFTA_EXPR_NAME).String()
		action := effectOfExpression(expression).action
		switch {
		case name == "counter" || name == "log":
		case slices.Contains([]string{"drop", "reject", "REJECT"}, action):
			if !conditional {
				return dropsEvery
			}
			return savesNone
		case name == "immediate" || action != "":
			return mayAccept
		default:
			conditional = true
		}
	}
	return savesNone
}
