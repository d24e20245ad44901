package result

import (
	"encoding/json"
	"encoding/xml"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func frames(size int, direction Direction, classic, fast []float64) Cell[Arm, Packets] {
	return Cell[Arm, Packets]{Case{size, IPv4, direction}, map[Arm]*Packets{
		Classic: {CPU: classic, PerSecond: classic, Sent: 1000, Delivered: 998},
		EBPF:    {CPU: fast, PerSecond: fast, Sent: 1000, Delivered: 1000},
	}}
}

// In the second round the whole machine was ten times slower.
var example = Run{Rigs: []Rig{{
	Packets: []Cell[Arm, Packets]{
		frames(10, Inbound, []float64{3000}, []float64{1000}),
		frames(1000, Outbound, []float64{8000, 100000, 12000}, []float64{1000, 10000, 1000}),
		frames(10, Outbound, []float64{2000}, []float64{1000}),
	},
	Latency: []Cell[Arm, Latency]{{Case{Addresses: 10, Family: IPv6}, map[Arm]*Latency{Floor: {P50: 5, P99: 12.5}}}},
}}}

func TestMarkdown(t *testing.T) {
	got := example.Markdown()
	for _, want := range []string{
		"Of 6,000 frames sent, 6 were lost.",
		`| Traffic | Addresses | Classic | eBPF | Classic ÷ eBPF |
|---|--:|--:|--:|--:|
| IPv4 out | 10 | 2,000 | 1,000 | 2.00 (2.00–2.00) |
| IPv4 out | 1,000 | 12,000 | 1,000 | 10.0 (9.00–11.0) |
| IPv4 in | 10 | 3,000 | 1,000 | 3.00 (3.00–3.00) |
`,
		"| IPv6 | 10 | 5.00 / 12.5 |\n",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("the report lacks %q:\n%s", want, got)
		}
	}
	if strings.Contains(got, "TCP") {
		t.Errorf("the report has a table of what was not measured:\n%s", got)
	}
}

func TestJSONKeepsEverything(t *testing.T) {
	data, err := json.Marshal(example)
	if err != nil {
		t.Fatal(err)
	}
	var got Run
	if err := json.Unmarshal(data, &got); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(example, got); diff != "" {
		t.Errorf("(-written +read):\n%s", diff)
	}
}

func TestChart(t *testing.T) {
	oneSize := Run{Rigs: []Rig{{Packets: example.Rigs[0].Packets[:1]}}}
	oneSize.Rigs[0].Machine.Kernel = "6.12 <rc&1>"
	for name, c := range map[string]struct {
		run    Run
		points int
		labels []string
	}{
		"both directions": {example, 6, []string{"Outbound", "Inbound", "1,000", "2.00×", "10.0×", "3.00×", "5 µs"}},
		"one size":        {oneSize, 2, []string{"Inbound", "3.00×"}},
	} {
		t.Run(name, func(t *testing.T) {
			var svg struct {
				Height  float64  `xml:"height,attr"`
				Texts   []string `xml:"text"`
				Circles []struct {
					X float64 `xml:"cx,attr"`
					Y float64 `xml:"cy,attr"`
				} `xml:"circle"`
			}
			if err := xml.Unmarshal([]byte(c.run.Chart()), &svg); err != nil {
				t.Fatal(err)
			}
			if len(svg.Circles) != c.points {
				t.Errorf("there are %d points, want %d", len(svg.Circles), c.points)
			}
			for _, p := range svg.Circles {
				if inside := p.X > 0 && p.X < chartWidth && p.Y > headHeight && p.Y < svg.Height; !inside {
					t.Errorf("the point %v is off the chart", p)
				}
			}
			for _, label := range c.labels {
				if !slices.Contains(svg.Texts, label) {
					t.Errorf("no label is %q among %q", label, svg.Texts)
				}
			}
		})
	}
	if chart := (Run{Rigs: []Rig{{Latency: example.Rigs[0].Latency}}}).Chart(); chart != "" {
		t.Errorf("a run without frames has the chart %s", chart)
	}
}

func TestCheck(t *testing.T) {
	if err := example.Check(); err != nil {
		t.Errorf("the example is refused: %v", err)
	}
	for text, want := range map[string]string{
		`{}`: "no rig",
		`{"rigs":[{"packets":[{"addresses":10,"family":"ipv4"}]}]}`:                                          "no series",
		`{"rigs":[{"tcp":[{"addresses":10,"family":"ipv4","series":{"ebpf":null}}]}]}`:                       "ebpf",
		`{"rigs":[{"packets":[{"addresses":0,"family":"ipv4","series":{"ebpf":{"cpu_ns":[1]}}}]}]}`:          "0 addresses",
		`{"rigs":[{"packets":[{"addresses":1,"family":"ipv4","series":{"ebpf":{"cpu_ns":[0],"sent":1}}}]}]}`: "CPU time",
	} {
		var run Run
		if err := json.Unmarshal([]byte(text), &run); err != nil {
			t.Fatal(err)
		}
		if err := run.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: the error is %v, want one with %q", text, err, want)
		}
	}
}
