package route

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/waypost-mesh/waypost/internal/diag"
	"github.com/waypost-mesh/waypost/internal/job/stock"
)

// Dial is an upstream, or one service of an ingress listener, as a job has it.
type Dial struct {
	Group    string `json:"group"`
	Caller   string `json:"caller"` // the service that intentions see
	Port     int    `json:"port,omitempty"`
	Socket   string `json:"socket,omitempty"`
	Listener bool   `json:"listener,omitempty"`

	Name       string   `json:"name"` // a service or a virtual name
	Datacenter string   `json:"datacenter,omitempty"`
	Peer       string   `json:"peer,omitempty"`
	Aliases    []string `json:"aliases,omitempty"` // what follows NOMAD_UPSTREAM_ADDR_ in its further variables

	Config      stock.Config `json:"-"` // the upstream's
	MeshGateway string       `json:"-"` // its mode, if it sets one
	Hosts       []string     `json:"-"` // for which the listener takes this service

	// Opaque is set if this Consul has no one discovery chain for the call. It
	// completes a sentence that starts with "The call to NAME".
	Opaque string `json:"-"`
}

// Local returns the caller's port or socket.
func (d Dial) Local() string { return cmp.Or(d.Socket, ":"+strconv.Itoa(d.Port)) }

// Dials returns all that a job dials, with the variables filled in that are known
// before it runs. namespace is the job's, and may be "" if the job names it.
func Dials(job *stock.Job, namespace string) []Dial {
	var dials []Dial
	for g, s := range job.Services() {
		own := append(upstreamsOf(g, s), listenersOf(s)...)
		if len(own) == 0 {
			continue
		}
		vars := job.Vars(g, namespace)
		caller, unknownCaller := job.ServiceName(g, s, namespace)
		dials = slices.Grow(dials, len(own))
		for _, d := range own {
			var unknown []string
			d.Group, d.Caller = g.Name, caller
			d.Name, unknown = vars.Expand(d.Name)
			d.Datacenter, _ = vars.Expand(d.Datacenter)
			if len(unknown)+len(unknownCaller) > 0 {
				d.Opaque = "depends on " + diag.Join(slices.Concat(unknown, unknownCaller)) + ", which only a running allocation knows"
			}
			dials = append(dials, d)
		}
	}
	return dials
}

func upstreamsOf(g *stock.Group, s *stock.Service) []Dial {
	if len(s.Upstreams()) == 0 {
		return nil
	}
	dials, aliases := make([]Dial, 0, len(s.Upstreams())), aliasesIn(g)
	for _, u := range s.Upstreams() {
		d := Dial{
			Port: u.LocalBindPort, Socket: u.LocalBindSocketPath, Aliases: aliases[strconv.Itoa(u.LocalBindPort)],
			Name: u.DestinationName, Datacenter: u.Datacenter, Peer: u.DestinationPeer, Config: u.Config,
		}
		if u.MeshGateway != nil {
			d.MeshGateway = u.MeshGateway.Mode
		}
		switch {
		case d.Peer != "":
			d.Opaque = "leads to the peer " + strconv.Quote(d.Peer) + ", which has its own routes and intentions"
		case u.DestinationType == "prepared_query":
			d.Opaque = "is a prepared query, which picks its own instances"
		}
		dials = append(dials, d)
	}
	return dials
}

func listenersOf(s *stock.Service) []Dial {
	var dials []Dial
	for _, l := range s.Listeners() {
		for _, to := range l.Services {
			d := Dial{Port: l.Port, Listener: true, Name: to.Name, Hosts: to.Hosts}
			if to.Name == "*" {
				d.Opaque = "leads to every service that has the listener's protocol"
			}
			dials = append(dials, d)
		}
	}
	return dials
}

// aliasesIn returns, by port, the names that the compiler has put into a
// group's environment. A registered job has no other trace of an alias.
func aliasesIn(g *stock.Group) map[string][]string {
	aliases := map[string][]string{}
	for _, t := range g.Tasks {
		for key, port := range t.Env {
			if alias, ok := strings.CutPrefix(key, "NOMAD_UPSTREAM_PORT_"); ok && !slices.Contains(aliases[port], alias) {
				aliases[port] = append(aliases[port], alias)
				slices.Sort(aliases[port])
			}
		}
	}
	return aliases
}
