package compile

import (
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/waypost-mesh/waypost/internal/diag"
	"github.com/waypost-mesh/waypost/internal/job/stock"
)

var (
	codeAlias      = diag.Define("WP241", "Invalid alias")
	codeNoVariable = diag.Define("WP242", "No variable for this selection")
)

const upstreamPrefix = "NOMAD_UPSTREAM_"

// variableWord is text that, once Nomad has cleaned it, a shell can read as
// part of a variable's name.
var variableWord = regexp.MustCompile(`^[a-zA-Z0-9_-]+$`)

// loopback is what Nomad gives as every upstream's address.
var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// upstreamNames hands out the suffixes of NOMAD_UPSTREAM_* in one group.
type upstreamNames struct {
	vars   stock.Vars       // those that Nomad will not set by itself
	owners map[string]*dial // by cleaned suffix
	lost   map[string]bool  // cleaned service names that no upstream has a claim to
}

// keepUpstreamVariables restores the variables that Nomad would now name after
// virtual services, and adds those for aliases and tags.
func (c *compiler) keepUpstreamVariables(g *stock.Group, dials []dial) {
	names := upstreamNames{vars: stock.Vars{}, owners: map[string]*dial{}, lost: map[string]bool{}}
	names.byService(dials)
	c.found.Add(names.byAlias(dials)...)
	c.found.Add(names.byTags(dials)...)
	if len(names.vars) > 0 {
		c.provide(g, names.vars)
	}
	if slices.ContainsFunc(dials, func(d dial) bool { return d.renamed() }) || len(names.lost) > 0 {
		c.checkLostVariables(g, names, dials)
	}
}

// meantBy returns the upstream that a variable's suffix looks like the name of, though it
// names none: it starts with the service of a selection, and goes on as if with its tags.
func (n upstreamNames) meantBy(suffix string, dials []dial) (meant *dial) {
	suffix = stock.CleanName(suffix)
	if n.owners[suffix] != nil {
		return nil
	}
	for i, d := range dials {
		tags, ofService := strings.CutPrefix(suffix, stock.CleanName(d.service)+"_")
		switch {
		case stock.CleanName(d.DestinationName) == suffix: // Nomad sets that one
			return nil
		case !ofService || !d.renamed():
		case meant == nil || slices.ContainsFunc(d.selection.Tags, func(tag string) bool { return strings.Contains(tags, stock.CleanName(tag)) }):
			meant = &dials[i]
		}
	}
	return meant
}

func (d *dial) renamed() bool {
	return d.hasVirtualName || d.DestinationName != d.service && !strings.Contains(d.DestinationName, "${")
}

// byService gives a service's name to its plain or only upstream. Where Nomad
// would see a clash, the last upstream wins, as it does there.
func (n upstreamNames) byService(dials []dial) {
	count := map[string]int{}
	for _, d := range dials {
		count[d.service]++
	}
	winners := map[string]*dial{}
	for i := range dials {
		d := &dials[i]
		if !d.selection.Selects() || count[d.service] == 1 {
			winners[d.service], winners[stock.CleanName(d.service)] = d, d
		}
	}
	for suffix, d := range winners {
		if suffix == stock.CleanName(suffix) {
			n.owners[suffix] = d
		}
		if d.renamed() {
			n.define(suffix, loopback, d.LocalBindPort)
		}
	}
	for service := range count {
		if clean := stock.CleanName(service); n.owners[clean] == nil {
			n.lost[clean] = true
		}
	}
}

func (n upstreamNames) byAlias(dials []dial) (found diag.List) {
	for i := range dials {
		d := &dials[i]
		switch owner := n.owners[stock.CleanName(d.alias)]; {
		case d.alias == "":
		case !variableWord.MatchString(d.alias):
			found.Add(codeAlias.Errorf("Alias %q becomes part of a variable's name. Use only letters, digits, underscores and dashes.", d.alias).At(d.aliasPos))
		case d.LocalBindSocketPath != "":
			found.Add(codeAlias.Errorf("Alias %q would name an address and a port, but this upstream is a socket. Remove it, and dial the socket's path.", d.alias).At(d.aliasPos))
		case owner != nil && owner != d:
			found.Add(codeAlias.Errorf("%sADDR_%s already stands for the upstream to %q on port %d in this group. Choose another alias.",
				upstreamPrefix, stock.CleanName(d.alias), owner.service, owner.LocalBindPort).At(d.aliasPos))
		default:
			n.give(d.alias, d)
		}
	}
	return found
}

func (n upstreamNames) byTags(dials []dial) (found diag.List) {
	wanted, rivals := map[*dial]string{}, map[string]int{}
	for i := range dials {
		if d := &dials[i]; d.renamed() && d.selection.OnlyTags() && !d.selection.IsPattern() && len(d.selection.Variables()) == 0 && d.LocalBindSocketPath == "" {
			wanted[d] = d.service + "_" + strings.Join(d.selection.Tags, "_")
			rivals[stock.CleanName(wanted[d])]++
		}
	}
	for d, suffix := range wanted {
		clean := stock.CleanName(suffix)
		var problem string
		switch owner := n.owners[clean]; {
		case !variableWord.MatchString(suffix):
			problem = "is not a valid name"
		case rivals[clean] > 1 || n.lost[clean] || owner != nil && owner != d:
			problem = "could also mean another upstream of this group"
		default:
			n.give(suffix, d)
		}
		if problem != "" && d.alias == "" {
			found.Add(codeNoVariable.Warnf("%q %s, so the upstream on port %d gets no variables named after its tags. Set alias to name them yourself.",
				upstreamPrefix+"ADDR_"+suffix, problem, d.LocalBindPort).At(d.tagsPos))
		}
	}
	return found
}

// give sets the variables for d under suffix, in both spellings. Unlike Nomad's own, they
// follow local_bind_address: another upstream may have the same port on 127.0.0.1.
func (n upstreamNames) give(suffix string, d *dial) {
	ip, err := netip.ParseAddr(d.LocalBindAddress)
	if err != nil || ip.IsUnspecified() {
		ip = loopback
	}
	clean := stock.CleanName(suffix)
	n.owners[clean] = d
	delete(n.lost, clean)
	n.define(suffix, ip, d.LocalBindPort)
	n.define(clean, ip, d.LocalBindPort)
}

func (n upstreamNames) define(suffix string, ip netip.Addr, port int) {
	n.vars[upstreamPrefix+"IP_"+suffix] = ip.String()
	n.vars[upstreamPrefix+"PORT_"+suffix] = strconv.Itoa(port)
	n.vars[upstreamPrefix+"ADDR_"+suffix] = netip.AddrPortFrom(ip, uint16(port)).String()
}
