// Package allocstub serves the host's loopback name server address inside the
// network namespace of each Nomad allocation. An exec or raw_exec task there
// has the host's resolv.conf, but a loopback interface of its own.
package allocstub

import (
	"encoding/json"
	"errors"
	"io/fs"
	"regexp"
)

// ResultsDir is where the CNI library keeps a file for each network that it
// has set up, from before an allocation's first task starts until after its
// last has stopped. It names the namespace whether Nomad or Docker made it,
// and needs no token and no socket.
const ResultsDir = "/var/lib/cni/results"

// allocID matches what Nomad gives CNI as the container ID. Other runtimes use
// plain hex, and their containers are left alone.
var allocID = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

type cniResult struct {
	ContainerID string `json:"containerId"`
	Result      struct {
		Interfaces []struct {
			Sandbox string `json:"sandbox"`
		} `json:"interfaces"`
	} `json:"result"`
}

// allocations returns the path of each allocation's namespace, by its ID. A
// file that is being written or removed is skipped; another event will follow.
func allocations(results fs.FS) (map[string]string, error) {
	files, err := fs.ReadDir(results, ".")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	paths := map[string]string{}
	for _, file := range files {
		data, err := fs.ReadFile(results, file.Name())
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		var r cniResult
		if json.Unmarshal(data, &r) != nil || !allocID.MatchString(r.ContainerID) {
			continue
		}
		for _, iface := range r.Result.Interfaces {
			if iface.Sandbox != "" {
				paths[r.ContainerID] = iface.Sandbox
			}
		}
	}
	return paths, nil
}
