package deploy

import (
	"context"
	"errors"

	"github.com/waypost-mesh/waypost/internal/ledger"
	"github.com/waypost-mesh/waypost/internal/ledger/store"
	"github.com/waypost-mesh/waypost/internal/nomad"
	"github.com/waypost-mesh/waypost/internal/plan"
)

// task is one occasion to bring Consul in step with a job.
type task struct {
	job     string
	purpose string // shown to those who wait for the lock

	// request says what the job wants, given what Nomad and the ledger have of
	// it. It may decline, with ok false, to have anything touched.
	request func(nomad.State, ledger.Record) (req plan.Request, ok bool, err error)

	// check may veto the plan before anything is written.
	check func(planned) error

	// then runs between the entries and the end of the lock. If it fails, the
	// entries are put back, unless the error is an unknownOutcome.
	then func() error
}

// unknownOutcome is a failure after which Nomad may have the job or may not.
type unknownOutcome struct{ error }

func (e unknownOutcome) Unwrap() error { return e.error }

// look plans a task without the lock, and writes nothing.
func (d *Deployer) look(ctx context.Context, t task, toWrite bool) (planned, error) {
	if err := d.consul.Require(ctx, store.Rights(false)); err != nil {
		return planned{}, err
	}
	records, err := d.store.Read(ctx)
	if err != nil {
		return planned{}, err
	}
	cluster, err := d.nomad.Cluster(ctx)
	if err != nil {
		return planned{}, err
	}
	return d.planTask(ctx, t, cluster, records, toWrite)
}

func (d *Deployer) planTask(ctx context.Context, t task, cluster nomad.Cluster, records []ledger.Record, toWrite bool) (planned, error) {
	state, err := d.nomad.State(ctx, t.job)
	if err != nil {
		return planned{}, err
	}
	var v view
	v.reset(records)
	owner := OwnerOf(cluster, nomad.JobRef{Namespace: d.nomad.Namespace(), ID: t.job})
	req, ok, err := t.request(state, v.Record(owner))
	if !ok || err != nil {
		return planned{}, err
	}
	req.Owner = owner
	w := wish{req, state.Ended}
	around, _, err := d.around(ctx, &v, w)
	if err != nil {
		return planned{}, err
	}
	p, err := d.makePlan(ctx, around, w, toWrite)
	if err == nil && t.check != nil {
		err = t.check(p)
	}
	return p, err
}

// lock waits for the right to write, and returns the ledger as it is then.
func (d *Deployer) lock(ctx context.Context, purpose string) (*store.Lock, []ledger.Record, error) {
	if err := d.consul.Require(ctx, store.Rights(true)); err != nil {
		return nil, nil, err
	}
	return d.store.Lock(ctx, purpose, func(holder string) { d.observer.Step("Waiting for " + holder) })
}

// converge plans and carries out a task, and plans again if someone edits one
// of the plan's own fields in between.
func (d *Deployer) converge(ctx context.Context, t task) (planned, error) {
	const attempts = 3
	for attempt := 1; ; attempt++ {
		p, err := d.attempt(ctx, t)
		if _, stale := errors.AsType[plan.StaleError](err); !stale || attempt == attempts {
			return p, err
		}
	}
}

func (d *Deployer) attempt(ctx context.Context, t task) (planned, error) {
	lock, records, err := d.lock(ctx, t.purpose)
	if err != nil {
		return planned{}, err
	}
	defer lock.Release()
	cluster, err := d.nomad.Cluster(ctx)
	first := err == nil && cluster.ID == ""
	if first {
		cluster, err = d.nomad.NewCluster(ctx)
	}
	if err != nil {
		return planned{}, err
	}
	p, err := d.planTask(ctx, t, cluster, records, true)
	if err != nil {
		return planned{}, err
	}
	if first && len(p.Ahead)+len(p.Final) > 0 {
		if err := d.nomad.StoreCluster(ctx, cluster); err != nil {
			return planned{}, err
		}
	}

	err = newWriter(d.consul, lock, p).carryOut(ctx, func() error {
		if len(p.Changes) > 0 {
			d.observer.Wrote(p.Changes)
		}
		if t.then == nil {
			return nil
		}
		return t.then()
	})
	if err != nil {
		return planned{}, err
	}
	return p, nil
}
