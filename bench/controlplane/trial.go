package controlplane

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"go4.org/netipx"

	"ovn-bgp-agent/bench/stats"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

const (
	// repeatBudget ends the repeats of a measurement early, for a slow agent.
	repeatBudget = 20 * time.Second
	failovers    = 5
	// portPause lets one sample's aftermath, FRR's above all, end before the next.
	portPause = 10 * time.Millisecond

	churnRate = 100
	// bystanderChanges is how often a thing comes or goes that does not concern the node.
	bystanderChanges = 40
)

// site is a database with a cloud in it. Every trial leaves it as it found it.
type site struct {
	lab    *lab.Lab
	schema schema
	cloud  *cloud
	db     *lab.Database
}

// trial is one agent on a fresh node.
type trial struct {
	*site
	t       lab.T
	opts    options
	run     *Run
	writer  *client
	node    *lab.Node
	watcher *watcher
	usage   *usage
	// agent is nil for the original.
	agent *lab.Agent
}

// scope is a lab.T whose cleanups run when its part of the program ends.
type scope struct {
	lab.T
	cleanups []func()
}

func (s *scope) Cleanup(fn func()) { s.cleanups = append(s.cleanups, fn) }

func within(t lab.T, fn func(lab.T)) {
	s := &scope{T: t}
	defer func() {
		for _, cleanup := range slices.Backward(s.cleanups) {
			cleanup()
		}
	}()
	fn(s)
}

func (s *site) newNode(l *lab.Lab, spec lab.NodeSpec, remote string) *lab.Node {
	node := l.Cloud(lab.CloudSpec{Daemons: lab.NoDaemons, Nodes: []lab.NodeSpec{spec}}).Nodes[0]
	// Each agent reads only the remote of its own driver.
	node.VSCtl("set", "Open_vSwitch", ".",
		fmt.Sprintf("external_ids:ovn-remote=%q", remote), fmt.Sprintf("external_ids:ovn-nb-remote=%q", remote))
	node.AddPatchPorts("br-ex", s.cloud.provider.localnet())
	return node
}

func (s *site) newTrial(t lab.T, opts options, run *Run, remote string) *trial {
	node := s.newNode(lab.New(t), lab.NodeSpec{FRR: true}, remote)
	tr := &trial{site: s, t: t, opts: opts, run: run, writer: dial(t, s.db), node: node}
	tr.watcher, tr.usage = watch(t, node), account(t, node)
	return tr
}

// timed fails the benchmark if our own agent is cut off.
func (tr *trial) timed(ips []netip.Addr, announced bool, cause func() time.Time) Figure {
	if tr.run.Agent == original {
		return tr.watcher.measure(ips, announced, tr.opts.cutoff, cause)
	}
	const patience = 2 * time.Minute
	f := tr.watcher.measure(ips, announced, patience, cause)
	if f.AtLeast {
		tr.t.Fatalf("the agent did not finish")
	}
	return f
}

func (tr *trial) settle() { tr.usage.settle(tr.opts.cutoff) }

func (tr *trial) commit(ops ...operation) func() time.Time {
	return func() time.Time { return tr.writer.transact(ops...) }
}

func (tr *trial) agentSpec() lab.AgentSpec {
	spec := lab.AgentSpec{
		Driver: tr.schema.driver(), NoWait: true,
		Config: fmt.Sprintf("%sexpose_tenant_networks = %v\n", lab.NoTimers, tr.run.Case.tenants()),
	}
	if tr.run.Agent == released {
		spec.Release = tr.opts.release
	}
	if tr.opts.helper && tr.run.Agent == ours {
		tr.node.AdmitNobody(tr.db)
		tr.node.AllowHelper()
		spec.Under = lab.AsNobody()
	}
	return spec
}

func (tr *trial) coldStart() Figure {
	spec := tr.agentSpec()
	return tr.timed(tr.cloud.exposed(tr.run.Case.tenants()), true, func() time.Time {
		start := time.Now()
		if tr.run.Agent == original {
			tr.node.StartOriginal(spec)
		} else {
			tr.agent = tr.node.StartAgent(spec)
		}
		return start
	})
}

// repeat measures an action and undoes it, up to n times. It reports whether the
// agent has kept up.
func (tr *trial) repeat(n int, ips []netip.Addr, do, undo operation, pause func()) (samples []Figure, keptUp bool) {
	tr.settle()
	for end := time.Now().Add(repeatBudget); len(samples) < n && time.Now().Before(end); pause() {
		f := tr.timed(ips, true, tr.commit(do))
		samples = append(samples, f)
		// An agent that used the whole budget at once would take as long to undo it.
		if f.AtLeast || f.Value > repeatBudget.Seconds() {
			tr.writer.transact(undo)
			return samples, false
		}
		pause()
		if tr.timed(ips, false, tr.commit(undo)).AtLeast {
			return samples, false
		}
	}
	return samples, true
}

func quantile(samples []Figure, q float64) *Figure {
	var f Figure
	var values []float64
	for _, s := range samples {
		values, f.AtLeast = append(values, s.Value), f.AtLeast || s.AtLeast
	}
	f.Value = stats.Quantile(values, q)
	return &f
}

func (tr *trial) samplePort() (samples []Figure, keptUp bool) {
	vm, pause := tr.cloud.spare, func() { time.Sleep(portPause) }
	if tr.run.Agent == original {
		pause = tr.settle // It overlooks a change to a port on which it is still at work.
	}
	return tr.repeat(tr.opts.samples, []netip.Addr{vm.ip}, tr.schema.bind(vm, thisNode), tr.schema.bind(vm, 0), pause)
}

func (tr *trial) onePort() (keptUp bool) {
	samples, keptUp := tr.samplePort()
	tr.run.PortSamples, tr.run.PortMedian, tr.run.PortP99 = len(samples), quantile(samples, 0.5), quantile(samples, 0.99)
	return keptUp
}

// lightNode leaves the node as much to do as in a cloud of a tenth of the size.
// That tells the cost of a larger cloud from that of a fuller node.
func (tr *trial) lightNode() {
	light := tr.run.Size.tenth()
	var ips []netip.Addr
	var away, back []operation
	for _, vm := range tr.cloud.provider.vms[light.Local:tr.run.Size.Local] {
		ips = append(ips, vm.ip)
		away, back = append(away, tr.schema.bind(vm, otherHost(0))), append(back, tr.schema.bind(vm, thisNode))
	}
	for _, r := range tr.cloud.localRouters()[light.Local/portsPerGateway:] {
		ips = append(ips, r.exposed(tr.run.Case.tenants())...)
		away, back = append(away, tr.schema.moveGateway(r, otherHost(0))), append(back, tr.schema.moveGateway(r, thisNode))
	}
	tr.timed(ips, false, tr.commit(away...))
	samples, _ := tr.samplePort()
	tr.run.LightPortMedian = quantile(samples, 0.5)
	tr.timed(ips, true, tr.commit(back...))
}

// failover first has the gateway rescheduled to the node, which finds it unprepared,
// and then makes the node one of its candidates.
func (tr *trial) failover() (keptUp bool) {
	r := tr.cloud.failover
	move := func(times int) (*Figure, bool) {
		samples, keptUp := tr.repeat(times, r.exposed(tr.run.Case.tenants()),
			tr.schema.moveGateway(r, thisNode), tr.schema.moveGateway(r, r.gateway.host), tr.settle)
		return quantile(samples, 0.5), keptUp
	}
	if tr.run.Agent != original {
		tr.run.Reschedule, _ = move(1)
	}
	tr.writer.transact(tr.schema.standBy(r, true)...)
	tr.run.Failover, keptUp = move(failovers)
	tr.writer.transact(tr.schema.standBy(r, false)...)
	return keptUp
}

// updateElsewhere unplugs VMs of other nodes and plugs them in again, one transaction each.
func (tr *trial) updateElsewhere() (updates int) {
	vms, start := tr.cloud.elsewhere(), time.Now()
	updates = 2 * max(1, int(tr.opts.churn.Seconds()*churnRate/2))
	for i := range updates {
		vm := vms[i/2%len(vms)]
		tr.writer.transact(tr.schema.bind(vm, vm.host*host(i%2)))
		time.Sleep(time.Until(start.Add(time.Duration(i+1) * time.Second / churnRate)))
	}
	tr.settle() // An agent that lags is charged for the rest as well.
	return updates
}

func (tr *trial) churn() (keptUp bool) {
	tr.settle()
	passes, writes, cpu := tr.passes(), tr.watcher.kernelWrites(), tr.usage.cpu()
	updates := tr.updateElsewhere()
	tr.run.ChurnCPU = &Figure{Value: 100 * (tr.usage.cpu() - cpu).Seconds() * churnRate / float64(updates)}
	tr.run.ChurnWrites = &Figure{Value: float64(tr.watcher.kernelWrites() - writes)}
	if tr.agent != nil {
		tr.run.ChurnPasses = &Figure{Value: float64(tr.passes() - passes)}
		tr.bystanders()
	}
	return true
}

// bystanders changes what is near the node's work, and still none of it: a tap
// with no port, and the floating IP that a router of this node distributes to another.
func (tr *trial) bystanders() {
	passesFor := func(change func(add bool)) *Figure {
		before := tr.passes()
		for i := range bystanderChanges {
			change(i%2 == 0)
			time.Sleep(time.Second / churnRate)
		}
		tr.settle()
		return &Figure{Value: float64(tr.passes() - before)}
	}
	tr.run.TapPasses = passesFor(func(add bool) {
		if add {
			tr.node.Sh("ip link add tap0 up type veth peer name guest0")
			tr.node.AddTap("br-int", "tap0")
		} else {
			tr.node.Sh("ovs-vsctl del-port tap0; ip link del tap0")
		}
	})
	if routers := tr.cloud.localRouters(); len(routers) > 0 {
		vm := *routers[0].networks[0].vms[1]
		vm.fip = netipx.PrefixLastIP(providerSubnet).Prev()
		tr.run.FIPPasses = passesFor(func(add bool) { tr.writer.transact(tr.schema.distribute(routers[0], &vm, add)...) })
	}
}

func (tr *trial) passes() uint64 {
	var s status.Status
	if tr.agent != nil {
		tr.agent.Status(&s)
	}
	return s.Passes
}

// connected is true once the agent has a view through its present connection.
func (tr *trial) connected() bool {
	var s status.Status
	tr.agent.Status(&s)
	return !slices.ContainsFunc(s.Databases, func(db status.Database) bool { return !db.Connected })
}

func (tr *trial) dropClients() {
	tr.lab.Local().Run("ovs-appctl", "-t", tr.db.Servers[0].Control, "ovsdb-server/reconnect")
	tr.writer = dial(tr.t, tr.db)
}

// reconnect has the agent hold its old view while it downloads a new one, which is
// when it needs the most memory.
func (tr *trial) reconnect() {
	tr.dropClients()
	tr.plugAndUnplug()
	tr.run.ReconnectMemory = &Figure{Value: tr.usage.peakMemory()}
}
