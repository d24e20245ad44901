//go:build lab && full

package wholepath

import (
	"strings"
	"testing"

	"ovn-bgp-agent/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m, lab.WithAgent()) }

// The run itself finds out whether frames arrive, and whether they cross OVS as their arm says.
func TestGuestEveryPathHitsByDefault(t *testing.T) {
	o, err := parseOptions(strings.Fields("--timed --arms=default --measure=established --sets=3"))
	if err != nil {
		t.Fatal(err)
	}
	r := carryOut(t, o.plan)
	for _, problem := range r.Problems {
		t.Error(problem)
	}
	for _, p := range paths {
		if r.sample(byDefault, p.name, established4).Cost == 0 {
			t.Errorf("%s was not measured", p.title)
		}
	}
}
