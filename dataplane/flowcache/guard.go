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
	"ovn-bgp-agent/pkg/task"
)

const (
	// lookEvery is how long a new flow may wait for the guard, and a change go unseen.
	lookEvery = Lifetime / 10
	// pollEvery is for what sends no event: sysctls and other tcx programs.
	pollEvery = time.Second
	// rereadEvery is for flows that have gone without an event.
	rereadEvery = time.Minute
)

// guard follows the host. It is for one goroutine.
type guard struct {
	programs *programs
	datapath *datapath.Datapath
	routing  *nlsock.Listener
	// firewall is nil on a kernel without nftables.
	firewall *nlsock.Socket
	drifted  func()

	want    *Want
	devices map[int]*device
	// linksStale asks for a new list of devices, and void for a new epoch.
	linksStale, void bool
	// untuned says which conntrack setting is not as it must be.
	untuned      string
	poll, reread time.Time
}

// guard returns nil when ctx ends, or the error that keeps it from following the host.
func (c *Cache) guard(ctx context.Context, drifted func()) (err error) {
	g := &guard{programs: c.programs, drifted: drifted, devices: map[int]*device{}, reread: time.Now().Add(rereadEvery)}
	g.routing, err = nlsock.Listen(nlsock.Links | nlsock.TrafficControl | nlsock.Neighbours |
		nlsock.Nexthops | nlsock.Rules | nlsock.Routes | nlsock.Netconf)
	if err != nil {
		return err
	}
	defer g.routing.Close()
	if g.firewall, err = nlsock.Subscribe(unix.NETLINK_NETFILTER, unix.NFNLGRP_NFTABLES); err == nil {
		defer g.firewall.Close()
	} else if !errors.Is(err, unix.EPROTONOSUPPORT) {
		return err
	}
	if g.datapath, err = datapath.Open(); err != nil {
		return err
	}
	defer g.datapath.Close()
	defer g.dropDevices()

	for task.Sleep(ctx, lookEvery) {
		if want := c.want.Load(); want != g.want {
			g.want, g.linksStale = want, true
		}
		status, err := g.look()
		if err != nil {
			return err
		}
		c.publish(status)
	}
	return nil
}

// look takes in all that has changed, and then vouches for the time before it began.
func (g *guard) look() (state.FlowCacheStatus, error) {
	began := coarseNow()
	if err := g.catchUp(); err != nil {
		return state.FlowCacheStatus{}, err
	}
	status := state.FlowCacheStatus{Reason: cmp.Or(g.untuned, g.bridgeObjection())}
	status.Active = status.Reason == ""
	var err error
	if status.Devices, err = g.judgeDevices(status.Active); err == nil && g.void {
		g.void, err = false, g.programs.forget()
	}
	if err == nil {
		err = g.programs.vouch(began)
	}
	if err != nil {
		return status, fmt.Errorf("write to its maps: %w", err)
	}
	g.hookOne()
	return status, nil
}

func (g *guard) catchUp() error {
	err := g.routing.Drain(g.note)
	if g.firewall != nil {
		err = errors.Join(err, g.firewall.Drain(func(nlsock.Message) { g.void = true }))
	}
	if errors.Is(err, unix.ENOBUFS) {
		g.void, g.linksStale = true, true
		for _, d := range g.devices {
			d.filtersStale = true
		}
	} else if err != nil {
		return fmt.Errorf("follow the host's changes: %w", err)
	}
	if g.linksStale {
		if err := g.listDevices(); err != nil {
			return err
		}
	}
	now := time.Now()
	if now.After(g.poll) {
		g.poll = now.Add(pollEvery)
		g.pollConntrack()
		for ifindex, d := range g.devices {
			d.overtaken = d.hooks != nil && !g.programs.innermost(ifindex)
		}
	}
	if now.After(g.reread) {
		g.reread = now.Add(rereadEvery)
		if err := g.datapath.Reread(); err != nil {
			return err
		}
	}
	return g.datapath.CatchUp()
}

func (g *guard) note(m nlsock.Message) {
	// Links, neighbours and filters all have the ifindex here.
	d := g.devices[int(m.Data.Uint32At(4))]
	switch m.Type {
	case unix.RTM_NEWLINK, unix.RTM_DELLINK:
		g.void, g.linksStale = true, true
	case unix.RTM_NEWNEIGH, unix.RTM_DELNEIGH, unix.RTM_GETNEIGH:
		// Those of provider networks are the tenants', who could keep the cache empty.
		g.void = g.void || d != nil && d.role == state.RoleUplink
	case unix.RTM_NEWTFILTER, unix.RTM_DELTFILTER, unix.RTM_NEWQDISC, unix.RTM_DELQDISC, unix.RTM_DELCHAIN:
		if d != nil {
			d.filtersStale = true
		}
	default:
		g.void = true
	}
}

func (g *guard) pollConntrack() {
	was := g.untuned
	switch changes, err := tuneConntrack(true); {
	case err != nil:
		g.untuned = err.Error()
	case len(changes) > 0:
		g.untuned = "it waits for " + changes[0].Object
	default:
		g.untuned = ""
	}
	if g.untuned != "" && g.untuned != was {
		g.drifted()
	}
}
