package stack_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/waypost-mesh/waypost/test/stack"
	"github.com/waypost-mesh/waypost/test/stack/stacktest"
)

// These tests watch from outside. The program on the sealed host is this
// binary again, with envSubject set to the engines that it should start.
const envSubject = "WAYPOST_TEST_SUBJECT"

func TestMain(m *testing.M) {
	if engines := os.Getenv(envSubject); engines != "" {
		stack.Seal()
		if err := subject(engines == "full"); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	m.Run()
}

const subjectJob = `
job "litter" {
  group "g" {
    network { mode = "bridge" }
    task "docker" {
      driver = "docker"
      config { image = "waypost-app:local" }
    }
    task "exec" {
      driver = "exec"
      config {
        command = "sleep"
        args    = ["600"]
      }
    }
  }
}`

// subject makes a mess, prints the name of a temporary file, and then ends as
// its standard input says. It never stops its cluster.
func subject(full bool) error {
	ctx := context.Background()
	for _, name := range []string{"NOMAD_ADDR", "HTTPS_PROXY"} {
		if os.Getenv(name) != "" {
			return fmt.Errorf("%s got in", name)
		}
	}
	opts := stack.Options{Engines: stack.ConsulOnly, Resolver: stack.SystemdResolver}
	if full {
		opts.Engines = stack.Full
	}
	c, err := stack.Start(ctx, opts)
	if err != nil {
		return err
	}
	if full {
		if err := c.Submit(ctx, subjectJob); err != nil {
			return err
		}
		if _, err := c.Running(ctx, "litter", "", 1); err != nil {
			return err
		}
	}
	file, err := os.CreateTemp("", "litter")
	if err != nil {
		return err
	}
	fmt.Println(file.Name())

	switch ending, _ := bufio.NewReader(os.Stdin).ReadString('\n'); ending {
	case "fail\n":
		os.Exit(7)
	case "panic\n":
		panic("as asked")
	}
	return nil
}

func TestSealedHostLeavesNoTrace(t *testing.T) {
	say := func(line string) func(int, io.Writer) error {
		return func(_ int, stdin io.Writer) error {
			_, err := fmt.Fprintln(stdin, line)
			return err
		}
	}
	tests := []struct {
		name, engines string
		end           func(pid int, stdin io.Writer) error
		code          int
	}{
		{"success", "consul", say("succeed"), 0},
		{"failure", "consul", say("fail"), 7},
		{"panic", "consul", say("panic"), 2},
		// A terminal signals the whole process group.
		{"Ctrl-C", "full", func(pid int, _ io.Writer) error { return syscall.Kill(-pid, syscall.SIGINT) }, 130},
		{"SIGKILL", "consul", func(pid int, _ io.Writer) error { return syscall.Kill(pid, syscall.SIGKILL) }, -1},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			tmp := t.TempDir()
			before := machineState(t, tmp)

			cmd := exec.CommandContext(t.Context(), os.Args[0])
			cmd.Env = append(os.Environ(), envSubject+"="+tt.engines, "TMPDIR="+tmp, "NOMAD_ADDR=http://127.0.0.1:1")
			cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
			var stderr strings.Builder
			cmd.Stderr = &stderr
			stdin, err := cmd.StdinPipe()
			stacktest.Must(t, err)
			stdout, err := cmd.StdoutPipe()
			stacktest.Must(t, err)
			stacktest.Must(t, cmd.Start())
			tempFile, err := bufio.NewReader(stdout).ReadString('\n')
			if err != nil {
				t.Fatalf("the subject ended early (%v):\n%s", cmd.Wait(), &stderr)
			}
			processes, cgroups := footprint(t, cmd.Process.Pid)
			if len(processes) < 3 || len(cgroups) == 0 {
				t.Fatalf("found processes %v in cgroups %v, want init, the subject and Consul", processes, cgroups)
			}

			stacktest.Must(t, tt.end(cmd.Process.Pid, stdin))
			_ = cmd.Wait() // returns once every stage has let go of stderr
			if code := cmd.ProcessState.ExitCode(); code != tt.code {
				t.Errorf("exit code %d, want %d:\n%s", code, tt.code, &stderr)
			}
			for _, path := range slices.Concat(processes, cgroups, []string{strings.TrimSpace(tempFile)}) {
				if _, err := os.Stat(path); err == nil {
					t.Errorf("%s remains", path)
				}
			}
			if after := machineState(t, tmp); !maps.Equal(before, after) {
				t.Errorf("the machine has changed\nfrom %q\nto   %q", before, after)
			}
		})
	}
}

// footprint returns the folders of a sealed host's processes and cgroups.
func footprint(t *testing.T, caller int) (processes, cgroups []string) {
	t.Helper()
	name := fmt.Sprintf("waypost-sealed-%d", caller)
	files, err := filepath.Glob("/proc/[0-9]*/cgroup")
	stacktest.Must(t, err)
	for _, file := range files {
		data, _ := os.ReadFile(file) // it may have ended
		if text := string(data); strings.Contains(text, name+"\n") || strings.Contains(text, name+"/") {
			processes = append(processes, filepath.Dir(file))
		}
	}
	stacktest.Must(t, filepath.WalkDir("/sys/fs/cgroup", func(path string, _ os.DirEntry, _ error) error {
		if filepath.Base(path) == name {
			cgroups = append(cgroups, path)
		}
		return nil // other cgroups come and go
	}))
	return processes, cgroups
}

// machineState describes what the engines would change if they were not sealed.
func machineState(t *testing.T, tmp string) map[string]string {
	t.Helper()
	state := map[string]string{}
	for _, file := range []string{"/proc/self/mounts", "/proc/sys/kernel/hostname", "/etc/resolv.conf", "/etc/hosts"} {
		data, err := os.ReadFile(file)
		state[file] = fmt.Sprint(string(data), err)
	}
	for _, dir := range []string{tmp, "/sys/class/net", "/etc/docker", "/opt", "/var/lib/cni", "/run/docker", "/run/netns", "/run/sealed"} {
		names, err := filepath.Glob(dir + "/*")
		stacktest.Must(t, err)
		state[dir] = strings.Join(names, " ")
	}
	return state
}

func TestStartNeedsASealedHost(t *testing.T) {
	if _, err := stack.Start(t.Context(), stack.Options{}); err == nil || !strings.Contains(err.Error(), "stack.Seal") {
		t.Errorf("got %v, want a refusal that names stack.Seal", err)
	}
}
