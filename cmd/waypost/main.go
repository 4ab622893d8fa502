// Command waypost is service networking for Nomad, declared in the job file.
package main

import (
	"os"

	"github.com/waypost-mesh/waypost/internal/cli"
)

func main() {
	os.Exit(cli.Main())
}
