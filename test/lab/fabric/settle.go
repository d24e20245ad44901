package fabric

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
)

// Settle waits until the site's routes are right and its packets pass, and until that
// has lasted for steady. It returns the moment from which it lasted. If no such moment
// comes within patience, the error says what is wrong.
//
// It looks every millisecond at first, and later a hundredth of the time that has passed apart.
func (s *Site) Settle(steady, patience time.Duration) (time.Time, error) {
	const (
		steadyPause = 20 * time.Millisecond
		// A packet that a busy machine delays must not count as a relapse.
		steadyPacketWait = 500 * time.Millisecond
	)
	began := time.Now()
	var rightSince time.Time
	for {
		now := time.Now()
		pause := max(time.Millisecond, now.Sub(began)/100)
		packetWait := 3 * pause
		if !rightSince.IsZero() {
			packetWait = steadyPacketWait
		}
		err := s.check(packetWait)
		switch {
		case err != nil && now.Sub(began) > patience:
			return time.Time{}, err
		case err != nil:
			rightSince = time.Time{}
		case rightSince.IsZero():
			rightSince = time.Now()
		case now.Sub(rightSince) >= steady:
			return rightSince, nil
		default:
			pause = steadyPause
		}
		time.Sleep(pause)
	}
}

// WaitBFD waits until each leaf that should have BFD up has it. BGP may be up before that.
func (s *Site) WaitBFD(patience time.Duration) error {
	deadline := time.Now().Add(patience)
	for _, u := range s.uplinks {
		for u.BFD && u.works() && !u.hasBFDUp() {
			if time.Now().After(deadline) {
				return fmt.Errorf("%s does not have BFD up", u.leaf.Name)
			}
			time.Sleep(20 * time.Millisecond)
		}
	}
	return nil
}

func (u *uplink) hasBFDUp() bool {
	return strings.Contains(u.frr.Tell("bfdd", "show bfd peers"), "Status: up")
}

// check compares the kernels of the node and the leaves with the model, and then sends packets.
func (s *Site) check(packetWait time.Duration) error {
	onNode := s.wantOnNode()
	got, err := s.node.routes()
	if err != nil {
		return err
	}
	if err := got.compare(s.node.Name, onNode); err != nil {
		return err
	}
	for _, u := range s.uplinks {
		// While bgpd is dead, zebra keeps its routes.
		if !u.leafRuns() {
			continue
		}
		if err := u.checkLeaf(); err != nil {
			return err
		}
	}
	return s.probes.send(onNode, packetWait)
}

func (u *uplink) checkLeaf() error {
	got, err := u.leaf.routes()
	if err != nil {
		return err
	}
	want := u.wantOnLeaf()
	// zebra can keep a route for good that it had from an earlier bgpd. That is no fault of the node.
	maps.DeleteFunc(got, func(prefix netip.Prefix, _ []string) bool {
		return u.everKilled && want[prefix] == nil && !u.bgpdHolds(prefix)
	})
	return got.compare(u.leaf.Name, want)
}

func (u *uplink) bgpdHolds(prefix netip.Prefix) bool {
	return strings.Contains(u.frr.Tell("bgpd", fmt.Sprintf("show bgp %s unicast %v json", familyOf(prefix.Addr()), prefix)), `"peerId"`)
}

// routes returns the kernel's BGP routes. A next hop without carrier counts, because
// the kernel still sends packets to it. A dead one does not.
func (m *machine) routes() (table, error) {
	links, err := m.netlink.LinkList()
	if err != nil {
		return nil, m.interrupted(err)
	}
	names := map[int]string{}
	for _, link := range links {
		names[link.Attrs().Index] = link.Attrs().Name
	}
	got := table{}
	for _, family := range []int{netlink.FAMILY_V4, netlink.FAMILY_V6} {
		routes, err := m.netlink.RouteList(nil, family)
		if err != nil {
			return nil, m.interrupted(err)
		}
		for _, r := range routes {
			if r.Protocol != unix.RTPROT_BGP && r.Protocol != state.LearnedProtocol {
				continue
			}
			hops := r.MultiPath
			if len(hops) == 0 {
				hops = []*netlink.NexthopInfo{{LinkIndex: r.LinkIndex, Flags: r.Flags}}
			}
			prefix := prefixOf(r.Dst)
			for _, hop := range hops {
				if hop.Flags&unix.RTNH_F_DEAD == 0 {
					got[prefix] = append(got[prefix], names[hop.LinkIndex])
				}
			}
			slices.Sort(got[prefix])
		}
	}
	return got, nil
}

// interrupted passes on the error of a dump that a change has interrupted. Any other is fatal.
func (m *machine) interrupted(err error) error {
	if !errors.Is(err, netlink.ErrDumpInterrupted) {
		m.must(err)
	}
	return err
}
