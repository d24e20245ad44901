package controlplane

import (
	"syscall"
	"time"
)

const (
	repairTimeout = 20 * time.Second
	repairPoll    = 10 * time.Millisecond
)

// A drift is a kind of damage to the node. damage and look are shell commands. The
// damage counts as repaired once look prints what it printed before.
type drift struct{ name, damage, look string }

const (
	countRules      = "ip rule show priority 32000 | wc -l"
	countRoutes     = "ip route show table br-ex | wc -l"
	countNeighbours = "ip neighbour show dev br-ex nud permanent | wc -l"
	countAddresses  = "ip -4 -oneline address show dev bgp-nic | wc -l"
	inVRF           = "ip -oneline link show bgp-nic up | grep -c 'master bgp-vrf'"
	flows           = "ovs-ofctl --no-names --no-stats dump-flows br-ex cookie=999/-1"
	countFlows      = flows + " | wc -l"
	newOFPort       = "ovs-vsctl set Interface $(ovs-vsctl list-ports br-ex) ofport_request=42"
)

var drifts = []drift{
	{"All rules flushed", "ip rule flush priority 32000", countRules},
	{"All routes flushed", "ip route flush table br-ex", countRoutes},
	{"All neighbours flushed", "ip neighbour flush dev br-ex nud permanent", countNeighbours},
	{"All addresses flushed", "ip -4 address flush dev bgp-nic", countAddresses},
	{"br-ex taken down", "ip link set br-ex down", countRoutes + ";" + countNeighbours},
	{"bgp-nic moved out of its VRF", "ip link set bgp-nic nomaster", inVRF},
	{"bgp-nic recreated", "ip link del bgp-nic; ip link add bgp-nic type veth peer name bgp-nic-peer; ip link set bgp-nic-peer up", inVRF + ";" + countAddresses},
	{"Flows deleted", "ovs-ofctl del-flows br-ex cookie=999/-1", countFlows},
	{"New ofport", newOFPort, flows + ` | grep -c "in_port=$(ovs-vsctl get Interface $(ovs-vsctl list-ports br-ex) ofport) "`},
	{"New bridge MAC", "ovs-vsctl set Bridge br-ex other-config:hwaddr=02:00:00:00:00:42", flows + " | grep -c $(cat /sys/class/net/br-ex/address)"},
	{"tc filter removed", "tc filter del dev br-ex ingress", "tc filter show dev br-ex ingress | grep -c direct-action"},
}

// drift times each repair. It restarts the node's daemons, so it comes last.
func (tr *trial) drift() []Repair {
	agent := tr.usage.processes()
	signal := func(sig syscall.Signal) {
		for _, pid := range agent {
			_ = syscall.Kill(pid, sig) // A short-lived child may have ended already.
		}
	}
	var repairs []Repair
	// The agent is stopped during the damage, or it would repair faster than ip can flush.
	for _, d := range drifts {
		repairs = append(repairs, tr.repair(d.name, d.look, func() {
			signal(syscall.SIGSTOP)
			tr.node.Sh("%s", d.damage)
		}, func() { signal(syscall.SIGCONT) }))
	}
	const current = "ovn-bgp-agent status --json | grep -c '\"current\": *true'"
	const leak = "vtysh -d bgpd -c 'show running-config' | grep -c 'import vrf'"
	return append(repairs,
		tr.repair("ovs-vswitchd restarted", countFlows+";"+countRoutes, func() { tr.node.VSwitchd.Stop() }, tr.node.VSwitchd.Start),
		tr.repair("Local ovsdb-server restarted", current, tr.node.OVSDB.Stop, tr.node.OVSDB.Start),
		tr.repair("FRR restarted", leak, tr.node.FRR.Stop, tr.node.FRR.Start))
}

// repair calls damage, waits until the command look shows it, and calls release to let
// the repair begin. It times the repair from the moment when release returns.
func (tr *trial) repair(name, look string, damage, release func()) Repair {
	tr.usage.settle(repairTimeout)
	see := func() string {
		out, _ := tr.node.Try("sh", "-c", look) // grep -c fails when it counts zero, which is a valid result.
		return out
	}
	healthy := see()
	waitFor := func(repaired bool) Figure {
		start := time.Now()
		for ; (see() == healthy) != repaired; time.Sleep(repairPoll) {
			if time.Since(start) > repairTimeout {
				return Figure{Value: repairTimeout.Seconds(), AtLeast: true}
			}
		}
		return Figure{Value: time.Since(start).Seconds()}
	}
	damage()
	if waitFor(false).AtLeast {
		tr.t.Fatalf("%s: the damage does not show in %q, which prints %q", name, look, healthy)
	}
	release()
	return Repair{Drift: name, Time: waitFor(true)}
}
