package metrics

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
)

// fakeAgent holds what a Monitor is told.
type fakeAgent struct {
	status   status.Status
	drops    state.Drops
	dropsErr error
	aliveErr error
}

func (a fakeAgent) monitor() *Monitor {
	return New(
		func() status.Status { return a.status },
		func() (state.Drops, error) { return a.drops, a.dropsErr },
		func() error { return a.aliveErr },
	)
}

func request(m *Monitor, method, path string) (code int, body string) {
	response := httptest.NewRecorder()
	m.Handler().ServeHTTP(response, httptest.NewRequest(method, path, nil))
	return response.Code, response.Body.String()
}

// scrape returns the metrics without their namespace. Each line follows a line break.
func scrape(t *testing.T, m *Monitor) string {
	t.Helper()
	code, body := request(m, http.MethodGet, "/metrics")
	if code != http.StatusOK {
		t.Fatalf("the scrape failed with %d: %s", code, body)
	}
	return "\n" + strings.ReplaceAll(body, namespace+"_", "")
}

func expectLines(t *testing.T, scraped, want string) {
	t.Helper()
	for line := range strings.Lines(strings.TrimSpace(want)) {
		line = strings.TrimSpace(line)
		if !strings.Contains(scraped, "\n"+line+"\n") {
			t.Errorf("the scrape lacks %s", line)
		}
	}
}

func TestMetricsOfABusyAgent(t *testing.T) {
	s := status.Status{
		Converged: true, Draining: true, Version: "1.2", Driver: "nb", Method: "underlay",
		Databases: []status.Database{{Name: "Open_vSwitch", Connected: true}, {Name: "OVN_Northbound"}},
		Speaker: status.Speaker{Kind: "gobgp", Peers: []status.Peer{
			{Name: "a", State: status.Established, BFD: "up", Sent: 2},
			{Name: "b", State: "idle", BFD: "init"},
		}},
		Dataplane: status.Dataplane{
			Configured: state.ModeAuto, Mode: state.ModeEBPF, RuleScope: state.ScopeAddress, Wanted: true,
			FastPathStatus: state.FastPathStatus{
				Active:    true,
				Hooks:     []state.Hook{{Device: "eth1", Role: state.RoleUplink, Attached: true}},
				Forwarded: map[string]uint64{"inbound": 11},
				Passed:    map[string]uint64{"ttl": 12},
			},
			FlowCache: &state.FlowCacheStatus{
				Learned: 21, Revoked: 22, NotRepeatable: 23, Forged: 24,
				Paths:  []state.CachedPath{{Kind: state.PathLocal}, {Kind: state.PathRouted, LeftOut: "a shaper"}},
				Active: true, NoRoom: 13, Packets: map[string]uint64{"hit": 14},
				Devices: []state.CachedDevice{{Device: "tap1"}, {Device: "tap2"}, {Device: "tap3", LeftOut: "it has a filter"}},
			},
		},
		Exposed: []status.Exposed{{Stage: status.Announced}, {Stage: status.Announced}, {Stage: status.Held}},
		Refused: []status.Refused{{Reason: "denied"}},
		Faults:  []state.Fault{{Minor: true}, {Minor: true}, {}},
		Writes:  15, NetlinkOverruns: 16, DroppedLogLines: 17, HelperRestarts: 18,
	}
	m := fakeAgent{status: s, drops: state.Drops{state.DroppedClosed: 19}}.monitor()
	m.ObservePass(2 * time.Millisecond)

	expectLines(t, scrape(t, m), `
		info{driver="nb",method="underlay",speaker="gobgp",version="1.2"} 1
		# TYPE ready gauge
		ready 0
		converged 1
		drained 1
		database_connected{database="Open_vSwitch"} 1
		database_connected{database="OVN_Northbound"} 0
		speaker_up 1
		peer_established{peer="a"} 1
		peer_established{peer="b"} 0
		peer_bfd_up{peer="a"} 1
		peer_bfd_up{peer="b"} 0
		peer_sent_prefixes{peer="a"} 2
		prefixes{stage="announced"} 2
		prefixes{stage="held"} 1
		refused_prefixes{reason="denied"} 1
		faults{severity="minor"} 2
		faults{severity="major"} 1
		dataplane_info{configured="auto",mode="ebpf",rule_scope="address"} 1
		fastpath_active 1
		fastpath_attached{device="eth1",role="uplink"} 1
		fastpath_forwarded_packets_total{direction="inbound"} 11
		fastpath_passed_packets_total{reason="ttl"} 12
		flow_cache_active 1
		flow_cache_devices{state="cached"} 2
		flow_cache_devices{state="left_out"} 1
		flow_cache_no_room_total 13
		flow_cache_path_cached{path="local"} 1
		flow_cache_path_cached{path="routed"} 0
		flow_cache_learned_total 21
		flow_cache_revoked_total 22
		flow_cache_not_repeatable_total 23
		flow_cache_forged_total 24
		flow_cache_packets_total{result="hit"} 14
		# TYPE writes_total counter
		writes_total 15
		netlink_overruns_total 16
		dropped_log_lines_total 17
		helper_restarts_total 18
		vm_dropped_packets_total{reason="closed_destination"} 19
		pass_duration_seconds_bucket{le="0.001"} 0
		pass_duration_seconds_bucket{le="0.004"} 1
	`)
}

// An alert must be able to tell a count of zero from a feature that is not in use.
func TestWhatIsZeroAndWhatIsAbsent(t *testing.T) {
	agent := fakeAgent{
		status:   status.Status{Speaker: status.Speaker{Error: "bgpd is down", Peers: []status.Peer{{Name: "a"}}}},
		drops:    state.Drops{state.DroppedClosed: 0},
		dropsErr: errors.New("the switch is down"),
	}
	scraped := scrape(t, agent.monitor())
	expectLines(t, scraped, `
		speaker_up 0
		prefixes{stage="announced"} 0
		prefixes{stage="drained"} 0
		prefixes{stage="held"} 0
		prefixes{stage="not-advertised"} 0
		refused_prefixes{reason="own-path"} 0
		refused_prefixes{reason="limit"} 0
		faults{severity="major"} 0
	`)
	for _, name := range []string{"fastpath_", "flow_cache_", "peer_bfd_up", "vm_dropped_packets_total"} {
		if strings.Contains(scraped, "\n"+name) {
			t.Errorf("the scrape has %s", name)
		}
	}
}

func TestHealthProbes(t *testing.T) {
	ready := fakeAgent{status: status.Status{Ready: true}}
	notReady := fakeAgent{status: status.Status{NotReady: []string{"first", "port a\nb\x1b[2J"}}}
	hung := fakeAgent{aliveErr: errors.New("a pass hangs")}

	for name, tt := range map[string]struct {
		agent        fakeAgent
		method, path string
		code         int
		body         string
	}{
		"ready":                    {ready, "GET", "/readyz", 200, "ok\n"},
		"one line for each reason": {notReady, "GET", "/readyz", 503, "first\n" + `port a\nb\x1b[2J` + "\n"},
		"alive although not ready": {notReady, "GET", "/healthz", 200, "ok\n"},
		"hung":                     {hung, "GET", "/healthz", 503, "a pass hangs\n"},
		"read-only":                {ready, "POST", "/readyz", 405, "Method Not Allowed\n"},
		"no status on this port":   {ready, "GET", "/v1/status", 404, "404 page not found\n"},
	} {
		code, body := request(tt.agent.monitor(), tt.method, tt.path)
		if code != tt.code || body != tt.body {
			t.Errorf("%s: got %d %q, want %d %q", name, code, body, tt.code, tt.body)
		}
	}
}
