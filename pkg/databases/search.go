package databases

import (
	"context"
	"errors"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovsdb"
)

var errNoConnection = errors.New("there is no connection yet")

// Search reads some rows of the central database once, on a connection of its own.
func (s *Sources) Search(ctx context.Context, searches ...ovsdb.Search) error {
	conn := s.ovn.conn.Load()
	if conn == nil {
		return errNoConnection
	}
	return conn.Search(ctx, searches...)
}

// Inquire downloads the rows around an address or an ID from the central database,
// including those of other nodes, which the driver does not have. Concurrent calls take
// turns. After an error, the result is an Inquiry without rows.
func (s *Sources) Inquire(ctx context.Context, about driver.Subject) (*driver.Inquiry, error) {
	s.inquireMu.Lock()
	defer s.inquireMu.Unlock()

	inquiry := s.Driver.Inquiry(about)
	conn := s.ovn.conn.Load()
	if conn == nil {
		return inquiry, errNoConnection
	}
	return inquiry, conn.Inquire(ctx, inquiry, inquiry.Searches()...)
}
