package api

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
)

// The tests open their sockets by relative paths in a temporary directory, because the path of
// a unix socket must be short.

func TestListenRefusesASecondAgent(t *testing.T) {
	t.Chdir(t.TempDir())
	listener, err := Listen("run/agent.sock")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()

	if _, err := Listen("run/agent.sock"); !errors.Is(err, ErrAlreadyRunning) {
		t.Errorf("a second Listen: %v", err)
	}
	info, err := os.Stat("run/agent.sock")
	if err != nil {
		t.Fatal(err)
	}
	if got := info.Mode().Perm(); got != 0o660 {
		t.Errorf("the socket's mode is %o, want 660", got)
	}
}

func TestListenReplacesOnlyADeadSocket(t *testing.T) {
	t.Chdir(t.TempDir())
	dead, err := net.ListenUnix("unix", &net.UnixAddr{Name: "dead.sock"})
	if err != nil {
		t.Fatal(err)
	}
	dead.SetUnlinkOnClose(false)
	dead.Close()
	listener, err := Listen("dead.sock")
	if err != nil {
		t.Fatalf("over a dead socket: %v", err)
	}
	listener.Close()

	if err := os.WriteFile("notes", []byte("kept"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Listen("notes"); err == nil {
		t.Error("Listen took the place of a regular file")
	}
	if text, err := os.ReadFile("notes"); string(text) != "kept" {
		t.Errorf("the file holds %q, %v", text, err)
	}
}

func TestLockNamesItsHolder(t *testing.T) {
	t.Chdir(t.TempDir())
	unlock, err := LockAt("lock", "version 1.2")
	if err != nil {
		t.Fatal(err)
	}
	_, err = LockAt("lock", "version 1.3")
	want := fmt.Sprintf("process %d of user %d (version 1.2) holds the socket lock", os.Getpid(), os.Geteuid())
	if !errors.Is(err, ErrAlreadyRunning) || !strings.HasSuffix(err.Error(), want) {
		t.Errorf("a second lock: %v, want it to end in %q", err, want)
	}

	unlock()
	unlock, err = LockAt("lock", "version 1.3")
	if err != nil {
		t.Fatalf("after the unlock: %v", err)
	}
	unlock()
}
