package result

import (
	"fmt"
	"html"
	"math"
	"slices"
	"strings"

	"ovn-bgp-agent/bench/report"
	"ovn-bgp-agent/bench/stats"
)

// The chart's layout, in pixels. Each rig has a row, and each direction a plot in it.
const (
	chartWidth, headHeight, rowHeight = 880, 72, 310
	margin                            = 24
	plotLeft, plotStride              = 76, 424
	plotTop, plotWidth, plotHeight    = 58, 350, 200
	// inset keeps the first and the last size off the plot's edges.
	inset = 26
)

const ink, faint, ruled = "#1f2328", "#59636e", "#e3e6ea"

// The colours stay apart for the colour-blind, and the dashes in print.
var strokes = map[Arm]struct{ colour, dash string }{
	Classic: {"#d55e00", "none"},
	Bridge:  {"#e69f00", "none"},
	EBPF:    {"#0072b2", "none"},
	NoFlows: {"#56b4e9", "2 3"},
	Floor:   {"#8c959f", "6 4"},
}

// Chart draws the CPU time per frame against the number of addresses, for IPv4
// unless only IPv6 was measured. It is empty if no frames were.
func (r Run) Chart() string {
	rigs := slices.DeleteFunc(slices.Clone(r.Rigs), func(rig Rig) bool { return len(rig.Packets) == 0 })
	if len(rigs) == 0 {
		return ""
	}
	var all []Cell[Arm, Packets]
	for _, rig := range rigs {
		all = append(all, rig.Packets...)
	}
	family := sorted(all)[0].Family
	title := fmt.Sprintf("CPU time per 64-byte %s frame, lower is better", family.Label())

	var c canvas
	height := headHeight + len(rigs)*rowHeight
	c.add(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="Helvetica, Arial, sans-serif">`, chartWidth, height)
	c.add(`<title>%s</title>`, title)
	c.add(`<rect width="%d" height="%d" fill="#ffffff"/>`, chartWidth, height)
	c.text(margin, 30, style{size: 17, bold: true}, title)
	c.legend(present(Arms, all))
	for i, rig := range rigs {
		c.row(float64(headHeight+i*rowHeight), rig, family)
	}
	c.add(`</svg>`)
	return c.String()
}

type canvas struct{ strings.Builder }

func (c *canvas) add(format string, args ...any) { fmt.Fprintf(c, format+"\n", args...) }

type style struct {
	size           int
	colour, anchor string
	bold           bool
}

func (c *canvas) text(x, y float64, s style, text string) {
	attrs := fmt.Sprintf(`font-size="%d"`, s.size)
	if s.colour == "" {
		s.colour = ink
	}
	if s.anchor != "" {
		attrs += fmt.Sprintf(` text-anchor=%q`, s.anchor)
	}
	if s.bold {
		attrs += ` font-weight="bold"`
	}
	c.add(`<text x="%.1f" y="%.1f" fill=%q %s>%s</text>`, x, y, s.colour, attrs, html.EscapeString(text))
}

type point struct{ x, y float64 }

func (c *canvas) line(colour, dash string, width float64, points ...point) {
	var path []string
	for _, p := range points {
		path = append(path, fmt.Sprintf("%.1f,%.1f", p.x, p.y))
	}
	c.add(`<polyline points=%q fill="none" stroke=%q stroke-width="%g" stroke-dasharray=%q/>`, strings.Join(path, " "), colour, width, dash)
}

func (c *canvas) legend(arms []Arm) {
	const sample, letter = 24, 7
	x := float64(margin)
	for _, arm := range arms {
		c.line(strokes[arm].colour, strokes[arm].dash, 2, point{x, 52}, point{x + sample, 52})
		c.text(x+sample+6, 56, style{size: 13}, arm.Label())
		x += float64(sample + 24 + letter*len(arm.Label()))
	}
	if slices.Contains(arms, Classic) && slices.Contains(arms, EBPF) {
		c.text(chartWidth-margin, 56, style{size: 13, colour: faint, anchor: "end"}, "× is Classic ÷ eBPF")
	}
}

func (c *canvas) row(top float64, rig Rig, family Family) {
	cells := slices.DeleteFunc(sorted(rig.Packets), func(cell Cell[Arm, Packets]) bool { return cell.Family != family })
	if len(cells) == 0 {
		return
	}
	c.text(margin, top+20, style{size: 13, colour: faint}, fmt.Sprintf("%s rig, Linux %s: %s", rig.Name(), rig.Machine.Kernel, rig.Path()))

	var sizes, costs []float64
	for _, cell := range cells {
		sizes = append(sizes, float64(cell.Addresses))
		for _, series := range cell.Series {
			costs = append(costs, stats.Quantile(series.CPU, 0.5))
		}
	}
	// The space above the highest point holds its label.
	y := axis{low: slices.Min(costs) / 1.3, high: slices.Max(costs) * 1.9, from: top + plotTop + plotHeight, to: top + plotTop}
	for i, direction := range Directions {
		left := float64(plotLeft + i*plotStride)
		x := axis{low: slices.Min(sizes), high: slices.Max(sizes), from: left + inset, to: left + plotWidth - inset}
		own := slices.DeleteFunc(slices.Clone(cells), func(cell Cell[Arm, Packets]) bool { return cell.Direction != direction })
		if len(own) > 0 {
			c.text(left, y.to-10, style{size: 14, bold: true}, map[Direction]string{Outbound: "Outbound", Inbound: "Inbound"}[direction])
			c.plot(left, x, y, own)
		}
	}
}

func (c *canvas) plot(left float64, x, y axis, cells []Cell[Arm, Packets]) {
	for _, ns := range y.ticks() {
		c.line(ruled, "none", 1, point{left, y.at(ns)}, point{left + plotWidth, y.at(ns)})
		c.text(left-6, y.at(ns)+4, style{size: 12, colour: faint, anchor: "end"}, fmt.Sprintf("%g µs", ns/1000))
	}
	c.line(faint, "none", 1, point{left, y.from}, point{left + plotWidth, y.from})
	c.text(left+plotWidth/2, y.from+36, style{size: 12, colour: faint, anchor: "middle"}, "Exposed addresses")

	lines := map[Arm][]point{}
	for _, cell := range cells {
		across, highest := x.at(float64(cell.Addresses)), y.from
		c.text(across, y.from+18, style{size: 12, colour: faint, anchor: "middle"}, report.Count(cell.Addresses))
		for arm, series := range cell.Series {
			p := point{across, y.at(stats.Quantile(series.CPU, 0.5))}
			lines[arm], highest = append(lines[arm], p), min(highest, p.y)
		}
		if classic, fast := cell.Series[Classic], cell.Series[EBPF]; classic != nil && fast != nil {
			ratio := stats.Quantile(stats.Ratios(classic.CPU, fast.CPU), 0.5)
			c.text(across+6, highest-9, style{size: 12, anchor: "end", bold: true}, report.Figure(ratio)+"×")
		}
	}
	for _, arm := range slices.Backward(present(Arms, cells)) {
		c.line(strokes[arm].colour, strokes[arm].dash, 2, lines[arm]...)
		for _, p := range lines[arm] {
			c.add(`<circle cx="%.1f" cy="%.1f" r="3" fill=%q/>`, p.x, p.y, strokes[arm].colour)
		}
	}
}

// An axis maps values from low to high, on a logarithmic scale, to pixels.
type axis struct{ low, high, from, to float64 }

func (a axis) at(v float64) float64 {
	if a.low == a.high {
		return (a.from + a.to) / 2
	}
	return a.from + (a.to-a.from)*math.Log(v/a.low)/math.Log(a.high/a.low)
}

// ticks returns the round values on the axis, more finely on a short one.
func (a axis) ticks() (values []float64) {
	var steps []float64
	switch span := a.high / a.low; {
	case span > 100:
		steps = []float64{1, 3}
	case span > 10:
		steps = []float64{1, 2, 5}
	default:
		steps = []float64{1, 1.5, 2, 3, 5, 7}
	}
	for decade := 1.0; decade <= a.high; decade *= 10 {
		for _, step := range steps {
			if v := step * decade; v >= a.low && v <= a.high {
				values = append(values, v)
			}
		}
	}
	return values
}
