package ovsdb

import "maps"

// This file starts a session, which is one connection to one server. A subscription (subscription.go)
// is what a server was asked to monitor. Its conditions are the clauses that select the rows, and the
// store's needs are the clauses that the store asks for.

// maxLoadRounds is more than the length of any chain of references. Only steady changes keep a download going
// for longer, and the Store then gets its further rows as it would after any change.
const maxLoadRounds = 12

// start gives the store all the rows that it needs. The store may already have those of
// an earlier subscription, which is nil otherwise. If the server remembers the last
// transaction of that subscription, start resumes it and reads only the changes since.
func (s *session) start(store Store, earlier *subscription) (resumed bool, err error) {
	if err := s.handshake(); err != nil {
		return false, err
	}
	if err := s.watchDatabase(); err != nil {
		return false, err
	}

	if earlier != nil && earlier.isResumable() {
		remembered, err := s.queryTransaction(earlier.appliedTransaction)
		if err != nil {
			return false, err
		}
		if remembered {
			return true, s.resume(store, earlier)
		}
	}

	db, err := s.prepareDownload()
	if err != nil {
		return false, err
	}
	// The earlier conditions are likely to be needed again, which saves adding to them
	// step by step.
	var conditions Conditions
	if earlier != nil {
		conditions = earlier.conditions
	}
	return false, s.load(store, db, conditions)
}

// resume restarts the monitors of a subscription, and applies what the store has missed.
// The schema need not be read again: a server forgets its transactions when it converts
// a database to another schema.
func (s *session) resume(store Store, sub *subscription) error {
	if err := s.allowDownload(); err != nil {
		return err
	}
	s.sub = sub
	sub.halfApplied = true
	if err := s.applyBatch(store, s.startMonitors); err != nil {
		return err
	}
	s.loaded = true
	return nil
}

// prepareDownload adapts the wanted database to the server's schema, and lifts the
// limits that hold before the download.
func (s *session) prepareDownload() (*adaptedDatabase, error) {
	schema, err := s.readSchema()
	if err != nil {
		return nil, err
	}
	db, err := adaptToSchema(s.db, schema)
	if err != nil {
		return nil, err
	}
	return db, s.allowDownload()
}

// load replaces the store's rows with a new download. It starts from some conditions,
// and adds to them until they cover all that the downloaded rows need.
func (s *session) load(store Store, db *adaptedDatabase, initial Conditions) error {
	loader := store.Load()
	conditions := loader.Needs().Conditions()
	maps.Copy(conditions, initial)
	sub, err := newSubscription(db, conditions)
	if err != nil {
		return err
	}
	s.sub = sub
	s.emit = loader.Add

	if err := s.startMonitors(); err != nil {
		return err
	}
	if err := s.completeConditions(nil); err != nil {
		return err
	}
	for range maxLoadRounds {
		needs := loader.Needs()
		if sub.conditions.CoverAll(needs) {
			break
		}
		if err := s.changeConditions(sub.conditionsCovering(needs)); err != nil {
			return err
		}
	}

	// As in applyBatch, this reply also shows that no transaction is half read.
	if err := s.checkServer(); err != nil {
		return err
	}
	loader.Commit()
	s.markApplied()
	s.loaded = true
	return nil
}
