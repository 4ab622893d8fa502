package stack

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"
)

// A Process is a long-running program whose output goes to a log file.
type Process struct {
	Name    string
	argv    []string
	env     []string
	logFile string

	mu   sync.Mutex // guards the fields below, which Restart replaces
	cmd  *exec.Cmd
	done chan struct{} // closed once cmd has ended
}

// Spawn starts a program, from PATH or by its path, with [Cluster.Env] and
// then env as its environment. It ends with the cluster at the latest, and
// [Cluster.LogTails] includes it.
func (c *Cluster) Spawn(name string, env []string, argv ...string) (*Process, error) {
	return c.spawn(name, append(c.Env(), env...), argv...)
}

func (c *Cluster) spawn(name string, env []string, argv ...string) (*Process, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	file := fmt.Sprintf("%02d-%s.log", len(c.processes), strings.ReplaceAll(name, "/", "-"))
	p := &Process{Name: name, argv: argv, env: env, logFile: filepath.Join(c.logDir, file)}
	if err := p.start(); err != nil {
		return nil, err
	}
	c.processes = append(c.processes, p)
	return p, nil
}

func (p *Process) start() error {
	log, err := os.OpenFile(p.logFile, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(p.argv[0], p.argv[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = p.env, log, log
	// Ctrl-C is for the program that started it, which may still need it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start %s: %w", p.Name, err)
	}
	done := make(chan struct{})
	go func() {
		_ = cmd.Wait() // the outcome is in cmd.ProcessState
		close(done)
	}()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cmd, p.done = cmd, done
	return nil
}

func (p *Process) current() (*exec.Cmd, <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.cmd, p.done
}

// PID returns the process ID on the sealed host.
func (p *Process) PID() int {
	cmd, _ := p.current()
	return cmd.Process.Pid
}

// Signal sends a signal. SIGSTOP and SIGCONT make an outage that loses no state.
func (p *Process) Signal(s os.Signal) error {
	cmd, _ := p.current()
	return cmd.Process.Signal(s)
}

// Wait waits for the process to end and returns its exit code, which is 128
// plus the signal's number if one ended it.
func (p *Process) Wait(ctx context.Context) (int, error) {
	cmd, done := p.current()
	select {
	case <-done:
		return exitCode(cmd.ProcessState.Sys().(syscall.WaitStatus)), nil
	case <-ctx.Done():
		return 0, fmt.Errorf("%s still runs: %w", p.Name, ctx.Err())
	}
}

// Kill ends the process with SIGKILL, if it still runs, and waits for that.
func (p *Process) Kill() {
	cmd, done := p.current()
	_ = cmd.Process.Kill() // fails only if it has ended
	<-done
}

// Restart kills the process if need be and starts it as before. It does not
// wait for it to be ready.
func (p *Process) Restart() error {
	p.Kill()
	return p.start()
}

// Log returns all that the process has written to either stream.
func (p *Process) Log() string {
	data, err := os.ReadFile(p.logFile)
	if err != nil {
		return fmt.Sprintf("(no log: %v)", err)
	}
	return string(data)
}

// Await polls ready as [Eventually] does, but gives up as soon as the process ends.
func (p *Process) Await(ctx context.Context, ready func() error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		if code, err := p.Wait(ctx); err == nil {
			cancel(fmt.Errorf("it exited with code %d", code))
		}
	}()
	if err := Eventually(ctx, Patience, ready); err != nil {
		return fmt.Errorf("wait for %s: %w", p.Name, err)
	}
	return nil
}

// A Result is the outcome of a command that ran to its end.
type Result struct {
	Stdout, Stderr string
	Code           int
}

func (r Result) String() string {
	return fmt.Sprintf("exit code %d\n--- stdout\n%s--- stderr\n%s", r.Code, r.Stdout, r.Stderr)
}

// Command prepares a program, from PATH or by its path, with [Cluster.Env].
// Set Stdin or Dir, or append to Env, and hand it to [Capture].
func (c *Cluster) Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Env = c.Env()
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

// Run is [Capture] of [Cluster.Command].
func (c *Cluster) Run(ctx context.Context, name string, args ...string) (Result, error) {
	return Capture(c.Command(ctx, name, args...))
}

// Capture runs cmd and collects its output. No exit code is an error.
func Capture(cmd *exec.Cmd) (Result, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	result := Result{Stdout: stdout.String(), Stderr: stderr.String()}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		result.Code, err = exitCode(exit.Sys().(syscall.WaitStatus)), nil
	}
	return result, err
}

// run is for commands that have to succeed.
func run(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", strings.Join(cmd.Args, " "), err, out)
	}
	return nil
}
