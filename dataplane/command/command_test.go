package command

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestRun(t *testing.T) {
	for _, tc := range []struct {
		name, script, want, wantErr string
	}{
		{name: "input and output", script: "cat; echo noise >&2", want: "input"},
		{name: "failure", script: "echo second; printf 'the\\n  first\\n' >&2; exit 3", wantErr: "sh: exit status 3: the first second"},
		{name: "silent failure", script: "exit 3", wantErr: "sh: exit status 3"},
		{name: "long complaint", script: "printf %01000000d 0 >&2; exit 1", wantErr: "sh: exit status 1: " + strings.Repeat("0", maxMessage)},
		{name: "runaway output", script: "head -c 100000000 /dev/zero", wantErr: "sh printed more than 64 MiB"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			got, err := Run(t.Context(), time.Minute, "input", "sh", "-c", tc.script)
			gotErr := ""
			if err != nil {
				gotErr = err.Error()
			}
			if got != tc.want || gotErr != tc.wantErr {
				t.Errorf("got %.80q and error %q, want %q and error %q", got, gotErr, tc.want, tc.wantErr)
			}
		})
	}
}

func TestMissingProgramIsNamed(t *testing.T) {
	_, err := Run(t.Context(), time.Minute, "", "no-such-tool")
	if err == nil || !strings.Contains(err.Error(), `"no-such-tool": executable file not found`) {
		t.Errorf("got %v, want an error that names the program", err)
	}
}

func TestTimeout(t *testing.T) {
	_, err := Run(t.Context(), 10*time.Millisecond, "", "sleep", "60")
	if want := "sleep did not finish within 10ms"; !errors.Is(err, ErrTimeout) || err.Error() != want {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestChildrenOfAWrapperEndWithIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pipe")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error)
	go func() {
		_, err := Run(ctx, time.Minute, "", "sh", "-c", `sleep 60 >"$0" & wait`, path)
		result <- err
	}()
	pipe, err := os.Open(path) // It returns once the child has the other end.
	cancel()
	if err != nil {
		t.Fatal(err)
	}
	defer pipe.Close()
	if err := <-result; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want a cancellation", err)
	}
	if err := pipe.SetReadDeadline(time.Now().Add(30 * time.Second)); err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadAll(pipe); err != nil {
		t.Errorf("the child lives on: %v", err)
	}
}
