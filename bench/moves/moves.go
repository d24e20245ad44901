package moves

import (
	"net/netip"
	"slices"
	"time"

	"ovn-bgp-agent/test/lab"
	"ovn-bgp-agent/test/lab/neutron"
)

// A move is one kind of event that changes where an address is. prepare is called once.
// Each call of round then makes the move, and returns the number of packets lost.
type move struct {
	name, title string
	prepare     func(*site) (round func() int)
}

var moves = []move{
	{"migration", "Live migration, provider address", func(s *site) func() int {
		vm := s.public.Server("migrant", s.Nodes[0])
		return s.migration(vm, vm.Addrs[0])
	}},
	{"migration-fip", "Live migration, floating IP", func(s *site) func() int {
		vm := s.private.Server("floating-migrant", s.Nodes[0])
		return s.migration(vm, s.public.FloatingIP(vm.Port).Addr)
	}},
	{"gateway", "Planned gateway move", (*site).plannedGatewayMove},
	{"keepalived", "keepalived failover", (*site).keepalivedFailover},
	{"gateway-death", "A gateway node's death", (*site).gatewayDeath},
}

func (s *site) migration(vm *neutron.Server, addr netip.Addr) func() int {
	return func() int {
		return s.lostIn(addr, func() {
			to := s.other(vm.Node)
			vm.BeginMigration(to)
			time.Sleep(copyTime)
			vm.FinishMigration(to)
		})
	}
}

// copyTime stands in for the time that a migration takes to copy a small VM's memory.
const copyTime = time.Second

func (s *site) keepalivedFailover() func() int {
	servers := []*neutron.Server{s.public.Server("first", s.Nodes[0]), s.public.Server("second", s.Nodes[1])}
	vip := s.public.VirtualIP("vip", servers)
	vip.MoveTo(servers[0])
	return func() int {
		slices.Reverse(servers)
		return s.lostIn(vip.Addrs[0], func() { vip.MoveTo(servers[0]) })
	}
}

func (s *site) plannedGatewayMove() func() int {
	addr := s.private.Server("planned", s.bystander).Addrs[0]
	return func() int {
		active := s.router.WaitCandidates(2)
		defer s.OfferGateways(active)
		return s.lostIn(addr, func() {
			active.VSCtl("remove", "Open_vSwitch", ".", "external_ids", "ovn-cms-options")
			s.router.WaitCandidates(1)
		})
	}
}

// gatewayDeath imitates a loss of power on the node that hosts the gateway: its programs
// are frozen, and its link loses its carrier.
func (s *site) gatewayDeath() func() int {
	addr := s.private.Server("orphan", s.bystander).Addrs[0]
	victim := s.router.WaitCandidates(2)
	programs := []*lab.Process{victim.VSwitchd, victim.Controller}
	if agent := s.agents[victim]; agent != nil {
		programs = append(programs, agent)
	}
	return func() int {
		lost := s.lostIn(addr, func() {
			s.Leaf.Run("ip", "link", "set", s.leafPorts[victim], "down")
			for _, p := range programs {
				p.Pause()
			}
		})
		s.Leaf.SetUp(s.leafPorts[victim])
		for _, p := range programs {
			p.Resume()
		}
		s.lab.Until("the gateway to return", func() bool { return s.router.WaitCandidates(2) == victim })
		return lost
	}
}
