package moves

import (
	"fmt"
	"slices"

	"ovn-bgp-agent/bench/report"
	"ovn-bgp-agent/bench/stats"
)

// A figure holds the number of packets that were lost in each round of one move. If the
// address did not answer in a round, that round has noAnswer and is the last.
type figure struct {
	Arm  string `json:"arm"`
	Move string `json:"move"`
	Lost []int  `json:"lost"`
}

type results []figure

func (f figure) String() string {
	if slices.Contains(f.Lost, noAnswer) {
		return "no answer"
	}
	var samples []float64
	for _, n := range f.Lost {
		samples = append(samples, float64(n))
	}
	return fmt.Sprintf("%s (%s–%s)", report.Count(int(stats.Quantile(samples, 0.5))), report.Count(slices.Min(f.Lost)), report.Count(slices.Max(f.Lost)))
}

func (r results) table() report.Table {
	t := report.Table{Title: "Packets lost of one each millisecond: the median, and the range", Header: []string{"Move"}, Labels: 1}
	measured := slices.DeleteFunc(slices.Clone(arms), func(a arm) bool {
		return !slices.ContainsFunc(r, func(f figure) bool { return f.Arm == a.name })
	})
	for _, a := range measured {
		t.Header = append(t.Header, a.title)
	}
	for _, m := range moves {
		row := []string{m.title}
		for _, a := range measured {
			if i := slices.IndexFunc(r, func(f figure) bool { return f.Arm == a.name && f.Move == m.name }); i >= 0 {
				row = append(row, r[i].String())
			}
		}
		if len(row) == len(t.Header) {
			t.Add(row...)
		}
	}
	return t
}
