package ovsdb

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"
)

// This file sends JSON-RPC requests over a session's connection. message.go reads what comes back.

// requestID is the ID of every request, as JSON. One is enough, since only one request is under way at a time.
const requestID = "0"

var (
	errClosed  = errors.New("the server closed the connection")
	errTooLong = fmt.Errorf("the server's reply is longer than the limit of %d MiB", maxReply>>20)
)

// call sends a request and waits for the reply, whose result readResult must take from
// the scanner. The updates that arrive before the reply go to s.emit.
func (s *session) call(method string, params []any, readResult func()) error {
	err := s.send(map[string]any{"id": json.RawMessage(requestID), "method": method, "params": params})
	if err != nil {
		return err
	}
	if s.readable != nil {
		// Take the scanner back from awaitInput. At the latest, the reply ends its wait.
		<-s.readable
		s.readable = nil
	}

	for {
		wasReply, err := s.receive(readResult)
		if err != nil || wasReply {
			return err
		}
	}
}

// discardResult is the readResult of a call whose result does not matter.
func (s *session) discardResult() { s.in.raw() }

func (s *session) send(message map[string]any) error {
	text, err := json.Marshal(message)
	if err != nil {
		return err
	}
	_, err = s.conn.Write(text)
	return s.describeError(err)
}

// Read is the scanner's source of input, and enforces the session's limits. After the
// download, any byte from the server restarts the silence timeout.
func (s *session) Read(p []byte) (int, error) {
	if s.loaded {
		// A session gives the Store what it has checked before it reads on.
		s.confirm()
		deadline := time.Now().Add(s.opts.SilenceTimeout)
		if err := s.conn.SetDeadline(deadline); err != nil {
			return 0, err
		}
	}
	if s.bytesLeft <= 0 {
		return 0, errTooLong
	}

	n, err := s.conn.Read(p)
	s.bytesLeft -= int64(n)
	if n > 0 {
		s.lastHeard.Store(new(time.Now()))
	}
	return n, s.describeError(err)
}

// describeError replaces the usual errors of a socket with ones that tell an operator
// what has happened. It returns any other error, and nil, as it is.
func (s *session) describeError(err error) error {
	timedOut := errors.Is(err, os.ErrDeadlineExceeded)
	switch {
	case timedOut && s.loaded:
		return fmt.Errorf("the server has not answered for %v", s.opts.SilenceTimeout)
	case timedOut:
		return fmt.Errorf("the download took more than %v", s.timeout)
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		return errClosed
	}
	return err
}
