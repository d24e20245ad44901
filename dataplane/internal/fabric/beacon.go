package fabric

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
)

const (
	// A beacon advertises at the eager interval until a router is heard.
	eagerInterval  = time.Second
	steadyInterval = 10 * time.Second
)

// beacon tells the peer on one device where this host is, and hears where the
// peer is. A router lifetime of zero keeps the host from becoming a gateway.
type beacon struct {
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

func startBeacon(device state.Device, changed func()) *beacon {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	b := &beacon{device: device, changed: changed, stop: func() { cancel(); wg.Wait() }}
	wg.Go(func() {
		for {
			err := b.serve(ctx)
			if ctx.Err() != nil {
				return
			}
			b.note(heard{b.report().router, explain(err)})
			select {
			case <-ctx.Done():
			case <-time.After(eagerInterval):
			}
		}
	})
	return b
}

func explain(err error) string {
	if errors.Is(err, os.ErrPermission) {
		return err.Error() + "; unnumbered peers need CAP_NET_RAW"
	}
	return err.Error()
}

func (b *beacon) report() heard {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.heard
}

func (b *beacon) note(now heard) {
	b.mu.Lock()
	before := b.heard
	b.heard = now
	b.mu.Unlock()
	if now != before {
		b.changed()
	}
}

// serve ends only with an error, such as that the device has gone.
func (b *beacon) serve(ctx context.Context) error {
	device, err := net.InterfaceByName(string(b.device))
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
		b.note(heard{router: b.report().router})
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
			b.note(heard{router: router})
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
