package selector

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/go-bexpr/grammar"

	"github.com/waypost-mesh/waypost/internal/diag"
)

var (
	codeExpression    = diag.Define("WP301", "Invalid filter expression")
	codeContradiction = diag.Define("WP302", "Filter can never match")
	codeSubset        = diag.Define("WP303", "Invalid use of subset")
	codeFallback      = diag.Define("WP304", "Fallback without a filter")
)

// maxDepth bounds the nesting in an expression. Consul's parser takes time
// exponential in it, on every write of the resolver and in every proxy's watch.
const maxDepth = 4

var dnsLabel = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)

// IsLabel reports whether name is a DNS label in lower case, as the name of a
// subset or of a selector has to be.
func IsLabel(name string) bool { return dnsLabel.MatchString(name) }

// Check returns what is wrong with the selection in itself.
func (s Selection) Check() diag.List {
	var found diag.List
	for _, f := range s.Filters() {
		found.Add(f.check()...)
	}
	switch {
	case len(s.Fallback) == 0:
	case s.Subset != "":
		found.Add(codeSubset.Errorf("Subset %q comes with its resolver's own failover, so it cannot have a fallback. Remove the fallback, or select by tags instead.", s.Subset))
	case s.Empty():
		found.Add(codeFallback.Errorf("A fallback takes over when the instances of a selection fail, but nothing is selected here. Add tags or filters, or remove the fallback."))
	}
	return found
}

func (f Filter) check() diag.List {
	var found diag.List
	for _, tag := range f.Tags {
		if slices.Contains(f.NotTags, tag) {
			found.Add(codeContradiction.Errorf("Tag %q is in both tags and not_tags. Remove it from one.", tag))
		}
	}
	if f.Subset != "" && (f.OnlyPassing || len(f.clauses()) > 0) {
		found.Add(codeSubset.Errorf("Subset %q is defined by the service's resolver and cannot be narrowed. Use subset alone, or write all the conditions as filters.", f.Subset))
	}
	if f.Subset != "" && !IsLabel(f.Subset) {
		found.Add(codeSubset.Errorf("%q cannot be a subset. Consul's subset names are up to 63 lower-case letters, digits and inner dashes.", f.Subset))
	}
	if f.Expression != "" {
		if problem := checkExpression(f.Expression); problem != "" {
			found.Add(codeExpression.Errorf("In expression %q: %s", f.Expression, problem))
		}
	}
	return found
}

// checkExpression parses the expression on its own, which also proves that it
// cannot break out of the parentheses that it is given later.
func checkExpression(expression string) (problem string) {
	if depth(expression) > maxDepth {
		return fmt.Sprintf("parentheses are nested more than %d deep, which is the limit because Consul's parser is exponential in that. Flatten it: \"and\" binds tighter than \"or\".", maxDepth)
	}
	const maxSteps = 5_000_000 // far beyond any expression within maxDepth
	tree, err := grammar.Parse("", []byte(expression), grammar.MaxExpressions(maxSteps))
	if err != nil {
		return fmt.Sprintf("%v. Write a Consul filter, such as Service.Meta.version == \"2\".", err)
	}
	return checkFields(tree.(grammar.Expression))
}

func depth(expression string) (deepest int) {
	var open int
	var quote rune
	for _, r := range expression {
		switch {
		case quote != 0:
			if r == quote { // the grammar has no escape for a quote
				quote = 0
			}
		case r == '"' || r == '`':
			quote = r
		case r == '(':
			open++
			deepest = max(deepest, open)
		case r == ')':
			open--
		}
	}
	return deepest
}

// fields are the top two levels of what a subset filter sees, in any supported
// Consul. Consul stores a filter with a misspelt field and fails later, in each
// proxy. Deeper levels are left to the agent, which plan asks.
var fields = map[string][]string{
	"Service": {
		"Address", "Connect", "EnableTagOverride", "ID", "Kind", "Locality", "Meta", "Namespace", "Partition",
		"PeerName", "Port", "Ports", "Proxy", "Service", "SocketPath", "TaggedAddresses", "Tags", "Weights",
	},
	"Node": {"Address", "Datacenter", "ID", "Locality", "Meta", "Node", "Partition", "PeerName", "TaggedAddresses"},
	"Checks": {
		"CheckID", "ExposedPort", "Interval", "Name", "Namespace", "Node", "Notes", "Output", "Partition",
		"PeerName", "ServiceID", "ServiceName", "ServiceTags", "Status", "Timeout", "Type",
	},
}

func checkFields(e grammar.Expression) (problem string) {
	switch e := e.(type) {
	case *grammar.UnaryExpression:
		return checkFields(e.Operand)
	case *grammar.BinaryExpression:
		if problem := checkFields(e.Left); problem != "" {
			return problem
		}
		return checkFields(e.Right)
	case *grammar.MatchExpression:
		return checkField(e.Selector.Path)
	default:
		return ""
	}
}

func checkField(path []string) (problem string) {
	known := slices.Sorted(maps.Keys(fields))
	for level, name := range path[:min(len(path), 2)] {
		if !slices.Contains(known, name) {
			hint := diag.DidYouMean(name, known)
			if hint == "" {
				hint = " The choices are " + strings.Join(known, ", ") + "."
			}
			return fmt.Sprintf("instances have no field %s.%s", strings.Join(path[:level+1], "."), hint)
		}
		known = fields[name]
	}
	return ""
}
