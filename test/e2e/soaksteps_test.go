//go:build lab && full

package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"

	loader "ovn-bgp-agent/loader/fastpath"
	"ovn-bgp-agent/test/lab"
)

// soakWorkload is what the tenants of the soak have.
type soakWorkload struct {
	public *lab.Network
	// anchors are VMs that nothing touches, on nodes whose BGP sessions last.
	anchors []*lab.VM
	vms     []*soakVM
	// probes has a VM for each node, which only the steps with a bound touch.
	probes []*soakVM
	// routersAdded numbers the routers of those steps, and undo removes what they have added.
	routersAdded int
	undo         []func()
}

type soakVM struct {
	*lab.VM
	down bool
	// The rest is for a VM on a tenant network.
	router   *lab.Router
	fip      *lab.FloatingIP
	balancer *lab.LoadBalancer
}

func (s *soak) populate() {
	// Each floating IP takes a new address, so there are many.
	s.public = s.ProviderNetwork(lab.NetworkSpec{Name: "public", Subnets: []string{"198.19.0.0/16", "2001:db8:100::/64"}})
	for _, n := range s.Nodes {
		if n.FRR == nil {
			s.anchors = append(s.anchors, s.public.VM("anchor-"+n.Name, n))
		}
		s.vms = append(s.vms, &soakVM{VM: s.public.VM("vm-"+n.Name, n)})
		s.probes = append(s.probes, &soakVM{VM: s.public.VM("probe-"+n.Name, n)})
	}
	for i := range 2 {
		name := fmt.Sprint("tenant", i)
		tenant := s.TenantNetwork(lab.NetworkSpec{Name: name, Subnets: []string{
			fmt.Sprintf("198.51.100.%d/25", 128*i), fmt.Sprintf("2001:db8:20%d::/64", i),
		}})
		router := s.Router(lab.RouterSpec{Name: "r-" + name, External: s.public, Gateways: s.Nodes[i:], NoSNAT: i == 0}, tenant)
		for _, n := range s.Nodes[i : i+2] {
			s.vms = append(s.vms, &soakVM{VM: tenant.VM(name+"-"+n.Name, n), router: router})
		}
	}
}

func pickAtRandom[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

// step does one thing of one of the kinds, and does not wait for the agents.
func (s *soak) step(kinds ...func() string) {
	s.history = append(s.history, pickAtRandom(s.random, kinds...)())
}

func (s *soak) churn() string {
	vm, node := pickAtRandom(s.random, s.vms...), pickAtRandom(s.random, s.Nodes...)
	switch choice := s.random.IntN(5); {
	case vm.down:
		vm.Plug()
		vm.down = false
		return "start " + vm.Name
	case choice == 0 && vm.router != nil:
		vm.router.SetGateways(node)
		return "move " + vm.router.Name + " to " + node.Name
	case choice == 1 && vm.fip != nil:
		vm.fip.Delete()
		vm.fip = nil
		return "take the floating IP from " + vm.Name
	case choice == 1 && vm.router != nil:
		vm.fip = vm.router.FloatingIP(vm.VM)
		return "give a floating IP to " + vm.Name
	case choice == 2 && vm.balancer != nil:
		vm.balancer.Delete()
		vm.balancer = nil
		return "delete the load balancer of " + vm.Name
	case choice == 2 && vm.router != nil:
		vm.balancer = vm.router.LoadBalancer("lb-"+vm.Name, s.public, vm.VM)
		return "add a load balancer for " + vm.Name
	case choice < 4 && node != vm.Node:
		vm.Migrate(node)
		return "migrate " + vm.Name + " to " + node.Name
	}
	vm.Unplug()
	vm.down = true
	return "stop " + vm.Name
}

func (s *soak) drift() string {
	node := pickAtRandom(s.random, s.Nodes...)
	script := pickAtRandom(s.random,
		"ip rule flush table br-ex",
		"ip -6 rule flush table br-ex",
		"ip route flush table br-ex",
		"ip -6 route flush table br-ex",
		"ip neighbour flush dev br-ex nud permanent",
		"ip address flush dev br-ex scope global",
		"ip address flush dev bgp-nic scope global",
		"ip route replace 192.0.2.99 dev br-ex table br-ex",
		"ip link set br-ex down",
		"sysctl -w net.ipv4.conf.br-ex.proxy_arp=0",
		"ovs-ofctl del-flows br-ex cookie=999/-1,ipv6",
		fmt.Sprintf("tc filter del dev %s ingress prio %d", lab.Uplink, loader.Priority),
		fmt.Sprintf("ovs-vsctl set Bridge br-ex other-config:hwaddr=02:00:00:00:00:%02x", s.random.IntN(256)),
		fmt.Sprint("ovs-vsctl set Interface patch-provnet-public-to-br-int ofport_request=", 100+s.random.IntN(100)),
	)
	// It fails if earlier damage has taken its object, or the node has none.
	_, _ = node.Try("sh", "-c", script)
	return node.Name + ": " + script
}

// outage costs packets, as drift does, whatever the agent does.
func (s *soak) outage() string {
	i := s.random.IntN(len(s.Nodes))
	node := s.Nodes[i]
	switch s.random.IntN(3) {
	case 0:
		// The userspace datapath stalls while ovs-vswitchd reconnects.
		node.OVSDB.Servers[0].Restart()
		return "restart the database of " + node.Name
	case 1:
		node.VSwitchd.Restart()
		node.Sh("ovs-vsctl init" + operatorFlows)
		return "restart the switch of " + node.Name
	}
	s.agents[i].Pause()
	defer s.agents[i].Resume()
	return fmt.Sprintf("freeze the agent of %s during (%s; %s)", node.Name, s.churn(), s.drift())
}

func (s *soak) fault() string {
	i := s.random.IntN(len(s.Nodes))
	node, db := s.Nodes[i], pickAtRandom(s.random, s.NB, s.SB)
	// Without a leader, the soak's own changes would fail.
	leader := db.Leader()
	followers := slices.DeleteFunc(slices.Clone(db.Servers), func(s *lab.DatabaseServer) bool { return s == leader })
	server := pickAtRandom(s.random, followers...)
	switch s.random.IntN(8) {
	case 0:
		server.Kill()
		server.Start()
		return "kill a member of " + db.Name
	case 1:
		node.Run("ovs-appctl", "-t", server.Control, pickAtRandom(s.random, "ovsdb-server/compact", "ovsdb-server/reconnect"))
		return "compact or reconnect " + db.Name
	case 2:
		node = s.Nodes[slices.IndexFunc(s.Nodes, func(n *lab.Node) bool { return n.FRR != nil })]
		node.FRR.BGPd.Kill()
		// When a client goes, zebra drops the routes that it has queued, a new
		// address's among them. The agent can find and mend that only in a real VRF.
		if node.Run("ip", "link", "show", "type", "vrf") == "" {
			node.FRR.Stop()
		}
		node.FRR.Start()
		return "kill the bgpd of " + node.Name
	case 3:
		s.agents[i].Signal(syscall.SIGHUP)
		return "reload the agent of " + node.Name
	case 4:
		s.agents[i].Pause()
		defer s.agents[i].Resume()
		return fmt.Sprintf("freeze the agent of %s during (%s)", node.Name, s.churn())
	case 5:
		db.Convert()
		return "convert " + db.Name
	case 6:
		db.InstallSnapshot(server, nil)
		return "install a snapshot of " + db.Name
	}
	mortal := s.agents[len(s.agents)-1]
	mortal.Kill()
	defer mortal.Start()
	return fmt.Sprintf("kill %v during (%s)", mortal, s.churn())
}
