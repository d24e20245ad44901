package firewall

import (
	"testing"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
)

func TestWhatARuleDoesToEveryPacket(t *testing.T) {
	match, counter := encode(&expr.Cmp{Register: 1, Data: []byte{1}}), encode(&expr.Counter{})
	for name, tt := range map[string]struct {
		expressions [][]byte
		want        outcome
	}{
		"drop":          {[][]byte{counter, named("log"), drop}, dropsEvery},
		"reject":        {[][]byte{named("reject")}, dropsEvery},
		"a match, drop": {[][]byte{match, drop}, savesNone},
		"a counter":     {[][]byte{counter}, savesNone},
		"a limit, drop": {[][]byte{named("limit"), drop}, mayAccept},
		"accept":        {[][]byte{match, accept}, mayAccept},
		"a jump":        {[][]byte{verdictOf(expr.VerdictJump, "next")}, mayAccept},
		"a verdict map": {[][]byte{expressionCases["a verdict map"].expression}, mayAccept},
	} {
		var list [][]byte
		for _, expression := range tt.expressions {
			list = append(list, attr(unix.NFTA_LIST_ELEM, expression))
		}
		if got := outcomeOf(nlsock.Bytes(attr(unix.NFTA_RULE_EXPRESSIONS, list...))); got != tt.want {
			t.Errorf("%s: got %d, want %d", name, got, tt.want)
		}
	}
}

func TestWhichChainsDropEverything(t *testing.T) {
	for name, tt := range map[string]struct {
		hook         uint32
		policy, want bool
		rules        [][]byte
	}{
		"a policy":               {unix.NF_INET_FORWARD, true, true, nil},
		"a rule":                 {unix.NF_INET_FORWARD, false, true, [][]byte{drop, accept}},
		"a policy after a rule":  {unix.NF_INET_FORWARD, true, false, [][]byte{accept}},
		"an empty chain":         {unix.NF_INET_FORWARD, false, false, nil},
		"a chain at other hooks": {unix.NF_INET_PRE_ROUTING, true, false, nil},
	} {
		k := fakeKernel{family: unix.NFPROTO_IPV6, hook: hookAt(tt.hook), drops: tt.policy, chains: map[string][][]byte{"base": tt.rules}}
		got, err := ruleSet{k.dump}.chainsThatDropAll()
		if err != nil || (got[unix.NFPROTO_IPV6] != "") != tt.want {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}
