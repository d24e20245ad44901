package config

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode"

	"ovn-bgp-agent/dataplane/state"
)

// Admission is the operator's choice of what is exposed.
type Admission struct {
	// A prefix must match each list of Allow that is not empty, and none of Deny.
	Allow, Deny Lists
	// MaxPrefixes and MaxPerProject limit what is announced. Zero is no limit.
	MaxPrefixes, MaxPerProject int
}

// Lists select prefixes.
type Lists struct {
	Prefixes []PrefixRange
	// Networks and Projects hold IDs in lower case, the former with dashes and the latter without.
	Networks, Projects []string
	Physnets           []state.Physnet
}

// listOptions declares the four lists whose names start with a word.
func listOptions(word string, at func(*draft) *Lists) []option {
	return []option{
		field(global(word+"_prefixes"), "", listOf(parsePrefixRange), func(d *draft) *[]PrefixRange { return &at(d).Prefixes }),
		field(global(word+"_networks"), "", listOf(parseNetworkID), func(d *draft) *[]string { return &at(d).Networks }),
		field(global(word+"_projects"), "", listOf(parseProjectID), func(d *draft) *[]string { return &at(d).Projects }),
		field(global(word+"_physnets"), "", listOf(parseWord[state.Physnet]), func(d *draft) *[]state.Physnet { return &at(d).Physnets }),
	}
}

func admissionOptions() []option {
	limit := func(s string) (int, error) {
		n, err := integer(0, math.MaxInt32)(s)
		return int(n), err
	}
	return slices.Concat(
		listOptions("allow", func(d *draft) *Lists { return &d.Admission.Allow }),
		listOptions("deny", func(d *draft) *Lists { return &d.Admission.Deny }),
		[]option{
			field(global("max_prefixes"), "0", limit, func(d *draft) *int { return &d.Admission.MaxPrefixes }),
			field(global("max_prefixes_per_project"), "0", limit, func(d *draft) *int { return &d.Admission.MaxPerProject }),
		})
}

func parseWord[T ~string](s string) (T, error) {
	if s == "" || strings.ContainsFunc(s, unicode.IsSpace) || strings.ContainsAny(s, `[]"';:`) {
		return "", fmt.Errorf("%.80q is not one name; separate them by commas, with no brackets or quotes", s)
	}
	return T(s), nil
}

// checkAdmission finds the entries that can never match.
func (l *loader) checkAdmission(c *Config) {
	for i, lists := range []Lists{c.Admission.Allow, c.Admission.Deny} {
		word := []string{"allow", "deny"}[i]
		if k := global(word + "_physnets"); len(lists.Physnets) > 0 && c.Driver == DriverStretchedL2 {
			l.refuse(k, "%s knows no physical networks; use %s_networks", c.Driver, word)
		}
	}
}
