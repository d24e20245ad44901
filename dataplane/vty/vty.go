// Package vty runs commands in FRR's daemons, over the vty socket of each.
//
// The agent does not use vtysh for this. vtysh has built in which daemon takes which command, so it
// works only with the daemons of its own version.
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

	"ovn-bgp-agent/pkg/task"
)

// Daemon is the name of one of FRR's daemons.
type Daemon string

// The daemons that the agent talks to. Since FRR 10, mgmtd keeps zebra's configuration. Before FRR 9
// there is no mgmtd.
const (
	Mgmtd Daemon = "mgmtd"
	Zebra Daemon = "zebra"
	BGPd  Daemon = "bgpd"
	BFDd  Daemon = "bfdd"
)

// Socket returns the path of the daemon's vty socket. Every deployment tool uses this directory.
func (d Daemon) Socket() string { return filepath.Join("/run/frr", string(d)+".vty") }

const (
	// commandTimeout is how long a daemon may take to answer one command.
	commandTimeout = 20 * time.Second
	// lockTimeout is how long a session waits for another to give up mgmtd's configuration lock. It asks
	// at intervals that grow from minLockRetry to maxLockRetry, since mgmtd logs each refusal.
	lockTimeout  = 20 * time.Second
	minLockRetry = 2 * time.Millisecond
	maxLockRetry = 100 * time.Millisecond
	// vtyshExitDelay is how long vtysh may take to exit after it has given up the lock.
	vtyshExitDelay = 100 * time.Millisecond
	// maxReply limits the size of a reply, and so the memory that a runaway daemon can cost the agent.
	maxReply = 64 << 20
	// maxQuoted limits how much of a reply an error message quotes.
	maxQuoted = 400
)

// The statuses with which a daemon answers a command, from FRR's lib/command.h.
const (
	statusSuccess      = 0
	statusWarning      = 1
	statusNoMatch      = 2
	statusIncomplete   = 4
	statusConfigFailed = 13
)

// Refusal is the error of a command that the daemon answered with a status other than success. The
// session can still be used.
type Refusal struct {
	message string
	status  byte
}

func (r *Refusal) Error() string { return r.message }

// Unknown reports whether an error says that the daemon has no such command.
func Unknown(err error) bool { return hasStatus(err, statusNoMatch) }

// Incomplete reports whether an error says that the command lacks an argument.
func Incomplete(err error) bool { return hasStatus(err, statusIncomplete) }

// Warning reports whether an error is only a warning, such as that a line was already configured.
func Warning(err error) bool { return hasStatus(err, statusWarning) }

func hasStatus(err error, status byte) bool {
	refusal, refused := errors.AsType[*Refusal](err)
	return refused && refusal.status == status
}

// Absent reports whether an error of [Dial] says that the daemon is not running.
func Absent(err error) bool {
	return errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ECONNREFUSED)
}

var errEnded = errors.New("it has ended the session")

// Session is a connection to one daemon, in the privileged mode that "enable" enters.
type Session struct {
	daemon Daemon
	conn   net.Conn
	// detachContext stops the context of endWith from closing conn.
	detachContext func() bool
	// lockRequested is set once Configure has been called.
	lockRequested bool
	// waitedForLock is set if Configure found that another session had the lock.
	waitedForLock bool
	// broken is set once the daemon has failed to answer a command.
	broken bool
	// sent counts the commands that the session has sent.
	sent uint64
}

// Dial opens a session. The session ends when it is closed or when ctx ends.
func Dial(ctx context.Context, d Daemon) (*Session, error) {
	var dialer net.Dialer
	conn, err := dialer.DialContext(ctx, "unix", d.Socket())
	if err != nil {
		return nil, err
	}
	s := &Session{daemon: d, conn: conn}
	s.endWith(ctx)

	if _, err := s.Run("enable"); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// endWith has the connection closed when ctx ends, unless detachContext is called before.
func (s *Session) endWith(ctx context.Context) {
	s.detachContext = context.AfterFunc(ctx, func() { s.conn.Close() })
}

// Configure enters configuration mode. In mgmtd it also takes the configuration lock, which a batch
// needs, and waits for that while another session has it.
//
// The caller must leave the mode by Close, and not by "end", which would give up the lock too early.
func (s *Session) Configure() error {
	s.lockRequested = true
	retries := task.Backoff(minLockRetry, maxLockRetry)
	deadline := time.Now().Add(lockTimeout)
	for {
		_, err := s.Run("configure terminal file-lock")
		if Unknown(err) { // FRR 8 has no such lock.
			_, err = s.Run("configure terminal")
		}
		lockedByOther := hasStatus(err, statusConfigFailed)
		if !lockedByOther || time.Now().After(deadline) {
			return err
		}
		s.waitedForLock = true
		time.Sleep(retries.NextBackOff())
	}
}

// Close ends the session. The daemon then releases the locks that the session held.
//
// When any session ends, even one that has only read, mgmtd 10.3 discards the batch that another
// session has not yet committed. That batch may be the operator's frr.conf, which vtysh loads when FRR
// starts. So Close first takes mgmtd's configuration lock: while it has that, no batch is under way.
func (s *Session) Close() {
	if s.daemon == Mgmtd && !s.lockRequested && !s.broken {
		_ = s.Configure() // The session has to end even without the lock.
	}
	s.detachContext()
	s.conn.Close()

	// The caller may commit next. If the vtysh that had the lock exits during that commit, mgmtd 10.3
	// sends freed memory to zebra, and then waits minutes for an answer.
	if s.waitedForLock {
		time.Sleep(vtyshExitDelay)
	}
}

// Run runs one command and returns its output. If the daemon refuses it, the error is a [*Refusal].
func (s *Session) Run(command string) (string, error) {
	if strings.ContainsAny(command, "\x00\r\n") {
		return "", fmt.Errorf("%q is more than one command", command)
	}
	s.sent++
	reply, status, err := s.exchange(command)
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET) {
		err = errEnded
	}
	if err != nil {
		s.broken = true
		return "", fmt.Errorf("%s did not answer %q: %w", s.daemon, command, err)
	}
	if status != statusSuccess {
		shortened := fmt.Sprintf("%.*s", maxQuoted, reply)
		oneLine := strings.Join(strings.Fields(shortened), " ")
		message := fmt.Sprintf("%s refuses %q: %s", s.daemon, command, oneLine)
		return "", &Refusal{message: message, status: status}
	}
	return reply, nil
}

// exchange sends a command and reads the reply. On the socket, a command ends in a zero byte. A reply
// ends in three zero bytes and a status byte.
func (s *Session) exchange(command string) (reply string, status byte, err error) {
	if err := s.conn.SetDeadline(time.Now().Add(commandTimeout)); err != nil {
		return "", 0, err
	}
	if _, err := io.WriteString(s.conn, command+"\x00"); err != nil {
		return "", 0, err
	}

	limited := &io.LimitedReader{R: s.conn, N: maxReply}
	reader := bufio.NewReader(limited)
	var trailer [3]byte // The other two zero bytes, and the status.
	reply, err = reader.ReadString(0)
	if err == nil {
		_, err = io.ReadFull(reader, trailer[:])
	}
	if err != nil && limited.N == 0 {
		err = fmt.Errorf("the reply is longer than %d MiB", maxReply>>20)
	}
	return strings.TrimSuffix(reply, "\x00"), trailer[2], err
}

// Ask runs one command in a session of its own, and returns the output.
func Ask(ctx context.Context, d Daemon, command string) (string, error) {
	s, err := Dial(ctx, d)
	if err != nil {
		return "", err
	}
	defer s.Close()
	return s.Run(command)
}
