package vty

import (
	"context"
	"errors"
	"time"
)

// closeTimeout is how long Close waits for mgmtd's configuration lock, or for a daemon that hangs.
const closeTimeout = 2 * time.Second

// Client runs commands that only read, over one lasting session with each daemon. It suits a caller
// that reads often, because ending a session with mgmtd takes a lock that the operator's vtysh may
// need at that moment. The zero value is ready for use, by one goroutine at a time.
type Client struct {
	sessions map[Daemon]*Session
	dials    map[Daemon]int
}

// Ask runs one command, and returns the output.
func (c *Client) Ask(ctx context.Context, d Daemon, command string) (string, error) {
	reply, err := c.tryAsk(ctx, d, command)
	if errors.Is(err, errEnded) {
		// The session may be that of a daemon that has since been replaced.
		reply, err = c.tryAsk(ctx, d, command)
	}
	return reply, err
}

func (c *Client) tryAsk(ctx context.Context, d Daemon, command string) (string, error) {
	s, err := c.session(ctx, d)
	if err != nil {
		return "", err
	}
	s.endWith(ctx)
	reply, err := s.Run(command)
	s.detachContext()
	if s.broken {
		s.Close()
		delete(c.sessions, d)
	}
	return reply, err
}

// session returns the session with a daemon, and opens it if need be. No context ends that session.
func (c *Client) session(ctx context.Context, d Daemon) (*Session, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if s := c.sessions[d]; s != nil {
		return s, nil
	}
	s, err := Dial(ctx, d)
	if err != nil {
		return nil, err
	}
	s.detachContext()
	if c.sessions == nil {
		c.sessions = map[Daemon]*Session{}
		c.dials = map[Daemon]int{}
	}
	c.sessions[d] = s
	c.dials[d]++
	return s, nil
}

// SessionID tells the sessions with one daemon apart, and so changes when the daemon restarts. It is
// zero while there is no session.
func (c *Client) SessionID(d Daemon) int {
	if c.sessions[d] == nil {
		return 0
	}
	return c.dials[d]
}

// Sent returns how many commands the present session with a daemon has sent.
func (c *Client) Sent(d Daemon) uint64 {
	if s := c.sessions[d]; s != nil {
		return s.sent
	}
	return 0
}

// Close ends the sessions.
func (c *Client) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	for _, s := range c.sessions {
		s.endWith(ctx)
		s.Close()
	}
	c.sessions = nil
}
