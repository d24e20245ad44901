// Package rtnl makes the listings and subscriptions of the netlink library
// reliable on a kernel that others keep changing.
package rtnl

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/vishvananda/netlink"

	"ovn-bgp-agent/pkg/task"
)

// Dump repeats a listing that changes in the kernel have interrupted. A partial
// listing is never returned.
func Dump[T any](what string, list func() (T, error)) (none T, err error) {
	const attempts = 6
	for attempt := 1; ; attempt++ {
		items, err := list()
		if err == nil {
			return items, nil
		}
		if !errors.Is(err, netlink.ErrDumpInterrupted) || attempt == attempts {
			return none, fmt.Errorf("list %s: %w", what, err)
		}
		time.Sleep(time.Millisecond << attempt)
	}
}

// Follow passes on one kind of notification until ctx ends. The library closes
// the channel on any error, an overrun included, so Follow subscribes again. It
// calls missed after each subscription, since what came before that is unknown,
// and says whether an earlier one was lost.
func Follow[T any](ctx context.Context, subscribe func(chan<- T, <-chan struct{}) error, missed func(lost bool), each func(T)) {
	const pause = 100 * time.Millisecond
	for lost := false; ctx.Err() == nil; task.Sleep(ctx, pause) {
		events := make(chan T, 64)
		subscription, cancel := context.WithCancel(ctx)
		if subscribe(events, subscription.Done()) == nil {
			missed(lost)
			for event := range events {
				each(event)
			}
			lost = true
		}
		cancel()
	}
}
