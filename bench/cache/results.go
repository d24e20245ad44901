package cache

import (
	"fmt"
	"strconv"

	"ovn-bgp-agent/bench/report"
	"ovn-bgp-agent/bench/stats"
)

type results struct {
	Machine report.Machine `json:"machine"`
	Hits    []hitCase      `json:"hits,omitempty"`
	Guard   *guardShares   `json:"guard,omitempty"`
}

// A hitCase holds one sample of each kind for each round.
type hitCase struct {
	Flows int `json:"flows"`
	Cores int `json:"cores"`
	// Nanoseconds is the CPU time for a frame.
	Nanoseconds map[arm][]float64 `json:"ns"`
	// HitShares is the share of the cache's frames that hit.
	HitShares []float64 `json:"hit_shares"`
}

// guardShares holds shares of one core.
type guardShares struct {
	Idle float64 `json:"idle"`
	Busy float64 `json:"busy"`
	// ConnectionsPerSecond is the rate that the generator reached.
	ConnectionsPerSecond float64 `json:"connections_per_second"`
}

func median(samples []float64) float64 { return stats.Quantile(samples, 0.5) }

func (r results) tables() (tables []report.Table) {
	hits := report.Table{
		Title:  "CPU time for a frame, in ns",
		Header: []string{"Flows", "Cores", "Conntrack and NAT", "Flow cache", "Floor", "Hits", "Cache − floor", "Conntrack and NAT ÷ cache"},
	}
	for _, c := range r.Hits {
		ns := c.Nanoseconds
		var aboveFloor []float64
		for round := range ns[cached] {
			aboveFloor = append(aboveFloor, ns[cached][round]-ns[floor][round])
		}
		gain := stats.Summarize(stats.Ratios(ns[slow], ns[cached]))
		hits.Add(report.Count(c.Flows), strconv.Itoa(c.Cores),
			report.Figure(median(ns[slow])), report.Figure(median(ns[cached])), report.Figure(median(ns[floor])),
			fmt.Sprintf("%.1f%%", 100*median(c.HitShares)), report.Figure(median(aboveFloor)),
			fmt.Sprintf("%.2f (%.2f–%.2f)", gain.Median, gain.Q1, gain.Q3))
	}
	if len(hits.Rows) > 0 {
		tables = append(tables, hits)
	}
	if g := r.Guard; g != nil {
		guard := report.Table{Title: "The guard", Header: []string{"New connections a second", "Percent of a core"}}
		guard.Add("0", report.Figure(100*g.Idle))
		guard.Add(report.Figure(g.ConnectionsPerSecond), report.Figure(100*g.Busy))
		tables = append(tables, guard)
	}
	return tables
}
