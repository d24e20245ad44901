package metrics

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"ovn-bgp-agent/pkg/status"
)

// definition describes a metric, and how its samples follow from the agent's status.
type definition struct {
	// name lacks the namespace. A name that ends in _total is a counter's, and any other a gauge's.
	name   string
	help   string
	labels []string
	// samples calls emit once for each sample that the metric has at present.
	samples func(s *status.Status, emit emitFunc)
}

// emitFunc reports one sample. It takes a value for each of the metric's labels, in their order.
type emitFunc func(value float64, labelValues ...string)

func (d definition) valueType() prometheus.ValueType {
	if strings.HasSuffix(d.name, "_total") {
		return prometheus.CounterValue
	}
	return prometheus.GaugeValue
}

// statusCollector is the prometheus.Collector of all the definitions. It takes the status once
// for each scrape, so that the samples agree with each other.
type statusCollector struct {
	status func() status.Status
	// descs holds the descriptor of each of the definitions, at the same index.
	descs []*prometheus.Desc
}

func newStatusCollector(status func() status.Status) *statusCollector {
	c := &statusCollector{status: status}
	for _, d := range definitions {
		c.descs = append(c.descs, prometheus.NewDesc(namespace+"_"+d.name, d.help, d.labels, nil))
	}
	return c
}

func (c *statusCollector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range c.descs {
		out <- desc
	}
}

func (c *statusCollector) Collect(out chan<- prometheus.Metric) {
	s := c.status()
	for i, d := range definitions {
		emit := func(value float64, labelValues ...string) {
			sample, err := prometheus.NewConstMetric(c.descs[i], d.valueType(), value, labelValues...)
			if err != nil {
				sample = prometheus.NewInvalidMetric(c.descs[i], err)
			}
			out <- sample
		}
		d.samples(&s, emit)
	}
}
