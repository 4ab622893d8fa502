package parse

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// endlessParser returns a stand-in for nomad that prints some output and never finishes,
// and the path of a named pipe that it keeps open for as long as it lives.
func endlessParser(t *testing.T, output string) (parser Binary, pipe string) {
	t.Helper()
	dir := t.TempDir()
	pipe, never := filepath.Join(dir, "alive"), filepath.Join(dir, "never")
	if err := errors.Join(syscall.Mkfifo(pipe, 0o600), syscall.Mkfifo(never, 0o600)); err != nil {
		t.Fatal(err)
	}
	script := write(t, filepath.Join(dir, "nomad"), fmt.Sprintf("#!/bin/sh\nprintf %q\nexec 9>%q\necho $$ >&9\nread line <%q\n", output, pipe, never))
	if err := os.Chmod(script, 0o755); err != nil {
		t.Fatal(err)
	}
	return Binary(script), pipe
}

// wantEnds waits for the parser to start, calls stop, and waits for it to end.
func wantEnds(t *testing.T, pipe string, stop func()) {
	t.Helper()
	alive, err := os.Open(pipe)
	if err != nil {
		t.Fatal(err)
	}
	defer alive.Close()
	var pid int
	if _, err := fmt.Fscanln(bufio.NewReader(alive), &pid); err != nil {
		t.Fatal(err)
	}
	stop()
	if err := alive.SetReadDeadline(time.Now().Add(30 * time.Second)); err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadAll(alive); err != nil {
		t.Errorf("the parser is still running: %v", errors.Join(err, syscall.Kill(pid, syscall.SIGKILL)))
	}
}

func TestParserEndsWithItsContext(t *testing.T) {
	parser, pipe := endlessParser(t, "{\n    \"Job\": {\n    }\n") // which is not a whole job yet
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error, 1)
	go func() {
		_, err := parser.Parse(ctx, source(`job "j" {}`))
		result <- err
	}()
	wantEnds(t, pipe, cancel)
	if err := <-result; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
}

func TestWholeJobDoesNotWaitForTheParserToEnd(t *testing.T) {
	const printed = "{\n    \"Job\": {}\n}\n"
	parser, pipe := endlessParser(t, printed)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	job, err := parser.Parse(ctx, source(`job "j" {}`))
	if err != nil || string(job) != printed {
		cancel()
		t.Fatalf("got %q, %v", job, err)
	}
	wantEnds(t, pipe, cancel)
}

func TestParserEndsWhenItsCallerIsKilled(t *testing.T) {
	const variable = "WAYPOST_TEST_PARSER"
	if path := os.Getenv(variable); path != "" { // this process is the caller
		_, err := Binary(path).Parse(t.Context(), source(`job "j" {}`))
		t.Fatalf("the parser returned: %v", err)
	}
	parser, pipe := endlessParser(t, "")
	caller := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	caller.Env = append(os.Environ(), variable+"="+string(parser))
	if err := caller.Start(); err != nil {
		t.Fatal(err)
	}
	wantEnds(t, pipe, func() {
		_ = caller.Process.Kill()
		_ = caller.Wait()
	})
}
