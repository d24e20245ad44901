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

// This file speaks JSON-RPC over a session's connection.

var (
	errClosed  = errors.New("the server closed the connection")
	errTooLong = fmt.Errorf("the server's reply is longer than the limit of %d MiB", maxReply>>20)
)

// call sends a request, and has result read the answer. Updates that come first are emitted.
func (s *session) call(method string, params []any, result func()) error {
	err := s.send(map[string]any{"id": 0, "method": method, "params": params})
	if err == nil && s.readable != nil {
		<-s.readable
		s.readable = nil
	}
	for answered := false; err == nil && !answered; {
		err = s.receive(func() {
			result()
			answered = true
		})
	}
	return err
}

func (s *session) send(message map[string]any) error {
	text, err := json.Marshal(message)
	if err == nil {
		_, err = s.conn.Write(text)
	}
	return s.explain(err)
}

// Read feeds the scanner. After the download, any byte is a sign of life.
func (s *session) Read(p []byte) (int, error) {
	if s.loaded {
		if err := s.conn.SetDeadline(time.Now().Add(s.opts.Silence)); err != nil {
			return 0, err
		}
	}
	if s.allowance <= 0 {
		return 0, errTooLong
	}
	n, err := s.conn.Read(p)
	s.allowance -= int64(n)
	if n > 0 {
		s.heard.Store(new(time.Now()))
	}
	return n, s.explain(err)
}

func (s *session) explain(err error) error {
	switch timeout := errors.Is(err, os.ErrDeadlineExceeded); {
	case timeout && s.loaded:
		return fmt.Errorf("the server has not answered for %v", s.opts.Silence)
	case timeout:
		return fmt.Errorf("the download took more than %v", s.limit)
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		return errClosed
	}
	return err
}

// receive reads one message, and answers it if it is a probe. The members of a
// message come in any order, so it goes by their shape.
func (s *session) receive(result func()) error {
	in := s.in
	var method, id, failure []byte
	for in.expect('{'); in.more('}'); {
		switch key := string(in.name()); {
		case key == "result" && in.peek() != 'n':
			result()
		case key == "params":
			if in.expect('['); in.more(']') { // A probe has none.
				s.readUpdate()
			}
		case key == "method":
			method = in.text(nil, 0)
		case key == "id":
			id = in.raw()
		case key == "error" && in.peek() != 'n':
			failure = in.raw()
		default:
			in.raw()
		}
	}
	switch {
	case in.err != nil:
		return in.err
	case failure != nil:
		return fmt.Errorf("the server says %.300s", failure)
	case string(method) == "echo":
		return s.send(map[string]any{"id": json.RawMessage(id), "result": []any{}, "error": nil})
	}
	return nil
}

// readUpdate reads the parameters of an update3 of ovsdb-server(7).
func (s *session) readUpdate() {
	monitor := string(s.in.name())
	if s.latest = string(s.in.name()); s.sub == nil {
		s.in.failf("an update came before the download")
		return
	}
	s.sub.readTables(s.in, monitor, s.emit)
	s.in.expect(']')
}
