package wholepath

import (
	"fmt"
	"slices"

	"ovn-bgp-agent/bench/report"
)

// A figure is the cost of one unit of a load, such as a frame.
type figure struct {
	Arm   string  `json:"arm"`
	Scene scene   `json:"case"`
	Load  string  `json:"load"`
	Cost  float64 `json:"cost"`
}

type results struct {
	// Timed is set if the costs are nanoseconds, and not instructions.
	Timed   bool     `json:"timed"`
	Figures []figure `json:"figures"`
	// Maps has the bytes of all eBPF maps under each arm.
	Maps map[string]uint64 `json:"maps"`
}

// cost returns a figure, or zero if it was not measured. The floor skips OVN, so its one
// figure serves all scenes.
func (r results) cost(arm string, sc scene, load string) float64 {
	for _, f := range r.Figures {
		if f.Arm == arm && f.Load == load && (f.Scene == sc || arm == floor) {
			return f.Cost
		}
	}
	return 0
}

var ratios = []struct{ title, over, under string }{
	{"Fast path ÷ cache", fast, cache},
	{"Classic, 10 ÷ cache", classic10, cache},
	{"Uplink in OVS ÷ cache", insideOVS, cache},
	{"Cache ÷ floor", cache, floor},
	{"Fast path ÷ its floor", fast, fastFloor},
}

func (r results) tables() (tables []report.Table) {
	unit := "instructions"
	if r.Timed {
		unit = "ns"
	}
	for _, sc := range []scene{noGroup, group, floating} {
		var titles []string
		for _, f := range r.Figures {
			if f.Scene == sc && !slices.Contains(titles, f.Load) {
				titles = append(titles, f.Load)
			}
		}
		table := report.Table{Title: fmt.Sprintf("%s, in %s", sc, unit), Header: []string{"Load"}, Labels: 1}
		for _, title := range titles {
			table.Add(title)
		}
		// A column without a figure is left out.
		column := func(header string, cell func(load string) string) {
			if slices.ContainsFunc(titles, func(load string) bool { return cell(load) != "" }) {
				table.Header = append(table.Header, header)
				for i, load := range titles {
					table.Rows[i] = append(table.Rows[i], cell(load))
				}
			}
		}
		for _, a := range arms {
			column(a.title, func(load string) string {
				if cost := r.cost(a.name, sc, load); cost > 0 {
					return report.Figure(cost)
				}
				return ""
			})
		}
		for _, ratio := range ratios {
			column(ratio.title, func(load string) string {
				if over, under := r.cost(ratio.over, sc, load), r.cost(ratio.under, sc, load); over > 0 && under > 0 {
					return fmt.Sprintf("%.2f", over/under)
				}
				return ""
			})
		}
		if len(titles) > 0 {
			tables = append(tables, table)
		}
	}
	memory := report.Table{Title: "All eBPF maps", Header: []string{"Arm", "MiB"}, Labels: 1}
	for _, a := range arms {
		if bytes, measured := r.Maps[a.name]; measured && a.manyFlows {
			memory.Add(a.title, report.Figure(float64(bytes)/(1<<20)))
		}
	}
	if len(memory.Rows) > 0 {
		tables = append(tables, memory)
	}
	return tables
}
