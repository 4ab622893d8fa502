// Package stock is a job as unmodified Nomad reads it: JSON, typed where Waypost
// looks and untouched everywhere else, so that a newer Nomad's fields survive.
package stock

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
)

// Job is a view of a Nomad job. Change its fields, or append to its lists, and
// [Job.JSON] lays just those changes over the original. Removing or reordering
// list elements is not supported.
type Job struct {
	ID          string
	Name        string
	Namespace   string
	Region      string
	Type        string
	ParentID    string
	Datacenters []string
	NodePool    string
	Update      *Update
	Meta        map[string]string
	Constraints []Constraint
	TaskGroups  []*Group

	// Up to Nomad 1.9, the nomad binary copies these in from its environment, for
	// servers that check the submitter's rights. See [Job.TakeTokens].
	Tokens

	// Set by flags of `nomad job run`.
	ConsulNamespace, VaultNamespace *string

	// Set by the server.
	Version        uint64
	VersionTag     *struct{ Name string }
	Stable         bool
	Stop           bool
	Status         string
	CreateIndex    uint64
	JobModifyIndex uint64

	// Present on jobs that run as child jobs.
	Periodic         *struct{}
	ParameterizedJob *Parameterized

	original json.RawMessage
}

// Tokens are the submitter's own.
type Tokens struct {
	ConsulToken, VaultToken *string
}

// TakeTokens removes the tokens from the job, so that it can be shown and
// stored, and returns them.
func (j *Job) TakeTokens() (tokens Tokens) {
	tokens, j.Tokens = j.Tokens, Tokens{}
	return tokens
}

// Parameterized lists the meta keys that a dispatch sets.
type Parameterized struct {
	MetaRequired, MetaOptional []string
}

// Group is a task group.
type Group struct {
	Name        string
	Count       *int
	Update      *Update
	Scaling     *Scaling
	Meta        map[string]string
	Constraints []Constraint
	Networks    []*Network
	Services    []*Service
	Tasks       []*Task
}

// Update is an update block.
type Update struct {
	Canary *int
}

// Scaling is a group's scaling policy.
type Scaling struct {
	Min, Max *int
}

// Constraint limits where a group is placed.
type Constraint struct {
	LTarget, RTarget, Operand string
}

// Network is a group's network block.
type Network struct {
	Mode          string
	DNS           *DNS
	ReservedPorts []Port
	DynamicPorts  []Port
}

// DNS is a network's resolver settings.
type DNS struct {
	Servers, Searches, Options []string
}

// Port is a labelled port.
type Port struct {
	Label     string
	Value, To int
}

// Task is a task, or the overrides in a sidecar_task block.
type Task struct {
	Name      string
	Kind      string // such as "connect-proxy:api", on the tasks that Nomad adds
	Driver    string
	Config    Config
	Env       map[string]string
	Meta      map[string]string
	Services  []*Service
	Resources *Resources
	Templates []Template
}

// KeepsHostDNS reports whether the task's driver ignores the group's dns block,
// and leaves the task with the host's own resolv.conf.
func (t *Task) KeepsHostDNS() bool { return t.Driver == "raw_exec" || t.Driver == "exec2" }

// Template is a task's template block. It is typed so that a search of the
// marshalled task for a variable covers it.
type Template struct {
	EmbeddedTmpl string
}

// Resources is what a task reserves.
type Resources struct {
	CPU, MemoryMB, MemoryMaxMB *int
}

// Config is a free-form map that belongs to a driver or to Consul. Numbers in
// it are [json.Number].
type Config map[string]any

// Decode reads a job from JSON, bare or wrapped as {"Job": ...}.
func Decode(data []byte) (*Job, error) {
	var wrapped struct{ Job json.RawMessage }
	if err := json.Unmarshal(data, &wrapped); err != nil {
		return nil, fmt.Errorf("reading the job's JSON: %w", err)
	}
	if wrapped.Job != nil {
		data = wrapped.Job
	}
	return decodeBare(bytes.Clone(data))
}

func decodeBare(data []byte) (*Job, error) {
	job := &Job{original: data}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(job); err != nil {
		return nil, fmt.Errorf("reading the job's JSON: %w", err)
	}
	if job.ID == "" && job.Name == "" {
		return nil, errors.New(`the JSON is not a job: it has no "ID"`)
	}
	if job.hasNull() {
		return nil, errors.New("the job's JSON has null in a list of groups, networks, tasks, services or upstreams")
	}
	return job, nil
}

// Launches reports whether the job runs only as child jobs.
func (j *Job) Launches() bool { return j.Periodic != nil || j.ParameterizedJob != nil }

// DisplayName is the value of NOMAD_JOB_NAME.
func (j *Job) DisplayName() string { return cmp.Or(j.Name, j.ID) }

// Services yields each group-level service with its group. Only those can
// have sidecars and gateways.
func (j *Job) Services() iter.Seq2[*Group, *Service] {
	return func(yield func(*Group, *Service) bool) {
		for _, g := range j.TaskGroups {
			for _, s := range g.Services {
				if !yield(g, s) {
					return
				}
			}
		}
	}
}

// hasNull guards every loop over the job against hand-written JSON.
func (j *Job) hasNull() bool {
	return anyNil(j.TaskGroups, func(g *Group) bool {
		return anyNil(g.Networks, nil) ||
			anyNil(g.Services, (*Service).hasNull) ||
			anyNil(g.Tasks, func(t *Task) bool { return anyNil(t.Services, (*Service).hasNull) })
	})
}

func anyNil[T any](list []*T, within func(*T) bool) bool {
	for _, item := range list {
		if item == nil || within != nil && within(item) {
			return true
		}
	}
	return false
}
