//go:build lab && full

package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

// A toggle switches something in one database between two values. No two
// toggles touch the same value, so they can be applied in any order.
type toggle struct {
	db *lab.Database
	// commands holds the ctl arguments that restore the catalogue, and those that change it.
	commands [2][]string
}

func (c *catalogue) toggles() (all []toggle) {
	set := func(db *lab.Database, table, row, column, was, becomes string) {
		all = append(all, toggle{db, [2][]string{{"set", table, row, column + "=" + was}, {"set", table, row, column + "=" + becomes}}})
	}
	port := func(name, column, was, becomes string) { set(c.NB, "Logical_Switch_Port", name, column, was, becomes) }
	key := func(name string) string { return `external_ids:"neutron:` + name + `"` }
	here, there := c.SBCtl("get", "Chassis", c.node.SystemID, "_uuid"), c.SBCtl("get", "Chassis", c.other.SystemID, "_uuid")
	bind := func(name, was, becomes string) { set(c.SB, "Port_Binding", name, "chassis", was, becomes) }

	mac := c.vm.HardwareAddr.String()
	port("vm", "addresses", `"`+mac+` 192.0.2.10 2001:db8:100::a"`, `"fa:16:3e:ff:00:01 192.0.2.10 192.0.2.90"`)
	port("remote", "options:requested-chassis", "node2", "node1")
	bind("remote", there, here)
	port("arriving", "options:requested-chassis", `"node2,node1"`, "node2")
	set(c.SB, "Port_Binding", "down", "up", "false", "true")
	port("vip-old", key("host_id"), "node1", "node2")
	bind("vip-old", here, there)
	port("provnet-storage", "options:network_name", "storage", "far")
	set(c.node.OVSDB, "Open_vSwitch", ".", "external_ids:ovn-bridge-mappings",
		`"public:br-ex,malformed,storage:br-provider"`, `"storage:br-provider,public:br-ex"`)

	bind("cr-lrp-there-gw", there, here)
	bind("cr-lrp-prefixed-gw", here, there)
	set(c.NB, "Logical_Router_Port", "lrp-here-gw", "networks", `["192.0.2.18/24","2001:db8:100::12/64"]`, `["192.0.2.91/24","2001:db8:100::91/64"]`)
	set(c.NB, "Logical_Router_Port", "lrp-here-routed", "networks", `"198.19.2.1/24"`, `"198.19.2.1/25"`)
	port("here-routed", key("cidrs"), `"198.19.2.1/24"`, `"198.19.2.1/25"`)
	set(c.NB, "NB_Global", ".", key("fip-distributed"), "True", "False")
	set(c.NB, "NAT", c.natOf("192.0.2.19"), "external_ip", "192.0.2.19", "192.0.2.92")
	port("outer-vip", key("cidrs"), `"192.0.2.26/24"`, `"192.0.2.93/24"`)
	set(c.NB, "Load_Balancer", "outer", key("vip"), "192.0.2.26", "192.0.2.93")
	for _, protocol := range []string{"tcp", "udp"} {
		set(c.NB, "Load_Balancer", "pf-floatingip-x-"+protocol, "vips", `{"192.0.2.41:2222"="198.19.1.10:22"}`, "{}")
	}

	// A burst of VMs, half of them with floating IPs.
	var add []string
	for i := range 20 {
		name, ip, fip := fmt.Sprint("burst", i), fmt.Sprint("198.19.1.", 100+i), fmt.Sprint("192.0.2.", 100+i)
		add = append(add, "--", "lsp-add", c.private.Switch, name, "--", "set", "Logical_Switch_Port", name,
			fmt.Sprintf(`addresses="fa:16:3e:ff:01:%02x %s"`, i, ip), "options:requested-chassis=node1", neutronKey("network_name", c.private.Switch))
		all = append(all, toggle{c.SB, [2][]string{
			{"set", "Port_Binding", name, "chassis=[]", "up=false"}, {"set", "Port_Binding", name, "chassis=" + here, "up=true"},
		}})
		if i%2 == 0 {
			all = append(all, toggle{c.NB, [2][]string{{"lr-nat-del", c.router.Name, "dnat_and_snat", fip}, {
				"--id=@" + name, "create", "NAT", "type=dnat_and_snat", "external_ip=" + fip, "logical_ip=" + ip, "logical_port=" + name,
				fmt.Sprintf(`external_mac="fa:16:3e:ff:02:%02x"`, i), neutronKey("fip_network_id", c.public.Name),
				"--", "add", "Logical_Router", c.router.Name, "nat", "@" + name,
			}}})
		}
	}
	c.NBCtl(add...)
	c.Sync()
	return all
}

// flip applies the toggles in a random order and in random transactions,
// without waiting for the agent.
func (c *catalogue) flip(rng *rand.Rand, toggles []toggle, to int) {
	c.t.Helper()
	toggles = slices.Clone(toggles)
	rng.Shuffle(len(toggles), func(i, j int) { toggles[i], toggles[j] = toggles[j], toggles[i] })
	for largest := []int{3, 10, 2 * len(toggles)}[rng.IntN(3)]; len(toggles) > 0; {
		size := min(1+rng.IntN(largest), len(toggles))
		var order []*lab.Database
		transactions := map[*lab.Database][]string{}
		for _, t := range toggles[:size] {
			if transactions[t.db] == nil {
				order = append(order, t.db)
			}
			transactions[t.db] = append(append(transactions[t.db], "--"), t.commands[to]...)
		}
		for _, db := range order {
			db.Ctl(transactions[db]...)
		}
		toggles = toggles[size:]
	}
	c.Sync()
}

// hostAndPeerState is hostState with the routes that the leaf holds.
func (s *site) hostAndPeerState() []string {
	all := hostState(s.node)
	for prefix, paths := range s.Leaf.Routes() {
		all = append(all, fmt.Sprintf("peer %v %v", prefix, paths))
	}
	slices.Sort(all)
	return all
}

// waitReadyButForUnmappedPorts allows for the toggle that moves a network to a physical network which the
// node does not map.
func (c *catalogue) waitReadyButForUnmappedPorts() {
	c.t.Helper()
	c.waitStatus("no problem but unmapped ports", func(st status.Status) bool {
		return !slices.ContainsFunc(st.Problems, func(p status.Problem) bool { return p.Cause != state.CauseUnmappedPhysnet })
	})
}

// coldState starts the agent on a bare node, and returns the state that it reaches.
func (c *catalogue) coldState(spec lab.AgentSpec) []string {
	c.t.Helper()
	if c.agent != nil {
		c.agent.Stop()
	}
	c.unwire()
	c.start(spec)
	c.waitReadyButForUnmappedPorts()
	c.waitStatus("the leaf to hold what is exposed and no more", func(st status.Status) bool {
		routes := c.Leaf.Routes()
		return len(routes) == len(st.Exposed) && !slices.ContainsFunc(st.Exposed, func(e status.Exposed) bool {
			return len(routes[e.Prefix]) != 1 || routes[e.Prefix][0].Stale
		})
	})
	return c.hostAndPeerState()
}

func TestAnyOrderOfUpdatesEndsAsAColdStart(t *testing.T) {
	t.Parallel()
	seed := rand.Uint64()
	t.Log("seed", seed)
	rng := rand.New(rand.NewPCG(seed, 0))
	c := newCatalogue(t, lab.CloudSpec{}, false)
	c.Leaf.AddAddress(c.node.LeafDevice, "192.0.2.254/24", "2001:db8:100::fe/64") // For the stretched driver's next hops.
	toggles := c.toggles()

	for _, driver := range []string{lab.DriverNB, lab.DriverSB, lab.DriverStretched} {
		// The timer runs, so that its passes fall among those that updates cause.
		spec := lab.AgentSpec{Driver: driver, Config: tenantHosts + "reconcile_interval = 1\n", NoWait: true}
		var cold [2][]string
		for _, to := range []int{1, 0} {
			c.flip(rng, toggles, to)
			cold[to] = c.coldState(spec)
		}
		if len(minus(cold[0], cold[1])) == 0 || len(minus(cold[1], cold[0])) == 0 {
			t.Fatalf("%s: the updates do not both add and remove:\n%s", driver, strings.Join(cold[0], "\n"))
		}
		for round := 1; round <= 6; round++ {
			c.flip(rng, toggles, round%2)
			c.Eventually(fmt.Sprintf("%s, round %d: the state of a cold start", driver, round), func() error {
				if diff := cmp.Diff(cold[round%2], c.hostAndPeerState()); diff != "" {
					return fmt.Errorf("-cold +updated:\n%s", diff)
				}
				return nil
			})
		}

		// The counters appear only when the pass that made the last write ends.
		nextPass := func(after status.Status) status.Status {
			return c.waitStatus("another pass", func(st status.Status) bool { return st.Passes > after.Passes })
		}
		settled := nextPass(nextPass(status.Status{}))
		if again := nextPass(settled); again.Writes != settled.Writes {
			t.Errorf("%s: a second pass made %d writes", driver, again.Writes-settled.Writes)
		}
		c.agent.Restart()
		c.waitReadyButForUnmappedPorts()
		if st := nextPass(status.Status{}); st.Writes != 0 {
			t.Errorf("%s: a restart made %d writes", driver, st.Writes)
		}
	}
}
