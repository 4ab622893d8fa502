package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/waypost-mesh/waypost/internal/client/consul"
	"github.com/waypost-mesh/waypost/test/stack"
)

const writers = consul.MaxSwaps // as many as Waypost has

type bench struct {
	*stack.Cluster
	http *http.Client
}

func newBench(c *stack.Cluster) bench {
	return bench{c, &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: writers}}}
}

type entry struct {
	kind, name string
	whole      string // as JSON
	config     string // the same without Kind and Name
}

// entries are in the waves in which Consul takes them: protocols, subsets, redirects.
type entries [redirects + 1][]entry

const redirects = 2

func (e entries) count() int { return len(slices.Concat(e[:]...)) }

func (b bench) read() (all entries, err error) {
	for wave, kind := range []string{"service-defaults", "service-resolver"} {
		var docs []map[string]any
		if _, err := b.Consul.Raw().Query("/v1/config/"+kind, &docs, nil); err != nil {
			return all, err
		}
		for _, doc := range docs {
			without := func(keys ...string) string {
				for _, key := range keys {
					delete(doc, key)
				}
				text, _ := json.Marshal(doc) // it came from JSON
				return string(text)
			}
			e := entry{kind: kind, name: fmt.Sprint(doc["Name"])}
			e.whole = without("CreateIndex", "ModifyIndex")
			e.config = without("Kind", "Name")
			if doc["Redirect"] != nil {
				all[redirects] = append(all[redirects], e)
			} else {
				all[wave] = append(all[wave], e)
			}
		}
	}
	return all, nil
}

func (b bench) remove(ctx context.Context, all entries) error {
	slices.Reverse(all[:])
	return inWaves(all, func(e entry) error { return b.request(ctx, http.MethodDelete, "/"+e.kind+"/"+e.name, "") })
}

func inWaves(all entries, do func(entry) error) error {
	for _, wave := range all {
		var group errgroup.Group
		group.SetLimit(writers)
		for _, e := range wave {
			group.Go(func() error { return do(e) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	return nil
}

func (b bench) request(ctx context.Context, method, path, body string) error {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+stack.ConsulAddr+"/v1/config"+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	response, err := b.http.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s %s: %s", method, request.URL, reply)
	}
	return err
}

// timed runs a command, which has to succeed.
func timed(cmd *exec.Cmd) (time.Duration, error) {
	start := time.Now()
	result, err := stack.Capture(cmd)
	if err == nil && result.Code != 0 {
		err = fmt.Errorf("%s: %v", cmd, result)
	}
	return time.Since(start), err
}
