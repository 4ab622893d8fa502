package ui_test

import (
	"fmt"
	"net/http"
	"net/url"
	"testing"

	consul "github.com/hashicorp/consul/api"

	"github.com/waypost-mesh/waypost/test/jobs"
	"github.com/waypost-mesh/waypost/test/stack/stacktest"
)

func (s *site) urlsSurvive(t *testing.T) {
	const id, spaced = "téam/订单+a&b=c%2F#?", "a service/with spaces"
	for namespace, port := range map[string]int{"default": 3001, "shop": 3002} {
		s.Deploy(t, jobs.Job(id, inNamespace(namespace), caller("odd-"+namespace, jobs.Upstream("search", port, `tags = ["stable"]`))), "-detach")
		s.purge(t, namespace, id)
	}
	s.register(t, &consul.AgentService{Service: spaced, Connect: &consul.AgentServiceConnect{Native: true}}, "")

	// No job can have a space in its ID. Its URL still has to say so.
	refused := s.With("PATH=").Waypost(t, 1, "run", "-detach", jobs.File(t, jobs.Job("two words", caller("two"))))
	stacktest.Says(t, refused.Stderr, "ID contains a space")

	v := visit(t, s.browser, s.url, http.StatusNotFound)
	pasted := visit(t, s.browser, s.url, http.StatusNotFound)
	survives := func(selector string, parts ...string) {
		t.Helper()
		v.sees(selector, parts...)
		here := v.js("location.href")
		v.js("(window.stale = true, location.reload())")
		v.comesTo(`[window.stale, document.readyState]`, ",complete")
		v.sees(selector, parts...)

		v.click(`nav a[href="./services"]`)
		v.sees("h1", "Services")
		v.js("history.back()")
		v.comesTo(`[location.href, document.readyState]`, here+",complete")
		v.sees(selector, parts...)

		must(t, pasted.Open(here))
		pasted.sees(selector, parts...)
	}

	for i, namespace := range []string{"default", "shop"} { // what follows goes on from the last
		port := fmt.Sprint(":", 3001+i)
		v.open("jobs?" + url.Values{"q": {"订单"}, "namespace": {namespace}}.Encode())
		v.sees("main", id)
		v.click("td a.name")
		survives("main", id, "odd-"+namespace+" "+port, "in sync")
		v.click(".upstream .actions a")
		survives("#answer", "odd-"+namespace+" "+port, "stable")
	}
	v.click(".heading .actions a")
	v.sees("main", "Owned fields")
	v.click(".heading .actions a")
	v.sees(drawn, "odd-shop calls search")
	omits(t, v.text(drawn), "odd-default")

	v.click(edge("odd-shop", "search"))
	survives("#panel", "odd-shop → search", id)
	v.js("history.back()")
	v.sees("#panel", "Nothing is wrong")

	v.open("search?q=spaces")
	v.sees("main", spaced)
	v.click("#matches a")
	survives("main", spaced, "1 of 1 healthy")
	v.open("problems?namespace=default")
	survives("main", "WP904")
	v.open("job?job=two+words")
	survives("main", `no job "two words"`)
}

func (s *site) markupStaysText(t *testing.T) {
	// Each would add an element of this class, or run, if it were taken for markup.
	markup := func(word string) string { return fmt.Sprintf(`"'><svg/class=marked/onload=ran=1>%s</script>`, word) }
	service, tag, meta, output, id := `<i/class=marked>'"%zz`, markup("tag"), markup("meta"), markup("output"), markup("job")
	s.register(t, &consul.AgentService{Service: service, Tags: []string{tag}, Meta: map[string]string{"key": meta}, Connect: &consul.AgentServiceConnect{Native: true}}, output)
	s.register(t, &consul.AgentService{Service: "marked", Tags: []string{tag}, Connect: &consul.AgentServiceConnect{Native: true}}, output)
	s.register(t, &consul.AgentService{Service: "no//url/.."}, "")
	t.Cleanup(func() {
		for _, name := range []string{service, "marked", "no//url/.."} {
			_, err := s.Consul.Catalog().Deregister(&consul.CatalogDeregistration{Node: "elsewhere", ServiceID: name + "-1"}, nil)
			must(t, err)
		}
	})
	s.Deploy(t, jobs.Job(id, caller("marker", jobs.Upstream("marked", 2001, "tags = "+jobs.List(tag)))), "-detach")
	s.purge(t, "default", id)

	v := visit(t, s.browser, s.url, http.StatusNotFound)
	for _, view := range []struct {
		name  string
		query url.Values
		shows []string
	}{
		{"", url.Values{"node": {service}}, []string{service}},
		{"", url.Values{"from": {"marker"}, "to": {"marked"}, "q": {"mark"}}, []string{id, output}},
		{"", url.Values{"around": {tag}, "job": {id}, "namespace": {meta}}, []string{tag}},
		{"problems", nil, []string{service, output, "WP951"}},
		{"jobs", nil, []string{id}},
		{"job", url.Values{"job": {id}}, []string{id, tag, "is critical " + output}},
		{"job", url.Values{"job": {meta}}, []string{"onload=ran=1>meta"}},
		{"services", nil, []string{service, id}},
		{"service", url.Values{"name": {service}, "tag": {tag}}, []string{service, tag, meta, output}},
		{"trace", url.Values{"job": {id}, "path": {"/" + meta}, "header": {"a=" + meta}}, []string{id, tag, meta, output}},
		{"search", url.Values{"q": {"<"}}, []string{service, tag, id}},
	} {
		v.open(view.name + "?" + view.query.Encode())
		v.sees("main", view.shows...)
		v.staysText(view.name)
	}

	// The graph, the suggestions and an update are made by scripts.
	v.open("?q=mark")
	v.sees("#graph .node .name", service)
	v.sees("#graph .edge title", "marker calls marked")
	v.click(edge("marker", "marked"))
	v.sees("#panel", id, output)
	v.searches("onload")
	v.sees("#suggestions", tag, id)
	v.staysText("the graph")
	v.picture("markup")
}

func (v visitor) staysText(where string) {
	v.t.Helper()
	stacktest.Equal(v.t, "the marks of markup in "+where, v.js(`[document.querySelectorAll(".marked, [onload]").length, window.ran]`), "0,")
}
