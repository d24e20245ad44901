package speaker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/netip"
	"strings"
	"sync/atomic"
	"time"

	api "github.com/osrg/gobgp/v3/api"
	"github.com/osrg/gobgp/v3/pkg/apiutil"
	"github.com/osrg/gobgp/v3/pkg/packet/bgp"
	"github.com/osrg/gobgp/v3/pkg/server"

	"ovn-bgp-agent/pkg/config"
)

// router is a GoBGP server with a single peer. In a shared server, the first
// peer to finish a graceful restart ends it for all, and the others then flush
// our routes. A table for each peer also gives each its own next hops.
type router struct {
	server    *server.BgpServer
	log       *routerLog
	stopWatch context.CancelFunc
	local     identity
	peer      config.Peer
	inbox     inbox
	// reported is the api.PeerState_SessionState of GoBGP's last event.
	reported atomic.Int32
	// last is the state as last read.
	last peerState

	dialling, wasUp bool
	// helping is set if the loss of the session means that the peer restarts.
	helping bool
}

// peerState is what GoBGP knows of the session.
type peerState struct {
	name        string
	established bool
	// synced is set once the routes have been released to the peer.
	synced          bool
	gracefulRestart bool
	accepts         perFamily[bool]
	extendedNextHop bool
	// restartTime is how long the peer asks us to keep its routes without a session.
	restartTime perFamily[time.Duration]
	// lost is set once, when the session has gone, and notified with it if that
	// was no restart.
	lost, notified bool
	lastFault      string
}

// startRouter calls wake whenever the session changes state, or has news of
// routes. The peer has an address, even if it is unnumbered.
func startRouter(local identity, peer config.Peer, log *slog.Logger, wake func()) (*router, error) {
	ctx, cancel := context.WithCancel(context.Background())
	r := &router{log: &routerLog{log: log.With("peer", peer.Name)}, stopWatch: cancel, local: local, peer: peer}
	r.inbox.filter(peer.Import)
	r.server = server.NewBgpServer(server.LoggerOption(r.log))
	// Serve has no way to return: a stopped router leaves one parked goroutine.
	go r.server.Serve()

	err := r.server.StartBgp(ctx, &api.StartBgpRequest{Global: &api.Global{
		Asn: local.as, RouterId: local.routerID.String(), ListenPort: -1,
	}})
	if err == nil {
		err = r.ignoreReceivedRoutes(ctx)
	}
	if err == nil {
		err = r.server.WatchEvent(ctx, &api.WatchEventRequest{Peer: &api.WatchEventRequest_Peer{}},
			func(event *api.WatchEventResponse) {
				r.reported.Store(int32(event.GetPeer().GetPeer().GetState().GetSessionState()))
				wake()
			})
	}
	if err == nil {
		err = r.watchReceived(ctx, wake)
	}
	if err != nil {
		cancel()
		return nil, fmt.Errorf("start GoBGP: %w", err)
	}
	return r, nil
}

// ignoreReceivedRoutes keeps a peer's route from displacing ours as the best for
// its prefix; learned routes are read from before the policy. Our own routes
// pass through it too.
func (r *router) ignoreReceivedRoutes(ctx context.Context) error {
	policy := &api.Policy{Name: "only-ours", Statements: []*api.Statement{{
		Name:       "ours",
		Conditions: &api.Conditions{RouteType: api.Conditions_ROUTE_TYPE_LOCAL},
		Actions:    &api.Actions{RouteAction: api.RouteAction_ACCEPT},
	}}}
	if err := r.server.AddPolicy(ctx, &api.AddPolicyRequest{Policy: policy}); err != nil {
		return err
	}
	return r.server.SetPolicyAssignment(ctx, &api.SetPolicyAssignmentRequest{Assignment: &api.PolicyAssignment{
		Name: "global", Direction: api.PolicyDirection_IMPORT,
		Policies: []*api.Policy{policy}, DefaultAction: api.RouteAction_REJECT,
	}})
}

func (r *router) stop() error {
	ctx := context.Background()
	defer r.stopWatch()
	var err error
	if r.dialling {
		err = r.hangUp(ctx)
	}
	// The parked goroutine would hold on to the table.
	return errors.Join(err,
		r.server.DeletePath(ctx, &api.DeletePathRequest{}),
		r.server.StopBgp(ctx, &api.StopBgpRequest{}))
}

func (r *router) hangUp(ctx context.Context) error {
	r.dialling, r.wasUp, r.last = false, false, peerState{}
	r.reported.Store(int32(api.PeerState_IDLE))
	r.inbox.reset()
	return r.server.DeletePeer(ctx, &api.DeletePeerRequest{Address: r.peer.Address.Addr().String()})
}

// keepDialling adds the peer to the server, and adds it anew after a session is
// lost. Left alone, GoBGP would idle for five seconds and then come back without
// the forwarding bit, on which the peer flushes the routes that it has kept.
func (r *router) keepDialling(ctx context.Context) (peerState, error) {
	st, err := r.state(ctx)
	if err != nil {
		return st, err
	}
	if st.lost = r.wasUp && !st.established; st.lost {
		st.notified = r.log.takeNotified()
		r.helping = r.helping && !st.notified
		if err := r.hangUp(ctx); err != nil {
			return st, fmt.Errorf("reset session: %w", err)
		}
	}
	if r.wasUp = st.established; r.wasUp {
		r.helping = st.restartTime != perFamily[time.Duration]{}
	}
	if !r.dialling {
		if err := r.server.AddPeer(ctx, &api.AddPeerRequest{Peer: r.neighbour()}); err != nil {
			return st, fmt.Errorf("add peer: %w", err)
		}
		r.dialling = true
	}
	return st, nil
}

func (r *router) neighbour() *api.Peer {
	graceful := r.local.restartTime > 0
	p := &api.Peer{
		Conf: &api.PeerConf{
			NeighborAddress: r.peer.Address.Addr().String(), PeerAsn: r.peer.RemoteAS, AuthPassword: string(r.peer.Password),
			// A path through our AS withdraws the one before it. GoBGP would drop it
			// without an event, so readPath refuses it instead.
			AllowOwnAsn: math.MaxUint8,
		},
		// Binding stands in for a zone in the address, with which GoBGP would
		// set the MD5 key for the wrong peer.
		Transport:   &api.Transport{RemotePort: uint32(r.peer.Address.Port()), BindInterface: string(r.peer.Interface)},
		TtlSecurity: &api.TtlSecurity{Enabled: r.peer.TTLSecurity, TtlMin: 255},
		Timers: &api.Timers{Config: &api.TimersConfig{
			ConnectRetry:      1,
			HoldTime:          uint64(r.peer.HoldTime.Seconds()),
			KeepaliveInterval: uint64(cmp.Or(r.peer.KeepaliveTime, r.peer.HoldTime/3).Seconds()),
		}},
		GracefulRestart: &api.GracefulRestart{
			Enabled:     graceful,
			RestartTime: uint32(r.local.restartTime.Seconds()),
			// Only this sets the forwarding bit, which is always true of us:
			// the kernel forwards whether or not the agent runs. But it also sets
			// the restart bit, on which a restarting peer does not wait for our
			// routes before it clears its forwarding table.
			LocalRestarting: graceful && !r.helping,
			// Our routes do not depend on the peer's, so wait as little as GoBGP allows.
			DeferralTime: 1,
		},
	}
	if r.peer.LocalAddress.IsValid() {
		p.Transport.LocalAddress = r.peer.LocalAddress.String()
	}
	for _, family := range []*api.Family{families.v4, families.v6} {
		p.AfiSafis = append(p.AfiSafis, &api.AfiSafi{
			Config:            &api.AfiSafiConfig{Family: family, Enabled: true},
			MpGracefulRestart: &api.MpGracefulRestart{Config: &api.MpGracefulRestartConfig{Enabled: graceful}},
		})
	}
	return p
}

// state asks GoBGP only until the session is synced, as nothing changes from then
// until its end. To answer, GoBGP counts all the peer's routes.
func (r *router) state(ctx context.Context) (st peerState, err error) {
	if r.last.synced && api.PeerState_SessionState(r.reported.Load()) == api.PeerState_ESTABLISHED {
		return r.last, nil
	}
	r.last, err = r.readState(ctx)
	return r.last, err
}

func (r *router) readState(ctx context.Context) (peerState, error) {
	// ListPeer races with GoBGP's handling of an OPEN message, so it is not
	// called while a session comes up.
	if reported := api.PeerState_SessionState(r.reported.Load()); !r.wasUp && reported != api.PeerState_ESTABLISHED {
		name := strings.ToLower(cmp.Or(reported, api.PeerState_IDLE).String())
		return peerState{name: name, lastFault: r.log.fault(false)}, nil
	}
	var peer *api.Peer
	if err := r.server.ListPeer(ctx, &api.ListPeerRequest{}, func(p *api.Peer) { peer = p }); err != nil {
		return peerState{}, fmt.Errorf("read session state: %w", err)
	}
	if peer == nil {
		return peerState{}, nil
	}
	st := peerState{
		name:        strings.ToLower(peer.GetState().GetSessionState().String()),
		established: peer.GetState().GetSessionState() == api.PeerState_ESTABLISHED,
	}
	st.lastFault = r.log.fault(st.established)
	if !st.established {
		return st, nil
	}
	st.synced = !peer.GetGracefulRestart().GetLocalRestarting()
	// A capability that cannot be decoded is none of those that matter here.
	multiprotocol := false
	for _, packed := range peer.GetState().GetRemoteCap() {
		switch capability, _ := packed.UnmarshalNew(); c := capability.(type) {
		case *api.GracefulRestartCapability:
			st.gracefulRestart = r.local.restartTime > 0
			for _, tuple := range c.GetTuples() {
				if restartTime := st.restartTime.ofFamily(tuple.GetFamily()); restartTime != nil && st.gracefulRestart {
					*restartTime = time.Duration(c.GetTime()) * time.Second
				}
			}
		case *api.ExtendedNexthopCapability:
			for _, tuple := range c.GetTuples() {
				st.extendedNextHop = st.extendedNextHop || apiutil.ToRouteFamily(tuple.GetNlriFamily()) == bgp.RF_IPv4_UC
			}
		case *api.MultiProtocolCapability:
			multiprotocol = true
			if accepts := st.accepts.ofFamily(c.GetFamily()); accepts != nil {
				*accepts = true
			}
		}
	}
	st.accepts.v4 = st.accepts.v4 || !multiprotocol
	return st, nil
}

func (r *router) add(ctx context.Context, prefix netip.Prefix, hop netip.Addr, tags []bgp.PathAttributeInterface) error {
	path, err := newPath(prefix, hop, tags...)
	if err == nil {
		_, err = r.server.AddPath(ctx, &api.AddPathRequest{Path: path})
	}
	return err
}

func (r *router) remove(ctx context.Context, prefix netip.Prefix, hop netip.Addr) error {
	path, err := newPath(prefix, hop)
	if err == nil {
		err = r.server.DeletePath(ctx, &api.DeletePathRequest{Path: path})
	}
	return err
}

// newPath has the origin that FRR gives a redistributed route, so that peers
// rank the two speakers alike in that respect.
func newPath(prefix netip.Prefix, hop netip.Addr, tags ...bgp.PathAttributeInterface) (*api.Path, error) {
	length, addr := uint8(prefix.Bits()), prefix.Addr().String()
	var nlri bgp.AddrPrefixInterface = bgp.NewIPv6AddrPrefix(length, addr)
	if prefix.Addr().Is4() {
		nlri = bgp.NewIPAddrPrefix(length, addr)
	}
	var reach bgp.PathAttributeInterface = bgp.NewPathAttributeNextHop(hop.String())
	if hop.Is6() {
		reach = bgp.NewPathAttributeMpReachNLRI(hop.String(), []bgp.AddrPrefixInterface{nlri})
	}
	path := &api.Path{Family: *families.of(prefix.Addr())}
	var err error
	if path.Nlri, err = apiutil.MarshalNLRI(nlri); err != nil {
		return nil, err
	}
	origin := bgp.NewPathAttributeOrigin(bgp.BGP_ORIGIN_ATTR_TYPE_INCOMPLETE)
	path.Pattrs, err = apiutil.MarshalPathAttributes(append([]bgp.PathAttributeInterface{origin, reach}, tags...))
	return path, err
}

// tagsFor gives the attributes that carry a peer's communities.
func tagsFor(peer config.Peer) (tags []bgp.PathAttributeInterface) {
	var plain []uint32
	for _, c := range peer.Communities {
		plain = append(plain, uint32(c))
	}
	if plain != nil {
		tags = append(tags, bgp.NewPathAttributeCommunities(plain))
	}
	var large []*bgp.LargeCommunity
	for _, c := range peer.LargeCommunities {
		large = append(large, bgp.NewLargeCommunity(c[0], c[1], c[2]))
	}
	if large != nil {
		tags = append(tags, bgp.NewPathAttributeLargeCommunities(large))
	}
	return tags
}
