package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/databases"
	"ovn-bgp-agent/pkg/drain"
	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/nb"
	"ovn-bgp-agent/pkg/privsep"
	"ovn-bgp-agent/pkg/reconcile"
	"ovn-bgp-agent/pkg/report"
	"ovn-bgp-agent/pkg/speaker"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/pkg/wiring"
)

// fakeAgent is the loop, the host and the databases of a node that exposes nothing. Its
// Open vSwitch cannot be reached.
type fakeAgent struct {
	privsep.Host
	out reconcile.Outcome
	// unsafe makes the loop refuse a drain that is not forced.
	unsafe bool
	// frozen keeps a drain and an undrain from taking effect.
	frozen bool
	err    error
	// frrCheckedAt is when FRR's configuration has been checked.
	frrCheckedAt time.Time
	// asked describes the last request to the loop.
	asked string
}

func newFakeAgent(t *testing.T) *fakeAgent {
	cfg := config.Config{Driver: config.DriverNB, OVSDB: config.Remote("unix:" + filepath.Join(t.TempDir(), "absent"))}
	return &fakeAgent{out: reconcile.Outcome{Config: cfg, Wired: &wiring.Wired{}}}
}

func (a *fakeAgent) handler() http.Handler {
	return StatusHandler(report.Node{Version: "1.2", Sources: a, Driver: nb.New(), Host: a, Speaker: speaker.FRR{}}, a)
}

func (a *fakeAgent) request(method, target string) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	a.handler().ServeHTTP(response, httptest.NewRequest(method, target, nil))
	return response
}

func (a *fakeAgent) Last() *reconcile.Outcome                { return &a.out }
func (*fakeAgent) Databases() []status.Database              { return nil }
func (*fakeAgent) Bindings(*databases.View) *status.Bindings { return nil }

func (*fakeAgent) Inquire(_ context.Context, about driver.Subject) (*driver.Inquiry, error) {
	return nb.New().Inquiry(about), nil
}

func (a *fakeAgent) Health() state.Health {
	return state.Health{FRR: state.FRRStatus{Checked: !time.Now().Before(a.frrCheckedAt)}}
}

func (a *fakeAgent) verdict(force bool) status.DrainVerdict {
	return status.DrainVerdict{Safe: !a.unsafe, Refused: a.unsafe && !force}
}

func (a *fakeAgent) AssessDrain(_ context.Context, step drain.Step, force bool) (status.DrainVerdict, error) {
	names := map[drain.Step]string{drain.Withdraw: "withdrawal", drain.LeaveGatewayDuty: "gateway duty"}
	a.asked = "assess " + names[step]
	return a.verdict(force), a.err
}

func (a *fakeAgent) Drain(_ context.Context, opts status.DrainOptions) (status.DrainVerdict, error) {
	a.asked = fmt.Sprintf("drain %+v", opts)
	verdict := a.verdict(opts.Force)
	if !verdict.Refused && !a.frozen {
		a.out.Wired.State.Drained = true
	}
	return verdict, a.err
}

func (a *fakeAgent) Undrain(context.Context) error {
	a.asked = "undrain"
	if !a.frozen {
		a.out.Wired.State.Drained = false
	}
	return a.err
}

func TestRoutes(t *testing.T) {
	const plainDrain = "drain {Wait:5s Gateways:false Force:false}"
	unsafe := func(a *fakeAgent) { a.unsafe = true }
	broken := func(a *fakeAgent) { a.err = errors.New("the loop has stopped") }
	drained := func(a *fakeAgent) { a.out.Wired.State.Drained = true }

	for _, tt := range []struct {
		name    string
		prepare func(*fakeAgent)
		request string
		code    int
		body    string // A part of it.
		asked   string
	}{
		{"status", nil, "GET /v1/status", 200, `"version":"1.2"`, ""},
		{"no prefixes is an empty list", nil, "GET /v1/status", 200, `"exposed":[]`, ""},
		{"an address", nil, "GET /v1/explain/2001:db8::1", 200, `"ip":"2001:db8::1"`, ""},
		{"a mapped address", nil, "GET /v1/explain/::ffff:192.0.2.1", 200, `"ip":"192.0.2.1"`, ""},
		{"an address with a zone", nil, "GET /v1/explain/2001:db8::1%25eth0", 200, `"ip":"2001:db8::1"`, ""},
		{"no address", nil, "GET /v1/explain/vm", 500, "unable to parse IP", ""},
		{"a resource", nil, "GET /v1/resources/a%2Fb", 200, `"id":"a/b","addresses":[]`, ""},
		{"an unknown route", nil, "GET /v1/nothing", 404, "not found", ""},
		{"a GET changes nothing", drained, "GET /v1/undrain", 405, "Not Allowed", ""},

		{"a dry run", nil, "GET /v1/drain", 200, `"dry_run":true,"safe":true`, "assess withdrawal"},
		{"a dry run of gateways", nil, "GET /v1/drain?gateways=true", 200, `"dry_run":true`, "assess gateway duty"},
		{"a forced dry run", unsafe, "GET /v1/drain?force=true", 200, `"safe":false,"refused":false`, "assess withdrawal"},
		{"a drain", nil, "POST /v1/drain", 200, `"drained":true`, plainDrain},
		{"a refused drain", unsafe, "POST /v1/drain", 200, `"refused":true`, plainDrain},
		{"only true is true", unsafe, "POST /v1/drain?force=1&gateways=TRUE", 200, `"refused":true`, plainDrain},
		{
			"all options", unsafe, "POST /v1/drain?force=true&gateways=true&wait=1h", 200, `"drained":true`,
			"drain {Wait:1h0m0s Gateways:true Force:true}",
		},
		{"a negative wait", nil, "POST /v1/drain?wait=-1s", 500, `the wait "-1s" is not a time between 0 and 1h`, ""},
		{"too long a wait", nil, "GET /v1/drain?wait=61m", 500, `the wait "61m"`, ""},
		{"a wait that is no time", nil, "POST /v1/drain/gateways?wait=%1b", 500, `the wait "\x1b"`, ""},
		{"a failed drain", broken, "POST /v1/drain", 500, "the loop has stopped", plainDrain},
		{"a drain without effect", func(a *fakeAgent) { a.frozen = true }, "POST /v1/drain", 500, "the mark was written", plainDrain},

		{"refused gateways need no switch", unsafe, "POST /v1/drain/gateways", 200, `"refused":true`, "assess gateway duty"},
		{"gateways without a switch", nil, "POST /v1/drain/gateways", 500, "connect to Open vSwitch", "assess gateway duty"},

		{"an undrain needs no switch", drained, "POST /v1/undrain", 200, `"drained":false`, "undrain"},
		{
			"unless there is duty to give back", func(a *fakeAgent) { a.out.View.Local.GatewaysDrained = true },
			"POST /v1/undrain", 500, "the node announces again, but is not back on gateway duty", "undrain",
		},
		{"a failed undrain", broken, "POST /v1/undrain", 500, "the loop has stopped", "undrain"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			agent := newFakeAgent(t)
			if tt.prepare != nil {
				tt.prepare(agent)
			}
			method, target, _ := strings.Cut(tt.request, " ")
			response := agent.request(method, target)

			if response.Code != tt.code || !strings.Contains(response.Body.String(), tt.body) {
				t.Errorf("got %d %s\nwant %d with %s", response.Code, response.Body, tt.code, tt.body)
			}
			if isJSON := response.Header().Get("Content-Type") == "application/json"; isJSON != (tt.code == 200) {
				t.Errorf("the content type is %q", response.Header().Get("Content-Type"))
			}
			if agent.asked != tt.asked {
				t.Errorf("the loop was asked %q, want %q", agent.asked, tt.asked)
			}
		})
	}
}

func TestADrainWaitsForFRROnlyWithEVPN(t *testing.T) {
	const unchecked = "it has not been checked yet"
	for name, tt := range map[string]struct {
		evpn     bool
		frrDelay time.Duration
		frrError string
	}{
		"underlay":           {false, time.Second, unchecked},
		"EVPN":               {true, time.Second, ""},
		"EVPN with FRR hung": {true, time.Hour, unchecked},
	} {
		synctest.Test(t, func(t *testing.T) {
			agent := newFakeAgent(t)
			agent.out.Wired.State.Claims.EVPN = tt.evpn
			agent.frrCheckedAt = time.Now().Add(tt.frrDelay)

			var result status.DrainResult
			if err := json.NewDecoder(agent.request("POST", "/v1/drain").Body).Decode(&result); err != nil {
				t.Fatal(err)
			}
			if !result.Drained || result.Speaker.Error != tt.frrError {
				t.Errorf("%s: drained %v, and FRR says %q, want %q", name, result.Drained, result.Speaker.Error, tt.frrError)
			}
		})
	}
}

// serveOnSocket runs a server in a temporary directory, and returns a client of it.
func serveOnSocket(t *testing.T, handler http.Handler) (client status.Client, stop func()) {
	t.Helper()
	t.Chdir(t.TempDir())
	listener, err := Listen("agent.sock")
	if err != nil {
		t.Fatal(err)
	}
	stop = Serve(listener, handler, slog.New(slog.DiscardHandler))
	t.Cleanup(stop)
	return status.Client{Socket: "agent.sock"}, stop
}

func TestTheClientAndTheRoutesAgree(t *testing.T) {
	ctx := t.Context()
	agent := newFakeAgent(t)
	agent.unsafe = true
	client, stop := serveOnSocket(t, agent.handler())

	if s, err := client.Status(ctx); err != nil || s.Version != "1.2" {
		t.Errorf("Status = %+v, %v", s, err)
	}
	ip := netip.MustParseAddr("2001:db8::1")
	if x, err := client.Explain(ctx, ip.WithZone("eth0")); err != nil || x.IP != ip {
		t.Errorf("Explain = %+v, %v", x, err)
	}
	if x, err := client.ExplainResource(ctx, "a/b?c"); err != nil || x.ID != "a/b?c" {
		t.Errorf("ExplainResource = %+v, %v", x, err)
	}
	if r, err := client.PlanDrain(ctx, status.DrainOptions{}); err != nil || !r.Refused() || !r.Drain.DryRun {
		t.Errorf("PlanDrain = %+v, %v", r, err)
	}
	if r, err := client.DrainGateways(ctx, status.DrainOptions{}); err != nil || !r.Refused() || r.Drain.DryRun {
		t.Errorf("DrainGateways = %+v, %v", r, err)
	}
	if r, err := client.Drain(ctx, status.DrainOptions{Force: true}); err != nil || !r.Drained {
		t.Errorf("Drain = %+v, %v", r, err)
	}
	if s, err := client.Undrain(ctx); err != nil || s.Drained {
		t.Errorf("Undrain = %+v, %v", s, err)
	}
	_, err := client.Drain(ctx, status.DrainOptions{Wait: -time.Second})
	if err == nil || !strings.HasPrefix(err.Error(), `the agent refused: the wait "-1s"`) {
		t.Errorf("with a bad wait: %v", err)
	}

	stop()
	if _, err := client.Status(ctx); !errors.Is(err, status.ErrNotRunning) {
		t.Errorf("after the stop: %v", err)
	}
}

func TestTheClientDetectsAnOlderAgent(t *testing.T) {
	older := http.NewServeMux()
	older.HandleFunc("POST /v1/drain", func(http.ResponseWriter, *http.Request) { t.Error("a dry run has drained the node") })
	client, _ := serveOnSocket(t, older)
	if _, err := client.PlanDrain(t.Context(), status.DrainOptions{}); !errors.Is(err, status.ErrOlderAgent) {
		t.Errorf("PlanDrain: %v", err)
	}
}
