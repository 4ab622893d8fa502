package cli

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"github.com/waypost-mesh/waypost/internal/client/nomad"
	"github.com/waypost-mesh/waypost/internal/diag"
	"github.com/waypost-mesh/waypost/internal/engine/deploy"
	"github.com/waypost-mesh/waypost/internal/job/compile"
	"github.com/waypost-mesh/waypost/internal/job/parse"
	"github.com/waypost-mesh/waypost/internal/job/stock"
)

// loaded is a compiled job, with a Nomad client for its namespace and region.
type loaded struct {
	compile.Result
	tokens stock.Tokens // taken out of the job
	nomad  *nomad.Client

	source    parse.Source
	positions compile.Positions
	warnings  diag.List
}

// load reads and compiles the command's job file, and shows the warnings.
func (a *app) load(ctx context.Context, cmd *cli.Command, c *console) (loaded, error) {
	job, err := untilInterrupted(ctx, func() (loaded, error) { return a.readJob(ctx, cmd) })
	c.about(job)
	if err != nil {
		return loaded{}, err
	}
	c.Found(job.warnings)
	return job, strictOf(cmd).Judge(job.warnings)
}

// about has the console place findings in a job's file, and quote its lines.
func (c *console) about(job loaded) {
	c.source = job.source
	c.attributes, c.origins = job.Attributes, map[diag.Subject]diag.Pos{diag.WholeJob: job.positions.Job}
	for g, pos := range job.positions.Groups {
		c.origins[diag.Group(g.Name)] = pos
	}
	maps.Copy(c.origins, job.Origins)
}

// readJob is the part of load that prints nothing. After an error its result has
// only the source, as far as that could be read.
func (a *app) readJob(ctx context.Context, cmd *cli.Command) (loaded, error) {
	name, err := oneArgument(cmd, `a job file or "-"`)
	if err != nil {
		return loaded{}, err
	}
	l, err := newLoader(cmd)
	if err != nil {
		return loaded{}, err
	}
	source, found, err := a.readSource(cmd, name)
	if err != nil {
		return loaded{source: source}, err
	}
	return l.compile(ctx, source, found)
}

// loader compiles job files as a command's flags say.
type loader struct {
	cmd     *cli.Command
	options compile.Options
	nomad   *nomad.Client
	parser  parse.Parser
}

func newLoader(cmd *cli.Command) (loader, error) {
	collectLate()
	options := compile.Options{DNS: cmd.Bool("dns"), DNSSearch: cmd.StringSlice("dns-search"), DNSOptions: cmd.StringSlice("dns-option")}
	if !options.DNS && len(options.DNSSearch)+len(options.DNSOptions) > 0 {
		return loader{}, errors.New("-dns-search and -dns-option have no effect without -dns; add that, or set WAYPOST_DNS=1")
	}
	client, err := nomadClient(cmd)
	if err != nil {
		return loader{}, err
	}
	return loader{cmd, options, client, parse.NewParser(client.Parse)}, nil
}

// compile parses and compiles a source. found are the warnings about it so far.
func (l loader) compile(ctx context.Context, source parse.Source, found diag.List) (loaded, error) {
	cmd, options, client := l.cmd, l.options, l.nomad
	input, more := parse.Load(ctx, source, l.parser)
	found.Add(more...)
	if input.Job == nil {
		return loaded{source: source}, found.Sorted()
	}
	if namespace := cmd.String("consul-namespace"); namespace != "" {
		input.Job.ConsulNamespace = &namespace
	}
	if namespace := cmd.String("vault-namespace"); namespace != "" {
		input.Job.VaultNamespace = &namespace
	}
	client = client.In(input.Job.Namespace, input.Job.Region)
	options.Namespace = client.Namespace()
	result, more := compile.Compile(input, options)
	if found.HasErrors() {
		more = slices.DeleteFunc(more, compile.MayEcho)
	}
	found = append(found, more...).Sorted()
	if found.HasErrors() {
		return loaded{source: source}, found
	}
	return loaded{result, result.Job.TakeTokens(), client, source, input.Positions, found}, nil
}

// readSource reads a job file and the command's variable files, and returns the
// warnings about them.
func (a *app) readSource(cmd *cli.Command, name string) (parse.Source, diag.List, error) {
	text, err := parse.Read(name, a.stdin)
	source := parse.Source{Name: name, Text: text, JSON: cmd.Bool("json"), Vars: cmd.StringSlice("var"), Strict: cmd.Bool("hcl2-strict")}
	if source.JSON { // a JSON job has no variables
		return source, nil, err
	}
	var found diag.List
	source.VarFiles, found = parse.ReadVarFiles(cmd.StringSlice("var-file"))
	return source, found, errors.Join(err, found.Err())
}

// submission loads the command's job file for plan or run.
func (a *app) submission(ctx context.Context, cmd *cli.Command, c *console) (*deploy.Deployer, nomad.Submission, error) {
	job, err := a.load(ctx, cmd, c)
	if err != nil {
		return nil, nomad.Submission{}, err
	}
	client, err := consulClient(cmd)
	deployer := deploy.New(job.nomad, client, c)
	deployer.SetStrict(strictOf(cmd))
	return deployer, job.submission(cmd), err
}

// submission returns the job as Nomad is to get it.
func (job loaded) submission(cmd *cli.Command) nomad.Submission {
	s := nomad.NewSubmission(job.Job)
	s.Tokens, s.PolicyOverride = job.tokens, cmd.Bool("policy-override")

	// Nomad's UI can resubmit the attached source but cannot parse additions, so a job with
	// additions gets its stock form attached.
	if !job.UsesAdditions && job.source.Plain() {
		source := job.source.Submission()
		s.Source = &api.JobSubmission{Source: source.Source, Format: source.Format, VariableFlags: source.VariableFlags, Variables: source.Variables}
	}
	return s
}
