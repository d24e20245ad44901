//go:build lab && full

package e2e

import (
	"flag"
	"regexp"
	"slices"
	"testing"

	"ovn-bgp-agent/test/lab"
)

var chosenBreakages = flag.String("breakages", "", "a regular expression for the names of the breakages to try")

// sufferChosen tries at most so many of the breakages that the flag chooses, in the order of the seed.
func (s *brokenSite) sufferChosen(limit int) {
	chosen := regexp.MustCompile(*chosenBreakages)
	list := s.suitable(breakages(), seededRandom(s.t))
	list = slices.DeleteFunc(list, func(b breakage) bool { return !chosen.MatchString(b.name) })
	for _, b := range list[:min(limit, len(list))] {
		s.suffer(b)
	}
}

func TestEveryBreakage(t *testing.T) {
	t.Parallel()
	for _, driver := range []string{lab.DriverNB, lab.DriverSB} {
		for speaker, frr := range map[string]bool{"embedded": false, "frr": true} {
			t.Run(driver+"/"+speaker, func(t *testing.T) {
				t.Parallel()
				newBrokenSite(t, driver, frr).sufferChosen(len(breakages()))
			})
		}
	}
}

// TestGuestBreakages has FRR with a real VRF, and the kernel's datapath. The guest is too slow for the whole list.
func TestGuestBreakages(t *testing.T) {
	for _, driver := range []string{lab.DriverNB, lab.DriverSB} {
		t.Run(driver, func(t *testing.T) { newBrokenSite(t, driver, true).sufferChosen(6) })
	}
}
