package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/urfave/cli/v3"

	"github.com/waypost-mesh/waypost/internal/diag"
	"github.com/waypost-mesh/waypost/internal/ui"
)

func (a *app) uiCommand() *cli.Command {
	const proxy = "Behind a reverse proxy"
	return &cli.Command{
		Name:  "ui",
		Usage: "serve a page that shows the mesh, what is broken, and where a request goes",
		Description: `Follows the jobs of all namespaces, or of the one given, and serves a read-only
page with what status and explain know of them. It prints the page's URL.

On loopback, a visitor sees all that this command's tokens can read. On any other
address or with -allow-host, and with Nomad's ACLs on, a visitor has to give a
Nomad token, and sees only the namespaces that it may read.

It runs until it is interrupted, and exits 1 only if it cannot start.`,
		Flags: slices.Concat([]cli.Flag{
			&cli.StringFlag{Name: "http", Value: "127.0.0.1:9655", Usage: "serve the page at `ADDRESS`"},
			&cli.StringFlag{Name: "nomad-ui", Usage: "link to Nomad's own pages at `URL`, if a browser cannot use the agent's address"},
			&cli.StringFlag{Name: "consul-ui", Usage: "link to Consul's own pages at `URL`, likewise"},
			&cli.StringSliceFlag{Category: proxy, Name: "allow-host", Usage: "also answer to the host `NAME`"},
			&cli.StringFlag{Category: proxy, Name: "path-prefix", Usage: "also answer below `PATH`, if the proxy does not take that off"},
		}, nomadFlags(), consulFlags()),
		Action: func(ctx context.Context, cmd *cli.Command) error {
			c := a.console(cmd, false)
			nomadAPI, consulAPI, clientErr := clients(cmd)
			if c.fail(errors.Join(checkUIFlags(cmd), clientErr)) {
				return exitCode(1)
			}
			setGCPercent(50) // most of the heap is the cluster, which stays, so Go's default would nearly double it
			var printing sync.Mutex
			err := ui.Run(ctx, ui.Config{
				Nomad: nomadAPI.In(namespaces(cmd), ""), Consul: consulAPI,
				Address: cmd.String("http"), AllowedHosts: cmd.StringSlice("allow-host"), PathPrefix: strings.TrimRight(cmd.String("path-prefix"), "/"),
				NomadUI: cmd.String("nomad-ui"), ConsulUI: cmd.String("consul-ui"),
				Listening: func(url string) { fmt.Fprintf(a.stdout, "The page is at %s\n", url) },
				Warn: func(found diag.List) {
					printing.Lock()
					defer printing.Unlock()
					c.err.Diagnostics(found, c.source.TextOf)
				},
			})
			if c.fail(err) {
				return exitCode(1)
			}
			return nil
		},
	}
}

var (
	hostFlag   = regexp.MustCompile(`^([\w.-]+|\[[0-9a-fA-F:.]+\])(:\d+)?$`)
	prefixFlag = regexp.MustCompile(`^(/[\w~-][\w.~-]*)*/?$`)
)

func checkUIFlags(cmd *cli.Command) error {
	var errs []error
	if cmd.Args().Present() {
		errs = append(errs, unknownArgument(cmd))
	}
	if cmd.String("http") == "" { // which would mean any port of every address
		errs = append(errs, errors.New("-http is empty; give an address and a port, such as 127.0.0.1:9655"))
	}
	for _, host := range cmd.StringSlice("allow-host") {
		if !hostFlag.MatchString(host) {
			errs = append(errs, fmt.Errorf("-allow-host %q is not a host name; give one such as mesh.example.com, with no scheme, path or wildcard", host))
		}
	}
	if prefix := cmd.String("path-prefix"); !prefixFlag.MatchString(prefix) {
		errs = append(errs, fmt.Errorf("-path-prefix %q is not a plain path; give one such as /waypost", prefix))
	}
	for _, flag := range []string{"nomad-ui", "consul-ui"} {
		u, err := url.Parse(cmd.String(flag))
		if cmd.String(flag) != "" && (err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || u.RawQuery != "") {
			errs = append(errs, fmt.Errorf("-%s has to start with http:// or https://, and have no password and no query", flag))
		}
	}
	return errors.Join(errs...)
}
