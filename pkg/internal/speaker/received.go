package speaker

import (
	"context"
	"net/netip"
	"slices"
	"sync"

	api "github.com/osrg/gobgp/v3/api"
	"github.com/osrg/gobgp/v3/pkg/apiutil"
	"github.com/osrg/gobgp/v3/pkg/packet/bgp"
	"go4.org/netipx"

	"ovn-bgp-agent/pkg/config"
)

// inbox collects, from GoBGP's events, what the peer has sent.
type inbox struct {
	mu     sync.Mutex
	ranges []config.PrefixRange
	news   news
	// ended is set by the peer's end-of-RIB. GoBGP's own flag is no use, as it
	// is also set for a peer that has only just restarted.
	ended perFamily[bool]
}

// news says that all routes have to be read, or else has the last update of some.
type news struct {
	all     bool
	updates map[netip.Prefix]*api.Path
}

func (n *news) add(to netip.Prefix, update *api.Path) {
	if n.updates == nil {
		n.updates = map[netip.Prefix]*api.Path{}
	}
	n.updates[to] = update
}

// filter sets which routes matter, and has them read again.
func (in *inbox) filter(ranges []config.PrefixRange) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.ranges, in.news = ranges, news{all: true}
}

func (in *inbox) reset() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.ended, in.news = perFamily[bool]{}, news{all: true}
}

func (in *inbox) take() (n news, ended perFamily[bool]) {
	in.mu.Lock()
	defer in.mu.Unlock()
	n, in.news = in.news, news{}
	return n, in.ended
}

// note reports whether any of the paths matters.
func (in *inbox) note(paths []*api.Path) (matters bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, p := range paths {
		var nlri api.IPAddressPrefix
		if ended := in.ended.ofFamily(p.GetFamily()); ended != nil && p.GetNlri() == nil {
			*ended, matters = true, true
		} else if p.GetNlri().UnmarshalTo(&nlri) == nil {
			addr, _ := netip.ParseAddr(nlri.GetPrefix()) // A bad one is in no range.
			if to := netip.PrefixFrom(addr, int(nlri.GetPrefixLen())); covered(in.ranges, to) {
				in.news.add(to, p)
				matters = true
			}
		}
	}
	return matters
}

func covered(ranges []config.PrefixRange, prefix netip.Prefix) bool {
	return slices.ContainsFunc(ranges, func(r config.PrefixRange) bool { return r.Contains(prefix) })
}

func (r *router) watchReceived(ctx context.Context, wake func()) error {
	table := &api.WatchEventRequest_Table{Filters: []*api.WatchEventRequest_Table_Filter{
		{Type: api.WatchEventRequest_Table_Filter_ADJIN},
		{Type: api.WatchEventRequest_Table_Filter_EOR},
	}}
	return r.server.WatchEvent(ctx, &api.WatchEventRequest{Table: table}, func(event *api.WatchEventResponse) {
		if r.inbox.note(event.GetTable().GetPaths()) {
			wake()
		}
	})
}

// received returns the peer's usable routes in the given ranges.
func (r *router) received(ctx context.Context, ranges []config.PrefixRange, at place) (map[netip.Prefix]path, error) {
	paths := map[netip.Prefix]path{}
	for _, wanted := range ranges {
		lookup := &api.TableLookupPrefix{Prefix: wanted.Prefix.String()}
		if wanted.OrLonger {
			lookup.Type = api.TableLookupPrefix_LONGER
		}
		err := r.server.ListPath(ctx, &api.ListPathRequest{
			TableType: api.TableType_ADJ_IN, Name: r.peer.Address.Addr().String(),
			Family: *families.of(wanted.Prefix.Addr()), Prefixes: []*api.TableLookupPrefix{lookup},
		}, func(d *api.Destination) {
			prefix, err := netip.ParsePrefix(d.GetPrefix())
			if err != nil || !wanted.Contains(prefix) || len(d.GetPaths()) == 0 {
				return
			}
			if p, ok := r.pathOf(d.GetPaths()[0], at); ok {
				paths[prefix] = p
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return paths, ctx.Err() // ListPath stops short without a word.
}

// pathOf takes a route that cannot be decoded for withdrawn.
func (r *router) pathOf(update *api.Path, at place) (p path, usable bool) {
	attrs, err := apiutil.GetNativePathAttributes(update)
	if err != nil || update.GetIsWithdraw() {
		return path{}, false
	}
	return readPath(attrs, r.local, r.peer, at)
}

// readPath refuses a route that has been through this host or its AS.
func readPath(attrs []bgp.PathAttributeInterface, local identity, peer config.Peer, at place) (p path, usable bool) {
	const defaultPreference = 100
	p.preference = defaultPreference
	var gateway netip.Addr
	internal, leaving := peer.RemoteAS == local.as, false
	for _, attr := range attrs {
		switch a := attr.(type) {
		case *bgp.PathAttributeNextHop:
			if !gateway.IsValid() {
				gateway, _ = netipx.FromStdIP(a.Value)
			}
		case *bgp.PathAttributeMpReachNLRI:
			gateway, _ = netipx.FromStdIP(a.Nexthop)
		case *bgp.PathAttributeLocalPref:
			if internal {
				p.preference = a.Value
			}
		case *bgp.PathAttributeCommunities:
			leaving = slices.Contains(a.Value, uint32(config.GracefulShutdown))
		case *bgp.PathAttributeOriginatorId:
			if origin, _ := netipx.FromStdIP(a.Value); internal && origin == local.routerID {
				return path{}, false
			}
		case *bgp.PathAttributeAsPath:
			for _, segment := range a.Value {
				if slices.Contains(segment.GetAS(), local.as) {
					return path{}, false
				}
				p.length += segment.ASLen()
			}
		}
	}
	if leaving {
		p.preference = 0
	}
	// Of a global and a link-local next hop, GoBGP keeps only the first, which
	// on an unnumbered link may be anything.
	if peer.Interface != "" {
		gateway = peer.Address.Addr()
	}
	if p.hop.Gateway = gateway; gateway.Is6() && gateway.IsLinkLocalUnicast() && at.direct {
		p.hop.Device = at.device
	}
	return p, gateway.IsValid() && gateway != at.self.v4 && gateway != at.self.v6
}
