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
	// repeatBudget limits how long a measurement is repeated. A slow agent gets fewer repeats.
	repeatBudget = 20 * time.Second
	// failovers is how often the failover is repeated.
	failovers = 5
	// portPause lets the work that one sample has caused, mostly in FRR, end before the next sample.
	portPause = 10 * time.Millisecond

	// churnRate is the number of updates a second to the ports of other nodes.
	churnRate = 100
	// bystanderChanges is how often a tap or a floating IP that does not concern the
	// agent is added or removed.
	bystanderChanges = 40
)

// site is a database with a cloud in it. Every trial undoes its changes to the database.
type site struct {
	lab    *lab.Lab
	schema schema
	cloud  *cloud
	db     *lab.Database
}

// trial is one start of an agent on a fresh node, and what observes that agent.
type trial struct {
	*site
	t       lab.T
	opts    options
	run     *Run
	writer  *client
	node    *lab.Node
	watcher *watcher
	usage   *usage
	// agent is nil when the Python agent runs.
	agent *lab.Agent
}

// scope is a lab.T that collects its own cleanups.
type scope struct {
	lab.T
	cleanups []func()
}

func (s *scope) Cleanup(fn func()) { s.cleanups = append(s.cleanups, fn) }

// within calls fn, and runs the cleanups that fn has registered as soon as it returns.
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
	tr.watcher = watch(t, node)
	tr.usage = trackUsage(t, node.Host)
	return tr
}

// timed calls cause, and measures how long it takes until all the addresses are announced,
// or all are withdrawn. If the Python agent takes too long, the figure is a lower bound.
// If our agent does, the benchmark fails.
func (tr *trial) timed(ips []netip.Addr, announced bool, cause func() time.Time) Figure {
	if tr.run.Agent == original {
		return tr.watcher.measure(ips, announced, tr.opts.cutoff, cause)
	}
	const timeout = 2 * time.Minute
	f := tr.watcher.measure(ips, announced, timeout, cause)
	if f.AtLeast {
		tr.t.Fatalf("the agent did not finish")
	}
	return f
}

func (tr *trial) settle() { tr.usage.settle(tr.opts.cutoff) }

// commit returns a cause for [trial.timed] that runs one transaction.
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
	if tr.opts.helper && tr.run.Agent != original {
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

// repeat times how long after the operation do the addresses are announced, and then
// undoes it, up to n times. It also reports whether the agent has kept up.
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

// quantile returns a quantile of the samples. It is a lower bound if any sample is one.
func quantile(samples []Figure, q float64) *Figure {
	var f Figure
	var values []float64
	for _, s := range samples {
		values = append(values, s.Value)
		f.AtLeast = f.AtLeast || s.AtLeast
	}
	f.Value = stats.Quantile(values, q)
	return &f
}

// samplePort plugs the spare VM into the node and unplugs it, again and again.
func (tr *trial) samplePort() (samples []Figure, keptUp bool) {
	vm := tr.cloud.spare
	pause := func() { time.Sleep(portPause) }
	if tr.run.Agent == original {
		// The Python agent overlooks a change to a port that it is still working on.
		pause = tr.settle
	}
	plug := tr.schema.bind(vm, thisNode)
	unplug := tr.schema.bind(vm, noHost)
	return tr.repeat(tr.opts.samples, []netip.Addr{vm.ip}, plug, unplug, pause)
}

// onePort adds samples to those of the earlier rounds, and updates the figures.
func (tr *trial) onePort() (keptUp bool) {
	samples, keptUp := tr.samplePort()
	samples = append(tr.run.portTimes, samples...)
	tr.run.portTimes = samples
	tr.run.PortSamples = len(samples)
	tr.run.PortMedian = quantile(samples, 0.5)
	tr.run.PortP99 = quantile(samples, 0.99)
	return keptUp
}

// lightNode moves nine tenths of the node's ports and gateways to another node, and times
// one port again. That separates the cost of a larger cloud from that of a fuller node.
func (tr *trial) lightNode() {
	light := tr.run.Size.tenth()
	var ips []netip.Addr
	var away, back []operation
	for _, vm := range tr.cloud.provider.vms[light.Local:tr.run.Size.Local] {
		ips = append(ips, vm.ip)
		away = append(away, tr.schema.bind(vm, otherHost(0)))
		back = append(back, tr.schema.bind(vm, thisNode))
	}
	for _, r := range tr.cloud.localRouters()[light.Local/portsPerGateway:] {
		ips = append(ips, r.exposed(tr.run.Case.tenants())...)
		away = append(away, tr.schema.moveGateway(r, otherHost(0)))
		back = append(back, tr.schema.moveGateway(r, thisNode))
	}
	tr.timed(ips, false, tr.commit(away...))
	samples, _ := tr.samplePort()
	tr.run.LightPortMedian = quantile(samples, 0.5)
	tr.timed(ips, true, tr.commit(back...))
}

// failover times the move of a gateway to the node. For the first move, the node is no
// candidate of that gateway, so our agent has yet to download the router's rows. For the
// later moves it is a candidate.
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
	vms := tr.cloud.elsewhere()
	start := time.Now()
	updates = 2 * max(1, int(tr.opts.churn.Seconds()*churnRate/2))
	for i := range updates {
		vm := vms[i/2%len(vms)]
		on := noHost
		if i%2 == 1 {
			on = vm.host
		}
		tr.writer.transact(tr.schema.bind(vm, on))
		time.Sleep(time.Until(start.Add(time.Duration(i+1) * time.Second / churnRate)))
	}
	tr.settle() // The CPU time must include the backlog of an agent that lags.
	return updates
}

// churn measures what updates to the ports of other nodes cost the agent.
func (tr *trial) churn() (keptUp bool) {
	// A few seconds after a prefix was announced, the agent looks whether FRR has sent it. That is a pass too.
	const followUpTime = 6 * time.Second
	time.Sleep(followUpTime)
	tr.settle()
	passes := tr.passes()
	writes := tr.watcher.kernelWrites()
	cpu := tr.usage.cpu()
	updates := tr.updateElsewhere()
	tr.run.ChurnCPU = &Figure{Value: 100 * (tr.usage.cpu() - cpu).Seconds() * churnRate / float64(updates)}
	tr.run.ChurnWrites = &Figure{Value: float64(tr.watcher.kernelWrites() - writes)}
	if tr.agent != nil {
		tr.run.ChurnPasses = &Figure{Value: float64(tr.passes() - passes)}
		tr.bystanders()
	}
	return true
}

// bystanders counts the passes that are caused by changes which the agent sees but need
// not act on: a tap device without a logical port, and a distributed floating IP that a
// router of this node gives to a VM on another node.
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

// connected reports whether the agent has its rows from its present connection.
func (tr *trial) connected() bool {
	var s status.Status
	tr.agent.Status(&s)
	return !slices.ContainsFunc(s.Databases, func(db status.Database) bool { return !db.Connected })
}

func (tr *trial) dropClients() {
	tr.lab.Local().Run("ovs-appctl", "-t", tr.db.Servers[0].Control, "ovsdb-server/reconnect")
	tr.writer = dial(tr.t, tr.db)
}

// reconnect measures the peak memory after the server has dropped the connection. The agent
// then holds its old rows while it downloads new ones, which is when it needs the most.
func (tr *trial) reconnect() {
	tr.dropClients()
	tr.plugAndUnplug()
	tr.run.ReconnectMemory = &Figure{Value: tr.usage.peakMemory()}
}
