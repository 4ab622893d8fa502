package compile

import (
	"slices"
	"strings"
	"testing"

	"github.com/waypost-mesh/waypost/internal/job/stock"
	"github.com/waypost-mesh/waypost/internal/mesh/route"
	"github.com/waypost-mesh/waypost/internal/mesh/selector"
)

func TestUpstreamVariablesKeepTheirNames(t *testing.T) {
	node := filter(selector.Filter{Node: "db-2"})
	for name, tc := range map[string]struct {
		build func(*shop)
		want  map[string]string // ports by suffix
	}{
		"only upstream, both spellings": {func(s *shop) { s.upstream("my-api", tags("z", "env-prod")) },
			map[string]string{"my-api": "2001", "my_api": "2001", "my-api_env-prod_z": "2001", "my_api_env_prod_z": "2001"}},
		"two selections": {func(s *shop) { s.upstream("api", tags("a")); s.upstream("api", tags("b")) },
			map[string]string{"api_a": "2001", "api_b": "2002"}},
		"Nomad names the plain one": {func(s *shop) { s.upstream("api"); s.upstream("api", tags("a")) },
			map[string]string{"api_a": "2002"}},
		"timeouts alone are plain": {func(s *shop) { s.upstream("api", limits(route.Timeouts{Request: minute})); s.upstream("api", node) },
			map[string]string{"api": "2001"}},
		"alias on a plain upstream": {func(s *shop) { s.upstream("api", Destination{Alias: "the-api"}) },
			map[string]string{"the-api": "2001", "the_api": "2001"}},
		"alias takes a free service name": {func(s *shop) { s.upstream("api", tags("a")); s.upstream("api", node.as("api")) },
			map[string]string{"api_a": "2001", "api": "2002"}},
		"a clash that Nomad had stays as it was": {func(s *shop) { s.upstream("a-b", node); s.upstream("a_b") },
			map[string]string{"a-b": "2001"}},
		"an ambiguous name is left out": {func(s *shop) { s.upstream("api", tags("a", "b")); s.upstream("api", tags("a-b")) },
			map[string]string{}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop()
			tc.build(s)
			s.compile(t)
			ports := map[string]string{}
			for name, value := range s.task.Env {
				if suffix, ok := strings.CutPrefix(name, "NOMAD_UPSTREAM_PORT_"); ok {
					ports[suffix] = value
					equal(t, "address", s.task.Env["NOMAD_UPSTREAM_ADDR_"+suffix], "127.0.0.1:"+value)
					equal(t, "IP", s.task.Env["NOMAD_UPSTREAM_IP_"+suffix], "127.0.0.1")
				}
			}
			equal(t, "ports", ports, tc.want)
		})
	}
}

func TestAliasFollowsTheBindAddress(t *testing.T) {
	s := newShop()
	s.upstream("api", tags("a").as("x")).LocalBindAddress = "::1"
	s.compile(t)
	equal(t, "alias", s.task.Env["NOMAD_UPSTREAM_ADDR_x"], "[::1]:2001")
	equal(t, "service, as in Nomad", s.task.Env["NOMAD_UPSTREAM_ADDR_api"], "127.0.0.1:2001")
}

func TestReferencesThatCannotSeeEnv(t *testing.T) {
	const ref = "http://${NOMAD_UPSTREAM_ADDR_my-api}/${NOMAD_UPSTREAM_PORT_my_api}/${NOMAD_ALLOC_ID}"
	const value = "http://127.0.0.1:2001/2001/${NOMAD_ALLOC_ID}"
	m := func() map[string]string { return map[string]string{"url": ref} }
	s := newShop()
	s.upstream("my-api", tags("a")).Config = stock.Config{"url": ref}
	s.Job.Meta = map[string]string{"shared": ref}
	s.group.Meta, s.task.Meta, s.task.Env, s.service.Meta, s.service.CanaryMeta = m(), m(), m(), m(), m()
	s.service.Tags, s.service.CanaryTags, s.service.Sidecar().Tags = []string{ref}, []string{ref}, []string{ref}
	s.service.Checks = []stock.Check{{Path: ref, Args: []string{ref}, Header: map[string][]string{"Via": {ref}}}}
	s.service.Connect.SidecarTask = &stock.Task{Env: m(), Config: stock.Config{"args": []any{ref}}}
	s.config("url", ref)
	web, places := s.group, strings.Count(jsonText(s.group), ref)
	s.addGroup("other")
	s.upstream("my-api")
	s.task.Env = m()
	s.compile(t)

	equal(t, "references replaced, with the job's", strings.Count(jsonText(web), value), places+1)
	equal(t, "job's value in the group", web.Meta["shared"], value)
	equal(t, "job's value", s.Job.Meta["shared"], ref)
	equal(t, "other group's env", s.task.Env, m())
	equal(t, "other group's meta", s.group.Meta, map[string]string{"waypost": ""})
}

func TestOwnEnvWins(t *testing.T) {
	s := newShop()
	s.upstream("api", tags("a"))
	s.task.Env = map[string]string{"NOMAD_UPSTREAM_ADDR_api": "localhost:${NOMAD_UPSTREAM_PORT_api}", "URL": "http://${NOMAD_UPSTREAM_ADDR_api}"}
	s.compile(t)
	equal(t, "own entry", s.task.Env["NOMAD_UPSTREAM_ADDR_api"], "localhost:2001")
	equal(t, "reference to it", s.task.Env["URL"], "http://localhost:2001")
}

func TestFindingsAboutUpstreamVariables(t *testing.T) {
	two := func(s *shop, alias, arg string) {
		s.upstream("my-api", tags("a").as(alias))
		s.upstream("my-api", tags("b"))
		s.task.Config = stock.Config{"args": []any{arg}}
	}
	runChecks(t, []check{
		{"repeated alias", func(s *shop) { s.upstream("a", Destination{Alias: "x-y"}); s.upstream("b", Destination{Alias: "x_y"}) }, fails(codeAlias, "port 2001")},
		{"one alias in two groups", func(s *shop) {
			s.upstream("a", Destination{Alias: "x"})
			s.addGroup("b")
			s.upstream("b", Destination{Alias: "x"})
		}, nil},
		{"alias is another service", func(s *shop) { s.upstream("a", Destination{Alias: "b"}); s.upstream("b") }, fails(codeAlias, `to "b"`)},
		{"alias is its own service", func(s *shop) { s.upstream("a", tags("x").as("a")) }, nil},
		{"invalid alias", func(s *shop) { s.upstream("a", Destination{Alias: "x y"}) }, fails(codeAlias, "letters")},
		{"alias on a socket", func(s *shop) { s.upstream("a", Destination{Alias: "x"}).LocalBindSocketPath = "/a.sock" }, fails(codeAlias, "socket")},
		{"invalid tag", func(s *shop) { s.upstream("a", tags("lb.enable=true")) }, warns(codeNoVariable, "Set alias")},
		{"invalid tag, with an alias", func(s *shop) { s.upstream("a", tags("lb.enable=true").as("x")) }, nil},
		{"tags spell another service", func(s *shop) { s.upstream("a", tags("b")); s.upstream("a-b") }, warns(codeNoVariable, "another upstream")},
		{"tags spell each other", func(s *shop) { s.upstream("a", tags("b", "c")); s.upstream("a", tags("b-c")) },
			slices.Concat(warns(codeNoVariable, "port 2002"), warns(codeNoVariable, "port 2001"))},
		{"lost variable", func(s *shop) { two(s, "", "${NOMAD_UPSTREAM_ADDR_my_api}") }, fails(codeLostVariable, `alias = "my_api"`)},
		{"lost variable in a template", func(s *shop) {
			two(s, "", "")
			s.task.Templates = []stock.Template{{EmbeddedTmpl: `{{ env "NOMAD_UPSTREAM_PORT_my-api" }}`}}
		}, warns(codeLostVariable, `Task "app"`)},
		{"lost variable in job meta that the group gets a copy of", func(s *shop) {
			two(s, "", "")
			s.Job.Meta = map[string]string{"peers": "${NOMAD_UPSTREAM_ADDR_my_api_a},${NOMAD_UPSTREAM_ADDR_my_api}"}
		}, slices.Concat(fails(codeLostVariable, "The group's meta"), warns(codeLostVariable, "The job's meta"))},
		{"variable kept by an alias", func(s *shop) { two(s, "my-api", "${NOMAD_UPSTREAM_ADDR_my_api}") }, nil},
		{"variable named after tags", func(s *shop) { two(s, "", "${NOMAD_UPSTREAM_ADDR_my_api_a}") }, nil},
		{"variable set by the user", func(s *shop) {
			two(s, "", "${NOMAD_UPSTREAM_ADDR_my_api}")
			s.task.Env = map[string]string{"NOMAD_UPSTREAM_ADDR_my_api": "x"}
		}, nil},
	})
}
