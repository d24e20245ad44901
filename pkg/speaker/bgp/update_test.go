package bgp

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"

	"ovn-bgp-agent/pkg/printable"
)

// The parts of the tests' UPDATE messages. An attribute is its flags, its type, its length and its value.
const (
	origin    = "40 01 01 00"
	path      = "40 02 06 02 01 00000001"
	shortPath = "40 02 06 02 02 0001 5ba0" // Of two-octet numbers: AS 1 and AS_TRANS.
	via       = "40 03 04 c0000201"
	viaZero   = "40 03 04 00000000"
	localPref = "40 05 04 00000007"
	mandatory = origin + path + via

	prefix4 = "18 c63364"
	prefix6 = "20 20010db8"

	global     = "20010db8000100000000000000000001"
	linkLocal  = "fe800000000000000000000000000001"
	mapped     = "00000000000000000000ffffc0000201"
	allZeros   = "00000000000000000000000000000000"
	ipv4Family = "0001 01"
	ipv6Family = "0002 01"
)

// What describe says of those parts.
const (
	route4     = "198.51.100.0/24 via 192.0.2.1 pref 100 path 1"
	route6     = "2001:db8::/32 via 2001:db8:1::1 pref 100 path 1"
	withdrawn4 = "withdraw 198.51.100.0/24"
	withdrawn6 = "withdraw 2001:db8::/32"
)

var reach6 = reach(ipv6Family, global, prefix6)

func reach(family, nextHop, prefixes string) string {
	return "90 0e" + sized(2, family, sized(1, nextHop), "00", prefixes)
}

func unreach(family, prefixes string) string { return "80 0f" + sized(1, family, prefixes) }

func updateOf(attributes, announced string) string {
	return message(wire.BGP_MSG_UPDATE, "0000", sized(2, attributes), announced)
}

// announce returns an UPDATE for prefix4.
func announce(attributes string) string { return updateOf(attributes, prefix4) }

// announceMP returns an UPDATE with an MP_REACH_NLRI and the mandatory attributes.
func announceMP(attribute string) string { return updateOf(attribute+origin+path, "") }

func pathOf(segments string) string { return "40 02" + sized(1, segments) }

type updateCases map[string]struct{ message, want string }

func (cases updateCases) check(t *testing.T, l Local, p Peer) {
	t.Helper()
	for name, tt := range cases {
		if got := outcome(l, p, tt.message); got != strings.TrimSpace(tt.want) {
			t.Errorf("%s:\n got %s\nwant %s", name, got, tt.want)
		}
	}
}

// malformed4 is the outcome of a treat-as-withdraw of prefix4.
func malformed4(attribute, reason string) string {
	return fmt.Sprintf("%s; malformed: %s is malformed: %s", withdrawn4, attribute, reason)
}

// discarded is what follows the routes after a malformed attribute has been discarded.
func discarded(attribute, reason string) string {
	return fmt.Sprintf("; discarded: %s is malformed: %s", attribute, reason)
}

func TestUpdateFields(t *testing.T) {
	const badOrigin = "40 01 01 03"
	const badOriginCause = "; malformed: ORIGIN is malformed: it has the value 3"
	unknownWellKnown := "50 c8" + sized(2, strings.Repeat("ab", 1000))
	updateCases{
		"RFC 4271 4.3: a route":         {announce(mandatory), route4},
		"RFC 4271 4.3: a default route": {updateOf(mandatory, "00"), "0.0.0.0/0 via 192.0.2.1 pref 100 path 1"},
		"RFC 4271 4.3: a withdrawal":    {message(2, sized(2, prefix4), "0000"), withdrawn4},
		"RFC 4271 4.3: trailing bits":   {updateOf(mandatory, "14 c6336f"), "198.51.96.0/20 via 192.0.2.1 pref 100 path 1"},
		"RFC 4271 4.3: unused flags":    {announce("4f 01 01 00" + path + via), route4},
		"RFC 4271 4.3: a long length":   {announce("50 01 0001 00" + path + via), route4},
		"RFC 4271 4.3: a prefix in both fields": {
			message(2, sized(2, prefix4), sized(2, mandatory), prefix4), withdrawn4 + "; " + route4,
		},
		"RFC 4271 4.1: 4096 bytes":             {announce(mandatory + "d0 c8" + sized(2, strings.Repeat("00", 4045))), route4},
		"RFC 4271 5: attributes in any order":  {announce(via + path + origin), route4},
		"RFC 4271 5: unknown and transitive":   {announce(mandatory + "c0 c8 01 00"), route4},
		"RFC 4271 5: unknown, not transitive":  {announce(mandatory + "80 c8 00"), route4},
		"RFC 4271 6.3: unknown and well-known": {announce(mandatory + unknownWellKnown), notify("3/2", unknownWellKnown)},
		"RFC 4271 6.3: attributes, no routes":  {updateOf(mandatory, ""), "nothing"},
		"RFC 4271 6.3: a multicast prefix": {
			updateOf(mandatory, "08 e0"+prefix4), route4 + "; discarded: 224.0.0.0/8 is no prefix for a unicast route",
		},
		"RFC 4271 6.3: a link-local prefix": {
			announceMP(reach(ipv6Family, global, "0a fe80"+prefix6)),
			route6 + "; discarded: fe80::/10 is no prefix for a unicast route",
		},

		"RFC 7606 3 b: withdrawn routes too long": {message(2, "0009 0000"), "notify 3/1"},
		"RFC 7606 3 b: attributes too long":       {message(2, "0000 0009", origin), "notify 3/1"},
		"RFC 7606 3 d: no ORIGIN":                 {announce(path + via), withdrawn4 + "; malformed: ORIGIN is missing"},
		"RFC 7606 3 d: no AS_PATH":                {announce(origin + via), withdrawn4 + "; malformed: AS_PATH is missing"},
		"RFC 7606 3 d: no NEXT_HOP":               {announce(origin + path), withdrawn4 + "; malformed: NEXT_HOP is missing"},
		"RFC 7606 3 d: no attribute at all":       {announce(""), withdrawn4 + "; malformed: ORIGIN is missing"},
		"RFC 7606 3 g: MP_REACH_NLRI twice":       {announceMP(reach6 + reach6), "notify 3/1"},
		"RFC 7606 3 g: MP_UNREACH_NLRI twice":     {updateOf(strings.Repeat(unreach(ipv6Family, ""), 2), ""), "notify 3/1"},
		"RFC 7606 3 g: the first of two counts":   {announce(mandatory + viaZero), route4 + "; discarded: NEXT_HOP appears twice"},
		"RFC 7606 3 g: an unknown one twice": {
			announce(mandatory + "80 c8 00 80 c8 00"), route4 + "; discarded: attribute 200 appears twice",
		},
		"RFC 7606 3 h: a withdrawal outranks a discard": {
			announce("40 06 01 00" + badOrigin + path + via),
			withdrawn4 + badOriginCause + discarded("ATOMIC_AGGREGATE", "it has 1 bytes"),
		},
		"RFC 7606 3 h: a reset outranks a withdrawal": {announce(badOrigin + path + via + "80 0f 00"), "notify 3/9 800f00"},
		"RFC 7606 3 i: a withdrawn prefix too long":   {message(2, sized(2, "21 c633640000"), "0000"), "notify 3/10"},
		"RFC 7606 3 j: prefixes after the bad attribute": {
			updateOf(badOrigin+path+reach6+unreach(ipv4Family, prefix4), ""), withdrawn4 + "; " + withdrawn6 + badOriginCause,
		},

		"RFC 7606 4: a value past the end": {
			announce(mandatory + "c0 08 08 00"), withdrawn4 + "; malformed: COMMUNITIES is cut short",
		},
		"RFC 7606 4: one byte is left": {
			announce(mandatory + "c0"), withdrawn4 + "; malformed: the last attribute is cut short",
		},
		"RFC 7606 4: half of a long length": {
			updateOf(reach6+origin+path+"d0 08 00", ""), withdrawn6 + "; malformed: COMMUNITIES is cut short",
		},
		"RFC 7606 4: MP_REACH_NLRI past the end": {announce(mandatory + "80 0e 20 0002"), "notify 3/1"},
		"RFC 7606 5.1: all four lists": {
			message(2, sized(2, "08 0a"), sized(2, mandatory, unreach(ipv6Family, "00"), reach6), prefix4),
			"withdraw 10.0.0.0/8; withdraw ::/0; " + route4 + "; " + route6,
		},
		"RFC 7606 5.2: an error and no routes":    {updateOf(badOrigin, ""), notify("3/6", badOrigin)},
		"RFC 7606 5.2: an error hides the routes": {updateOf(origin+"c0 08 ff"+reach6, ""), "notify 3/1"},
		"RFC 7606 5.2: a discard and no routes": {
			updateOf("40 06 01 00", ""), "discarded: ATOMIC_AGGREGATE is malformed: it has 1 bytes",
		},
		"RFC 7606 5.3: a prefix too long":  {updateOf(mandatory, "21 c633640000"), "notify 3/10"},
		"RFC 7606 5.3: a prefix cut short": {updateOf(mandatory, "18 c633"), "notify 3/10"},

		"RFC 4724 2: the end of IPv4":           {updateOf("", ""), "end of 0.0.0.0"},
		"RFC 4724 2: the end of IPv4, as MP":    {updateOf(unreach(ipv4Family, ""), ""), "end of 0.0.0.0"},
		"RFC 4724 2: the end of IPv6":           {updateOf(unreach(ipv6Family, ""), ""), "end of ::"},
		"RFC 4724 2: with a long length":        {updateOf("90 0f 0003"+ipv6Family, ""), "end of ::"},
		"RFC 4724 2: the end of another family": {updateOf(unreach("0019 46", ""), ""), "nothing"},
		"RFC 4724 2: no end beside a route":     {announce(unreach(ipv6Family, "") + mandatory), route4},
		"RFC 4724 2: no end beside a withdrawal": {
			message(2, sized(2, prefix4), sized(2, unreach(ipv6Family, ""))), withdrawn4,
		},
		"RFC 4724 2: an empty MP_REACH_NLRI is no end": {announceMP(reach(ipv6Family, global, "")), "nothing"},
	}.check(t, local, external)
}

func TestUpdateAttributes(t *testing.T) {
	withPath := func(segments string) string { return announce(origin + pathOf(segments) + via) }
	with := func(attribute string) string { return announce(mandatory + attribute) }
	pathLength := func(n int) string { return fmt.Sprint("198.51.100.0/24 via 192.0.2.1 pref 100 path ", n) }
	const fromOutside = " has come from another AS"
	updateCases{
		"RFC 7606 3 c: ORIGIN as optional": {announce("c0 01 01 00" + path + via), malformed4("ORIGIN", "it has the flags 0xc0")},
		"RFC 7606 3 c: a transitive MED":   {with("c0 04 04 00000001"), malformed4("MULTI_EXIT_DISC", "it has the flags 0xc0")},
		"RFC 7606 3 c: the partial bit":    {with("e0 08 04 00010001"), route4},
		"RFC 7606 3 f: AGGREGATOR's flags": {with("40 07 08 00000001 c0000201"), route4 + discarded("AGGREGATOR", "it has the flags 0x40")},
		"RFC 7606 7.1: an empty ORIGIN":    {announce("40 01 00" + path + via), malformed4("ORIGIN", "it has 0 bytes")},
		"RFC 7606 7.1: an unknown ORIGIN":  {announce("40 01 01 03" + path + via), malformed4("ORIGIN", "it has the value 3")},

		"RFC 7606 7.2: an unknown segment":     {withPath("05 01 00000001"), malformed4("AS_PATH", "a segment has the type 5")},
		"RFC 7606 7.2: an overrun":             {withPath("02 02 00000001"), malformed4("AS_PATH", "a segment is cut short")},
		"RFC 7606 7.2: an underrun":            {withPath("02 01 00000001 02"), malformed4("AS_PATH", "a segment is cut short")},
		"RFC 7606 7.2: an empty segment":       {withPath("02 00"), malformed4("AS_PATH", "a segment is empty")},
		"RFC 6793 4.1: two octets, not four":   {withPath("02 01 0001"), malformed4("AS_PATH", "a segment is cut short")},
		"RFC 7607 2: AS 0 in the path":         {withPath("02 02 00000001 00000000"), malformed4("AS_PATH", "it names the reserved AS 0")},
		"RFC 7947 2.2.2: a route server":       {withPath("02 01 00000005"), route4},
		"RFC 7947 2.2.2: its own route":        {withPath(""), pathLength(0)},
		"RFC 4271 9.1.2.2: a set counts as 1":  {withPath("02 01 00000001 01 02 00000002 00000003"), pathLength(2)},
		"RFC 4271 9.1.2: a loop is no error":   {withPath("02 02 00000001 0000fde7"), withdrawn4},
		"RFC 4271 9.1.2: a loop through a set": {withPath("02 01 00000001 01 01 0000fde7"), withdrawn4},
		"RFC 5065 5: a confederation outside": {
			withPath("03 01 00000002 02 01 00000001"), malformed4("AS_PATH", "it has a segment of another AS's confederation"),
		},
		"RFC 6793 4.1: AS4_PATH from a new speaker": {
			with("c0 11 06 02 01 0000fde7"),
			route4 + "; discarded: AS4_PATH has come from a peer that has AS numbers of four octets",
		},

		"RFC 7606 7.3: a long NEXT_HOP":        {announce(origin + path + "40 03 10" + global), malformed4("NEXT_HOP", "it has 16 bytes")},
		"RFC 7606 7.4: a short MED":            {with("80 04 02 0001"), malformed4("MULTI_EXIT_DISC", "it has 2 bytes")},
		"RFC 7606 7.5: an external LOCAL_PREF": {with(localPref), route4 + "; discarded: LOCAL_PREF" + fromOutside},
		"RFC 7606 7.5: a malformed one":        {with("40 05 01 00"), route4 + "; discarded: LOCAL_PREF" + fromOutside},
		"RFC 7606 7.6: ATOMIC_AGGREGATE":       {with("40 06 00"), route4},
		"RFC 7606 7.6: with a value":           {with("40 06 02 0000"), route4 + discarded("ATOMIC_AGGREGATE", "it has 2 bytes")},
		"RFC 7606 7.7: AGGREGATOR":             {with("c0 07 08 00000001 c0000201"), route4},
		"RFC 7606 7.7: of two octets":          {with("c0 07 06 0001 c0000201"), route4 + discarded("AGGREGATOR", "it has 6 bytes")},
		"RFC 7607 2: AS 0 has aggregated":      {with("c0 07 08 00000000 c0000201"), route4 + discarded("AGGREGATOR", "it names the reserved AS 0")},
		"RFC 7606 7.8: no community":           {with("c0 08 00"), malformed4("COMMUNITIES", "it has 0 bytes")},
		"RFC 7606 7.8: half a community":       {with("c0 08 02 0001"), malformed4("COMMUNITIES", "it has 2 bytes")},
		"RFC 7606 7.9: an external one":        {with("80 09 04 c0000209"), route4 + "; discarded: ORIGINATOR_ID" + fromOutside},
		"RFC 7606 7.10: an external one":       {with("80 0a 01 00"), route4 + "; discarded: CLUSTER_LIST" + fromOutside},
		"RFC 7606 7.14: a wrong length":        {with("c0 10 04 00000000"), malformed4("EXTENDED_COMMUNITIES", "it has 4 bytes")},
		"RFC 7606 7.14: an unknown type":       {with("c0 10 08 06ff000000000000"), route4},
		"RFC 7606 7.15: a wrong length":        {with("c0 19 10" + allZeros), malformed4("IPV6_EXTENDED_COMMUNITIES", "it has 16 bytes")},
		"RFC 7606 7.15: an unknown type":       {with("c0 19 14 ffff0000" + allZeros), route4},
		"RFC 8092 6: a wrong length":           {with("c0 20 04 00000000"), malformed4("LARGE_COMMUNITY", "it has 4 bytes")},
		"RFC 8326 4: graceful shutdown":        {with("c0 08 08 00010001 ffff0000"), "198.51.100.0/24 via 192.0.2.1 pref 0 path 1"},

		"unused: a malformed prefix SID":     {with("c0 28 04 05 00ff 00"), route4},
		"unused: a prefix SID as well-known": {with("40 28 00"), route4 + discarded("PREFIX_SID", "it has the flags 0x40")},
		"unused: a malformed tunnel":         {with("c0 17 05 0008 00ff 01"), route4},
		"unused: a malformed PMSI tunnel":    {with("c0 16 01 00"), route4},
		"unused: a malformed AIGP":           {with("80 1a 03 01 0000"), route4},
		"unused: malformed link state":       {with("80 1d 03 0400 ff"), route4},
		"unused: a malformed ATTR_SET":       {with("c0 80 01 00"), route4},
	}.check(t, local, external)
}

func TestUpdateFromAnInternalPeer(t *testing.T) {
	const route = "198.51.100.0/24 via 192.0.2.1 pref 7 path 1"
	with := func(attribute string) string { return announce(mandatory + localPref + attribute) }
	updateCases{
		"RFC 4271 5.1.5: LOCAL_PREF counts": {with(""), route},
		"RFC 4271 5.1.5: it is missing":     {announce(mandatory), withdrawn4 + "; malformed: LOCAL_PREF is missing"},
		"RFC 4760 3: it is missing":         {announceMP(reach6), withdrawn6 + "; malformed: LOCAL_PREF is missing"},
		"RFC 7606 7.5: it is short":         {announce(mandatory + "40 05 02 0007"), malformed4("LOCAL_PREF", "it has 2 bytes")},
		"RFC 4456 8: reflected":             {with("80 09 04 c0000205 80 0a 04 c0000201"), route},
		"RFC 4456 8: reflected back":        {with("80 09 04 c0000209"), withdrawn4},
		"RFC 7606 7.9: a wrong length":      {with("80 09 02 0000"), malformed4("ORIGINATOR_ID", "it has 2 bytes")},
		"RFC 7606 7.10: an empty list":      {with("80 0a 00"), malformed4("CLUSTER_LIST", "it has 0 bytes")},
		"RFC 8326 4: graceful shutdown":     {with("c0 08 04 ffff0000"), "198.51.100.0/24 via 192.0.2.1 pref 0 path 1"},
		"RFC 5065 4: a loop through our member AS": {
			announce(origin + pathOf("03 02 00000002 0000fde7") + via + localPref), withdrawn4,
		},
		"RFC 5065 5.3: a confederation adds no length": {
			announce(origin + pathOf("03 02 00000002 00000003 02 01 00000001") + via + localPref), route,
		},
	}.check(t, local, internal)
}

func TestUpdateFromAPeerWithTwoOctets(t *testing.T) {
	const (
		route   = "198.51.100.0/24 via 192.0.2.1 pref 100 path 2"
		ownPath = "c0 11 06 02 01 fa56ea00"
	)
	large := local
	large.AS = 4200000000
	with := func(attribute string) string { return announce(origin + shortPath + via + attribute) }
	updateCases{
		"RFC 6793 4.2.3: another AS": {with("c0 11 06 02 01 fa56ea01"), route},
		"RFC 6793 4.2.3: a loop":     {with(ownPath), withdrawn4},
		"RFC 6793 4.2.3: AS4_PATH is too long": {
			with("c0 11 0e 02 03 00000001 00000002 fa56ea00"), route,
		},
		"RFC 6793 4.2.3: an old speaker has aggregated": {
			with(ownPath + "c0 07 06 0001 c0000201 c0 12 08 fa56ea01 c0000201"), route,
		},
		"RFC 6793 4.2.3: a new speaker has aggregated": {
			with(ownPath + "c0 07 06 5ba0 c0000201 c0 12 08 fa56ea01 c0000201"), withdrawn4,
		},
		// Read with four octets, this is one segment of two numbers.
		"RFC 6793 4.2: a path that can be read both ways": {
			announce(origin + pathOf("02 02 0001 0002 02 01 0003") + via), "198.51.100.0/24 via 192.0.2.1 pref 100 path 3",
		},
		"RFC 6793 6: a confederation is passed over": {
			with("c0 11 0c 03 01 fa56ea00 02 01 fa56ea01"), route + "; discarded: AS4_PATH has a segment of a confederation",
		},
		"RFC 6793 6: a malformed AS4_PATH":       {with("c0 11 04 02 01 fa56"), route + discarded("AS4_PATH", "a segment is cut short")},
		"RFC 6793 6: an empty AS4_PATH":          {with("c0 11 00"), route + discarded("AS4_PATH", "it has 0 bytes")},
		"RFC 6793 6: a malformed AS4_AGGREGATOR": {with("c0 12 02 0000"), route + discarded("AS4_AGGREGATOR", "it has 2 bytes")},
		"RFC 7606 7.7: AGGREGATOR of four octets": {
			with("c0 07 08 00000001 c0000201"), route + discarded("AGGREGATOR", "it has 8 bytes"),
		},
	}.check(t, large, twoOctets)
}

func TestUpdateNextHops(t *testing.T) {
	via4 := func(addr string) string { return announce(origin + path + "40 03 04" + addr) }
	mp4 := func(nextHop string) string { return announceMP(reach(ipv4Family, nextHop, prefix4)) }
	mp6 := func(nextHop string) string { return announceMP(reach(ipv6Family, nextHop, prefix6)) }
	route4Via := func(hop string) string { return "198.51.100.0/24 via " + hop + " pref 100 path 1" }
	route6Via := func(hop string) string { return "2001:db8::/32 via " + hop + " pref 100 path 1" }
	const (
		invalid   = "; malformed: NEXT_HOP has the invalid next hop "
		invalidMP = "; malformed: MP_REACH_NLRI has the invalid next hop "
	)
	updateCases{
		"RFC 4271 6.3: 0.0.0.0":   {via4("00000000"), withdrawn4 + invalid + "0.0.0.0"},
		"RFC 4271 6.3: 0.1.2.3":   {via4("00010203"), withdrawn4 + invalid + "0.1.2.3"},
		"RFC 4271 6.3: loopback":  {via4("7f000001"), withdrawn4 + invalid + "127.0.0.1"},
		"RFC 4271 6.3: multicast": {via4("e0000005"), withdrawn4 + invalid + "224.0.0.5"},
		"RFC 4271 6.3: broadcast": {via4("ffffffff"), withdrawn4 + invalid + "255.255.255.255"},
		"as FRR: class E":         {via4("f0000001"), route4Via("240.0.0.1")},
		"as FRR: IPv4 link-local": {via4("a9fe0001"), route4Via("169.254.0.1")},

		"RFC 4760 3: NEXT_HOP 0.0.0.0 is ignored":     {announceMP(viaZero + reach6), route6},
		"RFC 4760 3: also beside IPv4":                {announceMP(reach(ipv4Family, global, prefix4) + viaZero), route4Via("2001:db8:1::1")},
		"RFC 4760 3: a malformed NEXT_HOP is ignored": {announceMP("80 03 01 00" + reach6), route6},
		"RFC 4760 3: a bad NEXT_HOP costs its own routes": {
			announce(origin + path + viaZero + reach6), withdrawn4 + "; " + route6 + invalid + "0.0.0.0",
		},
		"RFC 4760 3: a bad MP next hop costs its own routes": {
			announce(mandatory + reach(ipv6Family, allZeros, prefix6)), withdrawn6 + "; " + route4 + invalidMP + "::",
		},
		"RFC 7606 7.3: a malformed NEXT_HOP in use costs all": {
			announce(origin + path + "40 03 00" + reach6),
			withdrawn4 + "; " + withdrawn6 + "; malformed: NEXT_HOP is malformed: it has 0 bytes",
		},
		"RFC 4760 3: the reserved byte":   {announceMP("80 0e" + sized(1, ipv6Family, "10", global, "ff", prefix6)), route6},
		"RFC 4760 3: no ORIGIN":           {updateOf(reach6+path, ""), withdrawn6 + "; malformed: ORIGIN is missing"},
		"RFC 4760 3: no AS_PATH":          {updateOf(reach6+origin, ""), withdrawn6 + "; malformed: AS_PATH is missing"},
		"RFC 4760 3: IPv4 via IPv4":       {mp4("c0000201"), route4},
		"RFC 4760 3: IPv4 via 0.0.0.0":    {mp4("00000000"), withdrawn4 + invalidMP + "0.0.0.0"},
		"RFC 4760 4: a withdrawal, alone": {updateOf(unreach(ipv6Family, prefix6), ""), withdrawn6},
		"RFC 4760 5: trailing bits":       {updateOf(unreach(ipv6Family, "1d 20010dbf"), ""), "withdraw 2001:db8::/29"},

		"RFC 2545 3: global":                   {mp6(global), route6},
		"RFC 2545 3: global and link-local":    {mp6(global + linkLocal), route6Via("2001:db8:1::1 and fe80::1")},
		"RFC 2545 3: the second is global too": {mp6(global + global), route6},
		"only link-local":                      {mp6(linkLocal), route6Via("fe80::1")},
		"link-local twice":                     {mp6(linkLocal + linkLocal), route6Via("fe80::1 and fe80::1")},
		":: and link-local":                    {mp6(allZeros + linkLocal), route6Via("fe80::1 and fe80::1")},
		":: twice":                             {mp6(allZeros + allZeros), withdrawn6 + invalidMP + "::"},
		"loopback":                             {mp6(allZeros[2:] + "01"), withdrawn6 + invalidMP + "::1"},
		"multicast":                            {mp6("ff02" + linkLocal[4:]), withdrawn6 + invalidMP + "ff02::1"},
		"IPv6 via mapped":                      {mp6(mapped), route6Via("192.0.2.1")},
		"IPv6 via mapped and link-local":       {mp6(mapped + linkLocal), route6Via("fe80::1 and fe80::1")},

		"RFC 8950 3: 16 bytes":          {mp4(global), route4Via("2001:db8:1::1")},
		"RFC 8950 3: 32 bytes":          {mp4(global + linkLocal), route4Via("2001:db8:1::1 and fe80::1")},
		"RFC 8950 3: :: and link-local": {mp4(allZeros + linkLocal), route4Via("fe80::1 and fe80::1")},
		"RFC 8950 8: mapped":            {mp4(mapped), route4},
	}.check(t, local, external)
}

// The notification quotes the attribute.
func TestRFC4760Section7AnIncorrectAttributeEndsTheSession(t *testing.T) {
	for name, attribute := range map[string]string{
		"RFC 7606 5.3: a prefix too long":           reach(ipv6Family, global, "81"+global+"00"),
		"RFC 7606 5.3: an IPv4 prefix too long":     reach(ipv4Family, global, "21 c633640000"),
		"RFC 7606 5.3: a prefix cut short":          reach(ipv6Family, global, "20 2001"),
		"RFC 7606 5.3: a withdrawn one cut short":   unreach(ipv6Family, "20 2001"),
		"RFC 7606 5.3: wrong flags":                 "d0" + reach6[2:],
		"RFC 7606 5.3: wrong flags on an end":       "c0 0f 03" + ipv6Family,
		"RFC 7606 5.3: a short MP_REACH_NLRI":       "80 0e 04 0002 01 00",
		"RFC 7606 5.3: half a family":               "80 0e 02 0002",
		"RFC 7606 5.3: a short MP_UNREACH_NLRI":     "80 0f 02 0002",
		"RFC 7606 7.11: no next hop":                reach(ipv6Family, "", prefix6),
		"RFC 7606 7.11: an IPv4 next hop for IPv6":  reach(ipv6Family, "c0000201", prefix6),
		"RFC 7606 7.11: a next hop with an RD":      reach(ipv4Family, "0000000000000000"+global, prefix4),
		"RFC 7606 7.11: the next hop past the end":  "80 0e 05 0002 01 10 00",
		"RFC 7606 7.11: nothing after the next hop": "80 0e 14 0002 01 10" + global,
	} {
		if got := outcome(local, external, updateOf(attribute, "")); got != notify("3/9", attribute) {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestRFC4760Section8FamiliesNotNegotiated(t *testing.T) {
	const ignored = "discarded: the prefixes are of a family that the session does not carry"
	onlyIPv6 := external
	onlyIPv6.Accepts.V4 = false
	updateCases{
		"IPv4 beside IPv6":  {announce(mandatory + reach6), route6 + "; " + ignored},
		"IPv4, as MP":       {announceMP(reach(ipv4Family, global, prefix4)), ignored},
		"the end of IPv4":   {updateOf("", ""), "nothing"},
		"EVPN":              {announceMP(reach("0019 46", "c0000201", "ff ff")), ignored},
		"withdrawn in EVPN": {updateOf(unreach("0019 46", "ff ff"), ""), ignored},
	}.check(t, local, onlyIPv6)
}

func TestRFC7606Section6AFaultyUpdateIsKeptForTheLog(t *testing.T) {
	faulty := announce(path + via)
	c := established(local, external, tapeOf(faulty, strings.Repeat(announce(mandatory), 1000)))
	first, err := c.Receive()
	for range 1000 {
		if m, _ := c.Receive(); m.Faulty != nil {
			t.Fatalf("a sound message is kept: %x", m.Faulty)
		}
	}
	if err != nil || !bytes.Equal(first.Faulty, unhex(faulty)) {
		t.Errorf("got %x and %v, want %s", first.Faulty, err, faulty)
	}
}

// GoBGP encodes random routes, and the same ones come out.
func TestUpdatesThatGoBGPEncodes(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		family := Families[random.IntN(2)]
		route := Route{NextHop: netip.MustParseAddr("2001:db8::1"), LocalPref: random.Uint32(), ASPathLength: 1 + random.IntN(100)}
		if family.Is4() && random.IntN(2) == 0 {
			route.NextHop = netip.MustParseAddr("192.0.2.1")
		}

		var prefixes []netip.Prefix
		var want Message
		for range 1 + random.IntN(100) {
			raw := make([]byte, family.BitLen()/8)
			for i := range raw {
				raw[i] = byte(random.UintN(224)) // No multicast.
			}
			addr, _ := netip.AddrFromSlice(raw)
			route.Prefix = netip.PrefixFrom(addr, random.IntN(addr.BitLen()+1)).Masked()
			prefixes = append(prefixes, route.Prefix)
			want.Routes = append(want.Routes, route)
		}
		var numbers []uint32
		for range route.ASPathLength {
			numbers = append(numbers, 65000+random.Uint32N(1<<31))
		}

		encoded, err := announcement(prefixes, route.NextHop, []wire.PathAttributeInterface{
			wire.NewPathAttributeOrigin(0),
			wire.NewPathAttributeAsPath([]wire.AsPathParamInterface{wire.NewAs4PathParam(wire.BGP_ASPATH_ATTR_TYPE_SEQ, numbers)}),
			wire.NewPathAttributeLocalPref(route.LocalPref),
		}).Serialize()
		if err != nil {
			t.Fatal(err)
		}
		if got := outcome(local, internal, hex.EncodeToString(encoded)); got != describe(want) {
			t.Fatalf("seed %d:\n got %s\nwant %s", seed, got, describe(want))
		}
	}
}

// A full table must not cost an allocation for each route.
func TestAnUpdateAllocatesOnlyItsResult(t *testing.T) {
	encoded := unhex(announce(mandatory + reach(ipv6Family, global, strings.Repeat(prefix6, 500))))
	conn := tapeOf()
	c := established(local, external, conn)
	allocations := testing.AllocsPerRun(10, func() {
		conn.in.Write(encoded)
		if m, err := c.Receive(); err != nil || len(m.Routes) != 501 {
			t.Fatalf("got %d routes and %v", len(m.Routes), err)
		}
	})
	if allocations > 5 {
		t.Errorf("one UPDATE takes %.0f allocations", allocations)
	}
}

// Whatever a peer sends ends at most its session, and no invalid route comes through.
func FuzzReceive(f *testing.F) {
	for kind, seed := range []string{
		announce(mandatory + reach6 + unreach(ipv6Family, "00") + "c0 08 04 ffff0000"),
		announce(mandatory + localPref + "80 09 04 c0000205"),
		announce(origin + shortPath + via + "c0 11 06 02 01 fa56ea00 c0 07 06 5ba0 c0000201"),
		announceMP(reach(ipv4Family, allZeros+linkLocal, prefix4)),
		message(wire.BGP_MSG_NOTIFICATION, "0609 0602 01 41"),
		message(wire.BGP_MSG_ROUTE_REFRESH, "0001 00 01"),
	} {
		m := rawMessage(unhex(seed))
		f.Add(uint8(kind), m.messageType(), m.body())
	}
	peers := []Peer{external, internal, twoOctets}
	f.Fuzz(func(t *testing.T, kind, messageType uint8, body []byte) {
		body = body[:min(len(body), wire.BGP_MAX_MESSAGE_LENGTH)]
		conn := tapeOf(message(int(messageType), hex.EncodeToString(body)))
		m, err := established(local, peers[int(kind)%len(peers)], conn).Receive()
		if err != nil {
			if _, notified := errors.AsType[*Notification](err); !notified || printable.Escape(err.Error()) != err.Error() {
				t.Errorf("the session ends with %q", err)
			}
			return
		}
		for _, r := range m.Routes {
			badNextHop := !r.NextHop.IsValid() || r.NextHop.IsUnspecified() || r.NextHop.IsMulticast()
			if !r.Prefix.IsValid() || r.Prefix != r.Prefix.Masked() || badNextHop {
				t.Errorf("the route %+v came through", r)
			}
		}
		if m.EndOfRIB.IsValid() && len(m.Routes)+len(m.Withdrawn) > 0 {
			t.Errorf("an end-of-RIB marker has prefixes: %+v", m)
		}
	})
}
