package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"ovn-bgp-agent/dataplane/state"
)

var dropsDesc = prometheus.NewDesc(namespace+"_vm_dropped_packets_total",
	"Packets from VMs that were kept from the node's infrastructure.", []string{"reason"}, nil)

// dropCollector is the prometheus.Collector of the packets that the barrier has dropped. The
// status does not have these counts, so the collector asks the host at each scrape.
type dropCollector func() (state.Drops, error)

func (dropCollector) Describe(out chan<- *prometheus.Desc) { out <- dropsDesc }

func (c dropCollector) Collect(out chan<- prometheus.Metric) {
	drops, err := c()
	if err != nil {
		// The samples are left out, because zeros would look like a reset of the counters.
		// If Open vSwitch is down, the status already says so.
		return
	}
	for reason, count := range drops {
		out <- prometheus.MustNewConstMetric(dropsDesc, prometheus.CounterValue, float64(count), string(reason))
	}
}
