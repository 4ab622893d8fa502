package plan

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/waypost-mesh/waypost/internal/job/stock"
	"github.com/waypost-mesh/waypost/internal/mesh/declaration"
	"github.com/waypost-mesh/waypost/internal/mesh/entry"
	"github.com/waypost-mesh/waypost/internal/mesh/route"
	"github.com/waypost-mesh/waypost/internal/mesh/selector"
	"github.com/waypost-mesh/waypost/test/seeded"
)

// Few names, so that jobs meet all the time.
var (
	someJob     = rapid.SampledFrom([]string{"j1", "j2", "j3"})
	someService = rapid.SampledFrom([]string{"api", "db"})
	someCalled  = rapid.SampledFrom([]string{"api", "api", "API", "db", "db", "Db"})
	someTag     = rapid.SampledFrom([]string{"red", "blue"})
	someLimits  = rapid.SampledFrom([]route.Timeouts{{}, {}, {}, {Request: route.DefaultStreamIdle}, {StreamIdle: route.None}})
	someRetries = rapid.SampledFrom([]route.Retries{{}, {}, {}, {Attempts: new(0)}, {Attempts: new(2), On: []string{"503"}}})
	someSplit   = rapid.SampledFrom([]selector.Split{nil, nil, nil, canaries(1), canaries(3)})
	someWrites  = rapid.IntRange(1, 8)
	someEntry   = rapid.SampledFrom([]string{
		routesAPI,
		`{"Kind": "service-router", "Name": "api", "Routes": [{"Destination": {"Service": "named"}}]}`,
		`{"Kind": "service-router", "Name": "db", "Routes": [{"Destination": {"Service": "api"}}]}`,
		`{"Kind": "service-router", "Name": "db", "Routes": [{"Destination": {"Service": "Named"}}, {"Destination": {"Service": "API"}}]}`,
		`{"Kind": "service-splitter", "Name": "db", "Splits": [{"Weight": 50, "Service": "named"}, {"Weight": 50}]}`,
		`{"Kind": "service-resolver", "Name": "api", "Subsets": {"v1": {}}, "ConnectTimeout": "1s"}`,
		`{"Kind": "service-resolver", "Name": "db", "Failover": {"*": {"Service": "api", "ServiceSubset": "v1"}}}`,
		`{"Kind": "service-defaults", "Name": "api", "MaxInboundConnections": 5}`,
		`{"Kind": "service-intentions", "Name": "api", "Sources": [{"Name": "l7", "Permissions": [{"Action": "allow", "HTTP": {"PathPrefix": "/"}}]}]}`,
		globalHTTP,
		`{"Kind": "ingress-gateway", "Name": "edge", "Listeners": [{"Port": 80, "Protocol": "http", "Services": [{"Name": "named"}]}]}`,
	})
)

func canaries(weight float64) selector.Split {
	return selector.Split{{Weight: 9, Filter: selector.Filter{NotTags: []string{"canary"}}}, {Weight: weight, Filter: selector.Filter{Tags: []string{"canary"}}}}
}

func someSettings(t *rapid.T) route.Settings {
	return route.Settings{Timeouts: someLimits.Draw(t, "limits"), Retries: someRetries.Draw(t, "retries")}
}

func someDeclaration(t *rapid.T) declaration.Declaration {
	d := declaration.Declaration{Selectors: map[string]selector.Selector{}, Services: map[string]declaration.Service{}}
	for range rapid.IntRange(0, 2).Draw(t, "selectors") {
		s := selector.Selector{Service: someCalled.Draw(t, "of"), Settings: someSettings(t)}
		s.Split = someSplit.Draw(t, "split")
		if !s.NeedsRouter() || rapid.IntRange(0, 3).Draw(t, "selects") > 0 {
			s.Tags = []string{someTag.Draw(t, "tag")}
		}
		if s.Selects() && rapid.Bool().Draw(t, "fallback") {
			s.Fallback = []selector.Filter{{Tags: []string{someTag.Draw(t, "tag")}}, {}}
		}
		d.Selectors[rapid.SampledFrom([]string{s.VirtualName(), "named"}).Draw(t, "name")] = s
	}
	for range rapid.IntRange(0, 2).Draw(t, "services") {
		d.Services[someService.Draw(t, "service")] = declaration.Service{
			Protocol:  rapid.SampledFrom([]declaration.Protocol{"", declaration.HTTP, declaration.HTTP, declaration.GRPC, declaration.TCP}).Draw(t, "protocol"),
			AllowFrom: rapid.SliceOfN(someJob, 0, 1).Draw(t, "callers"),
			Settings:  someSettings(t),
			Split:     someSplit.Draw(t, "split"),
		}
	}
	for _, text := range rapid.SliceOfN(someEntry, 0, 2).Draw(t, "entries") {
		d.Entries = append(d.Entries, parseEntry(t, text))
	}
	if d.Check(new(stock.Job)).HasErrors() {
		t.Skip("not a valid declaration") // rapid draws another
	}
	return d
}

// Whatever jobs run and stop, and wherever a command dies: Consul accepts every
// write, a repeat writes nothing, foreign fields survive, and once all jobs have
// stopped only the foreign fields are left.
func TestAnySequenceOfRunsStopsAndCrashes(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		s := newSim(t, `{"Kind": "service-resolver", "Name": "api", "Meta": {"by": "hand"}}`,
			`{"Kind": "service-intentions", "Name": "db", "Sources": [{"Name": "ops", "Action": "allow"}]}`)
		s.backwards = rapid.Bool().Draw(t, "backwards")
		foreign := s.state()

		someRequest := func(t *rapid.T, job string) Request {
			if rapid.IntRange(0, 3).Draw(t, "stop") == 0 {
				return stopped(job)
			}
			req := Request{Owner: owner(job), Declaration: someDeclaration(t), Stage: Registered}
			req.Adopt = rapid.IntRange(0, 4).Draw(t, "adopt") == 0
			if rapid.Bool().Draw(t, "old allocations") {
				req.InUse = map[string]bool{EveryName: true}
			}
			return req
		}
		t.Repeat(map[string]func(*rapid.T){
			"command": func(t *rapid.T) { s.command(someRequest(t, someJob.Draw(t, "job"))) },
			"crash": func(t *rapid.T) {
				job := someJob.Draw(t, "job")
				req := someRequest(t, job)
				then := rapid.SampledFrom([]Request{req, stopped(job)}).Draw(t, "then")
				refused := s.cutOffAfter(someWrites.Draw(t, "writes"), req).Found.HasErrors()
				if !refused && !s.command(then) && !s.othersCutOff(then) {
					t.Fatalf("what was cut off cannot be finished")
				}
			},
			"crash, and leave it": func(t *rapid.T) {
				req := someRequest(t, someJob.Draw(t, "job"))
				s.cutOffAfter(someWrites.Draw(t, "writes"), req)
			},
			"foreign edit": func(t *rapid.T) {
				id := rapid.SampledFrom(slices.SortedFunc(maps.Keys(foreign), entry.ID.Compare)).Draw(t, "entry")
				path, value := entry.PathOf("Meta", someTag.Draw(t, "key")), entry.ValueOf(someTag.Draw(t, "value"))
				s.edit(id, path, value)
				foreign[id][path] = value
			},
			"": func(*rapid.T) {
				for id, fields := range foreign {
					for path, value := range fields {
						s.wantField(id, path, value)
					}
				}
			},
		})
		s.stopAll()
		s.wantRestored(foreign)
	})
}
