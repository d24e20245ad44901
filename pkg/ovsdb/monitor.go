package ovsdb

import (
	"errors"
	"fmt"
	"slices"

	"github.com/google/uuid"
)

// This file has the requests by which a session starts and changes its monitors.

var errForgotten = errors.New("the server has just forgotten the transaction to resume from")

// sentinelID names the monitor of watchDatabase.
const sentinelID = "sentinel"

// watchDatabase makes the session fail with errReplaced if the server replaces its copy of the database.
//
// A server then cancels all monitors, but tells only the clients that have declared themselves aware of
// such changes. It disconnects the others only if the schema's version changes, or if it is standalone.
// A monitor of no table covers the time before the real ones start, in which the schema is read.
func (s *session) watchDatabase() error {
	return s.callAll(
		request{"set_db_change_aware", []any{true}, s.discardResult},
		request{"monitor_cond", []any{s.db.Name, sentinelID, map[string]monitorRequest{}}, s.discardResult},
	)
}

// startMonitors starts the subscription's monitors, and emits their rows. If the
// subscription has applied a transaction, the server sends only the changes since.
func (s *session) startMonitors() error {
	since := s.sub.appliedTransaction
	seeded := since == zeroUUID && s.sub.manyParentsDiffer(s.sub.conditions, nil)
	for _, m := range s.sub.monitors() {
		if seeded && m.id == s.sub.patterns.id {
			return s.startSeeded()
		}
		readRows := func(remembered bool) {
			if !remembered && since != zeroUUID {
				s.in.fail(errForgotten)
			}
			s.sub.readTables(s.in, m.id, s.emit)
		}
		if err := s.callAll(s.monitorSince(m.id, s.sub.requests(m), since, readRows)); err != nil {
			return fmt.Errorf("download: %w", err)
		}
	}
	return nil
}

// monitorSince returns the request that starts one monitor, and records the server's last
// transaction. It calls readRows to take the rows from the scanner. If the server has
// remembered the transaction since, these are the changes after it, and otherwise all rows.
func (s *session) monitorSince(
	monitorID string, requests map[string]monitorRequest, since string, readRows func(remembered bool),
) request {
	params := []any{s.db.Name, monitorID, requests, since}
	readResult := func() {
		s.in.expect('[')
		remembered := s.in.boolean()
		s.setLastTransaction(string(s.in.name()))
		readRows(remembered)
		s.in.expect(']')
	}
	return request{"monitor_cond_since", params, readResult}
}

// setLastTransaction records the ID of a transaction that the server has named. It refuses anything but a
// UUID, since no server would take that back when the next session resumes.
func (s *session) setLastTransaction(id string) {
	if len(id) != len(zeroUUID) || uuid.Validate(id) != nil {
		s.in.failf("%.40q as the ID of a transaction", id)
		return
	}
	if id != s.lastTransaction {
		s.advancedAfter = *s.checkedAt
	}
	s.lastTransaction = id
}

// queryTransaction reports whether the server remembers a transaction, and records the
// server's last one. OVSDB has no request for either, so it starts a monitor of no table
// and cancels it at once.
func (s *session) queryTransaction(id string) (remembered bool, err error) {
	const monitorID = "bookmark"
	start := s.monitorSince(monitorID, map[string]monitorRequest{}, id, func(found bool) {
		remembered = found
		s.discardResult()
	})
	err = s.callAndCheck(start, request{"monitor_cancel", []any{monitorID}, s.discardResult})
	return remembered, err
}

// refreshLastTransaction keeps the subscription resumable. A server remembers only its
// most recent transactions, and an update names only one that changes the client's rows.
// So on a quiet node, the last transaction that was named would soon be forgotten.
func (s *session) refreshLastTransaction() error {
	if s.lastTransaction == zeroUUID {
		return nil // This server keeps no history.
	}
	_, err := s.queryTransaction(zeroUUID)
	return err
}

// changeConditions replaces the subscription's conditions. The server sends the rows that
// this adds and removes before it replies, so all have been emitted on return.
func (s *session) changeConditions(next Conditions) error {
	previous := s.sub.conditions
	changed := s.sub.changedScopes(next)
	s.sub.conditions = next
	s.sub.halfApplied = true

	var changes []request
	for _, m := range s.sub.monitors() {
		if m.id == s.sub.patterns.id && s.sub.manyParentsDiffer(previous, next) {
			if err := s.reseed(); err != nil {
				return err
			}
			continue
		}
		requests := map[string][]monitorRequest{}
		for table, r := range s.sub.requests(m) {
			if changed[scope{m.id, table}] {
				requests[table] = []monitorRequest{{Where: r.Where}}
			}
		}
		if len(requests) > 0 {
			params := []any{m.id, m.id, requests} // The monitor's old ID and its new one are the same.
			changes = append(changes, request{"monitor_cond_change", params, s.discardResult})
		}
	}
	// The check would have to follow anyway, before the Store is given the rows.
	if err := s.callAndCheck(changes...); err != nil {
		return fmt.Errorf("change the monitor's conditions: %w", err)
	}
	return s.completeConditions(previous)
}

// completeConditions is the last step of setting conditions, once the monitors have sent
// their rows. It answers the clauses that no monitor does, and then tells the Store that
// it has everything.
func (s *session) completeConditions(previous Conditions) error {
	if err := s.updateReferrers(previous); err != nil {
		return err
	}
	followsNeeds := slices.ContainsFunc(s.sub.db.tables, func(t Table) bool { return t.Rows != Fixed })
	if followsNeeds {
		s.emit(Change{Row: Answered{s.sub.conditions}})
	}
	return nil
}
