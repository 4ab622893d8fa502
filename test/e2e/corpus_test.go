package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/waypost-mesh/waypost/test/stack"
)

var (
	// upstreamOpening matches up to the brace that opens an upstream's body.
	upstreamOpening = regexp.MustCompile(`(?m)^\s*upstreams\s*\{|^\s*dynamic "upstreams"\s*\{(?s:.*?)content\s*\{`)
	// uuid matches what uuidv4() changes from one run to the next.
	uuid = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
)

// TestCorpus reads other people's jobs, which are kept outside the repository.
func TestCorpus(t *testing.T) {
	paths, _ := filepath.Glob(filepath.Join(stack.Root(), "..", "shared", "corpus", "jobs", "*"))
	if len(paths) == 0 {
		t.Skip("there is no corpus of jobs in ../shared/corpus/jobs")
	}
	c := servers(t)
	verdict := func(t *testing.T, compiled string) []string {
		reply, _, err := c.Nomad.Jobs().Validate(decode[struct{ Job *nomad.Job }](t, compiled).Job, nil)
		if err != nil { // an admission hook's refusal
			return []string{err.Error()}
		}
		return reply.ValidationErrors
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			stock, err := c.try("nomad", "job", "run", "-output", path)
			must(t, err)
			compiled := c.waypost(t, stock.Code, "compile", path).Stdout
			equal(t, "compile", uuid.ReplaceAllString(compiled, "UUID"), uuid.ReplaceAllString(stock.Stdout, "UUID"))

			text, err := os.ReadFile(path)
			must(t, err)
			if stock.Code != 0 || !upstreamOpening.Match(text) {
				return
			}
			withTags := c.piping(upstreamOpening.ReplaceAllString(string(text), "$0\ntags = [\"t\"]\n"))
			if strings.Contains(string(text), "destination_peer") {
				says(t, withTags.waypost(t, 1, "compile", "-").Stderr, "WP221")
				return
			}
			selecting := withTags.waypost(t, 0, "compile", "-").Stdout
			equal(t, "upstreams to virtual names", strings.Count(selecting, `"DestinationName": "wp-`), strings.Count(compiled, `"DestinationName"`))
			equal(t, "Nomad's validation with tags", verdict(t, selecting), verdict(t, compiled))
		})
	}
}
