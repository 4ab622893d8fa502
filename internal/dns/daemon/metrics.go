package daemon

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/waypost-mesh/waypost/internal/dns/catalog"
)

// healthCollector exports the figures of the health endpoint as metrics.
type healthCollector func() Health

func (c healthCollector) Describe(ch chan<- *prometheus.Desc) { prometheus.DescribeByCollect(c, ch) }

func (c healthCollector) Collect(ch chan<- prometheus.Metric) {
	const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue
	var labels prometheus.Labels
	emit := func(name string, kind prometheus.ValueType, value float64, help string) {
		ch <- prometheus.MustNewConstMetric(prometheus.NewDesc("waypost_dns_"+name, help, nil, labels), kind, value)
	}

	h := c()
	emit("refused_total", counter, float64(h.Refused), "Queries and connections from clients that are not allowed.")
	emit("alloc_stubs", gauge, float64(h.AllocStubs), "Allocations in whose namespace a stub is served.")
	emit("upstreams", gauge, float64(len(h.Upstream.Servers)), "Upstream servers in use.")
	emit("upstream_loops", gauge, float64(len(h.Upstream.Loops)), "Upstream servers left out because they forward to this resolver.")
	emit("upstream_failures_total", counter, float64(h.Upstream.Failures), "Exchanges that no upstream server answered.")
	emit("cache_hits_total", counter, float64(h.Upstream.Hits), "Outside names answered from the cache.")
	emit("cache_misses_total", counter, float64(h.Upstream.Misses), "Outside names that were not in the cache.")
	emit("cache_bytes", gauge, float64(h.Upstream.CacheBytes), "Size of the cache of outside names.")

	for name, s := range h.Catalogs {
		labels = prometheus.Labels{"catalog": name}
		down := 0.0
		if s.Condition == catalog.Down {
			down = 1
		}
		emit("catalog_down", gauge, down, "Whether the local catalog cannot be read.")
		emit("catalog_watches", gauge, float64(s.Watches), "Blocking queries that are kept open.")
		emit("catalog_services", gauge, float64(s.Services), "Services whose instances are in memory.")
		emit("catalog_reads_total", counter, float64(s.Reads), "Requests for a service's instances or checks.")
		emit("catalog_stale_answers_total", counter, float64(s.StaleAnswers), "Answers served stale.")
	}
}
