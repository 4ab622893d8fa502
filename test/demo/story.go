package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	consul "github.com/hashicorp/consul/api"

	"github.com/waypost-mesh/waypost/test/app/echo"
	"github.com/waypost-mesh/waypost/test/stack"
)

// requests is how many go through each upstream. Without the selection, all of
// them would not reach the same one of four backends.
const requests = 20

// backends are the names that the example's backends answer with.
var backends = []string{"denic-prod", "denic-ote", "sidn-prod", "sidn-ote"}

type demo struct {
	cluster *stack.Cluster
	out     io.Writer
}

// A scene has a heading, commands to run, and perhaps something to check after them.
type scene struct {
	heading  string
	commands []string
	check    func(context.Context) error
}

func (d demo) play(ctx context.Context) error {
	const deploy = "waypost run -var-file=registries.vars.hcl "
	fmt.Fprintln(d.out, "The commands below run in examples/registries.")
	for _, s := range []scene{
		{"Deny all calls by default", []string{"consul intention create -deny * *"}, nil},
		{"Deploy one service, in 2 registries and 2 environments", []string{deploy + "production.nomad.hcl", deploy + "test.nomad.hcl"}, nil},
		{"Deploy a frontend whose upstreams select by tag", []string{deploy + "frontend.nomad.hcl"}, nil},
		{fmt.Sprintf("Send %d requests through each upstream", requests), nil, d.askBackends},
		{"One intention covers all four upstreams", []string{"consul intention list"}, nil},
		{"A caller without one is refused", []string{"waypost run ../../test/demo/stranger.nomad.hcl"}, d.askAsStranger},
		{"Stop the jobs", []string{"waypost stop stranger", "waypost stop registry-frontend", "waypost stop registry-test", "waypost stop registry-production"}, d.checkClean},
	} {
		fmt.Fprintf(d.out, "\n== %s\n", s.heading)
		for _, line := range s.commands {
			if err := d.command(ctx, line); err != nil {
				return fmt.Errorf("%s: %w", line, err)
			}
		}
		if s.check != nil {
			fmt.Fprintln(d.out)
			if err := s.check(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// command shows a line as one would type it, and runs it.
func (d demo) command(ctx context.Context, line string) error {
	fmt.Fprintf(d.out, "\n$ %s\n", strings.ReplaceAll(line, "*", "'*'"))
	words := strings.Fields(line)
	cmd := d.cluster.Command(ctx, words[0], words[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = filepath.Join(stack.Root(), "examples", "registries"), d.out, d.out
	return cmd.Run()
}

// askBackends finds each upstream as the frontend's task would, in its environment.
func (d demo) askBackends(ctx context.Context) error {
	frontend, err := d.cluster.Running(ctx, "registry-frontend", "frontend", 1)
	if err != nil {
		return err
	}
	env, err := echo.Upstream(frontend[0], 8080, echo.HTTP).Env(ctx)
	if err != nil {
		return err
	}
	var errs []error
	for _, want := range backends {
		variable := "NOMAD_UPSTREAM_ADDR_" + strings.ReplaceAll(want, "-", "_")
		upstream := echo.Client{From: frontend[0], Addr: env.Vars[variable]}
		answers, err := tally(ctx, upstream)
		if err != nil {
			return fmt.Errorf("%s=%s: %w", variable, upstream.Addr, err)
		}
		for _, name := range slices.Sorted(maps.Keys(answers)) {
			fmt.Fprintf(d.out, "  %-30s  %s  %d answers from %s\n", variable, upstream.Addr, answers[name], name)
			if name != want {
				errs = append(errs, fmt.Errorf("%s answered in place of %s", name, want))
			}
		}
	}
	return errors.Join(errs...)
}

// tally counts answers by name. Only the first may take a while: a new backend
// gets traffic once its sidecar has passed a check.
func tally(ctx context.Context, upstream echo.Client) (map[string]int, error) {
	answers := map[string]int{}
	ask := func() error {
		name, err := upstream.Who(ctx)
		if err == nil {
			answers[name]++
		}
		return err
	}
	err := stack.Eventually(ctx, stack.Patience, ask)
	for i := 1; i < requests && err == nil; i++ {
		err = ask()
	}
	return answers, err
}

// askAsStranger wants the backend's own refusal. Any other error could also
// mean that the route is broken.
func (d demo) askAsStranger(ctx context.Context) error {
	stranger, err := d.cluster.Running(ctx, "stranger", "stranger", 1)
	if err != nil {
		return err
	}
	var admitted error
	err = stack.Eventually(ctx, stack.Patience, func() error {
		name, err := echo.Upstream(stranger[0], 2001, echo.HTTP).Who(ctx)
		if refusal, ok := errors.AsType[*echo.StatusError](err); ok && refusal.Code == http.StatusForbidden {
			fmt.Fprintf(d.out, "  stranger to denic-prod: %d %s\n", refusal.Code, refusal.Body)
			return nil
		}
		if err == nil {
			admitted = fmt.Errorf("%s answered a caller that has no intention", name)
		}
		return err
	})
	return errors.Join(admitted, err)
}

func (d demo) checkClean(ctx context.Context) error {
	var left []string
	for _, kind := range []string{consul.ServiceDefaults, consul.ServiceResolver, consul.ServiceRouter, consul.ServiceIntentions} {
		entries, _, err := d.cluster.Consul.ConfigEntries().List(kind, new(consul.QueryOptions).WithContext(ctx))
		if err != nil {
			return err
		}
		for _, e := range entries {
			left = append(left, kind+"/"+e.GetName())
		}
	}
	fmt.Fprintf(d.out, "  Left in Consul: %s\n", strings.Join(left, ", "))
	if !slices.Equal(left, []string{"service-intentions/*"}) {
		return errors.New("the default deny, and nothing else, should be left")
	}
	return nil
}
