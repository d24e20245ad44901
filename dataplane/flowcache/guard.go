package flowcache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/flowcache/datapath"
	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/loader"
	cacheloader "ovn-bgp-agent/loader/flowcache"
	"ovn-bgp-agent/pkg/task"
)

// This file is the guard: the goroutine that tells the eBPF programs whether their entries, the cached
// flows, are still right. An entry repeats what the slow path did to a packet, and the slow path is
// OVS, conntrack and the host's routing.

const (
	// checkInterval is the time between two checks of the host. It is how long a change may
	// go unseen, and also how long a new entry may wait before the programs can use it.
	checkInterval = Lifetime / 10
	// pollInterval is the time between two reads of what sends no event: the conntrack sysctls,
	// and the tcx programs of others.
	pollInterval = time.Second
	// flowRereadInterval is the time between two listings of the datapath's flows, which can
	// go without an event.
	flowRereadInterval = time.Minute
)

// routingTopics are the rtnetlink events that can change what the slow path does to a packet.
const routingTopics = nlsock.Links | nlsock.TrafficControl | nlsock.Neighbours |
	nlsock.Nexthops | nlsock.Rules | nlsock.Routes | nlsock.Netconf

// guard follows the host for the programs. It belongs to one goroutine, which takes the events
// at each check and never waits for a pass.
type guard struct {
	programs *cacheloader.Programs
	datapath *datapath.Datapath
	routing  *nlsock.Listener
	// firewall receives the events of nftables. It is nil on a kernel without nftables.
	firewall *nlsock.Socket
	// drifted is called when a conntrack sysctl needs to be set again.
	drifted func()

	want *Want
	// devices holds the taps, uplinks and bridges by ifindex.
	devices map[int]*device
	// linksStale is set when the devices must be listed again.
	linksStale bool
	// entriesStale is set when the host has changed, so that every entry must be invalidated.
	entriesStale bool
	// conntrackProblem says which conntrack sysctl is not as the cache needs it, or is empty.
	conntrackProblem string

	nextPoll       time.Time
	nextFlowReread time.Time
}

// guard checks the host until ctx ends, and then returns nil. It returns earlier with any
// error that keeps it from following the host.
func (c *Cache) guard(ctx context.Context, drifted func()) error {
	g := &guard{
		programs:       c.programs,
		drifted:        drifted,
		devices:        map[int]*device{},
		nextFlowReread: time.Now().Add(flowRereadInterval),
	}
	defer g.close()
	err := g.subscribe()
	if err != nil {
		return err
	}

	for task.Sleep(ctx, checkInterval) {
		want := c.want.Load()
		if want != g.want {
			g.want = want
			g.linksStale = true
		}
		status, err := g.check()
		if err != nil {
			return err
		}
		c.publish(status)
	}
	return nil
}

// subscribe opens the sources of events. The caller must close the guard even after an error.
func (g *guard) subscribe() (err error) {
	g.routing, err = nlsock.Listen(routingTopics)
	if err != nil {
		return err
	}
	g.firewall, err = nlsock.Subscribe(unix.NETLINK_NETFILTER, unix.NFNLGRP_NFTABLES)
	if err != nil && !errors.Is(err, unix.EPROTONOSUPPORT) {
		return err
	}
	g.datapath, err = datapath.Open()
	return err
}

// close detaches the programs from every device, and ends the subscriptions.
func (g *guard) close() {
	g.dropDevices()
	if g.datapath != nil {
		g.datapath.Close()
	}
	if g.firewall != nil {
		g.firewall.Close()
	}
	if g.routing != nil {
		g.routing.Close()
	}
}

// check takes in all that has changed on the host, and then tells the programs that the host
// is checked up to the time at which the check began. They may use the entries that they
// learned before that time, until one [Lifetime] after it.
func (g *guard) check() (state.FlowCacheStatus, error) {
	began := loader.Now()
	err := g.catchUp()
	if err != nil {
		return state.FlowCacheStatus{}, err
	}

	problem := cmp.Or(g.conntrackProblem, g.bridgeFilterProblem())
	status := state.FlowCacheStatus{Active: problem == "", Reason: problem}
	status.Devices, err = g.updateCaching(status.Active)
	if err == nil {
		err = g.finishCheck(began)
	}
	if err != nil {
		return status, fmt.Errorf("write to its maps: %w", err)
	}

	g.attachOne()
	return status, nil
}

// finishCheck invalidates stale entries first, since the new time of check would let the
// programs go on using them.
func (g *guard) finishCheck(began uint64) error {
	if g.entriesStale {
		g.entriesStale = false
		err := g.programs.Invalidate()
		if err != nil {
			return err
		}
	}
	seen, err := g.programs.Changes()
	if err == nil {
		_, err = g.programs.Renew(seen)
	}
	return err
}

// catchUp takes in every event that the kernel has sent so far, and makes the reads that are due.
func (g *guard) catchUp() error {
	err := g.drainEvents()
	if err != nil {
		return fmt.Errorf("follow the host's changes: %w", err)
	}
	if g.linksStale {
		err := g.listDevices()
		if err != nil {
			return err
		}
	}

	now := time.Now()
	if now.After(g.nextPoll) {
		g.nextPoll = now.Add(pollInterval)
		g.pollConntrack()
		g.pollTCXPrograms()
	}
	if now.After(g.nextFlowReread) {
		g.nextFlowReread = now.Add(flowRereadInterval)
		err := g.datapath.Reread()
		if err != nil {
			return err
		}
	}
	return g.datapath.CatchUp()
}

// drainEvents marks what the queued events make stale. If any were lost, everything is.
func (g *guard) drainEvents() error {
	err := g.routing.Drain(g.noteRoutingEvent)
	if g.firewall != nil {
		firewallErr := g.firewall.Drain(func(nlsock.Message) { g.entriesStale = true })
		err = errors.Join(err, firewallErr)
	}
	if !errors.Is(err, unix.ENOBUFS) {
		return err
	}

	g.entriesStale = true
	g.linksStale = true
	for _, d := range g.devices {
		d.filtersStale = true
	}
	return nil
}

func (g *guard) noteRoutingEvent(event nlsock.Message) {
	switch event.Type {
	case unix.RTM_NEWLINK, unix.RTM_DELLINK:
		g.entriesStale = true
		g.linksStale = true
	case unix.RTM_NEWNEIGH, unix.RTM_DELNEIGH, unix.RTM_GETNEIGH:
		// Only an uplink's neighbours count. Tenants can make those of a provider network
		// change at will, and could otherwise keep the cache empty.
		d := g.devices[nlsock.Ifindex(event.Data)]
		if d != nil && d.role == state.RoleUplink {
			g.entriesStale = true
		}
	case unix.RTM_NEWTFILTER, unix.RTM_DELTFILTER, unix.RTM_NEWQDISC, unix.RTM_DELQDISC, unix.RTM_DELCHAIN:
		d := g.devices[nlsock.Ifindex(event.Data)]
		if d != nil {
			d.filtersStale = true
		}
	default: // A route, a rule, a next hop, a sysctl, or something unknown.
		g.entriesStale = true
	}
}

// pollConntrack only reads the sysctls. To have them set, it asks for a pass.
func (g *guard) pollConntrack() {
	const dryRun = true
	changes, err := tuneConntrack(dryRun)
	var problem string
	switch {
	case err != nil:
		problem = err.Error()
	case len(changes) > 0:
		problem = "it waits for " + changes[0].Object
	}

	isNew := problem != "" && problem != g.conntrackProblem
	g.conntrackProblem = problem
	if isNew {
		g.drifted()
	}
}

// pollTCXPrograms finds the devices on which another program has come between the cache's and the slow path.
func (g *guard) pollTCXPrograms() {
	for ifindex, d := range g.devices {
		d.skipsOtherProgram = d.attachment != nil && !g.programs.IsInnermost(ifindex, cacheloader.Tap)
	}
}
