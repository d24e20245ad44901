package speaker

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/speaker/bgp"
)

// Options configures the Embedded speaker.
type Options struct {
	AS uint32
	// RouterID may be unset. The speaker then takes an IPv4 address of HostDevices, or else this host's
	// address towards its first IPv4 peer.
	RouterID netip.Addr
	Peers    []config.Peer
	// RestartTime is how long peers keep our routes without a session. Zero turns graceful restart off.
	RestartTime time.Duration
	// ListenPort is the port on which connections are accepted, or zero if the speaker only dials.
	ListenPort uint16
	// HostDevices lists the devices whose global addresses are announced, even before the first Announce.
	HostDevices []state.Device
	// RouteSource chooses the preferred source addresses of the learned routes.
	RouteSource config.RouteSource
	Log         *slog.Logger
	// Changed, if set, is called whenever Peers or Installation has a new answer, unless only a count has
	// changed. It must not block. It may run under the speaker's lock, so the only method that it may call
	// is Peers.
	Changed func()
}

func (o Options) check() error {
	const maxRestartTime = 4095 * time.Second // The capability has 12 bits for the seconds.
	canDeriveRouterID := len(o.HostDevices) > 0 || slices.ContainsFunc(o.Peers, hasIPv4Address)
	switch {
	case o.AS == 0:
		return errors.New("the BGP speaker needs an AS number")
	case o.RestartTime < 0 || o.RestartTime > maxRestartTime:
		return fmt.Errorf("graceful restart time %v is not between 0 and %v", o.RestartTime, maxRestartTime)
	case o.RouterID.IsValid() && !o.RouterID.Is4():
		return fmt.Errorf("router ID %s is not an IPv4 address", o.RouterID)
	case !o.RouterID.IsValid() && !canDeriveRouterID:
		return errors.New("the BGP speaker needs a router ID when no peer has an IPv4 address")
	}

	for i, peer := range o.Peers {
		unnamed := !peer.Address.IsValid() && peer.Interface == ""
		duplicate := slices.ContainsFunc(o.Peers[:i], func(earlier config.Peer) bool {
			return sameAddress(peer, earlier)
		})
		if unnamed || peer.Address.Port() == 0 || duplicate {
			return fmt.Errorf("peer %s needs an interface or an address and port of its own", peer.Name)
		}
	}
	return nil
}

func hasIPv4Address(peer config.Peer) bool { return peer.Address.Addr().Is4() }

// sameAddress reports whether two peers are at the same address, on the same link and in the same VRF.
func sameAddress(a, b config.Peer) bool {
	return a.Address == b.Address && a.Interface == b.Interface && a.VRF == b.VRF
}

// localSettings are the settings of this end that all sessions share. A change of any of them needs new
// connections.
type localSettings struct {
	as uint32
	// routerID is unset while none is configured and none has been derived.
	routerID    netip.Addr
	restartTime time.Duration
	listenPort  uint16
}

func (s *Embedded) localSettings() localSettings {
	return localSettings{
		as:          s.opts.AS,
		routerID:    cmp.Or(s.opts.RouterID, s.derivedRouterID),
		restartTime: s.opts.RestartTime,
		listenPort:  s.opts.ListenPort,
	}
}

// ownStaleTime is how long a peer's routes are kept after this speaker has interrupted the session, by
// a restart or a reload. They are kept even without graceful restart, since the agent may need them to
// reach OVN.
func (l localSettings) ownStaleTime() bgp.PerFamily[time.Duration] {
	const withoutGracefulRestart = 2 * time.Minute
	staleTime := cmp.Or(l.restartTime, withoutGracefulRestart)
	return bgp.PerFamily[time.Duration]{V4: staleTime, V6: staleTime}
}
