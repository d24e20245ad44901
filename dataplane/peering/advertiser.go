package peering

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/task"
)

// This file keeps an exchange of router advertisements (advertiserexchange.go) going on a device,
// through all changes of that device.

// retryInterval is the pause after an error, unless the device changes sooner.
const retryInterval = time.Second

// advertiser exchanges IPv6 router advertisements on the device of a name. That is how the two ends of
// an unnumbered BGP session learn each other's link-local address.
type advertiser struct {
	device state.Device
	// changed is called when the router or the failure has changed.
	changed func()
	stop    func()

	// index is that of the device that had the name when it was last read, or zero.
	index atomic.Int64
	// touched is sent after each event about the device or its addresses.
	touched task.Signal
	// interrupted is set by an event that shows the device not to work. It may work again by now.
	interrupted atomic.Bool

	mu sync.Mutex
	// router is the link-local address from which the last advertisement came.
	router netip.Addr
	// failure says why the exchange does not work at present, and is empty if it does.
	failure string
}

// identity is how this host appears on a link. An exchange lasts for as long as it stays the same.
type identity struct {
	name      state.Device
	index     int
	mac       state.MAC
	linkLocal netip.Addr
}

// errLinkDown is no failure of the advertiser. The speaker reports it for the peer.
var errLinkDown = errors.New("the link is down")

func startAdvertiser(device state.Device, changed func()) *advertiser {
	a := &advertiser{device: device, changed: changed, touched: task.NewSignal()}
	a.stop = task.Start(a.watch, a.run)
	return a
}

// watch follows the kernel's events until ctx ends.
func (a *advertiser) watch(ctx context.Context) {
	listen := func() (nlsock.Source, error) { return nlsock.Listen(nlsock.Links | nlsock.Addresses) }
	isOurName := func(name state.Device) bool { return name == a.device }
	nlsock.Follow(ctx, listen, a.touched.Send, func(event nlsock.Message) {
		aboutLink := event.Type == unix.RTM_NEWLINK || event.Type == unix.RTM_DELLINK
		hasOurIndex := int64(nlsock.Ifindex(event.Data)) == a.index.Load()
		if hasOurIndex && aboutLink && nlsock.ParseDevice(event.Data).Check() != nil {
			a.interrupted.Store(true)
		}
		if hasOurIndex || (aboutLink && nlsock.IsNamed(event.Data, isOurName)) {
			a.touched.Send()
		}
	})
}

// run exchanges advertisements until ctx ends. It starts anew when the device has changed, and after an
// error.
func (a *advertiser) run(ctx context.Context) {
	for ctx.Err() == nil {
		err := a.exchangeUntilChange(ctx)
		var retry <-chan time.Time
		switch {
		case err == nil:
			continue
		case errors.Is(err, errLinkDown):
			a.setFailure("")
		case errors.Is(err, os.ErrPermission):
			a.setFailure(err.Error() + "; unnumbered peers need CAP_NET_RAW")
			retry = time.After(retryInterval)
		default:
			a.setFailure(err.Error())
			retry = time.After(retryInterval)
		}

		select {
		case <-ctx.Done():
		case <-a.touched:
		case <-retry:
		}
	}
}

// exchangeUntilChange returns nil when ctx has ended, or the device has changed.
func (a *advertiser) exchangeUntilChange(ctx context.Context) error {
	a.interrupted.Store(false)
	self, err := a.readIdentity()
	if err != nil {
		return err
	}
	e, err := openExchange(self, a.setRouter)
	if err != nil {
		return err
	}
	defer e.close()

	next := time.NewTimer(0)
	defer next.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-a.touched:
			now, _ := a.readIdentity() // The next call reports the error.
			if now != self || a.interrupted.Load() {
				return nil
			}
		case <-e.dueChanged:
		case <-next.C:
			if err := e.advertise(); err != nil {
				return fmt.Errorf("send: %w", err)
			}
			a.setFailure("")
		}
		next.Reset(e.timeToNext())
	}
}

// readIdentity reads the device. If that is no longer the same one, its router is forgotten.
func (a *advertiser) readIdentity() (identity, error) {
	d, err := nlsock.DeviceByName(a.device)
	if err != nil && !errors.Is(err, nlsock.ErrNoDevice) {
		return identity{}, err
	}
	if a.index.Swap(int64(d.Index)) != int64(d.Index) {
		a.setRouter(netip.Addr{})
	}
	if err != nil {
		return identity{}, err
	}
	if d.Check() != nil {
		return identity{}, errLinkDown
	}

	addresses, err := d.Addresses()
	if err != nil {
		return identity{}, err
	}
	linkLocal := nlsock.LinkLocal(addresses)
	if !linkLocal.IsValid() {
		return identity{}, errors.New("it has no IPv6 link-local address")
	}
	return identity{name: a.device, index: d.Index, mac: d.MAC, linkLocal: linkLocal}, nil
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
