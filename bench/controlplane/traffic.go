package controlplane

import (
	"net/netip"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"ovn-bgp-agent/test/lab"
)

// This file measures what an agent costs the database.

const (
	fleetSize = 200
	// releasedFleet is as many as fit into a small machine's memory. Their cost is
	// scaled up to fleetSize.
	releasedFleet = 10
	clusterSize   = 3
)

// tapped starts an agent that reaches a server through a wiretap.
func (s *site) tapped(t lab.T, opts options, run *Run, server *lab.DatabaseServer) (*trial, *wiretap) {
	opts.helper = false
	tap := newWiretap(t, lab.New(t), server)
	tr := s.newTrial(t, opts, run, tap.remote)
	tr.coldStart()
	tr.settle()
	return tr, tap
}

// plugAndUnplug returns once the agent follows the database.
func (tr *trial) plugAndUnplug() {
	vm := tr.cloud.spare
	tr.timed([]netip.Addr{vm.ip}, true, tr.commit(tr.schema.bind(vm, thisNode)))
	tr.timed([]netip.Addr{vm.ip}, false, tr.commit(tr.schema.bind(vm, 0)))
}

func (s *site) traffic(t lab.T, opts options, run *Run) {
	tr, tap := s.tapped(t, opts, run, s.db.Servers[0])
	first := tap.busiest()
	run.Received = &Figure{Value: float64(first.received)}
	if run.Size != opts.size {
		return
	}
	if opts.measures(measureChurn) {
		tr.updateElsewhere()
		run.ChurnUpdates = &Figure{Value: float64(tap.busiest().updates - first.updates)}
	}
	if opts.measures(measureFleet) {
		tap.redirect(s.db.Servers[0])
		tr.dropClients()
		tr.plugAndUnplug()
		tr.agent.Stop()
		s.fleet(t, run, tap.busiest().requests)
	}
}

// fleet has many clients at once repeat what the agent has asked at a reconnect.
func (s *site) fleet(t lab.T, run *Run, requests []byte) {
	size := fleetSize
	if run.Agent == released {
		size = releasedFleet
	}
	pid := s.db.Servers[0].PID()
	// That resets the peak.
	if err := os.WriteFile("/proc/"+strconv.Itoa(pid)+"/clear_refs", []byte("5"), 0); err != nil {
		t.Fatalf("reset the server's peak memory: %v", err)
	}
	before := peakOf(pid)
	var clients []*client
	for range size {
		c := dial(t, s.db)
		c.transact() // The server's backlog of connections is short.
		clients = append(clients, c)
	}
	var wg sync.WaitGroup
	failures, start := make([]error, size), time.Now()
	for i, c := range clients {
		wg.Go(func() { _, failures[i] = c.replay(requests) })
	}
	wg.Wait()
	took, scale := time.Since(start), float64(fleetSize)/float64(size)
	for i, c := range clients {
		c.must(failures[i])
		c.conn.Close()
	}
	run.FleetTime = &Figure{Value: took.Seconds() * scale}
	run.FleetMemory = &Figure{Value: before + (peakOf(pid)-before)*scale}
}

// leaderChange kills the leader of a cluster under an agent that is connected to it.
func leaderChange(t lab.T, opts options, run *Run) {
	s := newSite(t, run.Case, run.Size, clusterSize)
	leader := s.db.Leader()
	tr, tap := s.tapped(t, opts, run, leader)
	first := tap.busiest().received
	s.db.Servers = slices.DeleteFunc(s.db.Servers, func(other *lab.DatabaseServer) bool { return other == leader })
	leader.Kill()
	tap.redirect(s.db.Leader())
	s.lab.Until("a new connection", tr.connected)
	run.ResumeShare = &Figure{Value: 100 * float64(tap.busiest().received) / float64(first)}
	if opts.measures(measureFleet) {
		tr.agent.Stop()
		s.fleet(t, run, tap.busiest().requests)
	}
}
