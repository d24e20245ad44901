package speaker

import (
	"fmt"
	"net/netip"
	"testing"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/speaker/bgp"
)

func TestNextHopOf(t *testing.T) {
	addr := netip.MustParseAddr
	v4, v6 := state.IPv4.Default(), state.IPv6.Default()
	numbered, onLink := config.Peer{}, config.Peer{Interface: "eth0"}
	for name, tt := range map[string]struct {
		route        bgp.Route
		peer         config.Peer
		remote, want string
	}{
		"numbered":               {bgp.Route{Prefix: v4, NextHop: addr("192.0.2.7")}, numbered, "192.0.2.1", "192.0.2.7"},
		"unnumbered":             {bgp.Route{Prefix: v4, NextHop: addr("::")}, onLink, "fe80::7", "fe80::7"},
		"IPv4 on a link's /30":   {bgp.Route{Prefix: v4, NextHop: addr("fe80::1")}, onLink, "192.0.2.1", "192.0.2.1"},
		"IPv6 on a link's /30":   {bgp.Route{Prefix: v6, NextHop: addr("2001:db8::1"), LinkLocal: addr("fe80::1")}, onLink, "192.0.2.1", "fe80::1"},
		"only link-local on one": {bgp.Route{Prefix: v6, NextHop: addr("fe80::1")}, onLink, "192.0.2.1", "fe80::1"},
	} {
		at := location{endpoints: endpoints{remote: netip.AddrPortFrom(addr(tt.remote), 179)}}
		if got := nextHopOf(tt.route, tt.peer, at).addr; got != addr(tt.want) {
			t.Errorf("%s: got %s, want %s", name, got, tt.want)
		}
	}
}

// A peer offers the shorter path. Either its next hop is used, or the sound leaf's is and the status says why.
func TestOnlyUsablePathsAreChosen(t *testing.T) {
	const v4, v6, multihop = "0.0.0.0/0", "::/0", 0
	for name, tt := range map[string]struct {
		device                int
		to, via, hop, problem string
	}{
		"the peer":                      {eth1, v4, "10.1.0.1", "10.1.0.1 dev eth1", ""},
		"a third party on another link": {eth1, v4, "10.2.0.7", "10.2.0.7 dev eth2", ""},
		"IPv6 for IPv4":                 {eth1, v4, "fd01::1", "fd01::1 dev eth1", ""},
		"link-local alone":              {eth1, v6, "fe80::1", "fe80::1 dev eth1", ""},
		"global and link-local":         {eth1, v6, "fd01::1 fe80::1", "fd01::1 dev eth1", ""},
		"far and link-local":            {eth1, v6, "2001:db8::1 fe80::1", "fe80::1 dev eth1", ""},
		"unspecified and link-local":    {eth1, v6, ":: fe80::1", "fe80::1 dev eth1", ""},
		"in a VRF":                      {ethBlue, v4, "10.7.0.1", "10.7.0.1 dev eth3", ""},
		"a peer on a provider bridge":   {brEx, v4, "10.4.0.1", "10.4.0.1 dev br-ex", ""},
		"multihop, connected":           {multihop, v4, "10.1.0.7", "10.1.0.7 dev eth1", ""},

		"off any network":           {eth1, v4, "192.0.2.1", "", "through 192.0.2.1 are not used: that next hop is not on a connected network"},
		"off any network, IPv6":     {eth1, v6, "2001:db8::1", "", "not on a connected network"},
		"outside the VRF":           {ethBlue, v4, "10.1.0.1", "", "not on a connected network"},
		"inside a VRF":              {eth1, v4, "10.7.0.1", "", "not on a connected network"},
		"our own":                   {eth1, v4, "10.1.0.2", "", "an address of this host"},
		"our own on another device": {eth1, v4, "10.2.0.2", "", "an address of this host"},
		"our own and link-local":    {eth1, v6, "fd02::2 fe80::1", "", "an address of this host"},
		"our own, multihop":         {multihop, v4, "10.1.0.2", "", "an address of this host"},
		"the subnet's broadcast":    {eth1, v4, "10.1.255.255", "", "not the address of a router"},
		"broadcast":                 {eth1, v4, "255.255.255.255", "", "not the address of a router"},
		"multicast":                 {eth1, v6, "ff02::2", "", "not the address of a router"},
		"loopback":                  {multihop, v4, "127.0.0.1", "", "not the address of a router"},
		"unspecified":               {eth1, v4, "0.0.0.0", "", "not the address of a router"},
		"missing":                   {eth1, v4, "", "", "not the address of a router"},
		"IPv4-mapped":               {eth1, v6, "::ffff:10.1.0.1", "", "not the address of a router"},
		"IPv4 for IPv6":             {eth1, v6, "10.1.0.1", "", "cannot have an IPv4 next hop"},
		"link-local, multihop":      {multihop, v6, "fe80::1", "", "is link-local"},
		"no carrier":                {ethCut, v6, "fd03::1 fe80::1", "", "cut has no carrier"},
		"no carrier, another link":  {eth1, v4, "10.3.0.1", "", "cut has no carrier"},
		"no carrier, multihop":      {multihop, v4, "10.3.0.1", "", "cut has no carrier"},
		"a device that has gone":    {99, v6, "fe80::1", "", "no longer exists"},
		"a provider bridge":         {eth1, v4, "10.4.0.9", "", "on the provider bridge br-ex"},
		"its VLAN, multihop":        {multihop, v6, "fd05::9", "", "on the provider bridge br-ex"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRouteRig(t)
			tried, sound := r.addPeer(tt.device), r.addPeer(eth2)
			offerPath(sound, tt.to, "fe80::2", 2)
			offerPath(tried, tt.to, tt.via, 1)
			if tt.hop == "" {
				tt.hop = "fe80::2 dev eth2"
			}
			r.expect("then", fmt.Sprintf("%s [%s]", tt.to, tt.hop))
			r.expectProblem(tried, tt.problem)
			r.expectProblem(sound, "")
		})
	}
}

func TestUsabilityFollowsTheHost(t *testing.T) {
	r := newRouteRig(t)
	short, long := r.addPeer(eth1), r.addPeer(eth2)
	offerPath(short, "0.0.0.0/0", "192.0.2.1", 1)
	offerPath(long, "0.0.0.0/0", "10.2.0.1", 2)
	const viaLong = "0.0.0.0/0 [10.2.0.1 dev eth2]"
	r.expect("at first", viaLong)
	r.addRoute("192.0.2.0/24", unix.RTN_UNICAST, eth1, "")
	r.expect("once the network is there", "0.0.0.0/0 [192.0.2.1 dev eth1]")
	r.setCarrier(eth1, false)
	r.expect("without a carrier", viaLong)
	r.editDevice(eth1, func(d *hostDevice) { d.Name, d.Flags = "up1", workingFlags })
	r.expect("under a new name", "0.0.0.0/0 [192.0.2.1 dev up1]")
	r.addRoute("192.0.2.1/32", unix.RTN_LOCAL, eth2, "")
	r.expect("once the address is the host's", viaLong)
}

func TestARefusedHopCostsOnlyItself(t *testing.T) {
	r := newRouteRig(t)
	a, b, long := r.addPeer(eth1), r.addPeer(eth2), r.addPeer(eth2)
	offerPath(a, "0.0.0.0/0", "10.1.0.1", 1)
	offerPath(b, "0.0.0.0/0", "10.2.0.1", 1)
	offerPath(long, "0.0.0.0/0", "10.2.0.3", 2)
	r.kernel.refuses = map[netip.Addr]bool{netip.MustParseAddr("10.1.0.1"): true}
	r.expect("with one of two refused", "0.0.0.0/0 [10.2.0.1 dev eth2]")
	r.expectProblem(a, "the kernel refuses the gateway 10.1.0.1 dev eth1")
	b.ribIn.withdraw(state.IPv4.Default())
	r.expect("with the only short one refused", "0.0.0.0/0 [10.2.0.3 dev eth2]")

	r.kernel.refuses = nil
	r.installer.step(r.installer.retryAt)
	r.expect("after the next try", "0.0.0.0/0 [10.1.0.1 dev eth1]")
	r.expectProblem(a, "")
}

func TestOnlyNextHopsInUseCount(t *testing.T) {
	r := newRouteRig(t)
	distant := r.addPeer(0)
	r.addRoute("172.16.0.0/12", unix.RTN_UNICAST, eth1, "10.1.0.1")
	nthHop := func(i int) string { return fmt.Sprintf("172.16.%d.%d", i/256, i%256) }
	for i := range maxNextHops + 50 {
		offerPath(distant, "0.0.0.0/0", nthHop(i), 1)
		r.expect("after a move", "0.0.0.0/0 [10.1.0.1 dev eth1]")
	}

	for i := 1; i < maxNextHops; i++ {
		offerPath(distant, nthPrefix(i), nthHop(i), 1)
	}
	r.expectProblem(distant, "")
	late := netip.MustParsePrefix("192.0.2.0/24")
	offerPath(distant, late.String(), "172.17.0.1", 1)
	r.expectProblem(distant, "its routes through 172.17.0.1 are not used: it has more than 1024 next hops")
	if len(r.kernel.routes) != maxNextHops {
		t.Errorf("the kernel has %d routes", len(r.kernel.routes))
	}

	distant.ribIn.withdraw(netip.MustParsePrefix(nthPrefix(1)))
	r.expectProblem(distant, "")
	if len(r.kernel.routes[late].Hops) != 1 {
		t.Error("the next hop that had to wait is not taken up")
	}
}
