package parse

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Parser is Nomad's own parser, wherever it runs.
type Parser interface {
	// Parse evaluates a jobspec in stock syntax to a job, bare or wrapped.
	Parse(ctx context.Context, src Source) (json.RawMessage, error)
}

// NewParser returns the nomad binary if it is on PATH, and otherwise agent.
// The binary needs no cluster, and only it has the file functions.
func NewParser(agent Agent) Parser {
	if path, err := exec.LookPath("nomad"); err == nil {
		return Binary(path)
	}
	return agent
}

// Binary is the path of a nomad binary, used as a [Parser].
type Binary string

// Parse runs `nomad job run -output`, which contacts no agent. The jobspec goes
// through standard input: Nomad would take a name for something to download,
// and file() is relative to the working directory either way. Nomad decodes no
// variable file, so it gets a copy of the text unless the file holds just that.
func (b Binary) Parse(ctx context.Context, src Source) (json.RawMessage, error) {
	cmd := exec.CommandContext(ctx, string(b), "job", "run", "-output", "-no-color", "-hcl2-strict="+strconv.FormatBool(src.Strict))
	var copies []string // the path of each copy, then the name that it stands for
	for _, v := range src.VarFiles {
		if v.onDisk {
			cmd.Args = append(cmd.Args, "-var-file="+v.Name)
			continue
		}
		path, release, err := shareText(cmd, v.Text)
		if err != nil {
			return nil, fmt.Errorf("passing %s to %s: %w", v.Name, b, err)
		}
		defer release()
		cmd.Args = append(cmd.Args, "-var-file="+path)
		copies = append(copies, path+":", v.Name+":")
	}
	for _, pair := range src.Vars {
		cmd.Args = append(cmd.Args, "-var="+pair)
	}
	cmd.Args = append(cmd.Args, "-")
	var stderr bytes.Buffer
	stdout := output{complete: make(chan []byte, 1)}
	// Nomad collects less garbage in its short life, unless the user's own GOGC follows.
	cmd.Env = append([]string{"GOGC=400"}, slices.DeleteFunc(os.Environ(), isClientSetting)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(src.Text), &stdout, &stderr
	ended := make(chan error, 1)
	go func() { ended <- runChild(cmd) }()
	var err error
	select {
	case job := <-stdout.complete: // so large a program takes a while to exit, and nothing can fail any more
		return job, nil
	case err = <-ended:
	}
	if err == nil {
		return stdout.text, nil
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if _, text, ok := strings.Cut(stderr.String(), "Error getting job struct: "); ok {
		text = strings.NewReplacer(copies...).Replace(text)
		return nil, &refusal{text: strings.TrimPrefix(text, "Error parsing job file from -:"), alias: "stdin"}
	}
	if said := strings.TrimSpace(stderr.String()); said != "" {
		err = fmt.Errorf("%w: %.500s", err, said)
	}
	return nil, fmt.Errorf("%s job run -output: %w", b, err)
}

// output collects what Nomad prints, and sends it to complete once that is a whole job.
type output struct {
	text     []byte
	complete chan []byte // with room for one
}

func (o *output) Write(more []byte) (int, error) {
	const end = "\n}\n" // all other braces are indented
	o.text = append(o.text, more...)
	if bytes.HasSuffix(o.text, []byte(end)) {
		select {
		case o.complete <- o.text:
		default:
		}
	}
	return len(more), nil
}

// isClientSetting picks out the variables that say how to reach a cluster or
// how to print. They have no bearing on the job, but one that names a missing
// certificate would stop the command.
func isClientSetting(pair string) bool {
	return strings.HasPrefix(pair, "NOMAD_") && !strings.HasPrefix(pair, varPrefix)
}

// Agent calls an agent's /v1/jobs/parse, without canonicalising, and is a
// [Parser]. When the agent refuses the job, the error must hold its reply.
type Agent func(ctx context.Context, hcl, variables string) (json.RawMessage, error)

// Parse sends the jobspec with all its input variables in one text.
func (a Agent) Parse(ctx context.Context, src Source) (json.RawMessage, error) {
	variables, found := variablesText(src)
	if found.HasErrors() {
		return nil, found
	}
	job, err := a(ctx, string(src.Text), variables)
	if err == nil {
		return job, nil
	}
	before, text, refused := strings.Cut(err.Error(), "Failed to parse job: ")
	if !refused {
		return nil, fmt.Errorf("there is no nomad binary on PATH, and the agent could not be asked instead: %w", err)
	}
	if strings.HasSuffix(before, "(") { // as Nomad's API client quotes a reply
		text = strings.TrimSuffix(text, ")")
	}
	return nil, &refusal{text: inVariables.ReplaceAllString(text, "<nil>$1"), alias: "input.hcl"}
}

// inVariables matches a place in the variables text, which an agent calls by
// the same name as the job.
var inVariables = regexp.MustCompile(`input\.hcl:[\d,-]+(: Invalid value for (?:varfile )?variable;)`)
