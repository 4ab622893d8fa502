package ownership

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	consul "github.com/hashicorp/consul/api"
)

// newerConsul stands in for the parts of a later Consul that the test one lacks.
// It keeps the entries of some kinds itself and reports a later version; all
// else goes to the real agent. It is built from the types of Consul's client
// and from its API reference, and has never been compared with a real server.
type newerConsul struct {
	kinds []string

	mu      sync.Mutex
	version string
	index   uint64
	entries snapshot
}

// gatewayKinds came with Consul 1.15 and later.
var gatewayKinds = []string{consul.APIGateway, consul.HTTPRoute, consul.TCPRoute, consul.FileSystemCertificate, consul.JWTProvider}

// upgrade puts a stand-in for the gateway kinds, and for more, into the proxy.
func (c *cluster) upgrade(more ...string) *newerConsul {
	newer := &newerConsul{kinds: slices.Concat(gatewayKinds, more), version: "1.21.0", entries: snapshot{}}
	c.proxy.StandIn = newer.serve
	return newer
}

// The last release that stores a route's weight of 0 as 1, and the first that keeps it.
const (
	raisesZeroWeight = "1.22.5"
	keepsZeroWeight  = "1.22.6"
)

// become changes the stand-in's version. Its entries stay.
func (n *newerConsul) become(version string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.version = version
}

// serve reports whether the request was the stand-in's to answer.
func (n *newerConsul) serve(rw http.ResponseWriter, r *http.Request) bool {
	reply := func(value any) bool {
		_, _ = rw.Write(encode(value)) // the caller notices
		return true
	}
	if r.URL.Path == "/v1/agent/self" {
		n.mu.Lock()
		defer n.mu.Unlock()
		return reply(document{"Config": document{"Datacenter": "dc1", "Version": n.version}})
	}
	id, isEntry := strings.CutPrefix(r.URL.Path, "/v1/config/")
	var doc document
	if r.URL.Path == "/v1/config" {
		body, _ := io.ReadAll(r.Body) // it is in memory
		r.Body = io.NopCloser(bytes.NewReader(body))
		isEntry = json.Unmarshal(body, &doc) == nil
		id = doc.id()
	}
	kind, name, _ := strings.Cut(id, "/")
	if !isEntry || !slices.Contains(n.kinds, kind) {
		return false
	}

	n.mu.Lock()
	defer n.mu.Unlock()
	index, _ := n.entries[id]["ModifyIndex"].(uint64)
	switch {
	case r.Method == http.MethodGet && name == "":
		rw.Header().Set("X-Consul-Index", strconv.FormatUint(n.index, 10))
		docs := slices.AppendSeq([]document{}, maps.Values(n.entries))
		return reply(slices.DeleteFunc(docs, func(d document) bool { return d["Kind"] != kind }))
	case r.Method == http.MethodGet && index == 0:
		http.Error(rw, "Config entry not found", http.StatusNotFound)
		return true
	case r.Method == http.MethodGet:
		return reply(n.entries[id])
	case r.URL.Query().Get("cas") != strconv.FormatUint(index, 10):
		return reply(false)
	case r.Method == http.MethodDelete:
		n.index++
		delete(n.entries, id)
		return reply(true)
	}
	stored, err := n.asStored(doc)
	if err != nil {
		http.Error(rw, "Request decoding failed: "+err.Error(), http.StatusBadRequest)
		return true
	}
	n.store(stored)
	return reply(true)
}

// asStored passes an entry of a gateway kind through its type, which refuses
// unknown keys and spells out zero values, and fills in the documented defaults.
// Other kinds are stored as they come.
func (n *newerConsul) asStored(doc document) (document, error) {
	kind := fmt.Sprint(doc["Kind"])
	if !slices.Contains(gatewayKinds, kind) {
		return doc, nil
	}
	if doc["Status"] != nil {
		return nil, fmt.Errorf("%s was sent with the Status that its controller keeps", doc.id())
	}
	typed, err := consul.MakeConfigEntry(kind, "")
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(encode(doc)))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(typed); err != nil {
		return nil, err
	}
	var parents []consul.ResourceReference
	switch e := typed.(type) {
	case *consul.TCPRouteConfigEntry:
		parents = e.Parents
	case *consul.HTTPRouteConfigEntry:
		parents = e.Parents
		for _, rule := range e.Rules {
			for i, s := range rule.Services {
				if s.Weight < 0 || s.Weight == 0 && n.version != keepsZeroWeight {
					rule.Services[i].Weight = 1
				}
			}
		}
	}
	for i := range parents {
		if parents[i].Kind == "" {
			parents[i].Kind = consul.APIGateway
		}
	}
	var stored document
	err = json.Unmarshal(encode(typed), &stored)
	return stored, err
}

// store also does what the gateway controller would: it gives a new Status.
func (n *newerConsul) store(doc document) {
	n.index++
	doc["ModifyIndex"], doc["Hash"] = n.index, n.index
	if _, has := doc["Status"]; has {
		doc["Status"] = consul.ConfigEntryStatus{Conditions: []consul.Condition{
			{Type: "Accepted", Status: "True", Reason: "Accepted", Message: fmt.Sprint("checked at index ", n.index)},
		}}
	}
	n.entries[doc.id()] = doc
}

// put writes an entry as another client would.
func (n *newerConsul) put(doc document) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.store(doc)
}

// putJSON is put for an entry given as JSON.
func (n *newerConsul) putJSON(text string) error {
	var doc document
	if err := json.Unmarshal([]byte(text), &doc); err != nil {
		return err
	}
	n.put(doc)
	return nil
}

// snapshot returns a copy of the entries, without the indexes.
func (n *newerConsul) snapshot() snapshot {
	n.mu.Lock()
	defer n.mu.Unlock()
	var all snapshot
	if err := json.Unmarshal(encode(n.entries), &all); err != nil {
		panic(err) // it has just been encoded
	}
	for _, doc := range all {
		delete(doc, "ModifyIndex")
		delete(doc, "Hash")
	}
	return all
}
