package ovsdb

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	"github.com/ovn-kubernetes/libovsdb/client"
	"github.com/ovn-kubernetes/libovsdb/model"
	wire "github.com/ovn-kubernetes/libovsdb/ovsdb"
)

// Leader is a short-lived connection for transactions, to a standalone server or
// to the leader of a cluster. Only the node-local OVN is ever written to.
type Leader struct{ client client.Client }

// DialLeader uses Remote and TLS of the options. The caller closes the result.
func DialLeader(ctx context.Context, database string, opts Options) (*Leader, error) {
	list, err := parseRemotes(opts.Remote)
	if err != nil {
		return nil, err
	}
	var failures []error
	for i, member := range list.members {
		// A member that hangs must leave time for the others.
		attempt, cancel := shareOf(ctx, len(list.members)-i)
		l, err := dialIfLeader(attempt, database, member, opts.TLS)
		if cancel(); err == nil {
			return l, nil
		}
		failures = append(failures, fmt.Errorf("%s: %w", member, err))
	}
	return nil, errors.Join(failures...)
}

func shareOf(ctx context.Context, shares int) (context.Context, context.CancelFunc) {
	if deadline, ok := ctx.Deadline(); ok {
		return context.WithTimeout(ctx, time.Until(deadline)/time.Duration(shares))
	}
	return context.WithCancel(ctx)
}

func dialIfLeader(ctx context.Context, database string, r remote, files TLS) (*Leader, error) {
	empty, err := model.NewClientDBModel(database, nil)
	if err != nil {
		return nil, err
	}
	opts := []client.Option{client.WithEndpoint(r.endpoint()), client.WithLeaderOnly(true), client.WithLogger(new(logr.Discard()))}
	if r.scheme == "ssl" {
		config, err := files.config(r)
		if err != nil {
			return nil, err
		}
		opts = append(opts, client.WithTLSConfig(config))
	}
	c, err := client.NewOVSDBClient(empty, opts...)
	if err != nil {
		return nil, err
	}
	if err := c.Connect(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return &Leader{c}, nil
}

// Close disconnects.
func (l *Leader) Close() { l.client.Close() }

// Has reports whether the server's schema has a column.
func (l *Leader) Has(table, column string) bool {
	t := l.client.Schema().Table(table)
	return t != nil && t.Column(column) != nil
}

// Transact runs one transaction. It fails if any operation or the commit does.
func (l *Leader) Transact(ctx context.Context, ops ...wire.Operation) ([]wire.OperationResult, error) {
	results, err := l.client.Transact(ctx, ops...)
	if err != nil {
		return nil, err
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
