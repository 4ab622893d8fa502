package main

import (
	"encoding/json"
	"fmt"

	nomad "github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"
)

// caller is a job with a sidecar that selects instances of one service. The
// first caller of each service also registers it and sets its protocol.
type caller struct {
	service  string
	number   int
	revision int // a new one has a new selector
}

func (c caller) id() string       { return fmt.Sprintf("%s-caller-%d", c.service, c.number) }
func (c caller) selector() string { return fmt.Sprintf("%s-r%d", c.id(), c.revision) }

func callersOf(service string, n int) []caller {
	all := make([]caller, n)
	for i := range all {
		all[i] = caller{service: service, number: i}
	}
	return all
}

func (c caller) job() *nomad.Job {
	type object = map[string]any
	name, declaration := c.id(), object{"selectors": object{c.selector(): object{"service": c.service, "tags": []string{c.selector()}}}}
	if c.number == 0 {
		name = c.service
		declaration["services"] = object{name: object{"protocol": "http", "allow_from": []string{"edge"}}}
	}
	meta, _ := json.Marshal(declaration) // maps of strings always encode

	group := nomad.NewTaskGroup("main", 1).SetMeta("waypost", "").AddTask(nomad.NewTask("app", "raw_exec").SetConfig("command", "/bin/true"))
	group.Networks = []*nomad.NetworkResource{{Mode: "bridge"}}
	group.Services = []*nomad.Service{{Name: name, PortLabel: "8080", Connect: &nomad.ConsulConnect{SidecarService: &nomad.ConsulSidecarService{
		Proxy: &nomad.ConsulProxy{Upstreams: []*nomad.ConsulUpstream{{DestinationName: c.selector(), LocalBindPort: 2001}}},
	}}}}
	return nomad.NewServiceJob(c.id(), c.id(), "global", 50).SetMeta("waypost", string(meta)).AddTaskGroup(group)
}

func (b *bench) register(jobs ...caller) error {
	var group errgroup.Group
	group.SetLimit(8)
	for _, c := range jobs {
		group.Go(func() error {
			_, _, err := b.Nomad.Jobs().Register(c.job(), nil)
			return err
		})
	}
	return group.Wait()
}
