package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"strings"
	"time"

	consulapi "github.com/hashicorp/consul/api"
	nomadapi "github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"github.com/waypost-mesh/waypost/internal/dns/daemon"
	"github.com/waypost-mesh/waypost/internal/dns/host"
	"github.com/waypost-mesh/waypost/internal/dns/wire"
)

// The node resolver's defaults, which are also where doctor looks for it.
const (
	defaultDNSListen = "169.254.53.53:53"
	defaultDNSDomain = "consul"
	defaultDNSHTTP   = "127.0.0.1:9653"
)

const dnsDescription = `Answers Consul and Nomad service names from memory, and forwards all other
names to the host's name servers. It adds its address to the host, and sets the
node meta waypost.dns once it answers.

It finds Consul and Nomad through the usual CONSUL_* and NOMAD_* variables.
Both must be the agents on this host.`

func (a *app) dnsCommand() *cli.Command {
	return &cli.Command{
		Name:        "dns",
		Usage:       "run the node resolver",
		Description: dnsDescription,
		Commands:    []*cli.Command{a.dnsSetupCommand()},
		Flags: []cli.Flag{
			// `dns setup` inherits the flags that are not Local.
			&cli.StringSliceFlag{Name: "listen", Value: []string{defaultDNSListen}, Usage: "answer at `ADDRESS`, over UDP and TCP"},
			&cli.StringFlag{Name: "domain", Value: defaultDNSDomain, Usage: "Consul's `DOMAIN`; empty for no Consul"},
			&cli.StringFlag{Name: "nomad-domain", Value: "nomad", Usage: "the `DOMAIN` of Nomad's own services; empty for none"},
			&cli.StringSliceFlag{Local: true, Name: "service-first", Usage: "let the tags of `SERVICE` follow its name"},
			&cli.StringFlag{Name: "consul-dns", Value: "127.0.0.1:8600", Usage: "Consul's DNS `ADDRESS`, for names other than services"},
			&cli.BoolFlag{Local: true, Name: "only-passing", Usage: "leave out Consul instances with a warning"},
			&cli.DurationFlag{Local: true, Name: "ttl", Usage: "TTL of answers about services"},
			&cli.DurationFlag{Local: true, Name: "max-stale", Value: 10 * time.Minute, Usage: "how long known names resolve while Consul or Nomad is down"},
			&cli.DurationFlag{Local: true, Name: "idle", Value: 15 * time.Minute, Usage: "how long a service or a watch is kept with no query for it"},
			&cli.StringFlag{
				Local: true, Name: "state-dir", Value: "/run/waypost-dns", Sources: cli.EnvVars("STATE_DIRECTORY"),
				Usage: "keep known names in `DIR`, for a restart during an outage; empty for nowhere",
			},
			&cli.StringSliceFlag{Local: true, Name: "upstream", Usage: "forward other names to `ADDRESS` instead of the host's name servers"},
			&cli.IntFlag{Local: true, Name: "cache-size", Value: 4, Usage: "bound on the cache of other names, in `MiB`"},
			&cli.StringSliceFlag{Local: true, Name: "allow", Usage: "also answer clients in `CIDR`"},
			&cli.BoolFlag{Local: true, Name: "alloc-stub", Usage: "serve the host's loopback name server address inside each allocation"},
			&cli.BoolFlag{Local: true, Name: "node-meta", Value: true, DefaultText: "true", Usage: "set the node meta waypost.dns"},
			&cli.StringFlag{Local: true, Name: "http", Value: defaultDNSHTTP, Usage: "serve /health and /metrics at `ADDRESS`; empty for neither"},
		},
		Action: func(ctx context.Context, cmd *cli.Command) error {
			if cmd.Args().Present() {
				return unknownArgument(cmd)
			}
			config, err := dnsConfig(cmd)
			if err != nil {
				return err
			}
			// The resolver runs on every node, so it should stay small. Collecting more often
			// costs little, since a query that is answered from memory makes no garbage.
			setGCPercent(40)
			config.Consul, config.Nomad = consulapi.DefaultConfig(), nomadapi.DefaultConfig()
			config.Root, config.Log = os.DirFS("/"), slog.New(slog.NewTextHandler(a.stderr, nil))
			return daemon.Run(ctx, config)
		},
	}
}

// dnsFlags parses the flags of `dns`, and collects all that is wrong with them.
type dnsFlags struct {
	*cli.Command
	problems []error
}

func dnsConfig(cmd *cli.Command) (daemon.Config, error) {
	f := &dnsFlags{Command: cmd}
	c := daemon.Config{
		Listen:       parseDNSFlag(f, "listen", host.ParseAddr),
		Upstreams:    parseDNSFlag(f, "upstream", host.ParseAddr),
		Allow:        parseDNSFlag(f, "allow", parseClientNetwork),
		ServiceFirst: parseDNSFlag(f, "service-first", parseServiceLabel),
		TTL:          f.duration("ttl", 0, 24*time.Hour),
		MaxStale:     f.duration("max-stale", 0, 7*24*time.Hour),
		Idle:         f.duration("idle", time.Second, 365*24*time.Hour),
		CacheSize:    f.Int("cache-size") << 20,
		HTTP:         f.String("http"),
		OnlyPassing:  f.Bool("only-passing"),
		NodeMeta:     f.Bool("node-meta"),
		AllocStub:    f.Bool("alloc-stub"),
		StateDir:     f.String("state-dir"),
		NeedStateDir: f.IsSet("state-dir"),
	}
	c.ConsulDomain, c.NomadDomain = f.domains()
	var err error
	c.ConsulDNS, err = host.ParseAddr(f.String("consul-dns"))
	f.check("consul-dns", err)
	if c.TTL%time.Second != 0 {
		f.check("ttl", errors.New("DNS counts in whole seconds"))
	}
	if size := f.Int("cache-size"); size < 0 || size > 1024 {
		f.check("cache-size", fmt.Errorf("%d is not between 0 and 1024 MiB", size))
	}
	return c, errors.Join(f.problems...)
}

func (f *dnsFlags) check(flag string, err error) {
	if err != nil {
		f.problems = append(f.problems, fmt.Errorf("-%s: %w", flag, err))
	}
}

func (f *dnsFlags) duration(flag string, least, most time.Duration) time.Duration {
	d := f.Duration(flag)
	if d < least || d > most {
		f.check(flag, fmt.Errorf("%s is not between %s and %s", d, least, most))
	}
	return d
}

// domains returns nil for a domain that is turned off.
func (f *dnsFlags) domains() (consul, nomad *wire.Domain) {
	parse := func(flag string) *wire.Domain {
		if f.String(flag) == "" {
			return nil
		}
		domain, err := wire.ParseDomain(f.String(flag))
		f.check(flag, err)
		if err != nil {
			return nil
		}
		return &domain
	}
	consul, nomad = parse("domain"), parse("nomad-domain")
	if consul != nil && nomad != nil && *consul == *nomad {
		f.check("nomad-domain", fmt.Errorf("%q is Consul's domain too", nomad))
	}
	return consul, nomad
}

// parseDNSFlag parses each value of a flag that may be repeated.
func parseDNSFlag[T any](f *dnsFlags, flag string, parse func(string) (T, error)) []T {
	var values []T
	for _, text := range f.StringSlice(flag) {
		value, err := parse(text)
		f.check(flag, err)
		values = append(values, value)
	}
	return values
}

func parseClientNetwork(text string) (netip.Prefix, error) {
	network, err := netip.ParsePrefix(text)
	if err != nil {
		return network, fmt.Errorf("%q is not a network; write it like 192.0.2.0/24", text)
	}
	return network, nil
}

func parseServiceLabel(text string) (string, error) {
	if !wire.IsHostname(text) || strings.Contains(text, ".") {
		return "", fmt.Errorf("%q is not a service name that DNS can carry", text)
	}
	return text, nil
}
