package main

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
)

// tenantText has a line break, a tab, an escape sequence, a C1 control and an invisible
// character from beyond the 16-bit range.
const tenantText = "a\nb\tc\x1b[2J\u009b\U000e0041<é>"

func TestTextOutputEscapesTenantsText(t *testing.T) {
	const escaped = `a\nb\tc\x1b[2J\u009b\U000e0041<é>`
	s := status.Status{
		NotReady: []string{tenantText},
		Exposed:  []status.Exposed{{Row: tenantText, Neutron: status.Resource{ID: tenantText, Name: tenantText}}},
		Refused:  []status.Refused{{Row: tenantText}},
		Faults:   []state.Fault{{Object: tenantText, Cause: tenantText}},
	}
	var out strings.Builder
	if err := printStatus(&out, s, true); err != nil {
		t.Fatal(err)
	}
	if got := strings.Count(out.String(), escaped); got != 7 {
		t.Errorf("the escaped text appears %d times, want 7:\n%q", got, out.String())
	}
}

func TestJSONOutputEscapesTenantsText(t *testing.T) {
	x := explanation{resource: &status.ResourceExplanation{Resource: status.Resource{Name: tenantText}}}
	var out strings.Builder
	if err := printJSON(&out, x); err != nil {
		t.Fatal(err)
	}
	if want := `"name": "a\nb\tc\u001b[2J\u009b\udb40\udc41<é>"`; !strings.Contains(out.String(), want) {
		t.Errorf("the output %q lacks %s", out.String(), want)
	}
	var decoded status.Resource
	if err := json.Unmarshal([]byte(out.String()), &decoded); err != nil || decoded.Name != tenantText {
		t.Errorf("the name decodes to %q, %v", decoded.Name, err)
	}
}

func TestAShortListHidesNoProblem(t *testing.T) {
	var s status.Status
	for i := range shortListLength + 5 {
		prefix := netip.MustParsePrefix(fmt.Sprintf("192.0.2.%d/32", i))
		s.Exposed = append(s.Exposed, status.Exposed{Prefix: prefix, Stage: status.Announced})
	}
	s.Exposed[len(s.Exposed)-1].Stage = status.Held

	for all, wantListed := range map[bool]int{false: shortListLength + 1, true: len(s.Exposed)} {
		var out strings.Builder
		if err := printStatus(&out, s, all); err != nil {
			t.Fatal(err)
		}
		text := out.String()
		listsHeld := strings.Contains(text, "192.0.2.24/32")
		mentionsRest := strings.Contains(text, "4 more are alike")
		if strings.Count(text, "/32") != wantListed || !listsHeld || mentionsRest == all {
			t.Errorf("with --all %v, want %d prefixes with the held one:\n%s", all, wantListed, text)
		}
	}
}
