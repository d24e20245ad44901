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
	// An advertiser advertises at the eager interval until a router is heard.
	eagerInterval  = time.Second
	steadyInterval = 10 * time.Second
)

// advertiser tells the peer on one device where this host is, and hears where the
// peer is. A router lifetime of zero keeps the host from becoming a gateway.
type advertiser struct {
	device  state.Device
	changed func()
	stop    func()

	mu    sync.Mutex
	heard heard
}

type heard struct {
	router  netip.Addr
	trouble string
}

func startAdvertiser(device state.Device, changed func()) *advertiser {
	a := &advertiser{device: device, changed: changed}
	a.stop = task.Start(func(ctx context.Context) {
		for err := a.serve(ctx); ctx.Err() == nil; err = a.serve(ctx) {
			if a.note(heard{a.report().router, explain(err)}); !task.Sleep(ctx, eagerInterval) {
				return
			}
		}
	})
	return a
}

func explain(err error) string {
	if errors.Is(err, os.ErrPermission) {
		return err.Error() + "; unnumbered peers need CAP_NET_RAW"
	}
	return err.Error()
}

func (a *advertiser) report() heard {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.heard
}

func (a *advertiser) note(now heard) {
	a.mu.Lock()
	before := a.heard
	a.heard = now
	a.mu.Unlock()
	if now != before {
		a.changed()
	}
}

// serve ends only with an error, such as that the device has gone.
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
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	var filter ipv6.ICMPFilter
	filter.SetAll(true)
	filter.Accept(ipv6.ICMPTypeRouterAdvertisement)
	if err := errors.Join(conn.SetICMPFilter(&filter), conn.SetControlMessage(ipv6.FlagHopLimit, true)); err != nil {
		return err
	}
	var options []ndp.Option
	if len(device.HardwareAddr) == len(state.MAC{}) {
		options = append(options, &ndp.LinkLayerAddress{Direction: ndp.Source, Addr: device.HardwareAddr})
	}
	for found := false; ; {
		err := conn.WriteTo(&ndp.RouterAdvertisement{Options: options}, nil, netip.IPv6LinkLocalAllNodes())
		interval := steadyInterval
		if err == nil && !found {
			interval = eagerInterval
			err = conn.WriteTo(&ndp.RouterSolicitation{Options: options}, nil, netip.IPv6LinkLocalAllRouters())
		}
		if err != nil {
			return err
		}
		a.note(heard{router: a.report().router})
		if err := conn.SetReadDeadline(time.Now().Add(interval)); err != nil {
			return err
		}
		for {
			router, err := nextRouter(conn, self)
			if errors.Is(err, os.ErrDeadlineExceeded) {
				break
			} else if err != nil {
				return err
			}
			found = true
			a.note(heard{router: router})
		}
	}
}

// nextRouter passes over our own advertisements, and those that cannot have
// come from this link (RFC 4861, section 6.1.2).
func nextRouter(conn *ndp.Conn, self netip.Addr) (netip.Addr, error) {
	for {
		_, control, from, err := conn.ReadFrom()
		if err != nil {
			return netip.Addr{}, err
		}
		from = from.WithZone("")
		if from.IsLinkLocalUnicast() && from != self.WithZone("") && control != nil && control.HopLimit == ndp.HopLimit {
			return from, nil
		}
	}
}
