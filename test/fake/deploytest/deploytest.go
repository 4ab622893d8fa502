// Package deploytest deploys jobs on the fakes, for tests of the code that only reads.
package deploytest

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/waypost-mesh/waypost/internal/client/nomad"
	"github.com/waypost-mesh/waypost/internal/diag"
	"github.com/waypost-mesh/waypost/internal/engine/deploy"
	"github.com/waypost-mesh/waypost/internal/engine/ledger"
	"github.com/waypost-mesh/waypost/internal/engine/plan"
	"github.com/waypost-mesh/waypost/internal/mesh/entry"
	"github.com/waypost-mesh/waypost/test/fake"
)

// Run deploys a [fake.Job] as `waypost run` does. That has to succeed.
func Run(t *testing.T, c *fake.Cluster, id, declaration string) {
	t.Helper()
	p := c.NewProcess()
	if _, err := deploy.New(p.Nomad, p.Consul, quiet{}).Run(t.Context(), fake.Job(id, declaration), deploy.RunOptions{}); err != nil {
		t.Fatal(err)
	}
}

// Enlarge adds the records of so many other jobs that the ledger gets an index, and entries are read by name.
func Enlarge(t *testing.T, c *fake.Cluster) {
	t.Helper()
	for i := range 200 {
		owner := ledger.Owner{Cluster: "other", Region: "global", Namespace: "default", Job: fmt.Sprint("job-", i)}
		pair := ledger.Encode(ledger.Record{Owner: owner, Gateways: []entry.ID{{Kind: entry.IngressGateway, Name: owner.Job}}})[0]
		c.Call(t, http.MethodPut, "/v1/kv/"+pair.Key, string(pair.Value))
	}
}

// AddResolvers adds enough for a listing of them to count as long.
func AddResolvers(t *testing.T, c *fake.Cluster) {
	t.Helper()
	for i := range 50 {
		c.PutEntries(t, fmt.Sprintf(`{"Kind": "service-resolver", "Name": "unrelated-%d"}`, i))
	}
}

// quiet is a [deploy.Observer] that shows nothing.
type quiet struct{}

func (quiet) Found(diag.List)             {}
func (quiet) Step(string)                 {}
func (quiet) Wrote([]plan.Change)         {}
func (quiet) Deployment(nomad.Deployment) {}
