// Package probe reads what a proxy has seen from Envoy's admin pages, and says what that
// points to. It is pure.
package probe

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/waypost-mesh/waypost/internal/job/stock"
	"github.com/waypost-mesh/waypost/internal/mesh/entry"
)

// Command prints Envoy's replies for /clusters and /stats when it runs in a proxy's task.
// Envoy's own image has bash, and neither curl nor wget. It ends as Exec in package nomad needs.
var Command = []string{"bash", "-c", `set -e
for name in ${!NOMAD_ENVOY_ADMIN_ADDR_@}; do address=${!name}; done
for page in clusters 'stats?usedonly'; do
  exec 3<>"/dev/tcp/${address%:*}/${address##*:}"
  printf 'GET /%s HTTP/1.1\r\nHost: envoy\r\nConnection: close\r\n\r\n' "$page" >&3
  cat <&3
done
printf '\0'
read || true`}

// Task is the one in which Nomad runs a service's sidecar or gateway.
type Task struct {
	Name  string
	admin string // where Envoy's admin pages are, inside the allocation
}

// TaskOf finds the proxy of a service in one group of a registered job.
func TaskOf(job *stock.Job, group, service string) (Task, bool) {
	for g, s := range job.Services() {
		if name, _ := job.ServiceName(g, s, ""); g.Name != group || !entry.SameName(name, service) {
			continue
		}
		i := slices.IndexFunc(g.Tasks, func(t *stock.Task) bool {
			kind, of, _ := strings.Cut(t.Kind, ":")
			return of == s.Name && kind != "connect-native"
		})
		if i >= 0 { // Nomad numbers the admin ports of a bridge network by task
			return Task{g.Tasks[i].Name, "127.0.0.2:" + strconv.Itoa(19000+i)}, true
		}
	}
	return Task{}, false
}

// ByHand returns a command that shows the same, given another task of the allocation that has curl.
func (t Task) ByHand(namespace, alloc string) string {
	return fmt.Sprintf("nomad alloc exec -namespace %s -task TASK %.8s curl -s %s/clusters %[3]s/stats", namespace, alloc, t.admin)
}

// Reading is what one Envoy has counted since it started.
type Reading struct {
	endpoints map[string][]Endpoint // by cluster
	stats     map[string]int
}

// Endpoint is an instance as a proxy knows it.
type Endpoint struct {
	Address string `json:"address"`
	Health  string `json:"health"` // "healthy", or Envoy's flags
}

// Healthy reports whether the proxy sends it calls.
func (e Endpoint) Healthy() bool { return e.Health == "healthy" }

var healthLine = regexp.MustCompile(`^(.+?)::(.+)::health_flags::(.+)$`)

// Read parses the output of run, which runs [Command]. On a busy node an exec can succeed
// with incomplete output, so a reply that is cut short is asked for again.
func Read(run func() ([]byte, error)) (Reading, error) {
	const attempts = 3
	for attempt := 1; ; attempt++ {
		output, err := run()
		if err != nil {
			return Reading{}, err
		}
		r, err := Parse(output)
		if !errors.Is(err, io.ErrUnexpectedEOF) || attempt == attempts {
			return r, err
		}
	}
}

// Parse reads the output of [Command].
func Parse(output []byte) (Reading, error) {
	r := Reading{endpoints: map[string][]Endpoint{}, stats: map[string]int{}}
	replies := bufio.NewReader(bytes.NewReader(output))
	clusters, err := nextPage(replies)
	if err != nil {
		return Reading{}, fmt.Errorf("reading Envoy's /clusters: %w", err)
	}
	for line := range strings.SplitSeq(clusters, "\n") {
		if m := healthLine.FindStringSubmatch(line); m != nil {
			r.endpoints[m[1]] = append(r.endpoints[m[1]], Endpoint{m[2], m[3]})
		}
	}
	stats, err := nextPage(replies)
	if err != nil {
		return Reading{}, fmt.Errorf("reading Envoy's /stats: %w", err)
	}
	for line := range strings.SplitSeq(stats, "\n") {
		name, value, _ := strings.Cut(line, ": ")
		if n, err := strconv.Atoi(value); err == nil { // the others are histograms and text
			r.stats[name] = n
		}
	}
	return r, nil
}

func nextPage(replies *bufio.Reader) (string, error) {
	reply, err := http.ReadResponse(replies, nil)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return "", fmt.Errorf("it answered %s", reply.Status)
	}
	page, err := io.ReadAll(reply.Body)
	return string(page), err
}

// isOneOf reports whether a cluster is one for the targets with these names. Consul puts
// a prefix in front for failover, and for an upstream with settings of its own.
func isOneOf(cluster string, names []string) bool {
	return slices.Contains(names, cluster[strings.LastIndex(cluster, "~")+1:])
}

// Endpoints returns those of the targets with the given names, each once.
func (r Reading) Endpoints(names []string) []Endpoint {
	all := []Endpoint{}
	for cluster, endpoints := range r.endpoints {
		if isOneOf(cluster, names) {
			all = append(all, endpoints...)
		}
	}
	slices.SortFunc(all, func(a, b Endpoint) int { return strings.Compare(a.Address+" "+a.Health, b.Address+" "+b.Health) })
	return slices.Compact(all)
}

// Counters are what a proxy has counted for some clusters.
type Counters struct {
	Connections     int `json:"connections"`
	ConnectFailures int `json:"connect_failures"`
	Requests        int `json:"requests"`
	Resets          int `json:"resets"`
	Status5xx       int `json:"status_5xx"`
	Timeouts        int `json:"timeouts"`
	ProtocolErrors  int `json:"protocol_errors"`

	// completed also has the requests that the proxy answered itself, for want of an endpoint.
	// Their 503 is among Status5xx, although they are not among Requests.
	completed int
}

// byStat returns the counter that each of Envoy's statistics adds to.
func (c *Counters) byStat() map[string]*int {
	return map[string]*int{
		"upstream_cx_total": &c.Connections, "upstream_cx_connect_fail": &c.ConnectFailures, "upstream_rq_total": &c.Requests,
		"upstream_rq_rx_reset": &c.Resets, "upstream_cx_destroy_remote_with_active_rq": &c.Resets, "upstream_rq_5xx": &c.Status5xx,
		"upstream_rq_timeout": &c.Timeouts, "upstream_cx_protocol_error": &c.ProtocolErrors, "upstream_rq_completed": &c.completed,
	}
}

// Counters adds up those of the targets with the given names.
func (r Reading) Counters(names []string) Counters {
	var c Counters
	counters := c.byStat()
	for stat, n := range r.stats {
		rest, ofCluster := strings.CutPrefix(stat, "cluster.")
		if dot := strings.LastIndex(rest, "."); ofCluster && dot > 0 && counters[rest[dot+1:]] != nil && isOneOf(rest[:dot], names) {
			*counters[rest[dot+1:]] += n
		}
	}
	return c
}

// unreadRequests counts the connections on which the caller's own task did not speak HTTP to an upstream.
func (r Reading) unreadRequests(dialled string) (n int) {
	for stat, count := range r.stats {
		if strings.HasPrefix(stat, "http.upstream."+dialled+".") && strings.HasSuffix(stat, ".downstream_cx_protocol_error") {
			n += count
		}
	}
	return n
}

// since returns what was counted after an earlier reading.
func (r Reading) since(earlier Reading) Reading {
	added := Reading{stats: map[string]int{}}
	for stat, n := range r.stats {
		added.stats[stat] = max(0, n-earlier.stats[stat])
	}
	return added
}
