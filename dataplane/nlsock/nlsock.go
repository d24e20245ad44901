// Package nlsock is how the dataplane reads the kernel over netlink. It owns the
// process's one subscription to rtnetlink events, which it shares among any number of
// listeners, and the one decoder of routes. It also writes batches of requests: learned routes (batch.go),
// and those that other packages have built (sender.go).
//
// Messages are handed over as [Bytes], with every attribute in them. The guards of the
// fast path and the flow cache must stand down for whatever they do not understand, and
// the libraries that decode rules and nftables silently drop unknown selectors and
// expressions.
//
// Each function acts on the network namespace of the thread that calls it.
package nlsock

import (
	"context"
	"time"

	"ovn-bgp-agent/pkg/task"
)

// Message is a netlink message.
type Message struct {
	Type  uint16
	Flags uint16
	// Sequence is the sequence number of the request that the message answers, or that has caused it.
	Sequence uint32
	// Data is what follows the netlink header. Listeners share it, so it must not be changed.
	Data Bytes
}

// Source is a stream of events: a [Listener] for rtnetlink, or a [Socket] for another protocol.
type Source interface {
	// Forward calls each for every event, in the kernel's order, until the Source is
	// closed or fails. It returns the error that ended it.
	//
	// When events have been lost it calls lost, and the caller must read the kernel again.
	// No event from before the loss is passed on after that call.
	Forward(lost func(), each func(Message)) error
	// Close ends the stream. It may be called from any goroutine, and more than once.
	Close() error
}

// Follow passes on the events of a Source until ctx ends, and opens a new Source whenever
// one fails. It calls missed when the caller must read the kernel again: after lost events,
// and after each opening, since the events before that are unknown.
func Follow(ctx context.Context, open func() (Source, error), missed func(), each func(Message)) {
	const reopenDelay = 100 * time.Millisecond
	for ctx.Err() == nil {
		source, err := open()
		if err == nil {
			followSource(ctx, source, missed, each)
		}
		task.Sleep(ctx, reopenDelay)
	}
}

func followSource(ctx context.Context, source Source, missed func(), each func(Message)) {
	defer source.Close()
	cancelClose := context.AfterFunc(ctx, func() { source.Close() })
	defer cancelClose()

	missed()
	_ = source.Forward(missed, each) // Whatever the error, the remedy is a new Source.
}
