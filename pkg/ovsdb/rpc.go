package ovsdb

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"
)

// This file sends JSON-RPC requests over a session's connection. message.go reads what comes back.

// requestID is the ID of every request, as JSON. One is enough, since a server replies in order to
// all that a session asks.
const requestID = "0"

var (
	errClosed  = errors.New("the server closed the connection")
	errTooLong = fmt.Errorf("the server's reply is longer than the limit of %d MiB", maxReply>>20)
)

// A request is one call of a method. Its readResult must take the result of the reply from the scanner.
type request struct {
	method     string
	params     []any
	readResult func()
}

// call sends a request and waits for the reply. The updates that arrive before the reply go to s.emit.
func (s *session) call(method string, params []any, readResult func()) error {
	return s.callAll(request{method, params, readResult})
}

// callAll is like call for several requests, which together take one round trip.
func (s *session) callAll(requests ...request) error {
	s.justChecked = false
	var messages []map[string]any
	for _, r := range requests {
		message := map[string]any{"id": json.RawMessage(requestID), "method": r.method, "params": r.params}
		messages = append(messages, message)
	}
	if err := s.send(messages...); err != nil {
		return err
	}
	if s.readable != nil {
		// Take the scanner back from awaitInput. At the latest, a reply ends its wait.
		<-s.readable
		s.readable = nil
	}

	for len(requests) > 0 {
		wasReply, err := s.receive(requests[0].readResult)
		if err != nil {
			return err
		}
		if wasReply {
			requests = requests[1:]
		}
	}
	return nil
}

// discardResult is the readResult of a call whose result does not matter.
func (s *session) discardResult() { s.in.raw() }

// send writes some messages in the background. A server reads nothing while it has output that the client
// has not taken, so a session that stopped reading until a long request is written could wait for ever.
// If the write fails, so does the next Read.
func (s *session) send(messages ...map[string]any) error {
	var text bytes.Buffer
	for _, message := range messages {
		if err := json.NewEncoder(&text).Encode(message); err != nil {
			return err
		}
	}

	s.writing <- struct{}{}
	go func() {
		defer func() { <-s.writing }()
		if _, err := s.conn.Write(text.Bytes()); err != nil {
			s.writeErr.CompareAndSwap(nil, &err)
			s.conn.Close()
		}
	}()
	return nil
}

// Read is the scanner's source of input, and enforces the session's limits. After the
// download, any byte from the server restarts the silence timeout.
func (s *session) Read(p []byte) (int, error) {
	if s.loaded {
		// A session gives the Store what it has checked before it reads on.
		s.confirm()
		deadline := time.Now().Add(s.opts.SilenceTimeout)
		if err := s.conn.SetDeadline(deadline); err != nil {
			return 0, s.describeError(err)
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
	if writeErr := s.writeErr.Load(); writeErr != nil && err != nil {
		err = *writeErr // That error has closed the socket.
	}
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
