package firewall

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
)

func attr(kind uint16, value ...[]byte) []byte {
	return nlsock.AppendAttr(nil, kind, slices.Concat(value...))
}
func text(s string) []byte   { return []byte(s + "\x00") }
func number(n uint32) []byte { return binary.BigEndian.AppendUint32(nil, n) }

// encode has an independent library write an expression as the kernel would.
func encode(e expr.Any) []byte {
	data, err := expr.Marshal(unix.NFPROTO_INET, e)
	if err != nil {
		panic(err)
	}
	return data
}

func named(name string, data ...[]byte) []byte {
	return slices.Concat(attr(unix.NFTA_EXPR_NAME, text(name)), attr(unix.NFTA_EXPR_DATA, data...))
}

func verdictOf(kind expr.VerdictKind, chain string) []byte {
	return encode(&expr.Verdict{Kind: kind, Chain: chain})
}

func ctTarget(flags uint16) []byte {
	return named("target", attr(unix.NFTA_TARGET_NAME, text("CT")), attr(unix.NFTA_TARGET_INFO, binary.NativeEndian.AppendUint16(nil, flags)))
}

var (
	accept = verdictOf(expr.VerdictAccept, "")
	drop   = verdictOf(expr.VerdictDrop, "")
)

var expressionCases = map[string]struct {
	expression []byte
	want       effect
}{
	"accept":            {accept, effect{}},
	"return":            {verdictOf(expr.VerdictReturn, ""), effect{}},
	"drop":              {drop, effect{action: "drop"}},
	"jump":              {verdictOf(expr.VerdictJump, "next"), effect{jump: "next"}},
	"goto":              {verdictOf(expr.VerdictGoto, "next"), effect{jump: "next"}},
	"a constant":        {encode(&expr.Immediate{Register: 1, Data: []byte{1}}), effect{}},
	"a comparison":      {encode(&expr.Cmp{Register: 1, Data: []byte{1}}), effect{}},
	"counter":           {encode(&expr.Counter{}), effect{}},
	"notrack":           {encode(&expr.Notrack{}), effect{}},
	"meta mark":         {encode(&expr.Meta{Key: expr.MetaKeyMARK, Register: 1}), effect{}},
	"meta mark set":     {encode(&expr.Meta{Key: expr.MetaKeyMARK, Register: 1, SourceRegister: true}), effect{action: "meta set"}},
	"ct mark":           {encode(&expr.Ct{Key: expr.CtKeyMARK, Register: 1}), effect{}},
	"ct mark set":       {encode(&expr.Ct{Key: expr.CtKeyMARK, Register: 1, SourceRegister: true}), effect{action: "ct set"}},
	"payload":           {encode(&expr.Payload{DestRegister: 1, Len: 1}), effect{}},
	"payload set":       {encode(&expr.Payload{OperationType: expr.PayloadWrite, SourceRegister: 1, Len: 1}), effect{action: "payload set"}},
	"a set":             {encode(&expr.Lookup{SourceRegister: 1, SetName: "s"}), effect{}},
	"a map":             {encode(&expr.Lookup{SourceRegister: 1, SetName: "s", IsDestRegSet: true, DestRegister: 1}), effect{}},
	"a verdict map":     {encode(&expr.Lookup{SourceRegister: 1, SetName: "s", IsDestRegSet: true}), effect{action: "vmap"}},
	"a named counter":   {encode(&expr.Objref{Type: 1, Name: "c"}), effect{}},
	"a named quota":     {encode(&expr.Objref{Type: 2, Name: "q"}), effect{action: "stateful object"}},
	"masquerade":        {encode(&expr.Masq{}), effect{action: "masq"}},
	"log":               {encode(&expr.Log{}), effect{action: "log"}},
	"a future kernel's": {named("teleport"), effect{action: "teleport"}},
	"-m comment":        {named("match", attr(unix.NFTA_MATCH_NAME, text("comment"))), effect{}},
	"-m recent":         {named("match", attr(unix.NFTA_MATCH_NAME, text("recent"))), effect{action: "recent"}},
	"-j CT --notrack":   {ctTarget(1), effect{}},
	"-j CT --zone":      {ctTarget(0), effect{action: "CT"}},
}

func TestEffectOfExpression(t *testing.T) {
	for name, tt := range expressionCases {
		if got := effectOfExpression(tt.expression); got != tt.want {
			t.Errorf("%s: got %+v, want %+v", name, got, tt.want)
		}
	}
}

// fakeKernel has one table, named t. Each of its rules is one expression.
type fakeKernel struct {
	family uint8
	flags  uint32
	// hook, unless it is nil, makes the chain "base" a base chain.
	hook   []byte
	drops  bool
	chains map[string][][]byte
	// elements are those of every set.
	elements []byte
	// fails holds the error for each command that fails.
	fails map[uint16]error
}

func hookAt(hook uint32, attrs ...[]byte) []byte {
	return attr(unix.NFTA_CHAIN_HOOK, attr(unix.NFTA_HOOK_HOOKNUM, number(hook)), slices.Concat(attrs...))
}

func (k fakeKernel) dump(command uint16, request []byte, each func(nlsock.Bytes)) error {
	reply := func(attrs ...[]byte) { each(append(newRequest(k.family), slices.Concat(attrs...)...)) }
	switch command {
	case unix.NFT_MSG_GETTABLE:
		reply(attr(unix.NFTA_TABLE_NAME, text("t")), attr(unix.NFTA_TABLE_FLAGS, number(k.flags)))
	case unix.NFT_MSG_GETCHAIN:
		policy := map[bool]uint32{false: 1, true: 0}[k.drops]
		reply(attr(unix.NFTA_CHAIN_TABLE, text("t")), attr(unix.NFTA_CHAIN_NAME, text("base")), k.hook, attr(unix.NFTA_CHAIN_POLICY, number(policy)))
	case unix.NFT_MSG_GETSETELEM:
		reply(attr(unix.NFTA_SET_ELEM_LIST_ELEMENTS, k.elements))
	case unix.NFT_MSG_GETRULE:
		filter := nlsock.Bytes(request).From(nfgenmsgSize)
		if request[0] != k.family || filter.Attr(unix.NFTA_RULE_TABLE).String() != "t" {
			return unix.ENOENT
		}
		for i, expression := range k.chains[filter.Attr(unix.NFTA_RULE_CHAIN).String()] {
			reply(attr(unix.NFTA_RULE_HANDLE, number(0), number(uint32(i+1))), attr(unix.NFTA_RULE_EXPRESSIONS, attr(unix.NFTA_LIST_ELEM, expression)))
		}
	}
	return k.fails[command]
}

func TestNftablesFindings(t *testing.T) {
	const inet, netdev = unix.NFPROTO_INET, unix.NFPROTO_NETDEV
	forward := hookAt(unix.NF_INET_FORWARD)
	jump := func(chain string) []byte { return verdictOf(expr.VerdictJump, chain) }
	policyIn := func(family string, devices ...string) []Finding {
		return []Finding{{"the drop policy of chain base in nftables table " + family + " t", devices}}
	}
	eth0 := attr(attrDeviceName, text("eth0"))
	for name, tt := range map[string]struct {
		kernel fakeKernel
		want   []Finding
	}{
		"an empty chain":  {fakeKernel{family: inet, hook: forward}, nil},
		"forward":         {fakeKernel{family: inet, hook: forward, drops: true}, policyIn("inet")},
		"prerouting":      {fakeKernel{family: unix.NFPROTO_IPV4, hook: hookAt(unix.NF_INET_PRE_ROUTING), drops: true}, policyIn("ip")},
		"postrouting":     {fakeKernel{family: unix.NFPROTO_IPV6, hook: hookAt(unix.NF_INET_POST_ROUTING), drops: true}, policyIn("ip6")},
		"input":           {fakeKernel{family: inet, hook: hookAt(unix.NF_INET_LOCAL_IN), drops: true}, nil},
		"no hook":         {fakeKernel{family: inet, drops: true}, nil},
		"a dormant table": {fakeKernel{family: inet, flags: unix.NFT_TABLE_F_DORMANT, hook: forward, drops: true}, nil},
		"a bridge":        {fakeKernel{family: unix.NFPROTO_BRIDGE, hook: forward, drops: true}, nil},
		"egress":          {fakeKernel{family: netdev, hook: hookAt(unix.NF_NETDEV_EGRESS), drops: true}, nil},
		"one device":      {fakeKernel{family: inet, hook: hookAt(hookInetIngress, attr(unix.NFTA_HOOK_DEV, text("eth0"))), drops: true}, policyIn("inet", "eth0")},
		"two devices": {
			fakeKernel{family: netdev, hook: hookAt(0, attr(attrHookDevices, eth0, attr(attrDeviceName, text("eth1")))), drops: true},
			policyIn("netdev", "eth0", "eth1"),
		},
		"a wildcard device": {
			fakeKernel{family: netdev, hook: hookAt(0, attr(attrHookDevices, eth0, attr(2, text("tap")))), drops: true},
			policyIn("netdev"),
		},
		"the first rule that acts": {
			fakeKernel{family: inet, hook: forward, chains: map[string][][]byte{"base": {accept, drop, named("log")}}},
			[]Finding{{What: "the rule with handle 2 (drop) of chain base in nftables table inet t"}},
		},
		"behind two jumps": {
			fakeKernel{family: inet, hook: forward, chains: map[string][][]byte{"base": {jump("a"), jump("b")}, "b": {jump("c")}, "c": {drop}}},
			[]Finding{{What: "the rule with handle 1 (drop) of chain c in nftables table inet t"}},
		},
		"a loop, and a chain that nothing jumps to": {
			fakeKernel{family: inet, hook: forward, chains: map[string][][]byte{"base": {jump("a")}, "a": {jump("base")}, "b": {drop}}},
			nil,
		},
		"no nftables": {fakeKernel{fails: map[uint16]error{unix.NFT_MSG_GETTABLE: unix.EPROTONOSUPPORT}}, nil},
	} {
		got, err := ruleSet{tt.kernel.dump}.findings()
		if diff := cmp.Diff(tt.want, got); diff != "" || err != nil {
			t.Errorf("%s: error %v, findings (-want +got):\n%s", name, err, diff)
		}
	}
}

func TestAFailedDumpIsNotAnEmptyRuleSet(t *testing.T) {
	for _, command := range []uint16{unix.NFT_MSG_GETTABLE, unix.NFT_MSG_GETCHAIN, unix.NFT_MSG_GETRULE} {
		k := fakeKernel{family: unix.NFPROTO_INET, hook: hookAt(unix.NF_INET_FORWARD), fails: map[uint16]error{command: nlsock.ErrInterrupted}}
		if _, err := (ruleSet{k.dump}).findings(); !errors.Is(err, nlsock.ErrInterrupted) {
			t.Errorf("command %d failed, and the error is %v", command, err)
		}
	}
}

func TestWhichEventsMatter(t *testing.T) {
	for command, want := range map[uint16]bool{
		unix.NFT_MSG_NEWTABLE: true, unix.NFT_MSG_DELCHAIN: true, unix.NFT_MSG_NEWRULE: true, unix.NFT_MSG_DELRULE: true,
		unix.NFT_MSG_NEWSET: false, unix.NFT_MSG_NEWSETELEM: false, unix.NFT_MSG_NEWOBJ: false, unix.NFT_MSG_NEWGEN: false,
	} {
		if got := Matters(nlsock.Message{Type: unix.NFNL_SUBSYS_NFTABLES<<8 | command}); got != want {
			t.Errorf("Matters(command %d) = %v", command, got)
		}
	}
}

// Whatever the rule before it holds, a drop is never overlooked.
func FuzzNftables(f *testing.F) {
	for _, tt := range expressionCases {
		f.Add(tt.expression)
	}
	f.Fuzz(func(t *testing.T, expression []byte) {
		if len(expression) > 60_000 {
			return // It does not fit an attribute.
		}
		k := fakeKernel{family: unix.NFPROTO_INET, hook: hookAt(unix.NF_INET_FORWARD), chains: map[string][][]byte{
			"base": {expression, verdictOf(expr.VerdictJump, "next")},
			"next": {drop},
		}}
		got, err := ruleSet{k.dump}.findings()
		if err != nil || len(got) != 1 || !strings.HasPrefix(got[0].What, "the rule with handle 1 ") {
			t.Errorf("got %q and %v", got, err)
		}
	})
}
