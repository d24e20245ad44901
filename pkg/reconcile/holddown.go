package reconcile

import (
	"maps"
	"slices"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/wiring"
)

// unwireDelay is how long a prefix stays wired after its hold time has ended and it has been
// withdrawn. Packets for it still arrive while BGP converges.
const unwireDelay = 2 * time.Second

// holdDown implements withdraw_hold_time. It keeps a prefix exposed for a while after the
// prefix has left this chassis, so that the new chassis announces it before this one withdraws.
type holdDown struct {
	addresses holdTable[intent.Address]
	subnets   holdTable[intent.Subnet]
	// nextExpiry is when extend will next give another result for the same Intent. It is
	// zero if nothing is held.
	nextExpiry time.Time
}

// holdTable has the addresses or the subnets of the last Intent, and those still held.
type holdTable[T any] map[state.VPNPrefix]holdEntry[T]

type holdEntry[T any] struct {
	item T
	// leftAt is when the item left the Intent. It is zero while the Intent has the item.
	leftAt time.Time
}

// extend returns an Intent with the addresses and subnets added that have recently left it.
// It also returns those among them whose hold time has expired. They are to stay wired for
// unwireDelay, but must no longer be announced.
func (h *holdDown) extend(in intent.Intent, holdTime time.Duration, now time.Time) (intent.Intent, prefixSet) {
	if holdTime == 0 {
		*h = holdDown{}
		return in, nil
	}

	check := holdCheck{holdTime: holdTime, now: now, networks: in.Networks, expired: prefixSet{}}
	in.Addresses = h.addresses.extend(in.Addresses, identifyAddress, &check)
	in.Subnets = h.subnets.extend(in.Subnets, identifySubnet, &check)
	h.nextExpiry = check.nextExpiry
	return in, check.expired
}

// forget drops the prefixes that admission has refused. They are not announced, so they must
// not be held when they leave the Intent.
func (h *holdDown) forget(refused []intent.Refusal) {
	for i := range refused {
		delete(h.addresses, refused[i].VPNPrefix)
		delete(h.subnets, refused[i].VPNPrefix)
	}
}

// holds reports whether a prefix has left the Intent, and is exposed only for its hold time.
func (h *holdDown) holds(exposed *wiring.Exposed) bool {
	if exposed.Kind == intent.KindTenantSubnet {
		return !h.subnets[exposed.VPNPrefix()].leftAt.IsZero()
	}
	return !h.addresses[exposed.VPNPrefix()].leftAt.IsZero()
}

func identifyAddress(address intent.Address) (state.VPNPrefix, intent.NetworkID) {
	return address.VPNPrefix(), address.Network
}

func identifySubnet(subnet intent.Subnet) (state.VPNPrefix, intent.NetworkID) {
	return state.VPNPrefix{VNI: subnet.VPN.VNI, Prefix: subnet.Prefix}, subnet.Network
}

// extend records the items that the Intent has now, and returns them followed by the items
// that are still held. identify returns an item's prefix and provider network.
func (t *holdTable[T]) extend(wanted []T, identify func(T) (state.VPNPrefix, intent.NetworkID), check *holdCheck) []T {
	// What remains of the old table after this loop has left the Intent.
	gone := *t
	next := make(holdTable[T], len(wanted))
	for _, item := range wanted {
		prefix, _ := identify(item)
		next[prefix] = holdEntry[T]{item: item}
		delete(gone, prefix)
	}

	// The slice is shared with the View, so append must not write to its spare capacity.
	wanted = slices.Clip(wanted)
	for _, prefix := range slices.SortedFunc(maps.Keys(gone), state.VPNPrefix.Compare) {
		entry := gone[prefix]
		if entry.leftAt.IsZero() {
			entry.leftAt = check.now
		}
		_, network := identify(entry.item)
		staysWired := check.add(prefix, network, entry.leftAt)
		if staysWired {
			next[prefix] = entry
			wanted = append(wanted, entry.item)
		}
	}

	*t = next
	return wanted
}

// holdCheck compares the prefixes that have left the Intent with the clock, for one call of
// holdDown.extend.
type holdCheck struct {
	holdTime time.Duration
	now      time.Time
	networks []intent.Network

	// These are the results for the prefixes added so far.
	expired    prefixSet
	nextExpiry time.Time
}

// add takes a prefix that has left the Intent into the results, and reports whether the prefix
// stays wired. A prefix goes at once if its provider network has gone.
func (c *holdCheck) add(prefix state.VPNPrefix, network intent.NetworkID, leftAt time.Time) bool {
	// The prefix's next step is its withdrawal or, after that, the removal of its wiring.
	nextStep := leftAt.Add(c.holdTime)
	if !c.now.Before(nextStep) {
		c.expired[prefix] = true
		nextStep = nextStep.Add(unwireDelay)
	}

	isItsNetwork := func(n intent.Network) bool { return n.ID == network }
	networkGone := network != "" && !slices.ContainsFunc(c.networks, isItsNetwork)
	if networkGone || !c.now.Before(nextStep) {
		return false
	}
	c.nextExpiry = earliest(c.nextExpiry, nextStep)
	return true
}
