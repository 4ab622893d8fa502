package main

import (
	"context"
	"encoding/json"
	"fmt"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/waypost-mesh/waypost/internal/base/fanout"
	"github.com/waypost-mesh/waypost/internal/mesh/selector"
)

// caller is a job that selects instances of one service, by a tag of its own. The
// first caller of each service also registers it and sets its protocol.
type caller struct {
	service  string
	number   int
	revision int // each has another selector
}

func (c caller) id() string  { return fmt.Sprintf("%s-caller-%d", c.service, c.number) }
func (c caller) tag() string { return fmt.Sprintf("t%d-r%d", c.number, c.revision) }

// selector returns the name that an upstream with the tag is compiled to.
func (c caller) selector() string {
	return selector.Selector{Service: c.service, Selection: selector.Selection{Filter: selector.Filter{Tags: []string{c.tag()}}}}.VirtualName()
}

func callersOf(service string, n int) []caller {
	all := make([]caller, n)
	for i := range all {
		all[i] = caller{service: service, number: i}
	}
	return all
}

func (c caller) job() *nomad.Job {
	type object = map[string]any
	selectors := object{c.selector(): object{"service": c.service, "tags": []string{c.tag()}}}
	proxy := &nomad.ConsulProxy{Upstreams: []*nomad.ConsulUpstream{{DestinationName: c.selector(), LocalBindPort: 2001}}}
	name, declaration := c.id(), object{"selectors": selectors}
	if c.number == 0 {
		name = c.service
		declaration["services"] = object{name: object{"protocol": "http"}}
	}
	meta, _ := json.Marshal(declaration) // maps of strings always encode

	group := nomad.NewTaskGroup("main", 1).SetMeta("waypost", "").AddTask(nomad.NewTask("app", "raw_exec").SetConfig("command", "/bin/true"))
	group.Networks = []*nomad.NetworkResource{{Mode: "bridge"}}
	group.Services = []*nomad.Service{{Name: name, PortLabel: "8080", Connect: &nomad.ConsulConnect{SidecarService: &nomad.ConsulSidecarService{Proxy: proxy}}}}
	return nomad.NewServiceJob(c.id(), c.id(), "global", 50).SetMeta("waypost", string(meta)).AddTaskGroup(group)
}

func (b bench) register(ctx context.Context, jobs ...caller) error {
	return fanout.Each(ctx, jobs, func(_ context.Context, c caller) error {
		_, _, err := b.Nomad.Jobs().Register(c.job(), nil)
		return err
	})
}

func (b bench) purge(ctx context.Context, jobs []caller) error {
	return fanout.Each(ctx, jobs, func(_ context.Context, c caller) error {
		_, _, err := b.Nomad.Jobs().Deregister(c.id(), true, nil)
		return err
	})
}

// jobspec is a job with one upstream, to a service that no other job calls.
func jobspec(id string) string {
	return fmt.Sprintf(`job %[1]q {
  group "main" {
    network { mode = "bridge" }
    service {
      name = %[1]q
      connect {
        sidecar_service {
          proxy {
            upstreams {
              destination_name = "%[1]s-backend"
              tags             = ["prod"]
              local_bind_port  = 2001
            }
          }
        }
      }
    }
    task "app" {
      driver = "raw_exec"
      config { command = "/bin/true" }
    }
  }
}`, id)
}
