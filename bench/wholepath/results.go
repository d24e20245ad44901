package wholepath

import (
	"fmt"
	"slices"
	"time"

	"ovn-bgp-agent/bench/report"
)

// A quantity says what a figure is the cost of.
type quantity string

const (
	established4      quantity = "established-ipv4"
	established6      quantity = "established-ipv6"
	crowded           quantity = "1000-addresses"
	connection10      quantity = "connection-of-10"
	connection56      quantity = "connection-of-56"
	missing           quantity = "always-missing"
	learning          quantity = "learning"
	amongMany         quantity = "among-many"
	missingAmongMany  quantity = "missing-among-many"
	learningAmongMany quantity = "learning-among-many"
	bulk              quantity = "bulk-tcp"
	requestResponse   quantity = "request-response"
	// These two are the agent's own work: for a second, and for a connection of 10 frames.
	agentIdle          quantity = "agent-idle"
	agentPerConnection quantity = "agent-per-connection"
)

// concurrentFlows is the number of flows in the load "flows".
const concurrentFlows = 100_000

// sized stands in results.Maps for the default arm with a table for that many flows.
const sized = "sized"

// A figure is the cost of one unit of a load, such as a frame.
type figure struct {
	Arm      string   `json:"arm"`
	Path     string   `json:"path"`
	Quantity quantity `json:"quantity"`
	sample
	// Directions has the samples from the client and from the server, if the figure is their mean.
	Directions []sample `json:"directions,omitempty"`
}

type results struct {
	// Timed is set if the costs are nanoseconds, and not instructions.
	Timed  bool `json:"timed"`
	Virtio bool `json:"virtio"`
	// Lifetime is that of an entry of the flow cache.
	Lifetime time.Duration `json:"lifetime_ns"`
	Figures  []figure      `json:"figures"`
	// Maps has the bytes of all eBPF maps under each arm of the agent.
	Maps map[string]uint64 `json:"maps"`
	// Problems lists the measurements that failed, or whose frames took another way than intended.
	Problems []string `json:"problems,omitempty"`
}

// sample returns a figure, which is zero if it was not measured.
func (r results) sample(arm, path string, q quantity) sample {
	for _, f := range r.Figures {
		if f.Arm == arm && f.Path == path && f.Quantity == q {
			return f.sample
		}
	}
	return sample{}
}

// A column has a cell for each path. The cell is empty if a figure that it needs was not measured.
type column struct {
	header string
	cell   func(path string) string
}

// A value is a cost for each path, or zero.
type value func(path string) float64

func (r results) cost(arm string, q quantity) value {
	return func(path string) float64 { return r.sample(arm, path, q).Cost }
}

// renewing returns the mean cost of a frame in the default arm, for flows that send so many frames in a second.
// In each lifetime of an entry, one frame finds it expired and renews it. The others hit.
func (r results) renewing(hit, renewed quantity, perSecond float64) value {
	return func(path string) float64 {
		cost := func(q quantity) float64 { return r.sample(byDefault, path, q).Cost }
		if cost(hit) == 0 || cost(renewed) == 0 {
			return 0
		}
		return cost(hit) + (cost(renewed)-cost(hit))/(perSecond*r.Lifetime.Seconds())
	}
}

func thousands(header string, v value) column {
	return column{header, func(path string) string {
		if v(path) == 0 {
			return ""
		}
		return report.Figure(v(path) / 1000)
	}}
}

func ratio(header string, over, under value) column {
	return column{header, func(path string) string {
		if over(path) == 0 || under(path) == 0 {
			return ""
		}
		return fmt.Sprintf("%.2f", over(path)/under(path))
	}}
}

// beside returns the cost under each arm, and how many times as fast the default is.
func (r results) beside(q quantity) (columns []column) {
	for _, a := range slices.Concat(arms[1:], arms[:1]) { // The floor reads best after the default.
		columns = append(columns, thousands(a.title, r.cost(a.name, q)))
	}
	return append(columns,
		ratio("Uplink inside OVS ÷ default", r.cost(insideOVS, q), r.cost(byDefault, q)),
		ratio("Classic ÷ default", r.cost(classic, q), r.cost(byDefault, q)))
}

// hitShare returns the share of the default arm's frames that OVS did not see. It compares the
// look-ups with those of a measurement in which OVS saw all frames.
func (r results) hitShare(q quantity, slowArm string, slow quantity) column {
	return column{"Hits", func(path string) string {
		cached, all := r.sample(byDefault, path, q), r.sample(slowArm, path, slow)
		if cached.Cost == 0 || all.Lookups == 0 {
			return ""
		}
		return fmt.Sprintf("%.1f%%", 100*(1-cached.Lookups/all.Lookups))
	}}
}

func (r results) tables() (tables []report.Table) {
	unit := "thousands of instructions"
	if r.Timed {
		unit = "µs"
	}
	if r.Virtio {
		unit += ", with virtio-net and vhost-net"
	}
	add := func(q quantity, title string, columns ...column) {
		if slices.ContainsFunc(r.Figures, func(f figure) bool { return f.Quantity == q }) {
			tables = append(tables, pathTable(title+", in "+unit, columns))
		}
	}
	peer := r.cost(insideOVS, established4)
	add(established4, "A frame of an established flow in IPv4", append(r.beside(established4),
		ratio("Uplink inside OVS ÷ floor", peer, r.cost(floor, established4)),
		ratio("Uplink inside OVS ÷ default with renewals, at 10 frames a second", peer, r.renewing(established4, learning, 10)))...)
	add(established6, "A frame of an established flow in IPv6", r.beside(established6)...)
	add(crowded, "A frame of an established flow, with default settings",
		thousands(report.Count(usualAddresses)+" addresses", r.cost(byDefault, established4)),
		thousands(report.Count(manyAddresses)+" addresses", r.cost(byDefault, crowded)),
		ratio("Many ÷ few", r.cost(byDefault, crowded), r.cost(byDefault, established4)))
	add(amongMany, "A frame among "+report.Count(concurrentFlows)+" flows", append(r.beside(amongMany),
		r.hitShare(amongMany, byDefault, missingAmongMany),
		ratio("With renewals, at 10 frames a second", r.cost(insideOVS, amongMany), r.renewing(amongMany, learningAmongMany, 10)),
		ratio("At 1 frame a second", r.cost(insideOVS, amongMany), r.renewing(amongMany, learningAmongMany, 1)))...)
	add(connection10, "A connection of 10 frames", append(r.beside(connection10), r.hitShare(connection10, fast, connection10))...)
	add(connection56, "A connection of 56 frames", append(r.beside(connection56), r.hitShare(connection56, fast, connection56))...)
	add(missing, "A frame of an established flow that misses",
		thousands("Fast path alone", r.cost(fast, missing)),
		thousands("Default", r.cost(byDefault, missing)),
		ratio("Default ÷ fast path alone", r.cost(byDefault, missing), r.cost(fast, missing)),
		thousands("The next frame, which is learned", r.cost(byDefault, learning)),
		ratio("That ÷ fast path alone", r.cost(byDefault, learning), r.cost(fast, learning)))
	add(bulk, "64 KiB of bulk TCP", r.beside(bulk)...)
	add(requestResponse, "A request and its response", r.beside(requestResponse)...)
	return slices.Concat(tables, r.agentTable(), r.memoryTable())
}

// agentTable gives the agent's own work as a share of a core. A counted core does one instruction in a nanosecond.
func (r results) agentTable() []report.Table {
	const connectionsPerSecond = 10_000
	table := report.Table{
		Title:  "The agent's own work, in percent of a core",
		Header: []string{"Arm", "Idle", "With " + report.Count(connectionsPerSecond) + " new connections a second"}, Labels: 1,
	}
	if !r.Timed {
		table.Title += " that does a billion instructions a second"
	}
	percent := func(perSecond float64) string { return fmt.Sprintf("%.2f", 100*perSecond/float64(time.Second)) }
	for _, a := range arms {
		for _, f := range r.Figures {
			if f.Arm == a.name && f.Quantity == agentPerConnection {
				idle := r.sample(f.Arm, f.Path, agentIdle).Cost
				table.Add(a.title, percent(idle), percent(idle+connectionsPerSecond*f.Cost))
			}
		}
	}
	return unlessEmpty(table)
}

func (r results) memoryTable() []report.Table {
	memory := report.Table{Title: "All eBPF maps", Header: []string{"Arm", "MiB"}, Labels: 1}
	withLargeTable := arm{name: sized, title: "Default, sized for " + report.Count(concurrentFlows) + " flows"}
	for _, a := range slices.Concat(arms, []arm{withLargeTable}) {
		if bytes, measured := r.Maps[a.name]; measured && a.name != classic {
			memory.Add(a.title, report.Figure(float64(bytes)/(1<<20)))
		}
	}
	return unlessEmpty(memory)
}

func unlessEmpty(table report.Table) []report.Table {
	if len(table.Rows) == 0 {
		return nil
	}
	return []report.Table{table}
}

// pathTable returns a table with a row for each path. Rows and columns without a figure are left out.
func pathTable(title string, columns []column) report.Table {
	table := report.Table{Title: title, Header: []string{"Path"}, Labels: 1}
	columns = slices.DeleteFunc(columns, func(c column) bool {
		return !slices.ContainsFunc(paths, func(p path) bool { return c.cell(p.name) != "" })
	})
	for _, c := range columns {
		table.Header = append(table.Header, c.header)
	}
	for _, p := range paths {
		var cells []string
		for _, c := range columns {
			cells = append(cells, c.cell(p.name))
		}
		if slices.ContainsFunc(cells, func(cell string) bool { return cell != "" }) {
			table.Add(append([]string{p.title}, cells...)...)
		}
	}
	return table
}
