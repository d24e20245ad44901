package peering

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"github.com/mdlayher/ndp"
	"golang.org/x/net/ipv6"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/task"
)

const (
	// searchInterval is the time between two advertisements until the peer is heard. It is also the
	// pause after an error.
	searchInterval = time.Second
	// steadyInterval is the time between two advertisements afterwards.
	steadyInterval = 10 * time.Second
)

// advertiser exchanges IPv6 router advertisements on one device. That is how the two ends of an
// unnumbered BGP session learn each other's link-local address.
//
// Its advertisements have a router lifetime of zero, so no one takes this host for a gateway.
type advertiser struct {
	device state.Device
	// changed is called when the router or the failure has changed.
	changed func()
	stop    func()

	mu sync.Mutex
	// router is the link-local address from which the last advertisement came.
	router netip.Addr
	// failure says why the exchange does not work at present, and is empty if it does.
	failure string
}

func startAdvertiser(device state.Device, changed func()) *advertiser {
	a := &advertiser{device: device, changed: changed}
	a.stop = task.Start(a.run)
	return a
}

// run exchanges advertisements until ctx ends, and starts anew after each error.
func (a *advertiser) run(ctx context.Context) {
	for {
		err := a.serve(ctx)
		if ctx.Err() != nil {
			return
		}
		failure := err.Error()
		if errors.Is(err, os.ErrPermission) {
			failure += "; unnumbered peers need CAP_NET_RAW"
		}
		a.setFailure(failure)

		if !task.Sleep(ctx, searchInterval) {
			return
		}
	}
}

func (a *advertiser) status() (router netip.Addr, failure string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.router, a.failure
}

func (a *advertiser) setRouter(router netip.Addr) {
	a.mu.Lock()
	differs := a.router != router
	a.router = router
	a.mu.Unlock()
	if differs {
		a.changed()
	}
}

func (a *advertiser) setFailure(failure string) {
	a.mu.Lock()
	differs := a.failure != failure
	a.failure = failure
	a.mu.Unlock()
	if differs {
		a.changed()
	}
}

// serve opens a socket on the device, and then advertises and listens in turn. It always ends with an
// error, such as that the device has gone, or that ctx has closed the socket.
func (a *advertiser) serve(ctx context.Context) error {
	device, err := net.InterfaceByName(string(a.device))
	if err != nil {
		return err
	}
	conn, self, err := ndp.Listen(device, ndp.LinkLocal)
	if err != nil {
		return fmt.Errorf("listen on its link-local address: %w", err)
	}
	defer conn.Close()
	cancelClosing := context.AfterFunc(ctx, func() { conn.Close() })
	defer cancelClosing()

	err = receiveOnlyAdvertisements(conn)
	if err != nil {
		return err
	}

	peerFound := false
	for {
		err = advertise(conn, device.HardwareAddr, !peerFound)
		if err != nil {
			return err
		}
		a.setFailure("")

		interval := searchInterval
		if peerFound {
			interval = steadyInterval
		}
		heard, err := a.listen(conn, self, interval)
		if err != nil {
			return err
		}
		peerFound = peerFound || heard
	}
}

// receiveOnlyAdvertisements has a socket deliver only router advertisements, each with its hop limit.
func receiveOnlyAdvertisements(conn *ndp.Conn) error {
	var filter ipv6.ICMPFilter
	filter.SetAll(true)
	filter.Accept(ipv6.ICMPTypeRouterAdvertisement)
	filterErr := conn.SetICMPFilter(&filter)
	controlErr := conn.SetControlMessage(ipv6.FlagHopLimit, true)
	return errors.Join(filterErr, controlErr)
}

// advertise sends one router advertisement. With solicit, it also asks the peer for one.
func advertise(conn *ndp.Conn, mac net.HardwareAddr, solicit bool) error {
	var options []ndp.Option
	isEthernet := len(mac) == len(state.MAC{})
	if isEthernet {
		options = append(options, &ndp.LinkLayerAddress{Direction: ndp.Source, Addr: mac})
	}
	err := conn.WriteTo(&ndp.RouterAdvertisement{Options: options}, nil, netip.IPv6LinkLocalAllNodes())
	if err != nil || !solicit {
		return err
	}
	return conn.WriteTo(&ndp.RouterSolicitation{Options: options}, nil, netip.IPv6LinkLocalAllRouters())
}

// listen notes the sender of each advertisement that arrives within a time, and reports whether any did.
func (a *advertiser) listen(conn *ndp.Conn, self netip.Addr, duration time.Duration) (heard bool, err error) {
	err = conn.SetReadDeadline(time.Now().Add(duration))
	if err != nil {
		return false, err
	}
	for {
		router, err := nextRouter(conn, self)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return heard, nil
		}
		if err != nil {
			return heard, err
		}
		heard = true
		a.setRouter(router)
	}
}

// nextRouter returns the sender of the next advertisement. It skips this host's own, and those that
// cannot have come from this link (RFC 4861, section 6.1.2).
func nextRouter(conn *ndp.Conn, self netip.Addr) (netip.Addr, error) {
	for {
		_, control, from, err := conn.ReadFrom()
		if err != nil {
			return netip.Addr{}, err
		}
		from = from.WithZone("")
		isOwn := from == self.WithZone("")
		isFromThisLink := from.IsLinkLocalUnicast() && control != nil && control.HopLimit == ndp.HopLimit
		if isFromThisLink && !isOwn {
			return from, nil
		}
	}
}
