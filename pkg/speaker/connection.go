package speaker

import (
	"context"
	"errors"
	"net/netip"
	"sync"
	"time"

	"ovn-bgp-agent/pkg/speaker/bgp"
	"ovn-bgp-agent/pkg/task"
)

// connection is one on which the peer has sent a good OPEN message.
type connection struct {
	*bgp.Conn
	link    *link
	dialled bool
	end     context.CancelCauseFunc
	// work tells the sender of a new offer, or of chores.
	work task.Signal

	// The lock of the speaker guards the rest.
	upSince  time.Time // Zero until it is established.
	chores   chores
	progress progress
}

// chores are what the sender is to do besides following the offer.
type chores struct {
	// resend has all our routes sent again, and askAgain all the peer's.
	resend   bgp.PerFamily[bool]
	askAgain bool
	// probe sends a keepalive, to which a peer that has lost the connection answers with a reset.
	probe bool
}

func newConnection(l *link, conn *bgp.Conn, dialled bool) *connection {
	return &connection{Conn: conn, link: l, dialled: dialled, work: task.NewSignal()}
}

func (c *connection) run(ctx context.Context) {
	ctx, c.end = context.WithCancelCause(ctx)
	session, silent := c.link.session, make(chan struct{})
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { c.closeAtEnd(ctx, silent) })

	c.link.locked(func() { session.consider(c) })
	err := context.Cause(ctx)
	if err == nil {
		err = c.Confirm()
	}
	if err == nil {
		c.link.locked(func() { session.establish(c) })
		wg.Go(func() { c.send(ctx) })
		err = c.receive()
	}
	close(silent)
	c.end(err)
	c.link.locked(func() { session.lose(c, context.Cause(ctx)) })
}

// closeAtEnd waits, if BFD is to end next, until the peer has seen the connection go.
func (c *connection) closeAtEnd(ctx context.Context, silent <-chan struct{}) {
	const patience = time.Second
	<-ctx.Done()
	if c.link.hasBFD() && errors.Is(context.Cause(ctx), errSuspended) {
		c.HangUp()
		select {
		case <-silent:
		case <-time.After(patience):
		}
	}
	c.Close(context.Cause(ctx))
}

func (c *connection) receive() error {
	for {
		news, err := c.Receive()
		if err != nil {
			return err
		}
		if len(news.Routes)+len(news.Withdrawn) > 0 || news.EndOfRIB.IsValid() || news.Refresh.IsValid() {
			c.link.locked(func() { c.link.session.hear(c, news) })
		}
	}
}

// send leaves a failed write for receive to notice.
func (c *connection) send(ctx context.Context) {
	interval := c.Peer.HoldTime / 3
	if own := c.link.peer; own.KeepaliveTime > 0 && own.HoldTime == c.Peer.HoldTime {
		interval = own.KeepaliveTime
	}
	out := ribOut{conn: c.Conn, sent: map[netip.Prefix]route{}}
	keepalives := time.Tick(interval) // It is nil without a hold time.
	for err := error(nil); err == nil; {
		select {
		case <-ctx.Done():
			return
		case <-keepalives:
			err = c.Keepalive()
		case <-c.work:
			err = c.catchUp(&out)
		}
	}
}

func (c *connection) catchUp(out *ribOut) error {
	var next *offer
	var todo chores
	c.link.locked(func() { next, todo, c.chores = c.link.speaker.offerTo(c), c.chores, chores{} })
	if next == nil {
		return errSuspended
	}
	var errs []error
	if todo.probe {
		errs = append(errs, c.Keepalive())
	}
	for _, family := range bgp.Families {
		if todo.askAgain && *c.Peer.Accepts.Of(family) {
			errs = append(errs, c.AskAgain(family))
		}
	}
	done, err := out.follow(next, todo.resend)
	if err == nil {
		c.link.locked(func() { c.progress = done })
	}
	return errors.Join(append(errs, err)...)
}
