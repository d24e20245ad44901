package lab

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"
)

// Lowered is what [Leaf.WaitAttributes] shows of a plain route whose preference is lowered.
const Lowered = "graceful-shutdown med 1000000"

// Attributes describes a node's host route to addr in a VRF of the leaf: its
// communities, its large ones, and its MED if it has one. Without a route it is "none".
func (l *Leaf) Attributes(vrf string, node *Node, addr netip.Addr) string {
	l.t.Helper()
	family := "ipv6"
	if addr.Is4() {
		family = "ipv4"
	}
	var route struct {
		Paths []struct {
			Community, LargeCommunity struct{ String string }
			Metric                    int
			Peer                      struct{ PeerID string }
		}
	}
	reply, err := l.FRR.askBGPd(fmt.Sprintf("show bgp vrf %s %s unicast %v json", vrf, family, hostPrefix(addr)))
	l.must(err)
	l.must(json.Unmarshal(reply, &route))
	for _, p := range route.Paths {
		if l.peerName(p.Peer.PeerID) != node.Name {
			continue
		}
		words := strings.Fields(p.Community.String + " " + p.LargeCommunity.String)
		if p.Metric != 0 {
			words = append(words, fmt.Sprint("med ", p.Metric))
		}
		return strings.Join(words, " ")
	}
	return "none"
}

// WaitAttributes waits until [Leaf.Attributes] of each address are as wanted.
func (l *Leaf) WaitAttributes(vrf string, node *Node, want string, addrs ...netip.Addr) {
	l.t.Helper()
	for _, addr := range addrs {
		l.lab.Eventually(fmt.Sprintf("the route to %v from %s to have %q", addr, node.Name, want), func() error {
			if got := l.Attributes(vrf, node, addr); got != want {
				return fmt.Errorf("it has %q", got)
			}
			return nil
		})
	}
}
