package oneshot

import (
	"context"
	"fmt"

	"github.com/ovn-kubernetes/libovsdb/client"
	wire "github.com/ovn-kubernetes/libovsdb/ovsdb"
)

// Conn is a connection to one database. It does not reconnect.
type Conn struct {
	client client.Client
	// schema is a copy, because libovsdb forgets the schema when the connection ends.
	schema wire.DatabaseSchema
}

// Close disconnects. It does not wait, since libovsdb closes only after a request that is
// being sent has gone out, and a frozen server can delay that for ever.
func (c *Conn) Close() { go c.client.Close() }

// Has reports whether the server's schema has a column.
func (c *Conn) Has(table, column string) bool {
	schema := c.schema.Table(table)
	return schema != nil && schema.Column(column) != nil
}

// RefusedError says that the server has refused a transaction, and so has changed nothing.
type RefusedError struct {
	// Operation is the one that failed. It is nil if the commit failed.
	Operation *wire.Operation
	Result    wire.OperationResult
}

func (e *RefusedError) Error() string {
	where := "commit"
	if e.Operation != nil {
		where = e.Operation.Op + " in " + e.Operation.Table
	}
	return fmt.Sprintf("%s: %s: %.300s", where, e.Result.Error, e.Result.Details)
}

// Transact runs the operations as one transaction, and returns a result for each.
// If ctx ends first, the server may still commit the transaction.
func (c *Conn) Transact(ctx context.Context, ops ...wire.Operation) ([]wire.OperationResult, error) {
	results, err := c.send(ctx, ops)
	if err != nil {
		return nil, err
	}

	for i, result := range results {
		if result.Error == "" {
			continue
		}
		refused := &RefusedError{Result: result}
		if i < len(ops) { // A failed commit has one more result than there are operations.
			refused.Operation = &ops[i]
		}
		return nil, refused
	}
	if len(results) < len(ops) {
		return nil, fmt.Errorf("the server answered %d of %d operations", len(results), len(ops))
	}
	return results, nil
}

// send returns when ctx ends. libovsdb alone would not, while it is blocked in writing a
// large request to a frozen server.
func (c *Conn) send(ctx context.Context, ops []wire.Operation) ([]wire.OperationResult, error) {
	var results []wire.OperationResult
	done := make(chan error, 1)
	go func() {
		var err error
		results, err = c.client.Transact(ctx, ops...)
		done <- err
	}()

	select {
	case err := <-done:
		return results, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
