// Package metrics serves an agent's status to Prometheus and to health probes.
// The names of the metrics are stable; docs/operations.md lists them.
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

// Monitor is the view that monitoring has of one agent.
type Monitor struct {
	status func() status.Status
	drops  func() (state.Drops, error)
	alive  func() error
	passes prometheus.Histogram
}

// New returns a Monitor that calls the functions on each request, from any goroutine.
func New(status func() status.Status, drops func() (state.Drops, error), alive func() error) *Monitor {
	return &Monitor{status: status, drops: drops, alive: alive, passes: prometheus.NewHistogram(prometheus.HistogramOpts{
		Namespace: namespace,
		Name:      "pass_duration_seconds",
		Help:      "Time that a comparison of the host with the databases took, writes included.",
		Buckets:   prometheus.ExponentialBuckets(0.001, 4, 9),
	})}
}

// ObservePass records how long a pass took.
func (m *Monitor) ObservePass(took time.Duration) { m.passes.Observe(took.Seconds()) }

// Handler serves /metrics, /healthz and /readyz.
func (m *Monitor) Handler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		m.passes, collector(m.status), dropCollector(m.drops),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if err := m.alive(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if s := m.status(); !s.Ready {
			for i, reason := range s.NotReady {
				s.NotReady[i] = printable.Escape(reason)
			}
			http.Error(w, strings.Join(s.NotReady, "\n"), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return mux
}
