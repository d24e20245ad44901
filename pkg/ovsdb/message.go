package ovsdb

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// This file reads the messages of a server, and acts on each as ovsdb-server(7) asks.

// errReplaced ends a session whose monitors the server has cancelled. It does so when it converts the
// database, installs a Raft snapshot, or stops serving the database.
var errReplaced = errors.New("the server has replaced or removed its copy of the database")

// A message is a JSON-RPC request, notification or reply. Its fields hold JSON, and are nil for a member
// that is absent or null.
type message struct {
	// method is empty in a reply.
	method      string
	id, failure json.RawMessage
	params      []json.RawMessage
	// hasResult and hasRows are set for a result and for the rows of an update. Those may be of any size,
	// so they are decoded as they arrive.
	hasResult, hasRows bool
}

// receive reads one message and acts on it. If that is the reply to a request, readResult must
// take its result from the scanner.
func (s *session) receive(readResult func()) (wasReply bool, err error) {
	m := s.readMessage(readResult)
	isReply := m.hasResult || m.failure != nil
	switch {
	case s.in.err != nil:
		return false, s.in.err
	case isReply == (m.method != ""), m.hasRows && m.method != "update3":
		return false, errors.New("malformed message: it is neither a request, a notification nor a reply")
	case m.failure != nil:
		return false, fmt.Errorf("the server says %.300s", m.failure)
	case isReply && string(m.id) != requestID:
		return false, fmt.Errorf("malformed message: a reply to the request %.40q, which was not made", m.id)
	case isReply:
		return true, nil
	case m.id != nil:
		return false, s.answer(m)
	}
	return false, s.notice(m)
}

// answer replies to a request of the server. The only one that a client has to know is the probe, "echo".
func (s *session) answer(m message) error {
	if m.method != "echo" {
		return s.send(map[string]any{"id": m.id, "result": nil, "error": "unknown method"})
	}
	params := append([]json.RawMessage{}, m.params...) // An empty list must not become null.
	return s.send(map[string]any{"id": m.id, "result": params, "error": nil})
}

// notice acts on a notification. Those that do not concern the session's monitors are ignored, such as
// "locked" and "stolen", and any that a later version may add.
func (s *session) notice(m message) error {
	if m.hasRows || len(m.params) == 0 {
		return nil
	}
	monitorID := stringOf(m.params[0])
	if monitorID != sentinelID && !s.hasMonitor(monitorID) {
		return nil
	}

	switch m.method {
	case "monitor_canceled":
		if s.sub != nil {
			s.sub.halfApplied = true // The next session must not resume.
		}
		return errReplaced
	case "update", "update2", "update3":
		// To ignore it would be to lose a change.
		return fmt.Errorf("malformed message: an %s that does not fit the monitor", m.method)
	}
	return nil
}

// hasMonitor reports whether a monitor belongs to the session's subscription.
func (s *session) hasMonitor(id string) bool {
	return s.sub != nil && slices.ContainsFunc(s.sub.monitors(), func(m monitor) bool { return m.id == id })
}

// readMessage reads one message. An error is left in the scanner.
func (s *session) readMessage(readResult func()) (m message) {
	in := s.in
	in.expect('{')
	for in.more('}') {
		member := string(in.name())
		switch {
		case in.atNull():
			in.raw()
		case member == "result" && m.hasResult:
			in.failf("a second result")
		case member == "result":
			readResult()
			m.hasResult = true
		case member == "params":
			s.readParams(&m)
		case member == "method":
			m.method = string(in.name())
		case member == "id":
			m.id = in.raw()
		case member == "error":
			m.failure = in.raw()
		default:
			in.raw()
		}
	}
	return m
}

// readParams reads the parameters of a request or a notification.
//
// The members of a message come in any order, so the method may not be known yet. The parameters of an
// "update3" are then recognised by their shape: the ID of one of our monitors, that of a transaction, and an
// object with the changed rows.
func (s *session) readParams(m *message) {
	in := s.in
	size := 0
	in.expect('[')
	for in.more(']') {
		mayBeUpdate := m.method == "" || m.method == "update3"
		if mayBeUpdate && len(m.params) == 2 && in.peek() == '{' && s.hasMonitor(stringOf(m.params[0])) {
			s.setLastTransaction(stringOf(m.params[1]))
			s.sub.readTables(in, stringOf(m.params[0]), s.emit)
			in.expect(']')
			m.hasRows = true
			return
		}

		param := in.raw()
		m.params = append(m.params, param)
		size += len(param)
		if size > maxReply || len(m.params) > maxParams {
			in.fail(errTooLong)
		}
	}
}

// maxParams is far beyond the three parameters that a server sends at most.
const maxParams = 1024

// stringOf returns the content of a JSON string, and "" for any other value.
func stringOf(value json.RawMessage) (text string) {
	if json.Unmarshal(value, &text) != nil {
		return ""
	}
	return text
}
