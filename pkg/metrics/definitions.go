package metrics

import (
	"slices"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/status"
)

// definitions lists every metric that is derived from the agent's status.
var definitions = []definition{
	{
		name:   "info",
		help:   "Always 1; the labels describe the agent.",
		labels: []string{"version", "driver", "method", "speaker"},
		samples: func(s *status.Status, emit emitFunc) {
			emit(1, s.Version, s.Driver, s.Method, s.Speaker.Kind)
		},
	},
	{
		name: "ready",
		help: "Whether, as far as the agent can tell, packets arrive and changes are followed.",
		samples: func(s *status.Status, emit emitFunc) {
			emit(oneIf(s.Ready))
		},
	},
	{
		name:   "not_ready",
		help:   "Whether a cause keeps the agent from being ready.",
		labels: []string{"cause"},
		samples: func(s *status.Status, emit emitFunc) {
			emitCauses(emit, s.Problems, state.Causes())
		},
	},
	{
		name:   "warning",
		help:   "Whether the agent cannot check a cause, or sees that it may lose packets.",
		labels: []string{"cause"},
		samples: func(s *status.Status, emit emitFunc) {
			emitCauses(emit, s.Warnings, state.WarningCauses())
		},
	},
	{
		name: "current",
		help: "Whether the agent's view of the databases is complete and up to date.",
		samples: func(s *status.Status, emit emitFunc) {
			emit(oneIf(s.Current))
		},
	},
	{
		name: "reload_failed",
		help: "Whether the last reload has failed, so that earlier settings are in effect.",
		samples: func(s *status.Status, emit emitFunc) {
			emit(oneIf(s.FailedReload != nil))
		},
	},
	{
		name: "converged",
		help: "Whether all that the databases ask for is wired.",
		samples: func(s *status.Status, emit emitFunc) {
			emit(oneIf(s.Converged))
		},
	},
	{
		name: "drained",
		help: "Whether an operator has taken the node out of service.",
		samples: func(s *status.Status, emit emitFunc) {
			emit(oneIf(s.Drained || s.Draining))
		},
	},
	{
		name:   "database_connected",
		help:   "Whether a database is connected.",
		labels: []string{"database"},
		samples: func(s *status.Status, emit emitFunc) {
			for _, db := range status.AllDatabases(s.Databases, s.Bindings) {
				emit(oneIf(db.Connected), db.Name)
			}
		},
	},
	{
		name:   "database_lag_seconds",
		help:   "How long the agent has been waiting for a connected database.",
		labels: []string{"database"},
		samples: func(s *status.Status, emit emitFunc) {
			for _, db := range status.AllDatabases(s.Databases, s.Bindings) {
				emit(db.Lag(time.Now()).Seconds(), db.Name)
			}
		},
	},
	{
		name: "speaker_up",
		help: "Whether the BGP speaker answers and holds the agent's settings.",
		samples: func(s *status.Status, emit emitFunc) {
			emit(oneIf(s.Speaker.Error == ""))
		},
	},
	{
		name:   "peer_established",
		help:   "Whether the BGP session with a peer is up.",
		labels: []string{"peer"},
		samples: func(s *status.Status, emit emitFunc) {
			for _, p := range s.Speaker.Peers {
				emit(oneIf(p.State == status.Established), p.Name)
			}
		},
	},
	{
		name:   "peer_bfd_up",
		help:   "Whether the BFD session with a peer of the embedded speaker is up.",
		labels: []string{"peer"},
		samples: func(s *status.Status, emit emitFunc) {
			for _, p := range s.Speaker.Peers {
				if p.BFD != "" {
					emit(oneIf(p.BFD == "up"), p.Name)
				}
			}
		},
	},
	{
		name:   "peer_sent_prefixes",
		help:   "Prefixes of the agent that a peer was sent.",
		labels: []string{"peer"},
		samples: func(s *status.Status, emit emitFunc) {
			for _, p := range s.Speaker.Peers {
				emit(float64(p.Sent), p.Name)
			}
		},
	},
	{
		name:   "peer_malformed_updates_total",
		help:   "UPDATE messages of a peer whose routes the embedded speaker has treated as withdrawn.",
		labels: []string{"peer"},
		samples: func(s *status.Status, emit emitFunc) {
			if s.Speaker.Kind != string(config.SpeakerGoBGP) {
				return
			}
			for _, p := range s.Speaker.Peers {
				emit(float64(p.Malformed), p.Name)
			}
		},
	},
	{
		name:    "prefixes",
		help:    "Prefixes that belong on this node, by how far they have come.",
		labels:  []string{"stage"},
		samples: countPrefixes,
	},
	{
		name:    "refused_prefixes",
		help:    "Prefixes that rows ask for and that are not admitted.",
		labels:  []string{"reason"},
		samples: countRefused,
	},
	{
		name:    "faults",
		help:    "Objects that are failing and rows that are unusable.",
		labels:  []string{"severity"},
		samples: countFaults,
	},
	{
		name:   "dataplane_info",
		help:   "Always 1; the labels give the dataplane mode that is asked for and in effect.",
		labels: []string{"configured", "mode", "rule_scope"},
		samples: func(s *status.Status, emit emitFunc) {
			emit(1, string(s.Dataplane.Configured), string(s.Dataplane.Mode), string(s.Dataplane.RuleScope))
		},
	},
	{
		name: "fastpath_active",
		help: "Whether the fast path forwards. Absent where it is not wanted.",
		samples: func(s *status.Status, emit emitFunc) {
			if s.Dataplane.Wanted {
				emit(oneIf(s.Dataplane.Active))
			}
		},
	},
	{
		name:   "fastpath_attached",
		help:   "Whether a device carries its program.",
		labels: []string{"device", "role"},
		samples: func(s *status.Status, emit emitFunc) {
			for _, h := range s.Dataplane.Hooks {
				emit(oneIf(h.Attached), string(h.Device), string(h.Role))
			}
		},
	},
	{
		name:   "fastpath_forwarded_packets_total",
		help:   "Packets that the fast path redirected.",
		labels: []string{"direction"},
		samples: func(s *status.Status, emit emitFunc) {
			emitCounts(emit, s.Dataplane.Forwarded)
		},
	},
	{
		name:   "fastpath_passed_packets_total",
		help:   "Packets that the fast path left to the kernel.",
		labels: []string{"reason"},
		samples: func(s *status.Status, emit emitFunc) {
			emitCounts(emit, s.Dataplane.Passed)
		},
	},
	{
		name: "flow_cache_active",
		help: "Whether the flow cache works. Absent where it is not wanted.",
		samples: ifFlowCache(func(c *state.FlowCacheStatus, emit emitFunc) {
			emit(oneIf(c.Active))
		}),
	},
	{
		name:    "flow_cache_devices",
		help:    "Taps and uplinks, by whether their flows are cached.",
		labels:  []string{"state"},
		samples: ifFlowCache(countCachedDevices),
	},
	{
		name:   "flow_cache_path_cached",
		help:   "Whether nothing on the host keeps a kind of path from being cached.",
		labels: []string{"path"},
		samples: ifFlowCache(func(c *state.FlowCacheStatus, emit emitFunc) {
			for _, path := range c.Paths {
				emit(oneIf(path.LeftOut == ""), string(path.Kind))
			}
		}),
	},
	{
		name:   "flow_cache_packets_total",
		help:   "Packets that came in by a tap, an uplink or a tunnel.",
		labels: []string{"result"},
		samples: ifFlowCache(func(c *state.FlowCacheStatus, emit emitFunc) {
			emitCounts(emit, c.Packets)
		}),
	},
	{
		name: "flow_cache_no_room_total",
		help: "Times that a flow found its part of the table full.",
		samples: ifFlowCache(func(c *state.FlowCacheStatus, emit emitFunc) {
			emit(float64(c.NoRoom))
		}),
	},
	{
		name: "flow_cache_learned_total",
		help: "Times that a flow was entered into the cache or renewed.",
		samples: ifFlowCache(func(c *state.FlowCacheStatus, emit emitFunc) {
			emit(float64(c.Learned))
		}),
	},
	{
		name: "flow_cache_revoked_total",
		help: "Entries dropped because their flow in OVS or their connection had changed.",
		samples: ifFlowCache(func(c *state.FlowCacheStatus, emit emitFunc) {
			emit(float64(c.Revoked))
		}),
	},
	{
		name: "flow_cache_not_repeatable_total",
		help: "Times that a flow was not entered because the slow path did more than forward it.",
		samples: ifFlowCache(func(c *state.FlowCacheStatus, emit emitFunc) {
			emit(float64(c.NotRepeatable))
		}),
	},
	{
		name: "flow_cache_forged_total",
		help: "TCP segments that the cache dropped in conntrack's place.",
		samples: ifFlowCache(func(c *state.FlowCacheStatus, emit emitFunc) {
			emit(float64(c.Forged))
		}),
	},
	{
		name: "writes_total",
		help: "Changes made to the kernel, OVS and FRR.",
		samples: func(s *status.Status, emit emitFunc) {
			emit(float64(s.Writes))
		},
	},
	{
		name: "netlink_overruns_total",
		help: "Times that notifications were lost, and the kernel was read again.",
		samples: func(s *status.Status, emit emitFunc) {
			emit(float64(s.NetlinkOverruns))
		},
	},
	{
		name: "dropped_log_lines_total",
		help: "Lines that the reader of the log did not take in time.",
		samples: func(s *status.Status, emit emitFunc) {
			emit(float64(s.DroppedLogLines))
		},
	},
	{
		name: "helper_restarts_total",
		help: "Root helpers that ended or froze, and were replaced.",
		samples: func(s *status.Status, emit emitFunc) {
			emit(float64(s.HelperRestarts))
		},
	},
}

// emitCauses emits every one of some causes, even one without a problem, so that no series comes and goes.
func emitCauses(emit emitFunc, problems []status.Problem, causes []state.Cause) {
	for _, cause := range causes {
		present := slices.ContainsFunc(problems, func(p status.Problem) bool { return p.Cause == cause })
		emit(oneIf(present), string(cause))
	}
}

// countPrefixes emits every stage, even one without prefixes, so that no series comes and goes.
func countPrefixes(s *status.Status, emit emitFunc) {
	counts := map[status.Stage]uint64{
		status.Announced:     0,
		status.Held:          0,
		status.NotAdvertised: 0,
		status.Drained:       0,
	}
	for _, e := range s.Exposed {
		counts[e.Stage]++
	}
	emitCounts(emit, counts)
}

// countRefused emits every reason, even one without prefixes, so that no series comes and goes.
func countRefused(s *status.Status, emit emitFunc) {
	counts := map[intent.Reason]uint64{}
	for _, reason := range intent.Reasons() {
		counts[reason] = 0
	}
	for _, r := range s.Refused {
		counts[intent.Reason(r.Reason)]++
	}
	emitCounts(emit, counts)
}

func countFaults(s *status.Status, emit emitFunc) {
	var minor, major float64
	for _, f := range s.Faults {
		if f.Minor {
			minor++
		} else {
			major++
		}
	}
	emit(minor, "minor")
	emit(major, "major")
}

func countCachedDevices(c *state.FlowCacheStatus, emit emitFunc) {
	var cached, leftOut float64
	for _, d := range c.Devices {
		if d.LeftOut == "" {
			cached++
		} else {
			leftOut++
		}
	}
	emit(cached, "cached")
	emit(leftOut, "left_out")
}

// ifFlowCache adapts a metric of the flow cache. The metric has no samples if the configuration
// does not ask for the flow cache.
func ifFlowCache(samples func(*state.FlowCacheStatus, emitFunc)) func(*status.Status, emitFunc) {
	return func(s *status.Status, emit emitFunc) {
		if s.Dataplane.FlowCache != nil {
			samples(s.Dataplane.FlowCache, emit)
		}
	}
}

// emitCounts emits one sample for each key of counts, with that key as its only label.
func emitCounts[Label ~string](emit emitFunc, counts map[Label]uint64) {
	for label, count := range counts {
		emit(float64(count), string(label))
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
