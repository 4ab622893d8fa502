package ownership

import (
	"strings"
	"testing"
)

// ingress returns a group with the ingress gateway "edge".
func ingress(listeners string) string {
	return `group "edge" {
		count = 0
		network { mode = "bridge" }
		service {
			name = "edge"
			connect {
				gateway {
					proxy {}
					ingress {
						` + listeners + `
					}
				}
			}
		}
	}`
}

func listener(protocol string, lines ...string) string {
	return "listener {\nport = 8080\nprotocol = \"" + protocol + "\"\nservice {\nname = \"api\"\n" + strings.Join(lines, "\n") + "\n}\n}"
}

func TestC8StopRemovesTheGatewaysEntry(t *testing.T) {
	spec := job("edge", ingress(listener("tcp", `tags = ["blue"]`)))
	w := newWorld(t)
	for name, end := range map[string]func(*world){
		"stop":        func(w *world) { w.stop("edge") },
		"stop -purge": func(w *world) { w.stop("edge", "-purge") },
		"after Nomad purged it": func(w *world) {
			_, _, err := w.Nomad.Jobs().Deregister("edge", true, nil)
			w.must(err)
			w.stop("edge")
		},
	} {
		w.subtest(name, func(w *world) {
			w.says(w.exits(1, w.plan(spec)), "WP224", "ingress")
			w.run(spec)
			w.has("ingress-gateway/edge Listeners", "wp-api-blue-")
			w.settled(spec)
			end(w)
			w.restored(snapshot{})
		})
	}
}

func TestC8HTTPListenerNeedsHosts(t *testing.T) {
	w := newWorld(t)
	w.put(`{"Kind": "service-defaults", "Name": "api", "Protocol": "http"}`)
	w.refuses(job("edge", ingress(listener("http", `tags = ["blue"]`))), "WP223", "api.ingress.")
}

func TestGatewaysEntryIsNomadsToWrite(t *testing.T) {
	w := newWorld(t)
	w.refuses(job("edge", ingress(listener("tcp")), configEntry("ingress-gateway", "edge", `TLS = { Enabled = true }`)), "WP406", "edge")
}

// Nomad writes a listener, so Waypost cannot lift it, even for its own job.
func TestOwnListenerBlocksAProtocolChange(t *testing.T) {
	w := newWorld(t)
	spec := func(protocol string, lines ...string) string {
		return job("edge", provides("api", `protocol = "`+protocol+`"`), ingress(listener(protocol, append(lines, `tags = ["blue"]`)...)))
	}
	w.run(spec("tcp"))
	w.refuses(spec("http", `hosts = ["api.example.com"]`), "WP603", "ingress-gateway/edge")
}

const apiGateway = `
	config_entry "http-route" "shop" {
		Parents = [{ Name = "edge", SectionName = "web" }]
		Rules   = [{ Matches = [{ Path = { Match = "prefix", Value = "/" } }], Services = [{ Name = "api-blue" }] }]
	}
	config_entry "tcp-route" "db" {
		parents  = [{ name = "edge", section_name = "db" }]
		services = [{ name = "db" }]
	}
	config_entry "api-gateway" "edge" {
		Listeners = [
			{ Name = "web", Port = 8443, Protocol = "http", TLS = { Certificates = [{ Kind = "file-system-certificate", Name = "shop" }] } },
			{ Name = "db", Port = 5432, Protocol = "tcp" },
		]
	}
	config_entry "file-system-certificate" "shop" {
		Certificate = "/secrets/cert.pem"
		PrivateKey  = "/secrets/key.pem"
	}
	config_entry "jwt-provider" "login" {
		Issuer        = "https://login.example.com"
		JSONWebKeySet = { Local = { Filename = "/local/keys.json" } }
	}`

func TestAPIGatewayKindsOnAStandIn(t *testing.T) {
	w := newWorld(t)
	newer := w.upgrade()
	spec := job("edge", apiGateway, named("api-blue", "api", "blue"), provides("api", `protocol = "http"`))
	r := w.run(spec)
	w.inOrder(r, "PUT file-system-certificate/shop", "PUT service-resolver/api-blue", "PUT api-gateway/edge", "PUT http-route/shop")
	w.inOrder(r, "PUT jwt-provider/login", "PUT api-gateway/edge", "PUT tcp-route/db")
	fields := newer.snapshot().fields()
	for field, want := range map[string]string{
		"api-gateway/edge Status.Conditions":      "Accepted",
		"tcp-route/db Parents":                    `"SectionName":"db"`,
		"file-system-certificate/shop PrivateKey": "/secrets/key.pem",
		"jwt-provider/login JSONWebKeySet.Local":  "/local/keys.json",
	} {
		if !strings.Contains(fields[field], want) {
			t.Errorf("want %s in %s:\n%s", want, field, listed(fields))
		}
	}
	w.settled(spec) // neither Status nor a default is a difference

	// The stand-in refuses a write that sends Status back.
	spec = strings.Replace(spec, "8443", "443", 1)
	if got := w.run(spec).order(); len(got) != 1 {
		t.Errorf("a changed port wrote %q", got)
	}
	w.settled(spec)

	r = w.stop("edge")
	w.inOrder(r, "DELETE http-route/shop", "DELETE api-gateway/edge", "DELETE service-resolver/api-blue", "DELETE file-system-certificate/shop")
	w.same(snapshot{}, newer.snapshot())
	w.restored(snapshot{})
}

func TestRouteKeepsAVirtualNameAlive(t *testing.T) {
	w := newWorld(t)
	w.upgrade()
	w.run(job("api", named("api-blue", "api", "blue"), provides("api", `protocol = "http"`)))
	w.run(job("edge", apiGateway))
	w.says(w.stop("api"), "WP613", `"api-blue"`, "http-route/shop")
	w.has("service-resolver/api-blue Redirect", `"api"`)
	w.stop("edge")
	w.restored(snapshot{})
}

func TestUnheardOfKindPassesThrough(t *testing.T) {
	w := newWorld(t)
	spec := job("api", provides("api", `protocol = "http"`),
		configEntry("traffic-mirror", "api", `Percent = 2.5`, `Targets = [{ Service = "shadow", Headers = { x_copy = "yes" } }]`))

	// A Consul that does not know the kind says so before anything is written.
	if r := w.exits(1, w.tryRun(spec)); len(r.changes()) > 0 || !strings.Contains(r.Stderr, "traffic-mirror") {
		t.Fatalf("wrote %v: %v", r.changes(), r.Result)
	}

	newer := w.upgrade("traffic-mirror")
	r := w.run(spec)
	w.says(r, "WP506", "traffic-mirror")
	w.inOrder(r, "PUT service-defaults/api", "PUT traffic-mirror/api")
	w.same(snapshot{"traffic-mirror/api": {
		"Kind": "traffic-mirror", "Name": "api", "Percent": 2.5,
		"Targets": []any{map[string]any{"Service": "shadow", "Headers": map[string]any{"x_copy": "yes"}}},
	}}, newer.snapshot())
	w.settled(spec)
	w.inOrder(w.stop("api"), "DELETE traffic-mirror/api", "DELETE service-defaults/api")
}
