package ovsdb

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	wire "github.com/ovn-kubernetes/libovsdb/ovsdb"

	"ovn-bgp-agent/pkg/ovsdb/remote"
)

// Leader is a short-lived connection for transactions, to a standalone server or
// to the leader of a cluster. Only the databases of this node are ever written to.
type Leader struct {
	session *session
	schema  wire.DatabaseSchema
}

// DialLeader uses Remote, TLS and Timeout of the options. The caller closes the result.
func DialLeader(ctx context.Context, database string, opts Options) (*Leader, error) {
	list, err := remote.Parse(opts.Remote)
	if err != nil {
		return nil, err
	}
	var failures []error
	for _, member := range list.Members {
		// A member that hangs must leave time for the others.
		attempt, cancel := context.WithTimeout(ctx, opts.Timeout/time.Duration(len(list.Members)))
		l, err := dialIfLeader(attempt, database, member, opts, list.Cluster)
		if cancel(); err == nil {
			return l, nil
		}
		failures = append(failures, fmt.Errorf("%s: %w", member, err))
	}
	return nil, errors.Join(failures...)
}

func dialIfLeader(ctx context.Context, database string, r remote.Server, opts Options, cluster string) (*Leader, error) {
	conn, err := dial(ctx, r, opts)
	if err != nil {
		return nil, err
	}
	l := &Leader{session: newSession(conn, Database{Name: database}, opts, &clusterHistory{requiredID: cluster})}
	err = l.within(ctx, func(s *session) (err error) {
		if err := s.checkServer(); err != nil {
			return err
		}
		if server := s.server.Load(); server.Model == "clustered" && !server.Leader {
			return errors.New("the server is not the leader")
		}
		l.schema, err = s.readSchema()
		return err
	})
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// within ends the connection if ctx ends during some work.
func (l *Leader) within(ctx context.Context, work func(*session) error) error {
	l.session.bytesLeft = maxReply
	stop := context.AfterFunc(ctx, l.Close)
	if err := work(l.session); stop() {
		return err
	}
	return ctx.Err()
}

// Close disconnects.
func (l *Leader) Close() { l.session.conn.Close() }

// Has reports whether the server's schema has a column.
func (l *Leader) Has(table, column string) bool {
	t := l.schema.Table(table)
	return t != nil && t.Column(column) != nil
}

// Transact runs one transaction. It fails if any operation or the commit does.
func (l *Leader) Transact(ctx context.Context, ops ...wire.Operation) ([]wire.OperationResult, error) {
	params := []any{l.schema.Name}
	for _, op := range ops {
		params = append(params, op)
	}
	var reply []byte
	err := l.within(ctx, func(s *session) error {
		return s.call("transact", params, func() { reply = s.in.raw() })
	})
	if err != nil {
		return nil, err
	}
	var results []wire.OperationResult
	if err := json.Unmarshal(reply, &results); err != nil {
		return nil, fmt.Errorf("malformed reply: %w", err)
	}
	for i, r := range results {
		if r.Error == "" {
			continue
		}
		where := "commit"
		if i < len(ops) {
			where = ops[i].Op + " in " + ops[i].Table
		}
		return nil, fmt.Errorf("%s: %s: %.300s", where, r.Error, r.Details)
	}
	if len(results) < len(ops) {
		return nil, fmt.Errorf("the server answered %d of %d operations", len(results), len(ops))
	}
	return results, nil
}
