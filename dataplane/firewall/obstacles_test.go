package firewall

import (
	"errors"
	"slices"
	"strconv"
	"testing"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"ovn-bgp-agent/dataplane/nlsock"
)

// The rules that real tools write are tested in obstacles_lab_test.go.

func obstaclesOfKernel(k fakeKernel) (Obstacles, error) {
	var i inspection
	snapshot := readNftables(ruleSet{k.dump})
	i.inspectChains(snapshot.chains)
	return i.found, snapshot.err
}

func forwardChain(rules ...[]byte) fakeKernel {
	return fakeKernel{family: unix.NFPROTO_INET, hook: hookAt(unix.NF_INET_FORWARD), chains: map[string][][]byte{"base": rules}}
}

// The lab's kernel may lack these expressions. Each may accept a packet, so the drop policy does not excuse it.
func TestUnknownExpressionsAreObstacles(t *testing.T) {
	for _, expression := range [][]byte{named("queue"), named("flow_offload"), named("synproxy"), named("teleport"), verdictOf(expr.VerdictQueue, "")} {
		k := forwardChain(expression)
		k.drops = true
		if got, err := obstaclesOfKernel(k); got.Forward == "" || err != nil {
			t.Errorf("%q: got %+v and %v", expression, got, err)
		}
	}
}

func TestAFailedReadIsNotAFreeWay(t *testing.T) {
	for _, command := range []uint16{unix.NFT_MSG_GETTABLE, unix.NFT_MSG_GETCHAIN, unix.NFT_MSG_GETRULE, unix.NFT_MSG_GETSET, unix.NFT_MSG_GETSETELEM} {
		k := forwardChain(expressionCases["a set"].expression)
		k.fails = map[uint16]error{command: nlsock.ErrInterrupted}
		if _, err := obstaclesOfKernel(k); !errors.Is(err, nlsock.ErrInterrupted) {
			t.Errorf("command %d failed, and the error is %v", command, err)
		}
	}
}

func TestRulesOfNATChainsAreNotRead(t *testing.T) {
	k := forwardChain(named("masq"))
	k.hook = slices.Concat(hookAt(unix.NF_INET_POST_ROUTING), attr(unix.NFTA_CHAIN_TYPE, text("nat")), attr(unix.NFTA_CHAIN_USE, number(1)))
	k.fails = map[uint16]error{unix.NFT_MSG_GETRULE: unix.EIO}
	if got, err := obstaclesOfKernel(k); got.Forward != "" || !got.ReadsState || err != nil {
		t.Errorf("got %+v and %v", got, err)
	}
}

func TestChainsOnDevicesWithAPrefix(t *testing.T) {
	k := forwardChain(named("log"))
	k.family = unix.NFPROTO_NETDEV
	k.hook = hookAt(unix.NF_NETDEV_INGRESS, attr(attrHookDevices, attr(attrDeviceName, text("eth0")), attr(2, []byte("tap"))))
	got, err := obstaclesOfKernel(k)
	for device, want := range map[string]bool{"eth0": true, "eth01": false, "tap": true, "tap12": true, "ta": false} {
		if (got.Ends.Of(device) != "") != want || err != nil {
			t.Errorf("%s: got %+v and %v", device, got, err)
		}
	}
}

func TestObstacleOfFunction(t *testing.T) {
	for function, want := range map[string]string{
		"nft_do_chain_inet":    "",
		"ipv4_conntrack_in":    "",
		"selinux_ip_postroute": "",
		"br_nf_pre_routing":    "",
		"ebt_do_table":         "ebtables-legacy on a netfilter hook",
		"nf_hook_run_bpf":      "a BPF program on a netfilter hook",
		"ipv4_synproxy_hook":   `the kernel function "ipv4_synproxy_hook" on a netfilter hook`,
		"":                     `the kernel function "" on a netfilter hook`,
	} {
		if got := obstacleOfFunction(function); got != want {
			t.Errorf("%q: got %q, want %q", function, got, want)
		}
	}
}

// modelTable holds the results of the steps of each rule of each chain. A chain's offset is its index.
type modelTable [][][]result

func (m modelTable) describe(chainID, rule, string) string { return "a rule" }

func (m modelTable) rules(id chainID) (rules []rule) {
	for _, results := range m[id.offset] {
		var r rule
		for _, result := range results {
			r.steps = append(r.steps, constant(result))
		}
		rules = append(rules, r)
	}
	return rules
}

type place struct{ chain, rule, step int }

// hasBadPath tries every path, as the kernel would take it, for one that accepts after a forbidden step.
func (m modelTable) hasBadPath(at place, stack []place, isSuspect, hasDropPolicy bool) bool {
	from := func(p place, stack []place) bool { return m.hasBadPath(p, stack, isSuspect, hasDropPolicy) }
	back := func() bool {
		if len(stack) == 0 {
			return isSuspect && !hasDropPolicy
		}
		return from(stack[len(stack)-1], stack[:len(stack)-1])
	}
	next := place{at.chain, at.rule + 1, 0}
	if at.rule == len(m[at.chain]) {
		return back()
	}
	if at.step == len(m[at.chain][at.rule]) {
		return from(next, stack)
	}
	r := m[at.chain][at.rule][at.step]
	isSuspect = isSuspect || r.passes == byPacket || r.traits&needsEveryPacket != 0
	switch {
	case r.passes != always && from(next, stack):
		return true
	case r.passes == never:
		return false
	case len(r.verdicts) == 0:
		return from(place{at.chain, at.rule, at.step + 1}, stack)
	}
	return slices.ContainsFunc(r.verdicts, func(v verdict) bool {
		switch v.kind {
		case continues:
			return from(next, stack)
		case returns:
			return back()
		case jumps:
			return from(place{chain: v.to.offset}, append(slices.Clone(stack), next))
		case goes:
			return from(place{chain: v.to.offset}, stack)
		default:
			return v.kind == accepts && isSuspect
		}
	})
}

func TestWalkFindsWhatTryingEveryPathFinds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const chains = 3
		m := make(modelTable, chains+1) // The last chain is empty.
		for chain := range chains {
			verdicts := rapid.Custom(func(t *rapid.T) verdict {
				kind := verdictKind(rapid.IntRange(int(continues), int(goes)).Draw(t, "kind"))
				return verdict{kind: kind, to: chainID{offset: rapid.IntRange(chain+1, chains).Draw(t, "to")}}
			})
			results := rapid.Custom(func(t *rapid.T) result {
				return result{
					passes:   rapid.SampledFrom([]chance{always, always, byFlow, byFlow, byPacket, never}).Draw(t, "passes"),
					traits:   rapid.SampledFrom([]traits{0, 0, 0, rewrites, needsEveryPacket}).Draw(t, "traits"),
					verdicts: rapid.SliceOfN(verdicts, 0, 2).Draw(t, "verdicts"),
				}
			})
			m[chain] = rapid.SliceOfN(rapid.SliceOfN(results, 0, 2), 0, 3).Draw(t, "chain "+strconv.Itoa(chain))
		}
		hasDropPolicy := rapid.Bool().Draw(t, "policy")
		got := newWalk(m, &sample{}, needsEveryPacket).obstacle(chainID{}, hasDropPolicy)
		if want := m.hasBadPath(place{}, nil, false, hasDropPolicy); (got != "") != want {
			t.Fatalf("got %q, want an obstacle: %v", got, want)
		}
	})
}

// Whatever the rules and sets hold, the walk ends. A log before them that an accept follows is never overlooked.
func FuzzNftablesObstacles(f *testing.F) {
	element := attr(unix.NFTA_LIST_ELEM, attr(unix.NFTA_SET_ELEM_KEY, attr(unix.NFTA_DATA_VALUE, number(1))))
	for _, tt := range expressionCases {
		f.Add(tt.expression, element)
	}
	for name := range stepsByName {
		f.Add(named(name, attr(1, number(1)), attr(2, number(1)), attr(3, number(1)), attr(4, number(1))), element)
	}
	for name := range matchesByName {
		f.Add(named("match", attr(unix.NFTA_MATCH_NAME, text(name)), attr(unix.NFTA_MATCH_INFO, make([]byte, 160))), element)
	}
	f.Fuzz(func(t *testing.T, expression, elements []byte) {
		if len(expression) > 60_000 || len(elements) > 60_000 {
			return // It does not fit an attribute.
		}
		maybeAccept := named("target", attr(unix.NFTA_TARGET_NAME, text("UNKNOWN")))
		k := forwardChain(named("log"), maybeAccept, expression, expression)
		k.elements = elements
		if got, err := obstaclesOfKernel(k); got.Forward != "the rule with handle 1 (log) of chain base in nftables table inet t" || err != nil {
			t.Errorf("got %+v and %v", got, err)
		}
	})
}

// The walk of any table ends, and finds obstacles only on the ways whose hooks the table has.
func FuzzLegacyObstacles(f *testing.F) {
	for rules := range legacyCases {
		t := parseCase(legacyFamilies[0], unix.NF_INET_FORWARD, rules)
		f.Add([]byte(t.info), []byte(t.entries))
	}
	f.Fuzz(func(t *testing.T, info, entries []byte) {
		table := legacyTable{family: legacyFamilies[0], name: "t", info: info, entries: entries}
		var i inspection
		i.inspectChains(table.hookedChains())
		const inputHooks = 1<<unix.NF_INET_PRE_ROUTING | 1<<unix.NF_INET_LOCAL_IN
		if i.found.TunnelIn != "" && table.info.Uint32At(infoValidHooks)&inputHooks == 0 {
			t.Errorf("an obstacle in no chain: %q", i.found.TunnelIn)
		}
	})
}
