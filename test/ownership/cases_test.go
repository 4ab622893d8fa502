package ownership

import (
	"slices"
	"strings"
	"testing"

	"github.com/waypost-mesh/waypost/test/jobs"
)

func TestC1ProtocolChangeUnderSelectors(t *testing.T) {
	w := newWorld(t)
	caller := job("web", named("api-blue", "api", "blue"), dials(jobs.Upstream("api", 2001, `tags = ["green"]`)))
	w.run(caller) // before the service has any protocol

	for _, protocol := range []string{"http", "grpc", "tcp", "http"} {
		backend := job("api", provides("api", `protocol = "`+protocol+`"`))
		preview := w.exits(1, w.plan(backend))
		w.says(preview, "WP611", `"api-blue"`, "fail in between")
		if !slices.Contains(preview.Lifted, "service-resolver/api-blue") || len(preview.Writes) > 0 {
			t.Fatalf("the plan lifts %q and wrote %v", preview.Lifted, preview.Writes)
		}
		w.inOrder(w.run(backend), "DELETE service-resolver/api-blue", "PUT service-defaults/api-blue", "PUT service-resolver/api-blue")
		w.has("service-defaults/api Protocol", protocol)
		w.has("service-defaults/api-blue Protocol", protocol)
		w.has("service-resolver/api-blue Redirect", `"api"`)
		w.settled(backend)
		w.settled(caller)
	}

	w.says(w.stop("api"), "WP613", "Protocol of service-defaults/api")
	w.has("service-defaults/api Protocol", "http")
	w.stop("web")
	w.restored(snapshot{})
}

func TestC1NothingIsLiftedIfAnEntryBlocks(t *testing.T) {
	w := newWorld(t)
	w.run(job("api", provides("api", `protocol = "http"`)))
	w.run(job("web", named("api-blue", "api", "blue")))
	w.put(`{"Kind": "service-defaults", "Name": "shop", "Protocol": "http"}`,
		`{"Kind": "service-router", "Name": "shop", "Routes": [{"Destination": {"Service": "api-blue"}}]}`)
	w.refuses(job("api", provides("api", `protocol = "grpc"`)), "WP603", "service-router/shop")
}

func TestC2DependencyOrder(t *testing.T) {
	w := newWorld(t)
	blocks := []string{
		configEntry("service-intentions", "api", `Sources = [{ Name = "web", Permissions = [{ Action = "allow", HTTP = { PathPrefix = "/" } }] }]`),
		configEntry("service-router", "api", `Routes = [{ Match = { HTTP = { PathPrefix = "/v2" } }, Destination = { ServiceSubset = "v2" } }]`),
		configEntry("service-splitter", "api", `Splits = [{ Weight = 90, ServiceSubset = "v1" }, { Weight = 10, ServiceSubset = "v2" }]`),
		configEntry("service-resolver", "api", `Subsets = { v1 = { Filter = "v1 in Service.Tags" }, v2 = { Filter = "v2 in Service.Tags" } }`),
		configEntry("service-defaults", "api", `Protocol = "http"`),
	}
	for range blocks {
		blocks = append(blocks[1:], blocks[0])
		w.inOrder(w.run(job("api", blocks...)), "PUT service-defaults/api", "PUT service-resolver/api",
			"PUT service-splitter/api", "PUT service-router/api", "PUT service-intentions/api")
		w.inOrder(w.stop("api"), "DELETE service-intentions/api", "DELETE service-router/api",
			"DELETE service-splitter/api", "DELETE service-resolver/api", "DELETE service-defaults/api")
		w.restored(snapshot{})
	}
}

func TestC2RefusalIsNotRetried(t *testing.T) {
	w := newWorld(t)
	r := w.exits(1, w.tryRun(job("api", configEntry("service-resolver", "api", `LoadBalancer = { Policy = "fastest" }`))))
	w.says(r, "WP721", "service-resolver/api", "fastest")
	if got := r.order(); len(got) != 1 {
		t.Errorf("want one attempt, got %q", got)
	}
	w.restored(snapshot{})
}

func TestC3ListenerNeedsTheProtocol(t *testing.T) {
	w := newWorld(t)
	w.run(job("api", provides("api", `protocol = "http"`)))
	w.put(`{"Kind": "ingress-gateway", "Name": "edge", "Listeners": [{"Port": 8080, "Protocol": "http", "Services": [{"Name": "api"}]}]}`)
	w.refuses(job("api", provides("api", `protocol = "tcp"`)), "WP603", "ingress-gateway/edge")

	w.says(w.stop("api"), "WP613", "ingress-gateway/edge")
	w.must(w.remove("ingress-gateway/edge"))
	w.stop("api")
	w.restored(snapshot{})
}

func TestC4NoPhantomDiffs(t *testing.T) {
	w := newWorld(t)
	spec := func(sources ...string) string {
		return job("api",
			configEntry("service-defaults", "api", `Protocol = "HTTP"`, `MaxInboundConnections = 0`, `TransparentProxy = { DialedDirectly = false }`),
			configEntry("service-resolver", "api", `connect_timeout = "60s"`, `subsets = { a = { only_passing = false }, b = {}, c = {} }`),
			configEntry("service-splitter", "api", `Splits = [{ Weight = 33.333, ServiceSubset = "a" }, { Weight = 33.333, ServiceSubset = "b" }, { Weight = 33.34, ServiceSubset = "c" }]`),
			configEntry("service-router", "api", `Routes = [{ Match = { HTTP = { Methods = ["get"] } }, Destination = { NumRetries = 0, RequestTimeout = "90s" } }]`),
			configEntry("service-intentions", "api", "Sources = ["+strings.Join(sources, ", ")+"]"))
	}
	const everyone, web, cron = `{ Name = "*", Action = "deny" }`, `{ Name = "web", Action = "allow" }`, `{ Name = "cron", Action = "allow" }`
	w.run(spec(everyone, web, cron))
	w.has("service-resolver/api ConnectTimeout", "1m0s")
	w.settled(spec(everyone, web, cron))
	if got := w.run(spec(cron, web, everyone)).order(); len(got) > 0 {
		t.Errorf("sources in another order wrote %q", got)
	}
}

func TestC5NewerFieldsSurvive(t *testing.T) {
	w := newWorld(t)
	newer := w.upgrade("service-resolver", "service-intentions")
	newer.put(document{"Kind": "service-resolver", "Name": "api", "Hedging": document{"After": "5ms", "Budget": 0},
		"Subsets": document{"v1": document{"Filter": "v1 in Service.Tags", "Locality": "near"}}})
	newer.put(document{"Kind": "service-intentions", "Name": "api", "Audit": true,
		"Sources": []document{{"Name": "ops", "Action": "allow", "Schedule": []string{"weekdays"}}}})
	start := newer.snapshot()

	for _, tag := range []string{"blue", "green"} {
		spec := job("api", named("api-one", "api", tag), provides("api", "allow_from = "+jobs.List(tag)))
		w.inOrder(w.run(spec), "PUT service-resolver/api", "PUT service-intentions/api")
		w.settled(spec)
		now := newer.snapshot().fields()
		for field, value := range start.fields() {
			if now[field] != value {
				t.Errorf("%s was %s and is %s", field, value, now[field])
			}
		}
	}
	w.stop("api")
	w.same(start, newer.snapshot())
}

func TestC6SourcesAddUp(t *testing.T) {
	w := newWorld(t)
	w.run(job("one", provides("api", `allow_from = ["web"]`)))
	w.set("service-intentions/api Sources.ops", "allow")
	w.run(job("two", provides("api", `allow_from = ["cron"]`)))
	for _, source := range []string{"web", "ops", "cron"} {
		w.has("service-intentions/api Sources."+source, "allow")
	}
	w.stop("one")
	w.lacks("service-intentions/api Sources.web")
	w.has("service-intentions/api Sources.cron", "allow")
	w.stop("two")
	w.lacks("service-intentions/api Sources.cron")
	w.has("service-intentions/api Sources.ops", "allow")
}

func TestC7AllowMeetsDeny(t *testing.T) {
	w := newWorld(t)
	w.set("service-intentions/api Sources.web", "deny")
	w.refuses(job("api", provides("api", `allow_from = ["web"]`)), "WP601", "Sources.web", "allow", "deny")

	w.set("service-intentions/db Sources.*", "deny")
	start := w.entries()
	db := job("db", provides("db", `allow_from = ["web"]`))
	w.says(w.exits(1, w.plan(db)), "WP612", `"web"`, "outranks")
	w.run(db)
	w.has("service-intentions/db Sources.web", "allow")
	w.stop("db")
	w.restored(start)
}

func TestC9SharedValueGoesWithItsLastOwner(t *testing.T) {
	w := newWorld(t)
	body := []string{named("api-blue", "api", "blue"), provides("api", `protocol = "http"`, `allow_from = ["web"]`)}
	w.run(job("one", body...))
	shared := w.entries()
	if got := w.run(job("two", body...)).order(); len(got) > 0 {
		t.Errorf("the second job wrote %q", got)
	}
	w.stop("one")
	w.equals(shared)
	w.stop("two")
	w.restored(snapshot{})
}

// A cluster is known by the identity in its variable, so one Nomad with two
// identities in turn is two clusters.
func TestC9ClusterLeavesAnothersJobAlone(t *testing.T) {
	w := newWorld(t)
	spec := job("api", named("api-blue", "api", "blue"), provides("api", `protocol = "http"`))
	w.run(spec)
	shared := w.entries()
	first, _, err := w.Nomad.Variables().Read("waypost/cluster", nil)
	w.must(err)
	_, err = w.Nomad.Variables().Delete(first.Path, nil)
	w.must(err)

	w.refuses(job("api", provides("api", `protocol = "grpc"`)), "WP601", "of Nomad cluster "+first.Items["id"][:8])
	w.run(spec)
	w.stop("api", "-purge")
	w.equals(shared)

	_, _, err = w.Nomad.Variables().Update(first, nil)
	w.must(err)
	w.stop("api")
	w.restored(snapshot{})
}

func TestC11OperatorsDenyStands(t *testing.T) {
	w := newWorld(t)
	spec := job("api", provides("api", `allow_from = ["web"]`))
	w.run(spec)
	w.set("service-intentions/api Sources.web", "deny")
	w.refuses(spec, "WP601", "Sources.web", "a deny that this job did not write")
	w.stop("api")
	w.has("service-intentions/api Sources.web", "deny")

	w.run(spec, "-adopt")
	w.has("service-intentions/api Sources.web", "allow")
	w.stop("api")
	w.restored(snapshot{})
}
