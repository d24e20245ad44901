package drivertest

import (
	"reflect"
	"slices"

	"pgregory.net/rapid"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// An observer compares each Intent of a driver with the truth, which is the Intent of the whole database:
//
//   - A prefix appears only if the truth has it, and then with the truth's project and the provider subnets that
//     admission has to check it against.
//   - A prefix disappears only if the truth lacks it, or has lacked it since the driver last had all rows.
//     A prefix that passes to another port or router interface counts as having been gone.
//   - No prefix differs from the truth for longer than maxWait round trips.
type observer struct {
	t        rapid.TB
	caseName string
	// now counts the round trips. Every wait may start anew at caseStart, when the whole database was replaced.
	now, caseStart int
	// restarted is set from a restart of the agent until its first Intent.
	restarted bool

	truth    intent.Intent
	truthErr error
	// valid holds the prefixes of the truth, and exposed those of the last Intent.
	valid, exposed map[state.VPNPrefix]claim
	// changedAt holds when each prefix has last entered or left the truth, or changed its holder.
	changedAt map[state.VPNPrefix]int
	// lapsed holds the exposed prefixes that the truth has lacked since the driver last had all rows.
	lapsed map[state.VPNPrefix]bool
}

// claim is what an Intent says about a prefix.
type claim struct {
	origin intent.Origin
	// holder names the row without which the prefix is a new one. It is "" for a floating IP and a VIP, which
	// may move.
	holder string
}

func newObserver(t rapid.TB) *observer {
	return &observer{t: t, restarted: true, changedAt: map[state.VPNPrefix]int{}, lapsed: map[state.VPNPrefix]bool{}}
}

// claimsOf returns the addresses and subnets of an Intent.
func claimsOf(in intent.Intent) map[state.VPNPrefix]claim {
	claims := map[state.VPNPrefix]claim{}
	for _, a := range in.Addresses {
		holder := a.Origin.Row
		if a.Kind == intent.KindFloatingIP || a.Kind == intent.KindLoadBalancer || a.Kind == intent.KindPortForwarding {
			holder = ""
		}
		claims[a.VPNPrefix()] = claim{a.Origin, holder}
	}
	for _, s := range in.Subnets {
		claims[state.VPNPrefix{VNI: s.VPN.VNI, Prefix: s.Prefix}] = claim{s.Origin, s.Origin.Row}
	}
	return claims
}

func (o *observer) startCase(name string) {
	o.t.Log("case:", name)
	o.caseName = name
	o.caseStart = o.now
}

func (o *observer) restart() { o.restarted = true }

// settled notes that the driver has all rows.
func (o *observer) settled() { clear(o.lapsed) }

func (o *observer) roundTrip() { o.now++ }

func (o *observer) setTruth(truth intent.Intent, err error) {
	valid := claimsOf(truth)
	for prefix, before := range o.valid {
		after, stays := valid[prefix]
		if !stays || before.holder != "" && before.holder != after.holder {
			o.changedAt[prefix] = o.now
			o.lapsed[prefix] = true
		}
	}
	for prefix := range valid {
		if _, wasValid := o.valid[prefix]; !wasValid {
			o.changedAt[prefix] = o.now
		}
	}
	o.truth = truth
	o.truthErr = err
	o.valid = valid
}

// check takes the result of Driver.Intent. After an error, the last Intent stands.
func (o *observer) check(in intent.Intent, err error) {
	if err == nil {
		exposed := claimsOf(in)
		o.checkAdditions(in, exposed)
		o.checkWithdrawals(exposed)
		checkReferences(o.t, in)
		o.exposed = exposed
		o.restarted = false
	}
	if o.truthErr == nil {
		o.checkDelays()
	}
}

func (o *observer) checkAdditions(in intent.Intent, exposed map[state.VPNPrefix]claim) {
	for prefix, got := range exposed {
		if _, wasExposed := o.exposed[prefix]; wasExposed {
			continue
		}
		want, valid := o.valid[prefix]
		if !valid {
			if o.restarted && o.lapsed[prefix] {
				continue // It was valid while the agent was starting.
			}
			o.t.Fatalf("%s: %v is exposed too soon", o.caseName, prefix)
		}
		if got.origin.Row == want.origin.Row && !reflect.DeepEqual(got.origin, want.origin) && !o.restarted {
			o.t.Fatalf("%s: %v is exposed with the origin %+v, want %+v", o.caseName, prefix, got.origin, want.origin)
		}
		o.checkProviderSubnets(in, prefix)
		if !o.restarted {
			delete(o.lapsed, prefix)
		}
	}
}

// checkProviderSubnets checks that admission can refuse a new prefix for any provider subnet that overlaps it.
func (o *observer) checkProviderSubnets(in intent.Intent, prefix state.VPNPrefix) {
	for _, subnet := range o.truth.ProviderSubnets {
		samePrefix := func(s intent.ProviderSubnet) bool { return s.Prefix == subnet.Prefix }
		known := slices.ContainsFunc(in.ProviderSubnets, samePrefix)
		if subnet.Prefix.Overlaps(prefix.Prefix) && !known && !o.restarted {
			o.t.Fatalf("%s: %v is exposed before the provider subnet %s is known", o.caseName, prefix, subnet.Prefix)
		}
	}
}

func (o *observer) checkWithdrawals(exposed map[state.VPNPrefix]claim) {
	for prefix := range o.exposed {
		_, stays := exposed[prefix]
		_, valid := o.valid[prefix]
		if !stays && valid && !o.lapsed[prefix] {
			o.t.Fatalf("%s: %v is withdrawn for lack of a row", o.caseName, prefix)
		}
	}
}

func (o *observer) checkDelays() {
	for prefix, changedAt := range o.changedAt {
		_, exposed := o.exposed[prefix]
		_, valid := o.valid[prefix]
		limit := maxWait
		if o.restarted {
			limit += maxWait // The first Intent waits for the download too.
		}
		if waited := o.now - max(changedAt, o.caseStart); exposed != valid && waited > limit {
			o.t.Fatalf("%s: after %d round trips, %v is exposed: %v", o.caseName, waited, prefix, exposed)
		}
	}
}
