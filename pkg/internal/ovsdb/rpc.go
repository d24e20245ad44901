package ovsdb

import (
	"context"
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

// call sends a request, and has result read the object that answers it. Updates
// that come first are left to update.
func (s *session) call(method string, params []any, result, update func()) error {
	err := s.send(map[string]any{"id": method, "method": method, "params": params})
	for answered := false; err == nil && !answered; {
		err = s.receive(func() {
			result()
			answered = true
		}, update)
	}
	return err
}

// probe keeps a healthy server from being silent, until ctx ends.
func (s *session) probe(ctx context.Context) {
	for tick := time.Tick(s.probeInterval()); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			_ = s.send(map[string]any{"id": "echo", "method": "echo", "params": []any{}}) // The reader fails too.
		}
	}
}

// send is safe for any goroutine, as it makes one write.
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
// message come in any order, so it goes by their shape: a result that is an
// object is left to result, and such a parameter to update.
func (s *session) receive(result, update func()) error {
	in := s.in
	var method, id, failure []byte
	for in.expect('{'); in.more('}'); {
		switch key := string(in.name()); {
		case key == "result" && (in.peek() == '{' || s.transacts && in.peek() == '['):
			result()
		case key == "params":
			for in.expect('['); in.more(']'); {
				if in.peek() == '{' {
					update()
				} else {
					in.raw()
				}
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

func (s *session) probeInterval() time.Duration { return min(echoInterval, s.opts.Silence/4) }

// silentSince is zero until a probe is overdue. It is safe for any goroutine.
func (s *session) silentSince() time.Time {
	if heard := s.heard.Load(); heard != nil && time.Since(*heard) > 2*s.probeInterval() {
		return *heard
	}
	return time.Time{}
}
