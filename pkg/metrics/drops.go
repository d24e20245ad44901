package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"ovn-bgp-agent/dataplane/state"
)

var dropsDesc = prometheus.NewDesc(namespace+"_vm_dropped_packets_total",
	"Packets from VMs that were kept from the node's infrastructure.", []string{"reason"}, nil)

// dropCollector asks the host at each scrape, since a status does not have the counts.
type dropCollector func() (state.Drops, error)

func (dropCollector) Describe(out chan<- *prometheus.Desc) { out <- dropsDesc }

func (c dropCollector) Collect(out chan<- prometheus.Metric) {
	drops, err := c()
	if err != nil {
		return // A zero would look like a reset. The status tells of a switch that is away.
	}
	for reason, count := range drops {
		out <- prometheus.MustNewConstMetric(dropsDesc, prometheus.CounterValue, float64(count), string(reason))
	}
}
