//go:build lab && full

package e2e

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

// This file has the part of the soak that bounds how long one change may take.
// Time is counted in beats, at each of which a new gateway arrives. On a machine
// that cannot keep the pace, the beats and the databases' delay grow together.

const (
	// A beat lasts at least shortestBeat, and replies are late by two thirds of one.
	shortestBeat = 300 * time.Millisecond
	longestDelay = time.Second
	// maxBeats is how long a change may take to reach the leaf.
	maxBeats = 20
)

// A soakChange has arrived when the leaf has some addresses from just one node, or from none.
type soakChange struct {
	what  string
	addrs []netip.Addr
	node  *lab.Node
	// beat is when the change was made.
	beat int
}

func (c soakChange) arrived(routes map[netip.Prefix][]lab.Path) bool {
	return !slices.ContainsFunc(c.addrs, func(addr netip.Addr) bool {
		paths := routes[state.HostPrefix(addr)]
		if c.node == nil {
			return len(paths) > 0
		}
		return len(paths) != 1 || paths[0].Node != c.node.Name
	})
}

// toggleProbe stops or starts the VM that each node has for this purpose.
func (s *soak) toggleProbe(i int) soakChange {
	vm := s.probes[i]
	if vm.down = !vm.down; vm.down {
		vm.Unplug()
		return soakChange{what: "stop " + vm.Name, addrs: vm.Addrs()}
	}
	vm.Plug()
	return soakChange{what: "start " + vm.Name, addrs: vm.Addrs(), node: vm.Node}
}

// replaceDatabases has the servers that a node reads replace their copies. A
// change must then arrive by itself, with nothing else to wake the agent.
func (s *soak) replaceDatabases(i int, bySnapshot bool) {
	for _, db := range s.databases() {
		member := s.memberInUse(i, db)
		switch {
		case member == nil:
			continue
		case bySnapshot:
			db.InstallSnapshot(member, nil)
		default:
			db.Convert()
		}
	}
	for range 2 {
		change := s.toggleProbe(i)
		s.history = append(s.history, "replace the databases, and "+change.what)
		s.Until(change.what, func() bool { return change.arrived(s.Leaf.Routes()) })
	}
}

// memberInUse returns the server from which a node's agent reads a database, or
// nil if its driver has no need of that database.
func (s *soak) memberInUse(i int, db *lab.Database) *lab.DatabaseServer {
	st := (&site{Lab: s.Lab, t: s.t, agent: s.agents[i]}).waitStatus("readiness", func(st status.Status) bool { return st.Ready })
	if st.Bindings != nil {
		st.Databases = append(st.Databases, st.Bindings.Database)
	}
	for _, connection := range st.Databases {
		if member := slices.Index(strings.Split(s.slow[db].Remote(), ","), connection.Remote); member >= 0 {
			return db.Servers[member]
		}
	}
	return nil
}

// churnWhileSlow makes changes on one node at a steady pace, while both databases
// reply late. It watches those of the first beats, and goes on until they have arrived.
func (s *soak) churnWhileSlow(i, watchedBeats int) {
	node := s.Nodes[i]
	s.history = append(s.history, "churn on "+node.Name+" while the databases are slow")
	setDelay := func(delay time.Duration) {
		for _, slow := range s.slow {
			slow.SetDelay(min(delay, longestDelay))
		}
	}
	setDelay(shortestBeat * 2 / 3)

	var pending []soakChange
	longest := 0
	for beat := 0; beat < watchedBeats || len(pending) > 0; beat++ {
		began := time.Now()
		changes := []soakChange{s.addGateway(node)}
		if beat%2 == 0 {
			changes = append(changes, s.addFloatingIP(node)...)
		}
		probeIsPending := slices.ContainsFunc(pending, func(c soakChange) bool { return c.addrs[0] == s.probes[i].IPv4 })
		if beat < watchedBeats && beat%4 == 3 && !probeIsPending {
			changes = append(changes, s.toggleProbe(i))
		}
		for _, change := range changes {
			if change.beat = beat; beat < watchedBeats {
				pending = append(pending, change)
			}
		}

		routes := s.Leaf.Routes()
		pending = slices.DeleteFunc(pending, func(c soakChange) bool { return c.arrived(routes) })
		if len(pending) > 0 {
			if longest = max(longest, beat-pending[0].beat); longest > maxBeats {
				s.t.Fatalf("%q has not reached the leaf after %d beats", pending[0].what, longest)
			}
		}
		time.Sleep(shortestBeat - time.Since(began))
		setDelay(time.Since(began) * 2 / 3)
	}
	s.t.Logf("on %s, a change took up to %d beats", node.Name, longest+1)

	setDelay(0)
	for _, undo := range s.undo {
		undo()
	}
	s.undo = nil
}

func (s *soak) addGateway(node *lab.Node) soakChange {
	s.routersAdded++
	name := fmt.Sprint("churn", s.routersAdded)
	router := s.Router(lab.RouterSpec{Name: name, External: s.public, Gateways: []*lab.Node{node}})
	s.undo = append(s.undo, func() { s.NBCtl("lr-del", router.Name, "--", "lsp-del", name+"-gw") })
	return soakChange{what: "add the gateway of " + name, addrs: router.Gateway.Addrs(), node: node}
}

// addFloatingIP makes no change if no tenant's VM runs on the node.
func (s *soak) addFloatingIP(node *lab.Node) []soakChange {
	for _, vm := range s.vms {
		if vm.Node == node && vm.router != nil && !vm.down && vm.fip == nil {
			fip := vm.router.FloatingIP(vm.VM)
			s.undo = append(s.undo, fip.Delete)
			return []soakChange{{what: "give a floating IP to " + vm.Name, addrs: []netip.Addr{fip.Addr}, node: node}}
		}
	}
	return nil
}
