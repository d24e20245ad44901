//go:build lab

package nlsock

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

func listenOn(t *testing.T, h *lab.Host, topics Topics) (l *Listener) {
	h.Do(func() {
		var err error
		if l, err = Listen(topics); err != nil {
			t.Fatal(err)
		}
	})
	t.Cleanup(func() { l.Close() })
	return l
}

func drainRoutes(l *Listener) (routes []Route, err error) {
	err = l.Drain(func(event Message) {
		if route, ok := ParseRoute(event.Data); ok && route.Table == 78 {
			routes = append(routes, route)
		}
	})
	return routes, err
}

// subscriptions counts the host's rtnetlink sockets that have joined a group.
func subscriptions(h *lab.Host) (count int) {
	for line := range strings.Lines(h.ReadFile("/proc/thread-self/net/netlink")) {
		if fields := strings.Fields(line); fields[1] == "0" && fields[3] != "00000000" {
			count++
		}
	}
	return count
}

func TestListenersOfANamespaceShareOneSocket(t *testing.T) {
	l := lab.New(t)
	node, other := l.Host("node"), l.Host("other")
	first, second, elsewhere := listenOn(t, node, Routes), listenOn(t, node, Routes|Links), listenOn(t, other, Routes)
	if got := subscriptions(node); got != 1 {
		t.Errorf("two listeners have %d sockets", got)
	}
	first.Close()
	node.Sh("ip route add blackhole 192.0.2.0/24 table 78")
	for listener, want := range map[*Listener]int{second: 1, elsewhere: 0} {
		if got, err := drainRoutes(listener); err != nil || len(got) != want {
			t.Errorf("got %v and %v, want %d routes", got, err, want)
		}
	}
	second.Close()
	if got := subscriptions(node); got != 0 {
		t.Errorf("without a listener there are %d sockets", got)
	}
}

func TestEventsAndDumpsAgree(t *testing.T) {
	l := lab.New(t)
	node := l.Host("node")
	lab.Link(node, "eth0", l.Host("leaf"), "eth0")
	node.AddAddress("eth0", "192.0.2.2/24", "2001:db8::2/64")
	listener := listenOn(t, node, Routes)
	node.Sh(`set -e
		ip route add 198.51.100.0/26 table 78 via 192.0.2.1 src 192.0.2.2 mtu 1400 metric 7
		ip route add 198.51.100.64/26 table 78 nexthop via 192.0.2.1 nexthop via inet6 fe80::1 dev eth0
		ip route add 2001:db8:1::/48 table 78 via 2001:db8::1`)
	events, err := drainRoutes(listener)
	if err != nil || len(events) != 3 {
		t.Fatalf("got the events %+v and %v", events, err)
	}
	if r := events[0]; r.MTU != 1400 || r.Metric != 7 || r.Source != ip("192.0.2.2") || r.OnlyHop().Gateway != ip("192.0.2.1") {
		t.Errorf("the first route is %+v", r)
	}
	if hops := events[1].Hops; len(hops) != 2 || hops[1].Gateway != ip("fe80::1") {
		t.Errorf("the second route has the hops %+v", hops)
	}
	node.Do(func() {
		if dump, err := ListRoutes(78); err != nil || !slices.EqualFunc(dump, events, Route.Equal) {
			t.Errorf("the dump is %+v, %v; the events were %+v", dump, err, events)
		}
	})
}

func TestEveryListenerHearsOfASocketOverrun(t *testing.T) {
	node := lab.New(t).Host("node")
	listeners := []*Listener{listenOn(t, node, Routes), listenOn(t, node, Rules)}
	var batch strings.Builder
	for i := range 50_000 {
		fmt.Fprintf(&batch, "route add blackhole 198.18.%d.%d table 78\n", i/256, i%256)
	}
	node.WriteFile("/run/batch", batch.String())
	before := Overruns()
	func() {
		m := listeners[0].monitor
		m.mu.Lock() // Nobody reads the socket.
		defer m.mu.Unlock()
		node.Run("ip", "-batch", "/run/batch")
	}()

	for _, l := range listeners {
		if got, err := drainRoutes(l); !errors.Is(err, unix.ENOBUFS) || len(got) > 0 {
			t.Errorf("got %d routes and %v, want only the news of an overrun", len(got), err)
		}
	}
	if got := Overruns() - before; got != 1 {
		t.Errorf("%d overruns were counted, want 1", got)
	}
	node.Sh("ip route add blackhole 192.0.2.0/24 table 78")
	if got, err := drainRoutes(listeners[0]); err != nil || len(got) != 1 {
		t.Errorf("after the overrun, got %d routes and %v", len(got), err)
	}
}
