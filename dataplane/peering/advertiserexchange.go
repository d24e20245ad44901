package peering

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/mdlayher/ndp"
	"golang.org/x/net/ipv6"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/speaker/socket"
	"ovn-bgp-agent/pkg/task"
)

// This file sends and receives router advertisements on a link, and decides when the next one is due.

const (
	// The time between two advertisements doubles from firstInterval, because a peer may need a moment to
	// notice that the link is up. It stays at searchInterval until the peer is heard, and then grows to
	// steadyInterval.
	firstInterval  = 20 * time.Millisecond
	searchInterval = time.Second
	steadyInterval = 10 * time.Second
	// answerInterval is the shortest time from an advertisement to one that answers the peer.
	answerInterval = 100 * time.Millisecond
)

// exchange is a socket for router advertisements, with one identity of this host. The advertisements have
// a router lifetime of zero, so no one takes this host for a gateway. They carry the MAC, which the
// peer's kernel puts in its neighbour table at once.
type exchange struct {
	self identity
	conn *ipv6.PacketConn
	// dueChanged is sent when timeToNext has a new answer.
	dueChanged task.Signal
	receiving  sync.WaitGroup

	mu       sync.Mutex
	schedule advertSchedule
}

// advertSchedule says when the next advertisement is due. With the zero value, it is due at once.
type advertSchedule struct {
	last, due time.Time
	interval  time.Duration
	// peerHeard is set once an advertisement has arrived.
	peerHeard bool
}

func (s *advertSchedule) sent(now time.Time) {
	longest := searchInterval
	if s.peerHeard {
		longest = steadyInterval
	}
	s.interval = min(max(2*s.interval, firstInterval), longest)
	s.last = now
	s.due = now.Add(s.interval)
}

// solicited brings the next advertisement forward.
func (s *advertSchedule) solicited() {
	if soonest := s.last.Add(answerInterval); soonest.Before(s.due) {
		s.due = soonest
	}
}

// heardPeer has the peer's advertisement answered too. FRR forgets this host when it restarts or loses its
// link, and then advertises but does not solicit. What may itself be an answer is not answered.
func (s *advertSchedule) heardPeer(now time.Time) {
	s.peerHeard = true
	if now.Sub(s.last) >= answerInterval {
		s.solicited()
	}
}

// openExchange starts to receive, and calls heard with the sender of each advertisement.
func openExchange(self identity, heard func(netip.Addr)) (*exchange, error) {
	conn, err := listenOnLink(self)
	if err != nil {
		return nil, fmt.Errorf("listen: %w", err)
	}
	e := &exchange{self: self, conn: conn, dueChanged: task.NewSignal()}
	e.receiving.Go(func() { e.receive(heard) })
	return e, nil
}

// listenOnLink opens a socket that receives only the advertisements and solicitations of one link, each
// with its hop limit. It names the link by its index, since package net remembers names for a minute.
func listenOnLink(self identity) (*ipv6.PacketConn, error) {
	packetConn, err := socket.ListenICMPv6(socket.Endpoint{Device: self.name, Ifindex: self.index})
	if err != nil {
		return nil, err
	}

	var filter ipv6.ICMPFilter
	filter.SetAll(true)
	filter.Accept(ipv6.ICMPTypeRouterAdvertisement)
	filter.Accept(ipv6.ICMPTypeRouterSolicitation)
	conn := ipv6.NewPacketConn(packetConn)
	err = errors.Join(
		conn.SetICMPFilter(&filter),
		conn.SetControlMessage(ipv6.FlagHopLimit, true),
		conn.SetMulticastLoopback(false),
		conn.JoinGroup(&net.Interface{Index: self.index}, &net.IPAddr{IP: net.IPv6linklocalallrouters}),
	)
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func (e *exchange) close() {
	e.conn.Close()
	e.receiving.Wait()
}

func (e *exchange) timeToNext() time.Duration {
	e.mu.Lock()
	defer e.mu.Unlock()
	return time.Until(e.schedule.due)
}

// advertise sends one router advertisement. Until the peer is heard, it also asks the peer for one.
func (e *exchange) advertise() error {
	e.mu.Lock()
	e.schedule.sent(time.Now())
	solicit := !e.schedule.peerHeard
	e.mu.Unlock()

	var options []ndp.Option
	if e.self.mac != (state.MAC{}) {
		options = append(options, &ndp.LinkLayerAddress{Direction: ndp.Source, Addr: e.self.mac[:]})
	}
	err := e.send(&ndp.RouterAdvertisement{Options: options}, net.IPv6linklocalallnodes)
	if err != nil || !solicit {
		return err
	}
	return e.send(&ndp.RouterSolicitation{Options: options}, net.IPv6linklocalallrouters)
}

func (e *exchange) send(message ndp.Message, to net.IP) error {
	data, err := ndp.MarshalMessage(message) // The kernel fills in the checksum.
	if err != nil {
		return err
	}
	control := &ipv6.ControlMessage{HopLimit: ndp.HopLimit, Src: e.self.linkLocal.AsSlice(), IfIndex: e.self.index}
	_, err = e.conn.WriteTo(data, control, &net.IPAddr{IP: to})
	return err
}

// receive reads the socket until it is closed. It skips what cannot have come from this link (RFC 4861,
// section 6.1).
func (e *exchange) receive(heard func(netip.Addr)) {
	buf := make([]byte, math.MaxUint16)
	for {
		n, control, sender, err := e.conn.ReadFrom(buf)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil || control == nil || control.HopLimit != ndp.HopLimit {
			continue
		}
		from, _ := netip.AddrFromSlice(sender.(*net.IPAddr).IP)
		message, err := ndp.ParseMessage(buf[:n])
		if err == nil && from != e.self.linkLocal {
			e.handle(message, from, heard)
		}
	}
}

func (e *exchange) handle(message ndp.Message, from netip.Addr, heard func(netip.Addr)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case message.Type() == ipv6.ICMPTypeRouterSolicitation:
		e.schedule.solicited()
	case message.Type() == ipv6.ICMPTypeRouterAdvertisement && from.IsLinkLocalUnicast():
		e.schedule.heardPeer(time.Now())
		heard(from)
	}
	e.dueChanged.Send()
}
