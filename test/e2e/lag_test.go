//go:build lab

package e2e

import (
	"fmt"
	"net/netip"
	"sync"
	"testing"
	"time"

	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

// With these, a change takes longer to follow than the next one takes to come.
const (
	lagDelay    = 200 * time.Millisecond
	lagInterval = 300 * time.Millisecond
)

// laggingSite is a site whose agent reads both databases over a slow link, while tenants keep changing them.
type laggingSite struct {
	*site
	slowNB, slowSB *lab.SlowDatabase
	tenant         *lab.Network
	router         *lab.Router
	// added counts the routers and floating IPs that addRouter and addFloatingIP have made.
	added int
}

func newLaggingSite(t *testing.T, driver string) *laggingSite {
	s := &laggingSite{site: newSite(t, lab.CloudSpec{})}
	s.slowNB, s.slowSB = s.NB.Slow(0), s.SB.Slow(0)
	s.tenant = s.TenantNetwork(lab.NetworkSpec{Name: "tenant", Subnets: []string{"198.19.0.0/24"}})
	s.router = s.Router(lab.RouterSpec{Name: "edge", External: s.public, Gateways: s.Nodes}, s.tenant)
	s.start(lab.AgentSpec{
		Driver: driver,
		Config: fmt.Sprintf("ovn_nb_connection = %s\novn_sb_connection = %s\n", s.slowNB.Remote(), s.slowSB.Remote()),
	})
	s.waitRoutes(s.router.Gateway.IPv4, s.vm.IPv4, s.vm.IPv6)
	s.setDelay(lagDelay)
	return s
}

func (s *laggingSite) setDelay(delay time.Duration) {
	s.slowNB.SetDelay(delay)
	s.slowSB.SetDelay(delay)
}

// nextAddress returns an unused address and MAC for the provider network, and a name.
func (s *laggingSite) nextAddress() (ip netip.Addr, mac, name string) {
	s.added++
	if s.added > 200 {
		s.t.Fatalf("the test has not ended after %d changes", s.added)
	}
	return netip.AddrFrom4([4]byte{192, 0, 2, byte(40 + s.added)}), fmt.Sprintf("fa:16:3e:aa:00:%02x", s.added), fmt.Sprint("added", s.added)
}

// addRouter adds a router with a gateway on the node, in one transaction, and returns the gateway's address.
func (s *laggingSite) addRouter() netip.Addr {
	ip, mac, name := s.nextAddress()
	network := `external_ids:"neutron:network_name"=` + s.public.Switch
	s.NBCtl("lr-add", "neutron-"+name,
		"--", "lrp-add", "neutron-"+name, "lrp-"+name, mac, ip.String()+"/24",
		"--", "set", "Logical_Router_Port", "lrp-"+name, network, `external_ids:"neutron:is_ext_gw"=True`,
		"--", "lrp-set-gateway-chassis", "lrp-"+name, s.node.SystemID,
		"--", "lsp-add", s.public.Switch, name,
		"--", "set", "Logical_Switch_Port", name, "type=router", "addresses=router", "options:router-port=lrp-"+name, network,
		`external_ids:"neutron:device_owner"="network:router_gateway"`, fmt.Sprintf(`external_ids:"neutron:cidrs"="%v/24"`, ip))
	return ip
}

// addFloatingIP adds a centralised floating IP for a new port of another host, and returns its address.
func (s *laggingSite) addFloatingIP() netip.Addr {
	ip, mac, name := s.nextAddress()
	fixed := netip.AddrFrom4([4]byte{198, 19, 0, ip.As4()[3]})
	s.NBCtl("lsp-add", s.tenant.Switch, name,
		"--", "lsp-set-addresses", name, mac+" "+fixed.String(),
		"--", "set", "Logical_Switch_Port", name, `external_ids:"neutron:host_id"=elsewhere`,
		`external_ids:"neutron:network_name"=`+s.tenant.Switch, `external_ids:"neutron:port_fip"=`+ip.String(),
		"--", "--id=@nat", "create", "NAT", "type=dnat_and_snat", "external_ip="+ip.String(), "logical_ip="+fixed.String(),
		"logical_port="+name, `external_ids:"neutron:fip_network_id"=`+s.public.Name,
		"--", "add", "Logical_Router", s.router.Name, "nat", "@nat")
	return ip
}

// steadyChanges adds one address after another in the background, and notes when the leaf learns each.
type steadyChanges struct {
	site *laggingSite
	stop func()

	mu      sync.Mutex
	addedAt map[netip.Addr]time.Time
	// delays holds how long each address that the leaf has learned took to get there.
	delays map[netip.Addr]time.Duration
}

// keepAdding calls add at every lagInterval, until stop is called.
func (s *laggingSite) keepAdding(add func() netip.Addr) *steadyChanges {
	c := &steadyChanges{site: s, addedAt: map[netip.Addr]time.Time{}, delays: map[netip.Addr]time.Duration{}}
	done := make(chan struct{})
	var wg sync.WaitGroup
	repeat := func(interval time.Duration, action func()) {
		ticks := time.Tick(interval)
		for {
			select {
			case <-done:
				return
			case <-ticks:
				action()
			}
		}
	}
	wg.Go(func() {
		repeat(lagInterval, func() {
			ip := add()
			c.mu.Lock()
			defer c.mu.Unlock()
			c.addedAt[ip] = time.Now()
		})
	})
	wg.Go(func() { repeat(100*time.Millisecond, c.noteArrivals) })
	c.stop = sync.OnceFunc(func() {
		close(done)
		wg.Wait()
	})
	s.t.Cleanup(c.stop)
	return c
}

func (c *steadyChanges) noteArrivals() {
	routes := c.site.Leaf.Routes()
	c.mu.Lock()
	defer c.mu.Unlock()
	for ip, addedAt := range c.addedAt {
		if c.delays[ip] == 0 && len(routes[netip.PrefixFrom(ip, 32)]) > 0 {
			c.delays[ip] = time.Since(addedAt)
		}
	}
}

// waitArrivals waits until the leaf has learned some more of the addresses, while further ones keep coming.
func (c *steadyChanges) waitArrivals(count int) {
	c.site.t.Helper()
	arrived := func() int {
		c.mu.Lock()
		defer c.mu.Unlock()
		return len(c.delays)
	}
	count += arrived()
	c.site.Eventually(fmt.Sprint(count, " addresses at the leaf"), func() error {
		if got := arrived(); got < count {
			return fmt.Errorf("%d have come", got)
		}
		return nil
	})
}

// finish stops the changes, and waits for all of them.
func (c *steadyChanges) finish() {
	c.site.t.Helper()
	c.stop()
	c.site.Until("all addresses at the leaf", func() bool {
		c.noteArrivals()
		return len(c.delays) == len(c.addedAt)
	})
}

// Nothing here waits for the changes to end.
func TestChangesComeThroughWhileOthersKeepComing(t *testing.T) {
	t.Parallel()
	s := newLaggingSite(t, lab.DriverNB)
	s.setDelay(2 * lagInterval) // Then every answer brings a router whose ports are missing.
	watcher := s.Leaf.Watch()
	changes := s.keepAdding(s.addRouter)
	changes.waitArrivals(3)
	watcher.ExpectNone()

	s.vm.Unplug()
	s.waitWithdrawn(s.vm.Addrs()...)
	s.waitStatus("a lag that leaves the node ready", func(st status.Status) bool {
		return st.Ready && !st.Databases[1].BehindSince.IsZero()
	})
	changes.finish()
}
