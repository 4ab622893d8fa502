package stacktest_test

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	consul "github.com/hashicorp/consul/api"
	"golang.org/x/sync/errgroup"

	"github.com/waypost-mesh/waypost/test/app/echo"
	"github.com/waypost-mesh/waypost/test/app/native"
	"github.com/waypost-mesh/waypost/test/stack"
	"github.com/waypost-mesh/waypost/test/stack/stacktest"
)

func TestMain(m *testing.M) {
	stack.Seal()
	m.Run()
}

// The cluster has ACLs and TLS, as that is the most that can go wrong.
func TestFullCluster(t *testing.T) {
	c := stacktest.Start(t, stack.Options{ACL: true, TLS: true, Resolver: stack.SystemdResolver})
	ctx := t.Context()
	for _, entry := range []consul.ConfigEntry{
		&consul.ServiceConfigEntry{Kind: consul.ServiceDefaults, Name: "native-grpc", Protocol: "grpc"},
		&consul.ServiceIntentionsConfigEntry{
			Kind: consul.ServiceIntentions, Name: "backend",
			Sources: []*consul.SourceIntention{{Name: "frontend", Action: consul.IntentionActionAllow}},
		},
	} {
		_, _, err := c.Consul.ConfigEntries().Set(entry, nil)
		stacktest.Must(t, err)
	}
	c.MustRun(t, "nomad", "job", "run", "-detach", "testdata/mesh.nomad.hcl")
	drivers, err := os.ReadFile("testdata/drivers.nomad.hcl")
	stacktest.Must(t, err)
	c.Submit(t, string(drivers))
	frontend := c.Running(t, "mesh", "frontend", 1)[0]

	for port, protocol := range map[int]echo.Protocol{2002: echo.GRPC, 2003: echo.TCP} {
		t.Run("native instances follow their checks over "+string(protocol), func(t *testing.T) {
			fleet, err := native.Start(c.Consul, native.Service{
				Name: "native-" + string(protocol), Address: stack.HostIP, Protocol: protocol,
				Instances: []native.Instance{{Name: "local"}, {Name: "remote", Node: "db-2"}},
			})
			stacktest.Must(t, err)
			client := echo.Upstream(frontend, port, protocol)
			for up, down := range map[string]string{"local": "remote", "remote": "local"} {
				stacktest.Must(t, fleet.SetStatus(up, consul.HealthPassing))
				stacktest.Must(t, fleet.SetStatus(down, consul.HealthCritical))
				stacktest.Eventually(t, func() error {
					return errors.Join(client.Expect(ctx, up), client.Expect(ctx, up), client.Expect(ctx, up))
				})
			}
			stacktest.Must(t, fleet.Close())
		})
	}

	t.Run("exec and raw_exec tasks run the app", func(t *testing.T) {
		alloc := c.Running(t, "drivers", "", 1)[0]
		for port, task := range map[int]string{8081: "exec", 8082: "raw_exec"} {
			stacktest.Eventually(t, func() error { return echo.Upstream(alloc, port, echo.HTTP).Expect(ctx, task) })
			stacktest.Eventually(t, func() error {
				stdout, _, err := alloc.Logs(task)
				return errors.Join(err, stacktest.Contains(stdout, task+": serve on port"))
			})
		}
	})

	t.Run("a request crosses two Envoys", func(t *testing.T) {
		for _, protocol := range []echo.Protocol{echo.HTTP, echo.HTTP2, echo.GRPC} {
			stacktest.Eventually(t, func() error { return echo.Upstream(frontend, 2001, protocol).Expect(ctx, "the-backend") })
		}
		stats, err := c.Running(t, "mesh", "backend", 1)[0].EnvoyAdmin(ctx, "/stats?usedonly&filter=rbac.allowed")
		stacktest.Must(t, errors.Join(err, stacktest.Contains(stats, "rbac.allowed")))
	})

	t.Run("Docker sees a systemd-resolved host", func(t *testing.T) {
		host, err := os.ReadFile("/etc/resolv.conf")
		stacktest.Must(t, errors.Join(err, stacktest.Contains(string(host), "127.0.0.53")))
		env, err := echo.Upstream(frontend, 8080, echo.HTTP).Env(ctx)
		stacktest.Must(t, errors.Join(err, stacktest.Contains(env.ResolvConf, stack.UpstreamDNS)))
	})

	t.Run("a token has only its rules", func(t *testing.T) {
		token, err := c.NewConsulToken(`key "mine" { policy = "write" }`)
		stacktest.Must(t, err)
		c.MustRun(t, "consul", "kv", "put", "-token", token, "mine", "x")
		stacktest.Must(t, stacktest.Contains(c.Run(t, "consul", "kv", "put", "-token", token, "yours", "x").Stderr, "403"))

		token, err = c.NewNomadToken(`namespace "default" { policy = "read" }`)
		stacktest.Must(t, err)
		c.MustRun(t, "nomad", "job", "inspect", "-token", token, "mesh")
		stacktest.Must(t, stacktest.Contains(c.Run(t, "nomad", "job", "stop", "-token", token, "mesh").Stderr, "403"))
	})

	t.Run("Stop leaves a new machine", func(t *testing.T) {
		stacktest.Must(t, c.Stop())
		if processes, _ := filepath.Glob("/proc/[0-9]*"); len(processes) != 2 {
			t.Errorf("processes %v remain, want only init and this one", processes)
		}
		if links, _ := net.Interfaces(); len(links) != 3 {
			t.Errorf("links %v remain, want only lo and the pair of eth0", links)
		}
		if rules := c.MustRun(t, "iptables-save").Stdout; strings.Contains(rules, "\n-A") {
			t.Errorf("firewall rules remain:\n%s", rules)
		}
		if paths, _ := filepath.Glob("/run/*"); len(paths) != 1 {
			t.Errorf("%v remain, want only the host's own folder", paths)
		}
	})
}

func TestSharedClusterIsReusedAndTakesExtraConfig(t *testing.T) {
	opts := stack.Options{
		Engines:           stack.NomadServer,
		ConsulConfig:      `datacenter = "east"`,
		NomadServerConfig: `region = "north"`,
	}
	c := stacktest.Shared(t, opts)
	if again := stacktest.Shared(t, opts); again != c {
		t.Error("equal options gave another cluster")
	}
	stacktest.Must(t, stacktest.Contains(c.MustRun(t, "consul", "catalog", "datacenters").Stdout, "east"))
	regions, err := c.Nomad.Regions().List()
	stacktest.Must(t, errors.Join(err, stacktest.Contains(strings.Join(regions, ","), "north")))

	if _, err := stack.Start(t.Context(), opts); err == nil {
		t.Error("a second cluster started on the same host")
	}
}

func TestConsulOutlivesItsLeader(t *testing.T) {
	c := stacktest.Start(t, stack.Options{Engines: stack.ConsulOnly, DurableConsul: true, ACL: true, TLS: true})
	peers := make([]*stack.ConsulPeer, 3)
	var group errgroup.Group
	for i, datacenter := range []string{"dc1", "dc1", "dc2"} {
		group.Go(func() (err error) {
			peers[i], err = c.AddConsulServer(t.Context(), datacenter)
			return err
		})
	}
	stacktest.Must(t, group.Wait())
	_, err := peers[2].Client.KV().Put(&consul.KVPair{Key: "from", Value: []byte("dc2")}, &consul.WriteOptions{Datacenter: "dc1"})
	stacktest.Must(t, err)

	c.ConsulAgent.Kill()
	stacktest.Eventually(t, func() error {
		pair, _, err := peers[0].Client.KV().Get("from", &consul.QueryOptions{RequireConsistent: true})
		if err == nil && pair == nil {
			t.Fatal("the key is lost")
		}
		return err
	})
}
