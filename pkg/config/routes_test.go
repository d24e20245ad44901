package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ovn-bgp-agent/dataplane/state"
)

func TestRouteRulesCombine(t *testing.T) {
	const named, other = "0b7e3a52-6f1c-4d89-a2b4-5c8e9d0f1a23", "11111111-2222-3333-4444-555555555555"
	cfg, warnings, err := loadText(`
[routes:a-both]
kinds = tenant
networks = neutron-` + strings.ToUpper(named) + `
med = 4
[routes:b-network]
networks = ` + named + `
med = 3
large_communities = 1:2:3
[routes:c-kind]
kinds = tenant, floating
med = 2
local_preference = 50
communities = no-export, 0:1
[routes:d-kind]
kinds = floating
local_preference = 60
[routes:e-all]
med = 1
communities = 0:1, 0:2
`)
	if err != nil {
		t.Fatal(err)
	}
	expectLines(t, warningLines(warnings), []string{"[routes:c-kind] communities: …FRR obeys no-export"})
	all, withNoExport, large := []uint32{1, 2}, []uint32{1, 2, 0xffffff01}, [][3]uint32{{1, 2, 3}}
	for _, tt := range []struct {
		kind    RouteKind
		network string
		want    state.Attributes
	}{
		{RouteProvider, other, state.Attributes{MED: 1, Communities: all}},
		{RouteGateway, named, state.Attributes{MED: 3, Communities: all, LargeCommunities: large}},
		{RouteTenant, other, state.Attributes{MED: 2, Communities: withNoExport, LocalPreference: new(uint32(50))}},
		{RouteFloating, named, state.Attributes{MED: 3, Communities: withNoExport, LargeCommunities: large, LocalPreference: new(uint32(60))}},
		{RouteTenant, named, state.Attributes{MED: 4, Communities: withNoExport, LargeCommunities: large, LocalPreference: new(uint32(50))}},
	} {
		if diff := cmp.Diff(tt.want, cfg.BGP.RouteAttributes(tt.kind, tt.network)); diff != "" {
			t.Errorf("a %s route of %s (-want +got):\n%s", tt.kind, tt.network, diff)
		}
	}
}

func TestFaultsOfRouteRules(t *testing.T) {
	list := func(format string, from, count int) string {
		var items []string
		for i := range count {
			items = append(items, fmt.Sprintf(format, from+i))
		}
		return strings.Join(items, ",")
	}
	for file, want := range map[string]string{
		"kind = tenant":           "f:2: [routes:a] kind: unknown option; did you mean kinds?",
		"prepend = 2":             "f:2: [routes:a] prepend: unknown option; use ",
		"kinds = tenants":         "f:2: [routes:a] kinds: …tenant",
		"networks = public":       `f:2: [routes:a] networks: …"public" is not the ID of a network`,
		"communities = 65536:1":   "f:2: …not a community",
		"large_communities = 1:2": "f:2: …not a large community",
		"local_preference = 0":    "f:2: …between 1 and 4294967295",
		"med = 1000000001":        "f:2: …between 1 and 1000000000",
		"[routes:a b]":            "f:2: [routes:a b]: a name is",
		"networks = " + list("%032d", 0, maxRuleNetworks+1):                                            "f:1: …more than 1000 networks",
		"communities = " + list("1:%d", 0, 60) + "\n[routes:b]\ncommunities = " + list("1:%d", 60, 60): "f:3: …more than 100 communities",
	} {
		_, _, err := loadText("[routes:a]\n" + file)
		expectLines(t, errorLines(err), []string{want})
	}
}
