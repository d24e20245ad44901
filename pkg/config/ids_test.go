package config

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

const (
	someUUID    = "0b8f3c52-6f0e-4d1a-9d35-7c1e2a4b9f60"
	someProject = "0b8f3c526f0e4d1a9d357c1e2a4b9f60"
)

// idOptions maps the start of each option's line to the entry that someUUID makes there.
var idOptions = map[string]NamedID{
	"address_scopes":       {"address_scopes", IDScope, someUUID},
	"allow_networks":       {"allow_networks", IDNetwork, someUUID},
	"deny_networks":        {"deny_networks", IDNetwork, someUUID},
	"allow_projects":       {"allow_projects", IDProject, someProject},
	"deny_projects":        {"deny_projects", IDProject, someProject},
	"[routes:a]\nnetworks": {"[routes:a] networks", IDNetwork, someUUID},
}

func TestEachOptionTakesEverySpellingOfAnID(t *testing.T) {
	spellings := []string{someUUID, someProject, strings.ToUpper(someUUID), "{" + someUUID + "}", "urn:uuid:" + someUUID}
	for option, want := range idOptions {
		cfg, warnings, err := loadText("[DEFAULT]\n" + option + " = " + strings.Join(spellings, ", "))
		if got := cfg.NamedIDs(); err != nil || len(warnings) > 0 || !slices.Equal(got, []NamedID{want}) {
			t.Errorf("%s gives %v, the warnings %v and the error %v; want %v", option, got, warnings, err, want)
		}
	}
}

func TestEachOptionRefusesWhatCannotBeAnID(t *testing.T) {
	for option, entry := range idOptions {
		line := 2 + strings.Count(option, "\n")
		for value, cause := range map[string]string{
			"demo":                     `"demo" is not the ID of…` + string(entry.Kind) + "…openstack",
			someUUID[1:]:               "is not the ID of",
			someUUID + " " + someUUID:  "separate IDs by commas",
			someUUID + ",," + someUUID: "separate IDs by commas",
		} {
			_, _, err := loadText("[DEFAULT]\n" + option + " = " + value)
			expectLines(t, []string{fmt.Sprint(err)}, []string{fmt.Sprintf("f:%d: …%s: …%s", line, entry.Option, cause)})
		}
	}
}

func TestPhysnetsAreListedWithTheirOptions(t *testing.T) {
	cfg, _, err := loadText("[DEFAULT]\nallow_physnets = a, b\ndeny_physnets = c")
	want := []NamedPhysnet{{"allow_physnets", "a"}, {"allow_physnets", "b"}, {"deny_physnets", "c"}}
	if got := cfg.NamedPhysnets(); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v and the error %v, want %v", got, err, want)
	}
}
