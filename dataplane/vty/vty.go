// Package vty talks to FRR's daemons on their own sockets. vtysh would do the same, but
// it has built in which daemon takes which command, and so fits only its own version.
package vty

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// Daemon is one of FRR's.
type Daemon string

// Since FRR 10, mgmtd keeps zebra's configuration. Before FRR 9 there is none.
const (
	Mgmtd Daemon = "mgmtd"
	Zebra Daemon = "zebra"
	BGPd  Daemon = "bgpd"
	BFDd  Daemon = "bfdd"
)

// Socket is where every deployer has it.
func (d Daemon) Socket() string { return filepath.Join("/run/frr", string(d)+".vty") }

const (
	timeout = 20 * time.Second
	// maxReply bounds the memory that a runaway daemon can cost.
	maxReply = 64 << 20
	// maxMessage bounds what an error quotes of a reply.
	maxMessage = 400
)

// The statuses of a command, from FRR's lib/command.h.
const (
	statusSuccess    = 0
	statusWarning    = 1
	statusNoMatch    = 2
	statusIncomplete = 4
)

// Refusal is the error of a command that a daemon has answered. The session goes on.
type Refusal struct {
	message string
	status  byte
}

func (r *Refusal) Error() string { return r.message }

// Unknown reports whether an error says that the daemon has no such command.
func Unknown(err error) bool { return hasStatus(err, statusNoMatch) }

// Incomplete reports whether an error says that the command lacks an argument.
func Incomplete(err error) bool { return hasStatus(err, statusIncomplete) }

// Warning reports whether an error is only a remark, such as that a line was already there.
func Warning(err error) bool { return hasStatus(err, statusWarning) }

func hasStatus(err error, status byte) bool {
	r, refused := errors.AsType[*Refusal](err)
	return refused && r.status == status
}

// Absent reports whether an error of [Dial] says that the daemon does not run.
func Absent(err error) bool {
	return errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ECONNREFUSED)
}

// Session is a privileged one, as after "enable".
type Session struct {
	daemon Daemon
	conn   net.Conn
	unlink func() bool
}

// Dial opens a session that ends with ctx at the latest.
func Dial(ctx context.Context, d Daemon) (*Session, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", d.Socket())
	if err != nil {
		return nil, err
	}
	s := &Session{daemon: d, conn: conn, unlink: context.AfterFunc(ctx, func() { conn.Close() })}
	if _, err := s.Run("enable"); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close ends the session, and the daemon releases its locks.
func (s *Session) Close() {
	s.unlink()
	s.conn.Close()
}

// Run returns the output of one command.
func (s *Session) Run(command string) (string, error) {
	if strings.ContainsAny(command, "\x00\r\n") {
		return "", fmt.Errorf("%q is more than one command", command)
	}
	reply, status, err := s.exchange(command)
	switch {
	case err != nil:
		return "", fmt.Errorf("%s did not answer %q: %w", s.daemon, command, err)
	case status != statusSuccess:
		said := strings.Join(strings.Fields(fmt.Sprintf("%.*s", maxMessage, reply)), " ")
		return "", &Refusal{fmt.Sprintf("%s refuses %q: %s", s.daemon, command, said), status}
	}
	return reply, nil
}

// A command ends in a zero. A reply ends in three, and a status.
func (s *Session) exchange(command string) (reply string, status byte, err error) {
	if err := s.conn.SetDeadline(time.Now().Add(timeout)); err != nil {
		return "", 0, err
	}
	if _, err := io.WriteString(s.conn, command+"\x00"); err != nil {
		return "", 0, err
	}
	limited := &io.LimitedReader{R: s.conn, N: maxReply}
	replies := bufio.NewReader(limited)
	var end [3]byte
	if reply, err = replies.ReadString(0); err == nil {
		_, err = io.ReadFull(replies, end[:])
	}
	if err != nil && limited.N == 0 {
		err = fmt.Errorf("the reply is longer than %d MiB", maxReply>>20)
	}
	return strings.TrimSuffix(reply, "\x00"), end[2], err
}

// Ask runs one command in a session of its own.
func Ask(ctx context.Context, d Daemon, command string) (string, error) {
	s, err := Dial(ctx, d)
	if err != nil {
		return "", err
	}
	defer s.Close()
	return s.Run(command)
}
