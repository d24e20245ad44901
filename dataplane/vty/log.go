package vty

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// Log receives a copy of everything that a daemon logs, like "terminal monitor" in vtysh. The daemon
// never waits for it: messages that find its socket full are dropped.
type Log struct {
	socket int
	buffer [4096]byte
}

// OpenLog starts to follow a daemon's log.
func OpenLog(ctx context.Context, d Daemon) (*Log, error) {
	s, err := Dial(ctx, d)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	socket, err := s.receiveSocket("terminal monitor detach")
	if err != nil {
		return nil, fmt.Errorf("follow the log of %s: %w", d, err)
	}
	return &Log{socket: socket}, nil
}

// receiveSocket runs a command whose reply has no text, and comes with a file descriptor.
func (s *Session) receiveSocket(command string) (int, error) {
	conn, isUnix := s.conn.(*net.UnixConn)
	if !isUnix {
		return 0, errors.ErrUnsupported
	}
	if err := conn.SetDeadline(time.Now().Add(commandTimeout)); err != nil {
		return 0, err
	}
	if _, err := io.WriteString(conn, command+"\x00"); err != nil {
		return 0, err
	}

	const descriptorSize = 4
	control := make([]byte, unix.CmsgSpace(descriptorSize))
	_, size, _, _, err := conn.ReadMsgUnix(make([]byte, maxQuoted), control)
	if err != nil {
		return 0, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:size])
	if err != nil || len(messages) == 0 {
		return 0, errors.ErrUnsupported
	}
	sockets, err := unix.ParseUnixRights(&messages[0])
	if err != nil || len(sockets) == 0 {
		return 0, errors.ErrUnsupported
	}
	return sockets[0], nil
}

// Next returns the oldest message that it has not returned yet, or "" if there is none. It never waits.
// The text follows a binary header, and a long one is cut short.
func (l *Log) Next() (string, error) {
	size, _, err := unix.Recvfrom(l.socket, l.buffer[:], unix.MSG_DONTWAIT)
	switch {
	case errors.Is(err, unix.EAGAIN):
		return "", nil
	case err != nil:
		return "", err
	case size == 0:
		return "", io.EOF
	}
	return string(l.buffer[:size]), nil
}

// Close stops following the log.
func (l *Log) Close() { _ = unix.Close(l.socket) }
