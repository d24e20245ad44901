package nlsock

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"
	"testing/synctest"

	"golang.org/x/sys/unix"
)

// These tests hand events to a monitor that has no socket.

func takeTypes(t *testing.T, l *Listener) (types []uint16) {
	t.Helper()
	if err := l.passOn(func(m Message) { types = append(types, m.Type) }); err != nil {
		t.Fatal(err)
	}
	return types
}

func TestEachListenerGetsItsTopicsInOrder(t *testing.T) {
	const unknown = 1000
	m := &monitor{}
	routing, rest := m.add(Routes|Rules|Links), m.add(Neighbours|TrafficControl)
	for _, kind := range []uint16{
		unix.RTM_NEWRULE, unix.RTM_GETNEIGH, unix.RTM_DELROUTE, unix.RTM_NEWADDR,
		unix.RTM_DELCHAIN, unix.RTM_NEWLINK, unknown, unix.RTM_NEWROUTE,
	} {
		m.distribute(Message{Type: kind})
	}
	for l, want := range map[*Listener][]uint16{
		routing: {unix.RTM_NEWRULE, unix.RTM_DELROUTE, unix.RTM_NEWLINK, unknown, unix.RTM_NEWROUTE},
		rest:    {unix.RTM_GETNEIGH, unix.RTM_DELCHAIN, unknown},
	} {
		if got := takeTypes(t, l); !slices.Equal(got, want) {
			t.Errorf("the listener to %08b got %v, want %v", l.topics, got, want)
		}
	}
}

func TestABlockedListenerCostsOnlyItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := &monitor{}
		blocked, prompt := m.add(Links), m.add(Links)
		release := make(chan struct{})
		var seen []string
		ended := make(chan error)
		go func() {
			ended <- blocked.Forward(func() { seen = append(seen, "lost") }, func(event Message) {
				<-release
				seen = append(seen, fmt.Sprint(event.Data.Uint32()))
			})
		}()

		buffer := make(Bytes, 64<<10) // It is reused, as the socket's is.
		send := func(n uint32) {
			copy(buffer, number(n))
			m.distribute(Message{Type: unix.RTM_NEWLINK, Data: buffer})
			synctest.Wait()
			if events, err := prompt.take(); err != nil || len(events) != 1 || events[0].Data.Uint32() != n {
				t.Fatalf("instead of event %d, the other listener got %d events and %v", n, len(events), err)
			}
		}
		before := Overruns()
		for n := range uint32(2 * maxQueueSize / len(buffer)) {
			send(n)
		}
		close(release)
		synctest.Wait()
		send(9999)

		if want := []string{"0", "lost", "9999"}; !slices.Equal(seen, want) {
			t.Errorf("the blocked listener saw %v, want %v", seen, want)
		}
		if got := Overruns() - before; got != 1 {
			t.Errorf("%d overruns were counted, want 1", got)
		}
		m.fail(os.ErrInvalid)
		if err := <-ended; !errors.Is(err, os.ErrInvalid) {
			t.Errorf("Forward = %v, want the monitor's failure", err)
		}
	})
}

func TestAQueueHoldsABurstOfLearnedRoutes(t *testing.T) {
	const routes, ipv6WithTwoHops = 50_000, 180
	m := &monitor{}
	l := m.add(Routes)
	for range routes {
		m.distribute(Message{Type: unix.RTM_NEWROUTE, Data: make(Bytes, ipv6WithTwoHops)})
	}
	if got := len(takeTypes(t, l)); got != routes {
		t.Errorf("%d events were queued, want %d", got, routes)
	}
}

func TestConsistentRepeatsOnlyAnInterruptedDump(t *testing.T) {
	for _, tt := range []struct {
		failure         error
		failures, calls int
		want            string
	}{
		{ErrInterrupted, 2, 3, "whole"},
		{ErrInterrupted, 100, 6, ""},
		{unix.EPERM, 1, 1, ""},
	} {
		synctest.Test(t, func(t *testing.T) {
			calls := 0
			got, err := Consistent("things", func() (string, error) {
				if calls++; calls <= tt.failures {
					return "partial", tt.failure
				}
				return "whole", nil
			})
			if got != tt.want || calls != tt.calls || errors.Is(err, tt.failure) != (tt.want == "") {
				t.Errorf("%+v: got %q and %v after %d calls", tt, got, err, calls)
			}
		})
	}
}
