//go:build lab

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

// This file holds a node to its word. Whatever is broken, it either carries packets and
// takes on a new VM, or says that it is not ready. breakagelist_test.go has the breakages.

// A breakage is one way to break a running node.
type breakage struct {
	name string
	// damage breaks the node, and repair is what an operator does afterwards. If
	// repair is nil, the node must work again by itself.
	damage, repair func(*brokenSite)
	// harmless says that the node must go on working, although there is something to repair.
	harmless bool
	// refusal says that a tenant could do the same by its choice of addresses. So the node
	// must stay ready, list the VM's address as refused, and serve the other VMs.
	refusal bool
	// slow is set if a timeout has to pass before the agent can tell.
	slow bool
	// applies is nil if the breakage suits every site.
	applies func(*brokenSite) bool
}

// brokenSite is a site with a VM on the provider network, and one behind a floating IP.
type brokenSite struct {
	*site
	driver string
	// learnsDefaults is set if the default routes come from BGP, and not from the operator.
	learnsDefaults bool
	floating       *lab.VM
	fip            *lab.FloatingIP
	// tagged holds a VM on a VLAN, where the kernel has those.
	tagged []*lab.VM
	// nb and sb are the agent's own ways to the databases.
	nb, sb *lab.SlowDatabase
	// steadyFor is how long a verdict must last to count as settled.
	steadyFor time.Duration
	newcomers int
	python    *lab.Process
}

func newBrokenSite(t *testing.T, driver string, frr bool) *brokenSite {
	s := &brokenSite{driver: driver, learnsDefaults: driver == lab.DriverNB && !frr, steadyFor: time.Second}
	s.site = newSite(t, lab.CloudSpec{Nodes: []lab.NodeSpec{{FRR: frr, LearnDefaults: s.learnsDefaults}}})
	s.node.ForwardDespiteStandIns()
	// BGP's hold timer is how a node learns that its packets no longer reach the leaf.
	s.Leaf.FRR.Vtysh("configure", "router bgp", fmt.Sprintf("neighbor nodes timers 3 %.0f", lab.Scale(9*time.Second).Seconds()))
	private := s.TenantNetwork(lab.NetworkSpec{Name: "private", Subnets: []string{"198.19.0.0/24"}})
	router := s.Router(lab.RouterSpec{Name: "router", External: s.public, Gateways: []*lab.Node{s.node}}, private)
	s.floating = private.VM("floating", s.node)
	s.fip = router.FloatingIP(s.floating)

	if lab.InGuest() {
		vlan := s.ProviderNetwork(lab.NetworkSpec{Name: "tagged", VLAN: 100, Subnets: []string{"198.51.100.0/24", "2001:db8:200::/64"}})
		s.tagged = []*lab.VM{vlan.VM("tagged", s.node)}
	}

	s.nb, s.sb = s.NB.Slow(0), s.SB.Slow(0)
	const config = "reconcile_interval = 999999\n[ovn]\novn_nb_connection = %s\novn_sb_connection = %s\n"
	s.agent = s.node.StartAgent(lab.AgentSpec{Driver: driver, Config: fmt.Sprintf(config, s.nb.Remote(), s.sb.Remote())})
	s.Eventually("packets at the start", func() error { return s.carriesPackets(s.vm) })
	return s
}

// carriesPackets pings the VMs from outside, and the outside from them, with no neighbour known beforehand.
func (s *brokenSite) carriesPackets(vms ...*lab.VM) error {
	type path struct {
		from *lab.Host
		to   netip.Addr
	}
	client4, client6 := netip.MustParseAddr(lab.ClientIPv4), netip.MustParseAddr(lab.ClientIPv6)
	paths := []path{{s.Client, s.fip.Addr}, {s.floating.Host, client4}}
	hosts := []*lab.Host{s.node.Host, s.Leaf.Host}
	for _, vm := range slices.Concat(vms, s.tagged) {
		paths = append(paths, path{s.Client, vm.IPv4}, path{s.Client, vm.IPv6}, path{vm.Host, client4}, path{vm.Host, client6})
		hosts = append(hosts, vm.Host)
	}
	for _, host := range hosts {
		host.Run("ip", "neighbour", "flush", "all")
	}

	lost := make([]error, len(paths))
	var pings []func()
	for i, p := range paths {
		pings = append(pings, func() {
			wait := fmt.Sprint("-w", lab.Scale(time.Second).Seconds())
			if _, err := p.from.Try("ping", "-nq", "-c1", "-i0.2", wait, p.to.String()); err != nil {
				lost[i] = fmt.Errorf("%s cannot reach %v", p.from.Name, p.to)
			}
		})
	}
	lab.Parallel(pings...)
	return errors.Join(lost...)
}

// whyNotReady returns "" for a node that is ready. An agent that does not answer is not.
func (s *brokenSite) whyNotReady() string {
	var st status.Status
	// Like a health probe, this gives up on a frozen agent long before the command itself would.
	out, _ := s.node.Try("timeout", fmt.Sprint(lab.Scale(10*time.Second).Seconds()), "ovn-bgp-agent", "status", "--json")
	if err := json.Unmarshal([]byte(out), &st); err != nil {
		return "the agent does not answer"
	}
	if st.Ready {
		return ""
	}
	return "not ready: " + strings.Join(st.NotReady, "; ")
}

// works is the verdict on a node that is ready and carries packets.
const works = "it works"

// settle waits until the node works or, if mayFail is set, is not ready, and has stayed so for a while.
func (s *brokenSite) settle(mayFail bool, patience time.Duration, vms ...*lab.VM) (verdict string, err error) {
	var since time.Time
	for deadline := time.Now().Add(lab.Scale(patience)); time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
		previous := verdict
		verdict, err = s.whyNotReady(), nil
		switch {
		case verdict == "":
			verdict = works
			if lost := s.carriesPackets(vms...); lost != nil {
				err = fmt.Errorf("it is ready, but %s", strings.ReplaceAll(lost.Error(), "\n", ", "))
			}
		case !mayFail:
			err = errors.New("it is " + verdict)
		}
		if err != nil {
			since = time.Time{}
			continue
		}
		if since.IsZero() || (verdict == works) != (previous == works) {
			since = time.Now()
		}
		if time.Since(since) >= s.steadyFor {
			return verdict, nil
		}
	}
	if err == nil {
		err = errors.New("it does not settle")
	}
	return verdict, err
}

// suffer breaks the node, starts a VM on it, and judges it before and after the repair.
func (s *brokenSite) suffer(b breakage) {
	began := time.Now()
	b.damage(s)
	s.newcomers++
	newcomer, plugErr := s.public.StartVM(fmt.Sprint("newcomer", s.newcomers), s.node)
	useGateways(newcomer, gateway4, gateway6)

	patience := 20 * time.Second
	if b.slow {
		patience = 2 * time.Minute
	}
	vms := []*lab.VM{newcomer, s.vm}
	if b.refusal {
		s.waitStatus("a refusal", func(st status.Status) bool {
			return len(st.Refused) == 1 && slices.Contains(s.vm.Addrs(), st.Refused[0].Prefix.Addr())
		})
		vms = vms[:1]
	}
	verdict, err := s.settle(b.repair != nil && !b.harmless && !b.refusal, patience, vms...)
	if err != nil {
		s.t.Errorf("%s: %v", b.name, err)
	} else {
		s.t.Logf("%s: after %.0f s, %.200s", b.name, time.Since(began).Seconds(), verdict)
	}

	if b.repair != nil {
		b.repair(s)
		if plugErr != nil {
			s.node.VSCtl("--if-exists", "del-port", newcomer.Tap)
			newcomer.Plug()
		}
		_, err = s.settle(false, patience+30*time.Second, newcomer, s.vm)
	}
	if err != nil {
		s.t.Fatalf("%s: in the end, %v", b.name, err)
	}
	newcomer.Delete()
	s.node.Run("ip", "link", "del", newcomer.Tap)
	s.waitWithdrawn(newcomer.Addrs()...)
}

// suitable returns those of some breakages that suit the site, in a random order.
func (s *brokenSite) suitable(all []breakage, random *rand.Rand) []breakage {
	list := slices.DeleteFunc(all, func(b breakage) bool { return b.applies != nil && !b.applies(s) })
	random.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
	return list
}

// TestSomeBreakages has a fixed seed, so that it is the same on every run. TestEveryBreakage takes any.
func TestSomeBreakages(t *testing.T) {
	t.Parallel()
	for seed, driver := range []string{lab.DriverNB, lab.DriverSB} {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			s := newBrokenSite(t, driver, false)
			s.steadyFor = 300 * time.Millisecond
			quick := slices.DeleteFunc(breakages(), func(b breakage) bool { return b.slow })
			for _, b := range s.suitable(quick, rand.New(rand.NewPCG(uint64(seed), 0)))[:4] {
				s.suffer(b)
			}
		})
	}
}
