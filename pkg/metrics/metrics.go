// Package metrics owns the HTTP routes for Prometheus and for health probes. The names of the
// metrics are public, and must not change. docs/operations.md lists them.
package metrics

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/printable"
	"ovn-bgp-agent/pkg/status"
)

const namespace = "ovn_bgp_agent"

// maxConcurrentScrapes limits the work that clients can cause. Further scrapes get status 503.
const maxConcurrentScrapes = 4

// Monitor serves the metrics and the health of one agent.
type Monitor struct {
	status       func() status.Status
	drops        func() (state.Drops, error)
	alive        func() error
	passDuration prometheus.Histogram
}

// New returns a Monitor that calls the given functions at each request, from any goroutine.
// drops counts the packets that the barrier has dropped. alive returns an error if the agent's
// loop has hung.
func New(status func() status.Status, drops func() (state.Drops, error), alive func() error) *Monitor {
	passDuration := prometheus.NewHistogram(prometheus.HistogramOpts{
		Namespace: namespace,
		Name:      "pass_duration_seconds",
		Help:      "Time that a comparison of the host with the databases took, writes included.",
		Buckets:   prometheus.ExponentialBuckets(0.001, 4, 9), // From 1 ms to about a minute.
	})
	return &Monitor{status: status, drops: drops, alive: alive, passDuration: passDuration}
}

// ObservePass records how long a pass took.
func (m *Monitor) ObservePass(took time.Duration) { m.passDuration.Observe(took.Seconds()) }

// Handler serves /metrics, /healthz and /readyz.
func (m *Monitor) Handler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		m.passDuration,
		newStatusCollector(m.status),
		dropCollector(m.drops),
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	scrape := promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxConcurrentScrapes})

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", scrape)
	mux.HandleFunc("GET /healthz", m.serveLiveness)
	mux.HandleFunc("GET /readyz", m.serveReadiness)
	return mux
}

func (m *Monitor) serveLiveness(w http.ResponseWriter, _ *http.Request) {
	if err := m.alive(); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

// serveReadiness answers with one line for each reason why the agent is not ready.
func (m *Monitor) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	s := m.status()
	if s.Ready {
		fmt.Fprintln(w, "ok")
		return
	}
	var lines []string
	for _, reason := range s.NotReady {
		lines = append(lines, printable.Escape(reason)) // A reason may quote a tenant's text.
	}
	http.Error(w, strings.Join(lines, "\n"), http.StatusServiceUnavailable)
}
