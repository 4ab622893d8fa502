package fake

import (
	"fmt"

	"github.com/waypost-mesh/waypost/internal/client/nomad"
	"github.com/waypost-mesh/waypost/internal/job/stock"
)

// A real Nomad runs this too. A change of declaration replaces the allocation.
const jobJSON = `{
  "ID": %[1]s, "Name": %[1]s, "Type": "service", "Datacenters": ["*"], "Meta": {"waypost": %[2]s},
  "TaskGroups": [{
    "Name": "app", "Count": 1, "Meta": {"waypost": ""},
    "Update": {"MinHealthyTime": 1, "HealthCheck": "task_states"},
    "Tasks": [{"Name": "app", "Driver": "raw_exec", "Config": {"command": "/bin/sleep", "args": ["3600"]}, "Env": {"DECLARES": %[2]s}}]
  }]
}`

// Job returns a job of one allocation with a declaration in the stock form,
// which may be empty.
func Job(id, declaration string) nomad.Submission {
	return submission(fmt.Appendf(nil, jobJSON, encode(id), encode(declaration)))
}

// Backend returns a job without additions that declares a service with tags. The
// fakes register no instance for it.
func Backend(id, service string, tags ...string) nomad.Submission {
	return submission(fmt.Appendf(nil, `{"ID": %s, "TaskGroups": [{"Name": "app", "Count": 1,
		"Services": [{"Name": %s, "Tags": %s, "Connect": {"SidecarService": {}}}]}]}`, encode(id), encode(service), encode(tags)))
}

func submission(text []byte) nomad.Submission {
	job, err := stock.Decode(text)
	if err != nil {
		panic(err)
	}
	return nomad.NewSubmission(job)
}
