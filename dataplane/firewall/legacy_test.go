package firewall

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// legacyRule is an entry of a table. Its target is an extension, a standard verdict, a jump
// as ">INDEX", or nothing for a rule that only counts.
type legacyRule struct{ target, match string }

var standardVerdicts = map[string]int{"DROP": -1, "ACCEPT": -2, "QUEUE": -4, "RETURN": -5}

// extensionOf returns a match or a target with eight bytes of data.
func extensionOf(name string, data int) []byte {
	b := make([]byte, 40)
	binary.NativeEndian.PutUint16(b, uint16(len(b)))
	copy(b[2:], name)
	binary.NativeEndian.PutUint32(b[32:], uint32(data))
	return b
}

// tableWith has one built-in chain, which starts with the first rule. Every entry has two
// matches, and so the same size.
func tableWith(family legacyFamily, hook, policy int, rules ...legacyRule) legacyTable {
	size := family.matchesAt + 3*40
	t := legacyTable{family: family, name: "t", info: make([]byte, infoSize)}
	binary.NativeEndian.PutUint32(t.info[infoValidHooks:], 1<<hook)
	binary.NativeEndian.PutUint32(t.info[infoPolicies+4*hook:], uint32(policy*size))
	for i, rule := range append(rules, legacyRule{target: "ERROR"}) {
		target := extensionOf(rule.target, 0)
		switch verdict, standard := standardVerdicts[rule.target]; {
		case standard:
			target = extensionOf("", verdict)
		case rule.target == "":
			target = extensionOf("", (i+1)*size)
		case rule.target[0] == '>':
			target = extensionOf("", int(rule.target[1]-'0')*size)
		}
		header := make([]byte, family.matchesAt)
		binary.NativeEndian.PutUint16(header[family.targetOffsetAt:], uint16(size-len(target)))
		binary.NativeEndian.PutUint16(header[family.targetOffsetAt+2:], uint16(size))
		t.entries = slices.Concat(t.entries, header, extensionOf("comment", 0), extensionOf(rule.match, 0), target)
	}
	return t
}

// In each case a "|" follows the policy, and ERROR starts a user-defined chain.
var legacyCases = map[string]string{
	"ACCEPT |":       "",
	"DROP |":         "the DROP policy",
	"DROP ACCEPT |":  "a rule (DROP)",
	"QUEUE ACCEPT |": "a rule (DROP)",
	"-tcp NOTRACK RETURN ACCEPT-udp ACCEPT |":     "",
	"-tcp ACCEPT | DROP":                          "",
	"ACCEPT MASQUERADE ACCEPT |":                  "a rule (MASQUERADE)",
	"CT ACCEPT |":                                 "a rule (CT)",
	"ACCEPT-recent ACCEPT |":                      "a rule (recent)",
	">3 ACCEPT | ERROR ACCEPT RETURN":             "",
	">3 ACCEPT | ERROR RETURN LOG RETURN":         "a rule (LOG)",
	">3 DROP | ERROR RETURN":                      "the DROP policy",
	">3 ACCEPT | ERROR RETURN ERROR DROP":         "",
	">3 ACCEPT | ERROR >6 RETURN ERROR DROP":      "a rule (DROP)",
	">3 ACCEPT | ERROR >6 RETURN ERROR >3 RETURN": "",
}

func parseCase(family legacyFamily, hook int, text string) legacyTable {
	var rules []legacyRule
	var policy int
	for word := range strings.FieldsSeq(text) {
		if word == "|" {
			policy = len(rules) - 1
			continue
		}
		target, match, _ := strings.Cut(word, "-")
		rules = append(rules, legacyRule{target, match})
	}
	return tableWith(family, hook, policy, rules...)
}

func TestLegacyFindings(t *testing.T) {
	chains := map[int]string{0: "PREROUTING", 1: "", 2: "FORWARD", 3: "", 4: "POSTROUTING"}
	for _, family := range legacyFamilies {
		for hook, chain := range chains {
			for rules, cause := range legacyCases {
				var want, got []string
				if cause != "" && chain != "" {
					want = []string{cause + " of chain " + chain + " in " + family.command + " table t"}
				}
				for _, finding := range parseCase(family, hook, rules).findings() {
					got = append(got, finding.What)
				}
				if !slices.Equal(got, want) {
					t.Errorf("%s at hook %d: got %q, want %q", rules, hook, got, want)
				}
			}
		}
	}
}

func TestTableOfHook(t *testing.T) {
	// No kernel has these modules, so their code counts as built in.
	family := legacyFamily{coreModule: "test_tables", modulePrefix: "testtable_", hookFunction: "test_do_table"}
	for _, tt := range []struct {
		function  string
		priority  int32
		want      string
		ambiguous bool
	}{
		{"test_do_table", 0, "filter", false},
		{"test_do_table", -450, "raw", false},
		{"testtable_mangle_hook", -150, "mangle", false},
		{"nft_do_chain_inet", 0, "", false},
		{"test_do_table", 7, "", true},
		{"", 0, "", true},
		{"nf_nat_ipv4_pre_routing", -100, "", true},
	} {
		if got, err := family.tableOfHook(tt.function, tt.priority); got != tt.want || (err != nil) != tt.ambiguous {
			t.Errorf("%+v: got %q and %v", tt, got, err)
		}
	}
}

// The walk of any table ends, and names only the forwarding chains that the table has.
func FuzzLegacy(f *testing.F) {
	for rules := range legacyCases {
		t := parseCase(legacyFamilies[0], unix.NF_INET_FORWARD, rules)
		f.Add([]byte(t.info), []byte(t.entries))
	}
	f.Fuzz(func(t *testing.T, info, entries []byte) {
		table := legacyTable{family: legacyFamilies[0], name: "t", info: info, entries: entries}
		for _, finding := range table.findings() {
			if !slices.ContainsFunc(forwardingHooks, func(hook uint32) bool {
				suffix := " of chain " + builtInChains[hook] + " in iptables-legacy table t"
				return table.info.Uint32At(infoValidHooks)&(1<<hook) != 0 && strings.HasSuffix(finding.What, suffix)
			}) {
				t.Errorf("a finding of no chain: %q", finding.What)
			}
		}
	})
}
