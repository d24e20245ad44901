package prereq

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// This file asks a daemon of OVS or OVN a question on its control socket, as ovs-appctl does. The daemon's main
// loop answers, so an answer shows that the loop turns.

// A daemon in a large cloud can compute for a long time between two turns of its loop. So how many seconds it may
// take depends on what its process is seen to do. They are counted in ticks, so that an agent that was itself
// stopped for a while does not blame the daemon.
const (
	// idleTicks applies to a process that uses no CPU time: it is stopped, or deadlocked.
	idleTicks = 5
	// blindTicks applies to a process that the agent cannot see, as in another container.
	blindTicks = 15
	// busyTicks applies to a process that works.
	busyTicks = 60
)

// tick is the unit in which these waits are counted.
const tick = time.Second

var (
	// errNobodyListens is the error for the socket that a killed daemon has left behind.
	errNobodyListens = errors.New("nobody listens")
	errSilent        = errors.New("it does not answer")
)

// ask sends some commands, and returns the answer to each. Spaces separate the arguments of a command.
func ask(ctx context.Context, socket string, commands ...string) ([]string, error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket})
	switch {
	case errors.Is(err, syscall.ECONNREFUSED), errors.Is(err, os.ErrNotExist):
		return nil, errNobodyListens
	case errors.Is(err, syscall.EAGAIN): // The queue of connections is full.
		return nil, errSilent
	case err != nil:
		return nil, err
	}
	defer conn.Close()

	var answers []string
	done := make(chan error, 1)
	go func() {
		var err error
		answers, err = exchange(conn, commands)
		done <- err
	}()

	activity := func() (string, error) { return activityOf(conn) }
	if err := await(ctx, done, activity); err != nil {
		return nil, err
	}
	return answers, nil
}

// await returns the result from done, or errSilent when the daemon has had its time. activity returns a new
// value whenever the daemon has worked.
func await(ctx context.Context, done <-chan error, activity func() (string, error)) error {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()

	var previous string
	idle := 0
	for waited := 1; waited <= busyTicks; waited++ {
		select {
		case err := <-done:
			return err
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
		}

		current, err := activity()
		if current != previous {
			idle = 0
		}
		idle++
		previous = current
		if (err == nil && idle >= idleTicks) || (err != nil && waited >= blindTicks) {
			break
		}
	}
	return errSilent
}

func exchange(conn io.ReadWriter, commands []string) (answers []string, err error) {
	const maxAnswers = 4 << 20
	decoder := json.NewDecoder(io.LimitReader(conn, maxAnswers))
	for id, command := range commands {
		words := strings.Fields(command)
		var reply struct{ Result string }
		err := json.NewEncoder(conn).Encode(map[string]any{"id": id, "method": words[0], "params": words[1:]})
		if err == nil {
			err = decoder.Decode(&reply)
		}
		if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) {
			return nil, errNobodyListens // The daemon has just ended.
		}
		if err != nil {
			return nil, err
		}
		answers = append(answers, strings.TrimSpace(reply.Result))
	}
	return answers, nil
}

// activityOf returns a value that changes while the process at the other end of a connection works. It fails
// if that process is not visible.
func activityOf(conn *net.UnixConn) (string, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return "", err
	}
	var peer *unix.Ucred
	controlErr := raw.Control(func(fd uintptr) {
		peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	})
	if err := errors.Join(controlErr, err); err != nil {
		return "", err
	}

	// A process in another PID namespace has the ID 0, which /proc does not list.
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", peer.Pid))
	if err != nil {
		return "", err
	}
	return parseActivity(string(stat))
}

// parseActivity takes the CPU time from the text of /proc/PID/stat. A process that waits for a CPU counts as
// working too, so the result is then the present time.
func parseActivity(stat string) (string, error) {
	// These count from the end of the process's name, which may contain anything.
	const stateField, userTimeField, systemTimeField = 0, 11, 12
	fields := strings.Fields(stat[strings.LastIndex(stat, ")")+1:])
	if len(fields) <= systemTimeField {
		return "", errors.New("the process's stat file is too short")
	}
	if fields[stateField] == "R" {
		return time.Now().String(), nil
	}
	return fields[userTimeField] + " " + fields[systemTimeField], nil
}
