package consul

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/waypost-mesh/waypost/internal/diag"
	"github.com/waypost-mesh/waypost/internal/entry"
	"github.com/waypost-mesh/waypost/internal/selector"
)

// Right is one ACL right.
type Right struct {
	Resource string // "service", "intention", "mesh", "key"...
	Segment  string `json:",omitempty"` // a name, for resources that have them
	Access   string // "read" or "write"
}

// ToRead returns the right that seeing an entry takes. For a cluster-wide kind
// that is no right, or one that is checked when the entry is written.
func ToRead(id entry.ID) Right {
	right := ToWrite(id)
	if right.Access = "read"; id.Kind.ClusterWide() {
		return Right{}
	}
	return right
}

// ToWrite returns the right that writing an entry takes.
func ToWrite(id entry.ID) Right {
	switch {
	case id.Kind == entry.ServiceIntentions:
		return Right{"intention", id.Name, "write"}
	case id.Kind.ClusterWide():
		return Right{Resource: "mesh", Access: "write"}
	default:
		return Right{"service", id.Name, "write"}
	}
}

// Require returns diagnostics, as an error, for the rights that the token
// lacks. It asks the endpoint that Consul's own UI uses. If an agent does not
// have it, the check is left to the requests themselves.
func (c *Client) Require(ctx context.Context, rights []Right) error {
	const batch = 64 // Consul's limit
	if c.noACLs.Load() {
		return nil
	}
	rights = slices.DeleteFunc(slices.Clone(rights), func(r Right) bool { return r == Right{} })
	rights = slices.Compact(slices.SortedFunc(slices.Values(rights), func(a, b Right) int {
		return cmp.Or(cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Access, b.Access), cmp.Compare(a.Segment, b.Segment))
	}))
	missing := map[Right][]string{} // segments, by right without one
	for asked := range slices.Chunk(rights, batch) {
		body, err := json.Marshal(asked)
		if err != nil {
			return err
		}
		var answers []struct {
			Right
			Allow bool
		}
		err = c.onPrimary(ctx, "checking the token's rights", func(q *api.QueryOptions) error {
			_, err := c.raw(q, http.MethodPost, "/v1/internal/acl/authorize", nil, body, &answers)
			return err
		})
		if refused, ok := errors.AsType[*RefusedError](err); ok && (refused.Status == http.StatusUnauthorized || refused.Status == http.StatusNotFound) {
			c.noACLs.Store(true)
			return nil // 401 is "ACL support disabled"
		}
		if err != nil {
			return err
		}
		for _, a := range answers {
			if !a.Allow {
				kind := Right{Resource: a.Resource, Access: a.Access}
				missing[kind] = append(missing[kind], a.Segment)
			}
		}
	}
	var found diag.List
	for kind, segments := range missing {
		found.Add(denied(kind, segments))
	}
	return found.Sorted().Err()
}

func denied(kind Right, segments []string) diag.Diagnostic {
	first, on := segments[0], " on "+diag.Quote(segments)
	var rule string
	switch kind.Resource {
	case "mesh":
		on, rule = "", fmt.Sprintf("mesh = %q", kind.Access)
	case "intention":
		rule = fmt.Sprintf(`service %q { policy = "read", intentions = %q }`, first, kind.Access)
	case "service":
		var rules []string
		if own := slices.DeleteFunc(slices.Clone(segments), selector.IsGenerated); len(own) > 0 {
			rules = append(rules, fmt.Sprintf("service %q { policy = %q }", own[0], kind.Access))
		}
		if slices.ContainsFunc(segments, selector.IsGenerated) {
			rules = append(rules, fmt.Sprintf("service_prefix %q { policy = %q }", selector.Prefix, kind.Access))
		}
		rule = strings.Join(rules, "` and `")
		if first == "" { // every service
			on, rule = "", fmt.Sprintf(`service_prefix "" { policy = %q }`, kind.Access)
		}
	default:
		if first == "" {
			on = ""
		}
		rule = fmt.Sprintf("%s_prefix %q { policy = %q }", kind.Resource, first, kind.Access)
	}
	return codeDenied.Errorf("The Consul token lacks %s:%s%s. Add rules such as `%s` to its policy, or set CONSUL_HTTP_TOKEN to a token that has them.", kind.Resource, kind.Access, on, rule)
}

// DefaultAllow reports whether a call that no intention covers gets through.
// In doubt it says yes, which keeps denies in place.
func (c *Client) DefaultAllow(ctx context.Context, hasCatchAll bool) (bool, error) {
	const nobody = selector.Prefix + "nobody"
	var check struct{ Allowed bool }
	var header http.Header
	err := c.onPrimary(ctx, "reading the default for intentions", func(q *api.QueryOptions) (err error) {
		header, err = c.raw(q, http.MethodGet, "/v1/connect/intentions/check", url.Values{"source": {nobody}, "destination": {nobody}}, nil, &check)
		return err
	})
	// An intention from * to * answers the check, and hides the default.
	return check.Allowed || hasCatchAll && header.Get("X-Consul-Default-Acl-Policy") != "deny", err
}
