package result

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"ovn-bgp-agent/bench/report"
	"ovn-bgp-agent/bench/stats"
)

// Text renders the run for a terminal.
func (r Run) Text() string { return r.render("== %s rig ==", report.Table.Text) }

// Markdown renders the run for a page of the manual.
func (r Run) Markdown() string { return r.render("### %s rig", report.Table.Markdown) }

func (r Run) render(heading string, table func(report.Table) string) string {
	var parts []string
	for _, rig := range r.Rigs {
		parts = append(parts, fmt.Sprintf(heading+"\n", rig.Name()), rig.conditions())
		for _, t := range rig.tables() {
			if len(t.Rows) > 0 {
				parts = append(parts, table(t))
			}
		}
	}
	return strings.Join(parts, "\n")
}

func (r Rig) conditions() string {
	text := fmt.Sprintf("%v. Agent %s, rp_filter = %d.\nMeasured %s.\n"+
		"Each figure is the median of %d rounds of %v; brackets hold the quartiles of a ratio.\n",
		r.Machine, r.Agent, r.RPFilter, r.Path(), r.Rounds, r.Slice)
	var sent, delivered int
	for _, cell := range r.Packets {
		for _, series := range cell.Series {
			sent, delivered = sent+series.Sent, delivered+series.Delivered
		}
	}
	if sent > 0 {
		text += fmt.Sprintf("Of %s frames sent, %s were lost.\n", report.Count(sent), report.Count(sent-delivered))
	}
	return text
}

func (r Rig) tables() []report.Table {
	return []report.Table{
		compare("CPU per 64-byte frame, ns", r.Packets, func(p *Packets) []float64 { return p.CPU },
			quotient{Classic, EBPF}, quotient{Bridge, EBPF}, quotient{EBPF, Floor}),
		compare("64-byte frames per second on one core", r.Packets, func(p *Packets) []float64 { return p.PerSecond }),
		compare("TCP throughput on one core, Gbit/s", r.TCP, func(t *Throughput) []float64 { return t.Gbits },
			quotient{EBPF, Classic}),
		r.latencyTable(),
		grid("Run time of the eBPF program, ns", Probes, r.Hook, func(t *RunTime) string { return median(t.Mean) }),
	}
}

func (r Rig) latencyTable() report.Table {
	t := grid("Request and response, p50 / p99, µs", Arms, r.Latency, func(l *Latency) string {
		return report.Figure(l.P50) + " / " + report.Figure(l.P99)
	})
	addRatios(&t, r.Latency, func(l *Latency) []float64 { return l.Medians }, quotient{Classic, EBPF})
	return t
}

// A quotient is a column that divides one arm's figures by another's.
type quotient struct{ above, below Arm }

func compare[V any](title string, cells []Cell[Arm, V], rounds func(*V) []float64, quotients ...quotient) report.Table {
	t := grid(title, Arms, cells, func(v *V) string { return median(rounds(v)) })
	addRatios(&t, cells, rounds, quotients...)
	return t
}

type labelled interface {
	~string
	Label() string
}

// grid has a row for each cell, and a column for each key that was measured.
func grid[K labelled, V any](title string, keys []K, cells []Cell[K, V], figure func(*V) string) report.Table {
	keys = present(keys, cells)
	t := report.Table{Title: title, Header: []string{"Traffic", "Addresses"}, Labels: 1}
	for _, key := range keys {
		t.Header = append(t.Header, key.Label())
	}
	for _, cell := range sorted(cells) {
		row := []string{cell.Traffic(), report.Count(cell.Addresses)}
		for _, key := range keys {
			text := ""
			if series := cell.Series[key]; series != nil {
				text = figure(series)
			}
			row = append(row, text)
		}
		t.Add(row...)
	}
	return t
}

func addRatios[V any](t *report.Table, cells []Cell[Arm, V], rounds func(*V) []float64, quotients ...quotient) {
	for _, q := range quotients {
		if len(present([]Arm{q.above, q.below}, cells)) < 2 {
			continue
		}
		t.Header = append(t.Header, q.above.Label()+" ÷ "+q.below.Label())
		for i, cell := range sorted(cells) {
			text := ""
			if above, below := cell.Series[q.above], cell.Series[q.below]; above != nil && below != nil {
				s := stats.Summarize(stats.Ratios(rounds(above), rounds(below)))
				text = fmt.Sprintf("%s (%s–%s)", report.Figure(s.Median), report.Figure(s.Q1), report.Figure(s.Q3))
			}
			t.Rows[i] = append(t.Rows[i], text)
		}
	}
}

// sorted puts the sizes of one kind of traffic next to each other.
func sorted[K ~string, V any](cells []Cell[K, V]) []Cell[K, V] {
	return slices.SortedFunc(slices.Values(cells), func(a, b Cell[K, V]) int {
		return cmp.Or(
			cmp.Compare(a.Family, b.Family),
			slices.Index(Directions, a.Direction)-slices.Index(Directions, b.Direction),
			a.Addresses-b.Addresses)
	})
}

func median(rounds []float64) string { return report.Figure(stats.Quantile(rounds, 0.5)) }
