package admission

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/ovn/intent"
)

type admission struct {
	name  string
	cloud *cloud
	rules config.Admission
	// already is announced before. Each refused prefix is followed by its reason.
	already, admitted, refused string
}

func short(p state.VPNPrefix) string {
	if p.Prefix.IsSingleIP() {
		return p.Prefix.Addr().String()
	}
	return p.Prefix.String()
}

func expectAdmissions(t *testing.T, cases []admission) {
	for _, tt := range cases {
		t.Run(tt.name, func(t *testing.T) {
			node := testNode()
			node.Announced = map[state.VPNPrefix]bool{}
			for _, ip := range addrs(tt.already) {
				node.Announced[hostKey(intent.VPN{}, ip)] = true
			}
			r := Admit(tt.cloud.Intent, node, tt.rules)
			var in, out []string
			for _, p := range admitted(r) {
				in = append(in, short(p)+map[bool]string{true: "(quiet)"}[r.UnannouncedGateways[p]])
			}
			for _, refusal := range r.Refused {
				out = append(out, short(refusal.VPNPrefix)+"="+string(refusal.Reason))
			}
			words := func(text string) []string { return slices.Sorted(strings.FieldsSeq(text)) }
			got := [][]string{words(strings.Join(in, " ")), words(strings.Join(out, " "))}
			if diff := cmp.Diff([][]string{words(tt.admitted), words(tt.refused)}, got); diff != "" {
				t.Errorf("admitted and refused (-want +got):\n%s", diff)
			}
		})
	}
}

func allow(prefixes string) config.Admission {
	return config.Admission{Allow: config.Lists{Prefixes: ranges(prefixes)}}
}

func TestSafety(t *testing.T) {
	expectAdmissions(t, []admission{
		{
			name:     "the node has an address in the provider subnet, and a route through a router",
			cloud:    newCloud().ports(flat, "192.0.2.10 2001:db8:100::a").routed("198.51.100.0/24", "198.51.100.5").routed("2001:db8:200::/64"),
			admitted: "192.0.2.2 192.0.2.10 198.51.100.0/24 198.51.100.5 2001:db8:100::2 2001:db8:100::a 2001:db8:200::/64",
		},
		{
			name:  "ports with the addresses that the node depends on",
			cloud: newCloud().ports(flat, "192.0.2.250 192.0.2.254 198.18.1.1 198.18.5.1 198.18.6.1 198.18.7.1 198.18.8.1 198.18.9.1 2001:db8:ff00:6::1 198.18.7.2"),
			refused: `192.0.2.250=own-path 192.0.2.254=own-path 198.18.1.1=own-path 198.18.5.1=own-path 198.18.6.1=own-path
				198.18.7.1=own-path 198.18.8.1=own-path 198.18.9.1=own-path 2001:db8:ff00:6::1=own-path`,
			admitted: "198.18.7.2",
		},
		{
			name:     "subnets around them, and within the node's own",
			cloud:    newCloud().routed("198.18.1.0/24", "198.18.1.77").routed("2001:db8:ff00:7::/64").routed("198.18.201.128/25").routed("2001:db8:ff00:1:1::/80"),
			refused:  "198.18.1.0/24=own-path 2001:db8:ff00:7::/64=own-path 198.18.201.128/25=own-path 2001:db8:ff00:1:1::/80=own-path",
			admitted: "192.0.2.2 2001:db8:100::2",
		},
		{
			name:     "a private VLAN may share a subnet only with the device of that VLAN",
			cloud:    newCloud().ports(private, "198.18.200.7 198.18.201.7"),
			admitted: "198.18.200.7", refused: "198.18.201.7=own-path",
		},
		{
			name:  "ranges that no fabric routes",
			cloud: newCloud().ports(flat, "0.0.0.5 127.0.0.5 169.254.0.5 224.0.0.5 ::1 fe80::5 fec0::5 ff02::5 fd53:d91e:400:7f17::1:1").routed("240.0.0.0/24", "240.0.0.5"),
			refused: `0.0.0.5=reserved 127.0.0.5=reserved 169.254.0.5=reserved 224.0.0.5=reserved ::1=reserved fe80::5=reserved fec0::5=reserved
				ff02::5=reserved fd53:d91e:400:7f17::1:1=reserved 240.0.0.0/24=reserved`,
			admitted: "192.0.2.2",
		},
		{
			name:     "short prefixes",
			cloud:    newCloud().routed("10.0.0.0/8").routed("12.0.0.0/7").routed("3fff::/20").routed("3ffe::/32"),
			admitted: "192.0.2.2 10.0.0.0/8 2001:db8:100::2 3ffe::/32", refused: "12.0.0.0/7=too-short 3fff::/20=too-short",
		},
		{
			name:     "subnets within and around a provider's",
			cloud:    newCloud().routed("203.0.113.128/25").routed("203.0.112.0/23").routed("2001:db8:100::/48").routed("203.0.114.0/24"),
			refused:  "203.0.113.128/25=provider-subnet 203.0.112.0/23=provider-subnet 2001:db8:100::/48=provider-subnet",
			admitted: "192.0.2.2 2001:db8:100::2 203.0.114.0/24",
		},
		{
			name:     "a private VLAN copies an external subnet, and claims first",
			cloud:    newCloud().provider(private, "203.0.113.0/24").ports(private, "203.0.113.7 203.0.113.8").ports(external, "203.0.113.7"),
			admitted: "203.0.113.7", refused: "203.0.113.7=provider-subnet 203.0.113.8=provider-subnet",
		},
		{
			name:     "a huge private subnet shuts nobody out",
			cloud:    newCloud().provider(private, "192.0.0.0/2").routed("198.51.100.0/24"),
			admitted: "192.0.2.2 198.51.100.0/24",
		},
		{
			name:     "a VNI may overlap anything but the reserved ranges",
			cloud:    newCloud().in(1001).ports(flat, "198.18.1.1 224.0.0.5").routed("198.18.0.0/16").routed("203.0.113.0/24").routed("12.0.0.0/7"),
			admitted: "192.0.2.2 198.18.1.1 198.18.0.0/16 203.0.113.0/24 12.0.0.0/7", refused: "224.0.0.5=reserved",
		},
		{
			name:    "a wide allow entry lifts nothing",
			cloud:   newCloud().routed("240.0.0.0/24").routed("12.0.0.0/7").routed("203.0.113.128/25"),
			rules:   allow("0.0.0.0/0+"),
			refused: "240.0.0.0/24=reserved 12.0.0.0/7=too-short 203.0.113.128/25=provider-subnet", admitted: "192.0.2.2",
		},
		{
			name:     "an entry that names the range does, but never for the node's own paths",
			cloud:    newCloud().routed("240.0.0.0/24").routed("12.0.0.0/7").routed("203.0.113.128/25").routed("198.18.7.0/24").routed("127.1.0.0/16"),
			rules:    allow("0.0.0.0/0+ 240.0.0.0/4+ 12.0.0.0/7 203.0.113.128/25 198.18.7.0/24 127.1.0.0/16"),
			admitted: "192.0.2.2 240.0.0.0/24 12.0.0.0/7 203.0.113.128/25", refused: "198.18.7.0/24=own-path 127.1.0.0/16=reserved",
		},
	})
}

func TestLists(t *testing.T) {
	mixed := func() *cloud {
		return newCloud().routed("198.51.100.0/24", "198.51.100.5", "198.51.100.6").of("blue").ports(external, "203.0.113.7")
	}
	const routed = "192.0.2.2 198.51.100.0/24 198.51.100.5 198.51.100.6"
	expectAdmissions(t, []admission{
		{name: "none", cloud: mixed(), admitted: routed + " 203.0.113.7"},
		{
			name: "an allowed subnet needs its gateway wired", cloud: mixed(), rules: allow("198.51.100.0/24"),
			admitted: "192.0.2.2(quiet) 198.51.100.0/24 198.51.100.5 198.51.100.6", refused: "192.0.2.2=not-allowed 203.0.113.7=not-allowed",
		},
		{
			name: "without a plus, an entry matches its own length", cloud: mixed(), rules: allow("203.0.113.0/24 192.0.2.0/24+"),
			admitted: "192.0.2.2", refused: "198.51.100.0/24=not-allowed 203.0.113.7=not-allowed",
		},
		{
			name: "one host is denied", cloud: mixed(), rules: config.Admission{Deny: config.Lists{Prefixes: ranges("198.51.100.6/32")}},
			admitted: "192.0.2.2 198.51.100.0/24 198.51.100.5 203.0.113.7", refused: "198.51.100.6=denied",
		},
		{
			name: "a denied range takes the subnet around it, and beats an allow list", cloud: mixed(),
			rules:    config.Admission{Allow: allow("0.0.0.0/0+").Allow, Deny: config.Lists{Prefixes: ranges("198.51.100.128/25+")}},
			admitted: "192.0.2.2 203.0.113.7", refused: "198.51.100.0/24=denied",
		},
		{name: "allowed projects", cloud: mixed(), rules: config.Admission{Allow: config.Lists{Projects: []string{"red"}}}, admitted: routed, refused: "203.0.113.7=not-allowed"},
		{name: "denied projects", cloud: mixed(), rules: config.Admission{Deny: config.Lists{Projects: []string{"blue"}}}, admitted: routed, refused: "203.0.113.7=denied"},
		{name: "allowed networks", cloud: mixed(), rules: config.Admission{Allow: config.Lists{Networks: []string{flat, tenant}}}, admitted: routed, refused: "203.0.113.7=not-allowed"},
		{
			name: "denied networks", cloud: mixed(), rules: config.Admission{Deny: config.Lists{Networks: []string{tenant}}},
			admitted: "192.0.2.2 203.0.113.7", refused: "198.51.100.0/24=denied",
		},
		{name: "allowed physnets", cloud: mixed(), rules: config.Admission{Allow: config.Lists{Physnets: []state.Physnet{"public"}}}, admitted: routed, refused: "203.0.113.7=not-allowed"},
		{
			name: "denied physnets", cloud: mixed(), rules: config.Admission{Deny: config.Lists{Physnets: []state.Physnet{"public"}}},
			admitted: "203.0.113.7", refused: "192.0.2.2=denied 198.51.100.0/24=denied",
		},
	})
}

func TestLimits(t *testing.T) {
	two := func() *cloud {
		return newCloud().ports(flat, "192.0.2.10 192.0.2.11 192.0.2.12").of("blue").ports(flat, "192.0.2.20")
	}
	expectAdmissions(t, []admission{
		{
			name: "a project costs only itself", cloud: two(), rules: config.Admission{MaxPerProject: 2},
			admitted: "192.0.2.10 192.0.2.11 192.0.2.20", refused: "192.0.2.12=limit",
		},
		{
			name: "what is announced comes first", cloud: two(), rules: config.Admission{MaxPrefixes: 3}, already: "192.0.2.12 192.0.2.20",
			admitted: "192.0.2.10 192.0.2.12 192.0.2.20", refused: "192.0.2.11=limit",
		},
		{
			name: "and stays under a lower limit", cloud: two(), rules: config.Admission{MaxPrefixes: 1, MaxPerProject: 1}, already: "192.0.2.11 192.0.2.12",
			admitted: "192.0.2.11 192.0.2.12", refused: "192.0.2.10=limit 192.0.2.20=limit",
		},
		{
			name: "gateways and subnets come before addresses", cloud: two().routed("198.51.100.0/24"), rules: config.Admission{MaxPrefixes: 2},
			admitted: "192.0.2.2 198.51.100.0/24", refused: "192.0.2.10=limit 192.0.2.11=limit 192.0.2.12=limit 192.0.2.20=limit",
		},
		{
			name: "a refused gateway takes its subnet along", cloud: newCloud().ports(flat, "192.0.2.10").routed("198.51.100.0/24", "198.51.100.5"),
			rules: config.Admission{MaxPrefixes: 1}, already: "192.0.2.10",
			admitted: "192.0.2.10", refused: "192.0.2.2=limit 198.51.100.0/24=limit",
		},
	})
}
