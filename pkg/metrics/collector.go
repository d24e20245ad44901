package metrics

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/status"
)

// emit reports one sample of a metric.
type emit func(value float64, labels ...string)

// metric is a counter if its name ends in _total, and otherwise a gauge.
type metric struct {
	desc    *prometheus.Desc
	kind    prometheus.ValueType
	samples func(*status.Status, emit)
}

func define(name, labels, help string, samples func(*status.Status, emit)) metric {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	return metric{prometheus.NewDesc(namespace+"_"+name, help, strings.Fields(labels), nil), kind, samples}
}

func bit(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

func emitCounts[Label ~string](e emit, counts map[Label]uint64) {
	for label, count := range counts {
		e(float64(count), string(label))
	}
}

func ofFlowCache(samples func(*state.FlowCacheStatus, emit)) func(*status.Status, emit) {
	return func(s *status.Status, e emit) {
		if s.Dataplane.FlowCache != nil {
			samples(s.Dataplane.FlowCache, e)
		}
	}
}

var metrics = []metric{
	define("info", "version driver method speaker", "Always 1; the labels describe the agent.", func(s *status.Status, e emit) {
		e(1, s.Version, s.Driver, s.Method, s.Speaker.Kind)
	}),
	define("ready", "", "Whether wanted, wired and advertised agree, and the speaker is alive.", func(s *status.Status, e emit) {
		e(bit(s.Ready))
	}),
	define("converged", "", "Whether all that the databases ask for is wired.", func(s *status.Status, e emit) {
		e(bit(s.Converged))
	}),
	define("drained", "", "Whether an operator has taken the node out of service.", func(s *status.Status, e emit) {
		e(bit(s.Drained || s.Draining))
	}),
	define("database_connected", "database", "Whether a database is connected.", func(s *status.Status, e emit) {
		for _, db := range s.Databases {
			e(bit(db.Connected), db.Name)
		}
	}),
	define("speaker_up", "", "Whether the BGP speaker answers and holds the agent's settings.", func(s *status.Status, e emit) {
		e(bit(s.Speaker.Error == ""))
	}),
	define("peer_established", "peer", "Whether the BGP session with a peer is up.", func(s *status.Status, e emit) {
		for _, p := range s.Speaker.Peers {
			e(bit(p.State == status.Established), p.Name)
		}
	}),
	define("peer_bfd_up", "peer", "Whether the BFD session with a peer of the embedded speaker is up.", func(s *status.Status, e emit) {
		for _, p := range s.Speaker.Peers {
			if p.BFD != "" {
				e(bit(p.BFD == "up"), p.Name)
			}
		}
	}),
	define("peer_sent_prefixes", "peer", "Prefixes of the agent that a peer was sent.", func(s *status.Status, e emit) {
		for _, p := range s.Speaker.Peers {
			e(float64(p.Sent), p.Name)
		}
	}),
	define("prefixes", "stage", "Prefixes that belong on this node, by how far they have come.", func(s *status.Status, e emit) {
		counts := map[status.Stage]uint64{status.Announced: 0, status.Held: 0, status.NotAdvertised: 0, status.Drained: 0}
		for _, x := range s.Exposed {
			counts[x.Stage]++
		}
		emitCounts(e, counts)
	}),
	define("refused_prefixes", "reason", "Prefixes that rows ask for and that are not admitted.", func(s *status.Status, e emit) {
		counts := map[intent.Reason]uint64{}
		for _, reason := range intent.Reasons() {
			counts[reason] = 0
		}
		for _, r := range s.Refused {
			counts[intent.Reason(r.Reason)]++
		}
		emitCounts(e, counts)
	}),
	define("faults", "severity", "Objects that are failing and rows that are unusable.", func(s *status.Status, e emit) {
		minor := 0
		for _, f := range s.Faults {
			minor += int(bit(f.Minor))
		}
		e(float64(minor), "minor")
		e(float64(len(s.Faults)-minor), "major")
	}),
	define("dataplane_info", "configured mode rule_scope", "Always 1; the labels give the dataplane mode that is asked for and in effect.", func(s *status.Status, e emit) {
		e(1, string(s.Dataplane.Configured), string(s.Dataplane.Mode), string(s.Dataplane.RuleScope))
	}),
	define("fastpath_active", "", "Whether the fast path forwards. Absent where it is not wanted.", func(s *status.Status, e emit) {
		if s.Dataplane.Wanted {
			e(bit(s.Dataplane.Active))
		}
	}),
	define("fastpath_attached", "device role", "Whether a device carries its program.", func(s *status.Status, e emit) {
		for _, h := range s.Dataplane.Hooks {
			e(bit(h.Attached), string(h.Device), string(h.Role))
		}
	}),
	define("fastpath_forwarded_packets_total", "direction", "Packets that the fast path redirected.", func(s *status.Status, e emit) {
		emitCounts(e, s.Dataplane.Forwarded)
	}),
	define("fastpath_passed_packets_total", "reason", "Packets that the fast path left to the kernel.", func(s *status.Status, e emit) {
		emitCounts(e, s.Dataplane.Passed)
	}),
	define("flow_cache_active", "", "Whether the flow cache works. Absent where it is not wanted.", ofFlowCache(func(c *state.FlowCacheStatus, e emit) {
		e(bit(c.Active))
	})),
	define("flow_cache_devices", "state", "Taps and uplinks, by whether their flows are cached.", ofFlowCache(func(c *state.FlowCacheStatus, e emit) {
		var cached float64
		for _, d := range c.Devices {
			cached += bit(d.LeftOut == "")
		}
		e(cached, "cached")
		e(float64(len(c.Devices))-cached, "left_out")
	})),
	define("flow_cache_packets_total", "result", "Packets that came in by a tap or an uplink.", ofFlowCache(func(c *state.FlowCacheStatus, e emit) {
		emitCounts(e, c.Packets)
	})),
	define("flow_cache_no_room_total", "", "Times that a flow found its part of the table full.", ofFlowCache(func(c *state.FlowCacheStatus, e emit) {
		e(float64(c.NoRoom))
	})),
	define("writes_total", "", "Changes made to the kernel, OVS and FRR.", func(s *status.Status, e emit) {
		e(float64(s.Writes))
	}),
	define("netlink_overruns_total", "", "Times that notifications were lost, and the kernel was read again.", func(s *status.Status, e emit) {
		e(float64(s.NetlinkOverruns))
	}),
	define("dropped_log_lines_total", "", "Lines that the reader of the log did not take in time.", func(s *status.Status, e emit) {
		e(float64(s.DroppedLogLines))
	}),
	define("helper_restarts_total", "", "Root helpers that ended or froze, and were replaced.", func(s *status.Status, e emit) {
		e(float64(s.HelperRestarts))
	}),
}

// collector derives all samples of a scrape from one status.
type collector func() status.Status

func (c collector) Describe(out chan<- *prometheus.Desc) {
	for _, m := range metrics {
		out <- m.desc
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	s := c()
	for _, m := range metrics {
		m.samples(&s, func(value float64, labels ...string) {
			sample, err := prometheus.NewConstMetric(m.desc, m.kind, value, labels...)
			if err != nil {
				sample = prometheus.NewInvalidMetric(m.desc, err)
			}
			out <- sample
		})
	}
}
