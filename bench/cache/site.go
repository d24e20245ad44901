package cache

import (
	"fmt"
	"log/slog"
	"net/netip"

	"github.com/vishvananda/netlink"

	"ovn-bgp-agent/bench/filter"
	"ovn-bgp-agent/bench/launch"
	"ovn-bgp-agent/bench/traffic"
	"ovn-bgp-agent/dataplane/flowcache"
	"ovn-bgp-agent/dataplane/state"
	cacheloader "ovn-bgp-agent/loader/flowcache"
	"ovn-bgp-agent/test/lab"
)

// An arm is a way to forward.
type arm string

const (
	floor  arm = "floor"
	slow   arm = "slow"
	cached arm = "cache"
)

// The clients have ports from firstPort. That is above the port of Geneve, which a sink would take for a tunnel.
const firstPort, clientPorts = 10_000, 50_000

// nic is the device of the client and of the server.
const nic = "eth0"

var (
	sides = []traffic.Side{traffic.Client, traffic.Server}
	// These are by side: the router's devices, and the addresses of the hosts behind them.
	routerDevices = [2]string{"inside", "outside"}
	hostAddresses = [2]netip.Addr{netip.MustParseAddr("198.18.1.2"), netip.MustParseAddr("198.18.2.2")}
	// translated is the client's address as the server sees it.
	translated = netip.MustParseAddr("192.0.2.1")
)

// A lane is a router between a client and a server. Each arm has its own, so that the arms can take turns.
type lane struct {
	t      lab.T
	arm    arm
	router *lab.Host
	// These are by side.
	hosts   [2]*lab.Host
	ends    [2]traffic.End
	senders [2]*traffic.Sender
	sinks   [2]*filter.Sink
}

type site struct {
	*lab.Lab
	t     lab.T
	lanes []*lane
	// cached is the last of the lanes.
	cached *lane
}

func newSite(t lab.T) *site {
	s := &site{Lab: lab.New(t), t: t}
	// The guard's goroutines run on the lab's local host, so that is the cache's router.
	s.cached = s.newLane(cached, s.Local())
	s.lanes = []*lane{s.newLane(floor, s.Host("floor")), s.newLane(slow, s.Host("slow")), s.cached}
	return s
}

func (s *site) newLane(a arm, router *lab.Host) *lane {
	l := &lane{t: s.t, arm: a, router: router}
	router.EnableForwarding()
	for _, side := range sides {
		host := s.Host(fmt.Sprint(a, "-", routerDevices[side]))
		l.hosts[side] = host
		lab.Link(router, routerDevices[side], host, nic)
		l.ends[side] = traffic.End{SrcMAC: host.MAC(nic), DstMAC: router.MAC(routerDevices[side]), Own: hostAddresses[side]}
		router.AddAddress(routerDevices[side], hostAddresses[side].Prev().String()+"/24")
		router.Sh("ip neighbour add %v lladdr %v dev %s", hostAddresses[side], host.MAC(nic), routerDevices[side])
		host.Do(func() {
			var err error
			l.sinks[side], err = filter.NewSink(nic)
			launch.Must(s.t, err)
			l.senders[side], err = traffic.NewSender(nic)
			launch.Must(s.t, err)
		})
		s.t.Cleanup(l.sinks[side].Close)
		s.t.Cleanup(l.senders[side].Close)
	}
	l.ends[traffic.Client].Peer = hostAddresses[traffic.Server]
	l.ends[traffic.Server].Peer = translated

	if a != floor {
		router.Sh(`nft 'table ip bench { chain out { type nat hook postrouting priority srcnat; ip saddr %v snat to %v; }; }'`,
			hostAddresses[traffic.Client], translated)
		return l
	}
	router.Do(func() {
		for _, side := range sides {
			attached, err := filter.RedirectByTCX(routerDevices[side], routerDevices[side.Other()], l.ends[side.Other()].SrcMAC)
			launch.Must(s.t, err)
			s.t.Cleanup(func() { attached.Close() })
		}
	})
	return l
}

// startCache runs the agent's own programs and guard with a table of so many flows. Every router's conntrack starts empty.
func (s *site) startCache(flows int) *flowcache.Cache {
	for _, l := range s.lanes {
		l.router.Do(func() { launch.Must(s.t, netlink.ConntrackTableFlush(netlink.ConntrackTable)) })
	}
	cache := flowcache.Start(
		flowcache.Options{Programs: cacheloader.Options{Flows: flows, WithoutOVS: true}, Log: slog.New(slog.DiscardHandler)},
		flowcache.Want{Uplinks: []state.Device{state.Device(routerDevices[0]), state.Device(routerDevices[1])}},
	)
	s.Eventually("the flow cache to run", func() error {
		if status := cache.Status(); !status.Active {
			return fmt.Errorf("its status is %+v", status)
		}
		return nil
	})
	return cache
}

// delivered counts the frames that have reached either side.
func (l *lane) delivered() (total int) {
	for _, sink := range l.sinks {
		count, err := sink.Delivered()
		launch.Must(l.t, err)
		total += count
	}
	return total
}

// deliver calls send, and ends the run unless all the frames that it has sent have arrived.
func (l *lane) deliver(send func() (frames int)) {
	before := l.delivered()
	sent := send()
	if arrived := l.delivered() - before; arrived != sent {
		l.t.Fatalf("%s: %d of %d frames arrived; net.netfilter.nf_conntrack_max may be too low", l.arm, arrived, sent)
	}
}

// prepare returns a function that sends a script and returns its number of frames.
func (l *lane) prepare(sc traffic.Script) func() int {
	batches := make([]traffic.Batch, len(sc))
	for i, step := range sc {
		batches[i] = traffic.NewBatch(step.Frames)
	}
	return func() int {
		for i, step := range sc {
			launch.Must(l.t, l.senders[step.From].Send(batches[i]))
		}
		return sc.Frames()
	}
}
