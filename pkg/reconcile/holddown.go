package reconcile

import (
	"maps"
	"slices"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/wiring"
)

// linger is how long wiring outlives a held announcement, for the packets that
// are on their way while BGP converges.
const linger = 2 * time.Second

// holdDown keeps what has left this chassis exposed for a while, so that its new
// chassis announces it before this one withdraws.
type holdDown struct {
	addresses tracked[intent.Address]
	subnets   tracked[intent.Subnet]
	// next is when the result of extend changes by itself, if ever.
	next time.Time
}

type tracked[T any] map[state.VPNPrefix]departure[T]

type departure[T any] struct {
	item T
	// left is zero while the item is wanted.
	left time.Time
}

// extend adds the recently departed to an Intent. The quiet ones are to stay
// wired, but no longer announced.
func (h *holdDown) extend(in intent.Intent, hold time.Duration, now time.Time) (_ intent.Intent, quiet map[state.VPNPrefix]bool) {
	if hold == 0 {
		*h = holdDown{}
		return in, nil
	}
	h.next, quiet = time.Time{}, map[state.VPNPrefix]bool{}
	stays := func(p state.VPNPrefix, network intent.NetworkID, left time.Time) bool {
		exists := network == "" || slices.ContainsFunc(in.Networks, func(n intent.Network) bool { return n.ID == network })
		end := left.Add(hold)
		if !now.Before(end) {
			end, quiet[p] = end.Add(linger), true
		}
		if !exists || !now.Before(end) {
			return false
		}
		h.next = earliest(h.next, end)
		return true
	}
	in.Addresses = h.addresses.extend(in.Addresses, now, stays, func(a intent.Address) (state.VPNPrefix, intent.NetworkID) {
		return a.VPNPrefix(), a.Network
	})
	in.Subnets = h.subnets.extend(in.Subnets, now, stays, func(s intent.Subnet) (state.VPNPrefix, intent.NetworkID) {
		return state.VPNPrefix{VNI: s.VPN.VNI, Prefix: s.Prefix}, s.Network
	})
	return in, quiet
}

// forget keeps what is refused from being held when it leaves.
func (h *holdDown) forget(refused []intent.Refusal) {
	for i := range refused {
		delete(h.addresses, refused[i].VPNPrefix)
		delete(h.subnets, refused[i].VPNPrefix)
	}
}

func (t *tracked[T]) extend(
	wanted []T, now time.Time,
	stays func(state.VPNPrefix, intent.NetworkID, time.Time) bool,
	identify func(T) (state.VPNPrefix, intent.NetworkID),
) []T {
	gone, next := *t, make(tracked[T], len(wanted))
	for _, item := range wanted {
		p, _ := identify(item)
		next[p] = departure[T]{item: item}
		delete(gone, p)
	}
	wanted = slices.Clip(wanted)
	for _, p := range slices.SortedFunc(maps.Keys(gone), state.VPNPrefix.Compare) {
		d := gone[p]
		if d.left.IsZero() {
			d.left = now
		}
		if _, network := identify(d.item); stays(p, network, d.left) {
			next[p], wanted = d, append(wanted, d.item)
		}
	}
	*t = next
	return wanted
}

// silence leaves prefixes wired but takes away their announcements.
func silence(w *wiring.Wired, quiet map[state.VPNPrefix]bool) {
	if len(quiet) == 0 {
		return
	}
	w.State.Announcements = slices.DeleteFunc(w.State.Announcements, func(a state.Announcement) bool { return quiet[a.VPNPrefix()] })
	w.Exposed = slices.DeleteFunc(w.Exposed, func(e wiring.Exposed) bool { return quiet[e.VPNPrefix()] })
}
