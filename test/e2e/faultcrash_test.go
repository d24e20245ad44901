//go:build lab && full

package e2e

import (
	"cmp"
	"flag"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

var faultSeed = flag.Uint64("seed", 0, "the seed of the random faults; 0 picks one")

func seededRandom(t *testing.T) *rand.Rand {
	t.Helper()
	seed := cmp.Or(*faultSeed, rand.Uint64())
	t.Logf("seed %d", seed)
	return rand.New(rand.NewPCG(seed, 0))
}

func TestKillInTheMiddleOfAPass(t *testing.T) {
	forEachDriver(t, lab.CloudSpec{}, func(s *faultSite, db followedDatabase, mode state.Mode) {
		const crowd, wantedHits, attempts = 300, 3, 20
		random := seededRandom(s.t)
		s.begin(mode, lab.AgentSpec{Driver: db.driver})
		own := s.NBCtl("lsp-get-addresses", s.spare.Name)
		setAddresses := func(more ...string) func() {
			return func() { s.NBCtl("lsp-set-addresses", s.spare.Name, strings.Join(append([]string{own}, more...), " ")) }
		}
		wired := func() int {
			return strings.Count(s.node.Sh("ip route show table br-ex"), "198.19.")
		}

		s.endures("kill -9 while wiring and unwiring", func() {
			// On a busy machine a pass can be over before the signal arrives.
			hits := map[bool]int{}
			for attempt := 0; min(hits[true], hits[false]) < wantedHits; attempt++ {
				if attempt == 2*attempts {
					s.t.Fatalf("of %d kills, %d hit wiring and %d hit unwiring", attempt, hits[true], hits[false])
				}
				grow := attempt%2 == 0
				change, goal := setAddresses(), 0
				if grow {
					change, goal = setAddresses(manyAddresses(crowd)...), crowd
				}
				s.killAfter(1+random.IntN(crowd), change)
				if got := wired(); got > 0 && got < crowd {
					hits[grow]++
				}
				s.agent.Start()
				s.Until("the next agent to finish the work", func() bool { return wired() == goal })
				s.waitResent()
			}
			setAddresses()()
		})
		s.endures("kill -9 during the start", func() {
			s.restartUnready(lab.AgentSpec{Driver: db.driver})
			for range 6 {
				time.Sleep(time.Duration(random.Int64N(int64(300 * time.Millisecond))))
				s.killOutsideAHandshake()
				s.toggleSpare()
				s.agent.Start()
			}
		})
	})
}

// killOutsideAHandshake spares the moment in which a session is up, and its routes are
// not sent yet. A second restart then makes any peer drop them (RFC 4724, section 4.2).
func (s *faultSite) killOutsideAHandshake() {
	s.agent.Pause()
	if s.node.Run("ss", "--no-header", "--tcp", "state", "established", "dport", "179") != "" {
		s.agent.Resume()
		s.waitResent()
	}
	s.agent.Kill()
}

// waitResent waits until the leaf holds the steady routes from the running agent.
func (s *faultSite) waitResent() {
	s.t.Helper()
	s.waitStatus("the routes to be sent", func(st status.Status) bool {
		return !slices.ContainsFunc(st.Speaker.Peers, func(p status.Peer) bool { return p.Sent == 0 })
	})
	s.Until("the leaf to hold no stale route", func() bool {
		routes := s.Leaf.Routes()
		return !slices.ContainsFunc(s.steady, func(addr netip.Addr) bool {
			paths := routes[netip.PrefixFrom(addr, addr.BitLen())]
			return len(paths) != 1 || paths[0].Stale
		})
	})
}

// killAfter makes a change, and kills the agent once it has written so many
// IPv4 rules and routes.
func (s *faultSite) killAfter(writes int, change func()) {
	s.t.Helper()
	var socket *nl.NetlinkSocket
	s.node.Do(func() {
		var err error
		if socket, err = nl.Subscribe(unix.NETLINK_ROUTE, unix.RTNLGRP_IPV4_ROUTE); err != nil {
			s.t.Fatal(err)
		}
	})
	defer socket.Close()
	defer time.AfterFunc(time.Minute, socket.Close).Stop()
	pids := agentProcesses(s.agent)
	lab.Parallel(change, func() {
		for writes > 0 {
			messages, _, err := socket.Receive()
			if err != nil {
				break // After an overrun, there have been writes enough.
			}
			writes -= len(messages)
		}
		for _, pid := range pids {
			_ = syscall.Kill(pid, syscall.SIGKILL) // It may have followed another.
		}
	})
	s.agent.Wait()
}
