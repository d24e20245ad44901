// Package result holds what the dataplane benchmark measured, and renders it.
// The JSON keeps every round, so the tables and the chart can be made again.
package result

import (
	"slices"
	"strings"
	"time"

	"ovn-bgp-agent/bench/report"
)

// An Arm is one way to forward.
type Arm string

// The arms.
const (
	Classic Arm = "classic"
	Bridge  Arm = "bridge"
	EBPF    Arm = "ebpf"
	NoFlows Arm = "noflows"
	Floor   Arm = "floor"
)

// Arms lists the arms in the order of a table's columns.
var Arms = []Arm{Classic, Bridge, EBPF, NoFlows, Floor}

// Label names the arm for a reader.
func (a Arm) Label() string {
	return map[Arm]string{Classic: "Classic", Bridge: "Bridge scope", EBPF: "eBPF", NoFlows: "eBPF, no flows", Floor: "Floor"}[a]
}

// Family is an address family.
type Family string

// The families.
const (
	IPv4 Family = "ipv4"
	IPv6 Family = "ipv6"
)

// Families lists both families.
var Families = []Family{IPv4, IPv6}

// Label names the family for a reader.
func (f Family) Label() string { return map[Family]string{IPv4: "IPv4", IPv6: "IPv6"}[f] }

// Direction is the way that traffic takes, as the VM sees it.
type Direction string

// The directions.
const (
	Outbound Direction = "out"
	Inbound  Direction = "in"
)

// Directions lists both directions.
var Directions = []Direction{Outbound, Inbound}

// A Probe is an eBPF program under one kind of traffic. The kernel measures its run time.
type Probe string

// The probes.
const (
	Empty        Probe = "empty"
	HostsOwn     Probe = "hosts-own"
	NotExposed   Probe = "not-exposed"
	ForwardedOut Probe = "forwarded-out"
	ForwardedIn  Probe = "forwarded-in"
)

// Probes lists the probes in the order of a table's columns.
var Probes = []Probe{Empty, HostsOwn, NotExposed, ForwardedOut, ForwardedIn}

// Label names the probe for a reader.
func (p Probe) Label() string {
	return map[Probe]string{
		Empty: "Empty program", HostsOwn: "To the host", NotExposed: "Source not exposed",
		ForwardedOut: "Forwarded out", ForwardedIn: "Forwarded in",
	}[p]
}

// Run is one run of the benchmark.
type Run struct {
	Date time.Time `json:"date"`
	Rigs []Rig     `json:"rigs"`
}

// Rig is all that was measured on one kernel.
type Rig struct {
	Guest bool `json:"guest"`
	// WholePath is set when packets crossed OVN's pipeline in the OVS kernel
	// module. Otherwise they entered and left at the provider bridge's device.
	WholePath bool           `json:"whole_path"`
	Machine   report.Machine `json:"machine"`
	Agent     string         `json:"agent_version"`
	RPFilter  int            `json:"rp_filter"`
	Rounds    int            `json:"rounds"`
	Slice     time.Duration  `json:"slice_ns"`

	Packets []Cell[Arm, Packets]    `json:"packets,omitempty"`
	TCP     []Cell[Arm, Throughput] `json:"tcp,omitempty"`
	Latency []Cell[Arm, Latency]    `json:"latency,omitempty"`
	Hook    []Cell[Probe, RunTime]  `json:"hook,omitempty"`
}

// Name is "Native" or "Guest".
func (r Rig) Name() string {
	if r.Guest {
		return "Guest"
	}
	return "Native"
}

// Path says how far the packets went.
func (r Rig) Path() string {
	if r.WholePath {
		return "from the VM to the uplink, through OVN and the OVS kernel module"
	}
	return "from the provider bridge to the uplink, without OVS in the path"
}

// Case is what the arms of one comparison have in common.
type Case struct {
	// Addresses is the number exposed of each family.
	Addresses int    `json:"addresses"`
	Family    Family `json:"family"`
	// Direction is empty where the traffic takes both.
	Direction Direction `json:"direction,omitempty"`
}

// Traffic names the family and the direction.
func (c Case) Traffic() string {
	return strings.TrimSpace(c.Family.Label() + " " + string(c.Direction))
}

// A Cell is one comparison. It has a series of figures for each arm or probe, and these
// took turns in each round.
type Cell[K ~string, V any] struct {
	Case
	Series map[K]*V `json:"series"`
}

// Packets holds the CPU time per frame and the frames per second of each round. Both
// count only the frames that were delivered.
type Packets struct {
	CPU       []float64 `json:"cpu_ns"`
	PerSecond []float64 `json:"per_second"`
	Sent      int       `json:"sent"`
	Delivered int       `json:"delivered"`
}

// Throughput holds a figure for each round.
type Throughput struct {
	Gbits []float64 `json:"gbit_per_second"`
}

// Latency holds quantiles of all round trips, and the median of each round.
type Latency struct {
	P50     float64   `json:"p50_us"`
	P99     float64   `json:"p99_us"`
	Trips   int       `json:"trips"`
	Medians []float64 `json:"median_us"`
}

// RunTime holds a program's mean run time for each round.
type RunTime struct {
	Mean []float64 `json:"mean_ns"`
}

// present returns those of the keys for which some cell has a series.
func present[K ~string, V any](keys []K, cells []Cell[K, V]) []K {
	return slices.DeleteFunc(slices.Clone(keys), func(key K) bool {
		return !slices.ContainsFunc(cells, func(c Cell[K, V]) bool { return c.Series[key] != nil })
	})
}
