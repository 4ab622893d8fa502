package cli

import (
	"context"
	"slices"

	"github.com/urfave/cli/v3"
)

func (a *app) compileCommand() *cli.Command {
	return &cli.Command{
		Name:      "compile",
		Usage:     "print the job as unmodified Nomad accepts it",
		ArgsUsage: "FILE",
		Description: `Prints {"Job": ...}, ready for nomad job run -json. The job carries its own
declarations, but routes only once Waypost has written them to Consul.

Exits 0, or 1 on an error.`,
		Flags:  slices.Concat(jobFileFlags(), nomadFlags(), outputFlags()),
		Action: a.compile,
	}
}

func (a *app) compile(ctx context.Context, cmd *cli.Command) error {
	c := a.console(cmd, false)
	job, err := a.load(ctx, cmd, c)
	if c.fail(err) {
		return c.finish(c.diagnostics(), 1)
	}
	_, err = a.stdout.Write(job.Job.Wrapped())
	return err
}
