package ownership

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/waypost-mesh/waypost/test/jobs"
)

// dice draw the jobs and hand edits of a random history. They draw from few
// names and values, so that jobs often share a field or want different things.
type dice struct{ *rand.Rand }

func (d dice) chance(percent int) bool { return d.IntN(100) < percent }

func (d dice) pick(choices ...string) string { return choices[d.IntN(len(choices))] }

func (d dice) protocol() string { return d.pick("http", "http", "http", "grpc", "tcp") }

// A declaration is a job's body, with what Consul must have once it has run.
type declaration struct {
	blocks  []string
	summary []string          // for the log
	fields  map[string]string // some text of each field's value
}

func (dc *declaration) add(block string, summary ...any) {
	dc.blocks = append(dc.blocks, block)
	dc.summary = append(dc.summary, strings.Join(strings.Fields(fmt.Sprintln(summary...)), " ")+";")
}

func (d dice) declaration() declaration {
	dc := declaration{fields: map[string]string{}}
	protocol := d.protocol()
	if d.chance(55) {
		d.service(&dc, protocol)
	}
	for _, name := range []string{"api-a", "api-b"} {
		if d.chance(35) {
			tag, extra := d.pick("blue", "blue", "blue", "green"), d.extra()
			dc.add(named(name, "api", tag, extra), name, tag, extra)
			dc.fields["service-resolver/"+name+" Redirect"] = tag
			if d.chance(25) && protocol != "tcp" {
				d.front(&dc, protocol, name)
			}
		}
	}
	if d.chance(30) {
		tag, extra := d.pick("blue", "green"), d.extra()
		dc.add(dials(jobs.Upstream("api", 2001, "tags = "+jobs.List(tag), extra)), "dials", tag, extra)
	}
	if d.chance(10) {
		d.front(&dc, protocol, d.pick("api", "api-a"))
	}
	if d.chance(15) {
		timeout := d.pick("3s", "5s")
		dc.add(configEntry("service-resolver", "api", `RequestTimeout = "`+timeout+`"`), "resolver", timeout)
		dc.fields["service-resolver/api RequestTimeout"] = timeout
	}
	if d.chance(12) {
		to := d.pick(`NumRetries = 2`, `Service = "api-a"`)
		dc.add(configEntry("service-router", "api", `Routes = [{ Match = { HTTP = { PathPrefix = "/a" } }, Destination = { `+to+` } }]`), "router", to)
		dc.fields["service-router/api Routes"] = `"/a"`
	}
	if d.chance(8) {
		dc.add(configEntry("proxy-defaults", "global", `Config = { protocol = "`+protocol+`" }`), "global", protocol)
		dc.fields["proxy-defaults/global Config.protocol"] = protocol
	}
	return dc
}

func (d dice) service(dc *declaration, protocol string) {
	var lines []string
	if d.chance(80) {
		lines = append(lines, `protocol = "`+protocol+`"`)
		dc.fields["service-defaults/api Protocol"] = protocol
	}
	if d.chance(50) {
		caller := d.pick("web", "cron")
		lines = append(lines, "allow_from = "+jobs.List(caller))
		dc.fields["service-intentions/api Sources."+caller] = "allow"
	}
	if d.chance(35) && protocol != "tcp" {
		lines = append(lines, "timeouts { "+d.pick(`request = "1m"`, `request = "2m"`, `connect = "2s"`, `connect = "4s"`)+" }")
	}
	dc.add(provides("api", lines...), "provides", lines)
}

// front adds another service, whose router or splitter leads to a name.
func (d dice) front(dc *declaration, protocol, to string) {
	if dc.fields["service-defaults/front Protocol"] != "" {
		return
	}
	kind, field, value := "service-router", "Routes", `[{ Destination = { Service = "`+to+`" } }]`
	if d.chance(40) {
		kind, field, value = "service-splitter", "Splits", `[{ Weight = 100, Service = "`+to+`" }]`
	}
	dc.add(provides("front", `protocol = "`+protocol+`"`)+"\n"+configEntry(kind, "front", field+" = "+value), "front", protocol, kind, to)
	dc.fields["service-defaults/front Protocol"], dc.fields[kind+"/front "+field] = protocol, to
}

// extra returns a further line for a selection, or none.
func (d dice) extra() string {
	return d.pick("", "", "", "", "fallback {}", `timeouts { request = "30s" }`)
}

// handEdit returns a field, as [snapshot.fields] names it, and a value for it.
func (d dice) handEdit() (field string, value any) {
	edits := []struct {
		field string
		value any
	}{
		{"service-resolver/api Subsets.by-hand", document{"Filter": d.pick("a", "b") + " in Service.Tags"}},
		{"service-resolver/api Meta.team", "shop"},
		{"service-resolver/api RequestTimeout", d.pick("3s", "7s")},
		{"service-resolver/api-a Meta.team", "shop"},
		{"service-resolver/old-api Redirect", document{"Service": d.pick("api", "api-a")}},
		{"service-defaults/api Meta.team", "shop"},
		{"service-defaults/api Protocol", d.protocol()},
		{"service-defaults/front Protocol", "http"},
		{"service-router/front Routes", []document{{"Destination": document{"Service": d.pick("api", "api-a")}}}},
		{"service-router/api Routes", []document{{"Destination": document{"NumRetries": 5}}}},
		{"service-intentions/api Sources.ops", d.pick("allow", "deny")},
		{"service-intentions/api Sources.web", d.pick("allow", "deny")},
		{"proxy-defaults/global Config.protocol", d.protocol()},
	}
	edit := edits[d.IntN(len(edits))]
	return edit.field, edit.value
}
