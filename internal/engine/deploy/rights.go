package deploy

import (
	"context"
	"errors"
	"strings"

	"github.com/waypost-mesh/waypost/internal/client/consul"
	"github.com/waypost-mesh/waypost/internal/diag"
	"github.com/waypost-mesh/waypost/internal/engine/ledger/store"
	"github.com/waypost-mesh/waypost/internal/mesh/declaration"
	"github.com/waypost-mesh/waypost/internal/mesh/entry"
)

// requireLedger checks that the token can write the ledger. One that cannot gets
// no plan to tell what else it lacks, so that is judged from the declaration:
// whoever mends the policy should have to do it only once.
func (d *Deployer) requireLedger(ctx context.Context, declared declaration.Declaration) error {
	err := d.consul.Require(ctx, store.Rights(true))
	if _, lacking := errors.AsType[diag.List](err); !lacking {
		return err
	}
	var rights []consul.Right
	write := func(kind entry.Kind, name string) {
		rights = append(rights, consul.ToWrite(entry.ID{Kind: kind, Name: name}))
	}
	for name, s := range declared.Selectors {
		prefix, _, _ := strings.Cut(name, "${") // the rest is not known yet
		write(entry.ServiceResolver, prefix)
		if s.Selects() && s.Subset == "" {
			write(entry.ServiceResolver, s.Service)
		}
	}
	for name, s := range declared.Services {
		if s.Protocol != "" || s.HasSettings() || len(s.Split) > 0 {
			write(entry.ServiceDefaults, name)
		}
		if len(s.AllowFrom) > 0 {
			write(entry.ServiceIntentions, name)
		}
	}
	for _, e := range declared.Entries {
		write(e.Kind, e.Name)
	}
	return errors.Join(err, d.consul.Require(ctx, rights))
}
