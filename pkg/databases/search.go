package databases

import (
	"context"
	"errors"

	"ovn-bgp-agent/pkg/ovsdb"
)

// Search reads some rows of the central database once, on a connection of its own.
// It is safe for any goroutine.
func (s *Sources) Search(ctx context.Context, searches ...ovsdb.Search) error {
	conn := s.ovn.conn.Load()
	if conn == nil {
		return errors.New("there is no connection yet")
	}
	return conn.Search(ctx, searches...)
}
