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
	// fleetSize is the number of agents that reconnect at once.
	fleetSize = 200
	// releasedFleet replaces fleetSize for a released agent. The first release downloads
	// whole tables, and the server's memory for more such clients would not fit into a
	// small machine. The figures are scaled up to fleetSize.
	releasedFleet = 10
	clusterSize   = 3
)

// startBehindProxy starts an agent that reaches the server through a proxy.
func (s *site) startBehindProxy(t lab.T, opts options, run *Run, server *lab.DatabaseServer) (*trial, *proxy) {
	opts.helper = false
	via := newProxy(t, lab.New(t), server)
	tr := s.newTrial(t, opts, run, via.remote)
	tr.coldStart()
	tr.settle()
	return tr, via
}

// plugAndUnplug has the agent announce and withdraw one VM, which proves that it follows the database.
func (tr *trial) plugAndUnplug() {
	vm := tr.cloud.spare
	tr.timed([]netip.Addr{vm.ip}, true, tr.commit(tr.schema.bind(vm, thisNode)))
	tr.timed([]netip.Addr{vm.ip}, false, tr.commit(tr.schema.bind(vm, noHost)))
}

// traffic measures how much the agent receives from the database.
func (s *site) traffic(t lab.T, opts options, run *Run) {
	tr, via := s.startBehindProxy(t, opts, run, s.db.Servers[0])
	first := via.busiest()
	run.Received = &Figure{Value: float64(first.received)}
	if run.Size != opts.size {
		return
	}
	if opts.measures(measureChurn) {
		tr.updateElsewhere()
		run.ChurnUpdates = &Figure{Value: float64(via.busiest().updates - first.updates)}
	}
	if opts.measures(measureFleet) {
		via.redirect(s.db.Servers[0])
		tr.dropClients()
		tr.plugAndUnplug()
		tr.agent.Stop()
		s.fleet(t, run, via.busiest().requests)
	}
}

// fleet has many clients at once repeat the requests that the agent made at a reconnect,
// and measures the server's time and memory.
func (s *site) fleet(t lab.T, run *Run, requests []byte) {
	size := fleetSize
	if run.Agent == released {
		size = releasedFleet
	}
	pid := s.db.Servers[0].PID()
	// Writing 5 to clear_refs resets the process's peak memory.
	if err := os.WriteFile("/proc/"+strconv.Itoa(pid)+"/clear_refs", []byte("5"), 0); err != nil {
		t.Fatalf("reset the server's peak memory: %v", err)
	}
	before := peakOf(pid)
	var clients []*client
	for range size {
		c := dial(t, s.db)
		c.transact() // Wait until the server has accepted, because its listen backlog is short.
		clients = append(clients, c)
	}
	var wg sync.WaitGroup
	failures := make([]error, size)
	start := time.Now()
	for i, c := range clients {
		wg.Go(func() { _, failures[i] = c.replay(requests) })
	}
	wg.Wait()
	took := time.Since(start)
	scale := float64(fleetSize) / float64(size)
	for i, c := range clients {
		c.must(failures[i])
		c.conn.Close()
	}
	run.FleetTime = &Figure{Value: took.Seconds() * scale}
	run.FleetMemory = &Figure{Value: before + (peakOf(pid)-before)*scale}
}

// leaderChange kills the leader of a cluster while the agent is connected to it, and
// measures how much the agent receives from the next leader.
func leaderChange(t lab.T, opts options, run *Run) {
	s := newSite(t, run.Case, run.Size, clusterSize)
	leader := s.db.Leader()
	tr, via := s.startBehindProxy(t, opts, run, leader)
	first := via.busiest().received
	s.db.Servers = slices.DeleteFunc(s.db.Servers, func(other *lab.DatabaseServer) bool { return other == leader })
	leader.Kill()
	via.redirect(s.db.Leader())
	s.lab.Until("a new connection", tr.connected)
	run.ResumeShare = &Figure{Value: 100 * float64(via.busiest().received) / float64(first)}
	if opts.measures(measureFleet) {
		tr.agent.Stop()
		s.fleet(t, run, via.busiest().requests)
	}
}
