package jobspec

import (
	"fmt"
	"io"
	"os"
	"strings"
)

// maxSize bounds a jobspec, a variable file or an entry file, in bytes.
const maxSize = 16 << 20

// Source is a jobspec with the flags that bear on its meaning.
type Source struct {
	Name     string // a path, or "-" for standard input
	Text     []byte
	JSON     bool     // -json
	Vars     []string // -var, each key=value
	VarFiles []string // -var-file
	Strict   bool     // -hcl2-strict
}

// Read returns the contents of a file, or of stdin if name is "-".
func Read(name string, stdin io.Reader) ([]byte, error) {
	if name == "-" {
		return readLimited(displayName(name), stdin)
	}
	return readFile(name)
}

func readFile(name string) ([]byte, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return readLimited(name, f)
}

func readLimited(name string, r io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(r, maxSize+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxSize {
		return nil, tooLarge(name)
	}
	return text, nil
}

// displayName is what diagnostics call a source.
func displayName(name string) string {
	if name == "-" {
		return "<stdin>"
	}
	return name
}

// Submission is the source that Nomad keeps beside a version of a job. The
// fields are those of Nomad's JobSubmission.
type Submission struct {
	Source        string
	Format        string
	VariableFlags map[string]string
	Variables     string
}

// Submission returns what `nomad job run` attaches for s. Nomad's UI can submit
// it again only if s is [Source.Plain].
func (s Source) Submission() (Submission, error) {
	if s.JSON {
		return Submission{Source: string(s.Text), Format: "json"}, nil
	}
	var files strings.Builder
	for _, name := range s.VarFiles {
		text, err := readFile(name)
		if err != nil {
			return Submission{}, fmt.Errorf("reading a variable file: %w", err)
		}
		files.Write(text)
		files.WriteByte('\n')
	}
	flags := environmentVars()
	for _, pair := range s.Vars {
		if key, value, ok := strings.Cut(pair, "="); ok {
			flags[key] = value
		}
	}
	return Submission{Source: string(s.Text), Format: "hcl2", VariableFlags: flags, Variables: files.String()}, nil
}

// Plain reports whether s is free of the syntax that Waypost adds. A file whose
// additions are all null declares nothing, yet is not plain: Nomad refuses it.
func (s Source) Plain() bool {
	f := newFile(s.Name, s.Text)
	if s.JSON || f.check().HasErrors() {
		return true
	}
	o, _ := readOutline(f)
	return o == nil || !o.extended
}

const varPrefix = "NOMAD_VAR_"

// environmentVars returns the input variables that the environment sets.
func environmentVars() map[string]string {
	vars := map[string]string{}
	for _, pair := range os.Environ() {
		key, value, _ := strings.Cut(pair, "=")
		if name, ok := strings.CutPrefix(key, varPrefix); ok {
			vars[name] = value
		}
	}
	return vars
}
