package recovery

import (
	"fmt"
	"slices"

	"ovn-bgp-agent/bench/report"
	"ovn-bgp-agent/bench/stats"
	"ovn-bgp-agent/test/lab/fabric"
)

// noRecovery stands in place of a time if the site had not recovered at the cutoff.
const noRecovery = -1

// A figure holds the time that one arm took to recover from one event, in each round.
type figure struct {
	Session      string         `json:"session"`
	Arm          fabric.Speaker `json:"arm"`
	Event        string         `json:"event"`
	Milliseconds []float64      `json:"milliseconds"`
}

type results []figure

var armTitles = map[fabric.Speaker]string{fabric.Embedded: "Embedded", fabric.Released: "Released", fabric.FRR: "FRR"}

func (f figure) String() string {
	recovered := slices.DeleteFunc(slices.Clone(f.Milliseconds), func(ms float64) bool { return ms == noRecovery })
	if stuck := len(f.Milliseconds) - len(recovered); stuck > 0 {
		return fmt.Sprintf("stuck in %d of %d", stuck, len(f.Milliseconds))
	}
	return fmt.Sprintf("%s (%s)", report.Figure(stats.Quantile(recovered, 0.5)), report.Figure(slices.Max(recovered)))
}

// tables returns a table for each kind of session.
func (r results) tables() (tables []report.Table) {
	for _, session := range fabric.Sessions {
		own := slices.DeleteFunc(slices.Clone(r), func(f figure) bool { return f.Session != session.String() })
		if len(own) > 0 {
			tables = append(tables, own.table(session))
		}
	}
	return tables
}

func (r results) table(session fabric.Session) report.Table {
	t := report.Table{
		Title:  fmt.Sprintf("Milliseconds to recover, with sessions of the kind %v: the median, and the worst", session),
		Header: []string{"Event"},
		Labels: 1,
	}
	var arms []fabric.Speaker
	for _, f := range r {
		if !slices.Contains(arms, f.Arm) {
			arms = append(arms, f.Arm)
			t.Header = append(t.Header, armTitles[f.Arm])
		}
	}
	for _, s := range scenarios {
		for _, st := range s.steps {
			cells := make([]string, len(arms))
			measured := false
			for _, f := range r {
				if f.Event == st.title {
					cells[slices.Index(arms, f.Arm)], measured = f.String(), true
				}
			}
			if measured {
				t.Add(append([]string{st.title}, cells...)...)
			}
		}
	}
	return t
}
