package lab

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
)

// GoBGPSpec describes a GoBGP server with one neighbour, a node. It is in LeafAS, offers both families, and
// does graceful restart in both roles.
type GoBGPSpec struct {
	RouterID string
	// Neighbour is the node's address, with a zone if it is link-local. Device is the link to it.
	Neighbour, Device string
	NeighbourAS       int
	Password          string
	// Dials has GoBGP dial the node. Otherwise it only listens.
	Dials bool
	// NextHopIPv6 is the next hop of its IPv6 routes. Without it, GoBGP sends a mapped IPv4 address on a session
	// over IPv4, and "::" for both families on a link-local one.
	NextHopIPv6 string
	// Offers are the prefixes that it announces from the start.
	Offers []string
}

// GoBGP is gobgpd on one host. After a start it announces what it did before, as a router would from its
// configuration. Since gobgpd does not write routes, a script copies the node's to the kernel.
type GoBGP struct {
	*Process
	spec   GoBGPSpec
	copier *Process
	// offers has the arguments of "gobgp global rib add" for each prefix.
	offers map[string][]string
}

const gobgpSocket = "/run/gobgp.sock"

// The neighbour starts disabled, so that no end-of-RIB is sent before the routes have been added.
const gobgpConfig = `[global.config]
as = {{leafAS}}
router-id = "{{.RouterID}}"
[[neighbors]]
config = { neighbor-address = "{{.Neighbour}}", peer-as = {{.NeighbourAS}}, auth-password = "{{.Password}}", admin-down = true }
transport.config = { passive-mode = {{not .Dials}} }
as-path-options.config = { allow-as-path-loop-local = true }
timers.config = { connect-retry = 1 }
graceful-restart.config = { enabled = true, restart-time = 120 }
afi-safis = [
	{ config = { afi-safi-name = "ipv4-unicast" }, mp-graceful-restart = { config = { enabled = true } } },
	{ config = { afi-safi-name = "ipv6-unicast" }, mp-graceful-restart = { config = { enabled = true } } },
]
`

// A line of the monitor reads "TIME [ROUTE] PREFIX via NEXT-HOP ...".
const gobgpCopier = `gobgp --target unix://%s monitor global rib --current | while read -r _ event prefix _ hop _; do
	case $event,$hop in
	*,0.0.0.0 | *,%s) ;;
	*DELROUTE*) ip route delete $prefix proto bgp ;;
	*:*) ip route replace $prefix via inet6 $hop dev %[3]s proto bgp ;;
	*) ip route replace $prefix via $hop dev %[3]s proto bgp ;;
	esac
done`

// StartGoBGP starts gobgpd on the host.
func (h *Host) StartGoBGP(spec GoBGPSpec) *GoBGP {
	h.t.Helper()
	h.WriteFile("/run/gobgp.toml", render(gobgpConfig, spec))
	g := &GoBGP{spec: spec, offers: map[string][]string{}}
	g.Process = h.newProcess("gobgpd", []string{"sh", "-c", fmt.Sprintf(
		"rm -f %[1]s; exec gobgpd --config-file /run/gobgp.toml --graceful-restart --api-hosts unix://%[1]s --pprof-disable --log-plain", gobgpSocket)})
	g.logLines = 30
	g.copier = h.newProcess("copier", []string{"sh", "-c", fmt.Sprintf(gobgpCopier, gobgpSocket, cmp.Or(spec.NextHopIPv6, "::"), spec.Device)})
	for _, prefix := range spec.Offers {
		g.offers[prefix] = nil
	}
	g.ready = g.resume
	g.Start()
	return g
}

// resume follows each start of gobgpd.
func (g *GoBGP) resume() {
	g.await("its neighbour", func() error {
		_, err := g.Try("neighbor", g.spec.Neighbour)
		return err
	})
	if g.copier.Running() {
		g.copier.Kill()
	}
	g.copier.Start()
	for prefix, attributes := range g.offers {
		g.changeRIB("add", prefix, attributes...)
	}
	g.Enable()
}

// Try runs the command gobgp.
func (g *GoBGP) Try(args ...string) (string, error) {
	return g.host.Try(append([]string{"gobgp", "--target", "unix://" + gobgpSocket}, args...)...)
}

func (g *GoBGP) run(args ...string) string {
	g.host.t.Helper()
	out, err := g.Try(args...)
	if err != nil {
		g.host.t.Fatalf("%v: %s", err, out)
	}
	return out
}

// Enable undoes [GoBGP.Disable].
func (g *GoBGP) Enable() { g.run("neighbor", g.spec.Neighbour, "enable") }

// Disable shuts the session down with a message (RFC 9003).
func (g *GoBGP) Disable(message string) {
	// The first command does not keep the session down, and the second sends no message.
	g.run("neighbor", g.spec.Neighbour, "shutdown", "--reason", message)
	g.host.lab.Until("GoBGP to end the session", func() bool { return g.HoldTime() == 0 })
	g.run("neighbor", g.spec.Neighbour, "disable")
}

// Announce adds or replaces a route. The attributes are words for "gobgp global rib add", such as "aspath", "1".
func (g *GoBGP) Announce(prefix string, attributes ...string) {
	g.offers[prefix] = attributes
	g.changeRIB("add", prefix, attributes...)
}

// Withdraw removes a route, if it is announced. gobgpd need not be running.
func (g *GoBGP) Withdraw(prefix string) {
	_, announced := g.offers[prefix]
	delete(g.offers, prefix)
	if announced && g.Running() {
		g.changeRIB("del", prefix)
	}
}

func (g *GoBGP) changeRIB(verb, prefix string, attributes ...string) {
	g.host.t.Helper()
	family := "ipv4"
	if netip.MustParsePrefix(prefix).Addr().Is6() {
		family = "ipv6"
	}
	if family == "ipv6" && g.spec.NextHopIPv6 != "" {
		attributes = slices.Concat(attributes, []string{"nexthop", g.spec.NextHopIPv6})
	}
	g.run(append([]string{"global", "rib", "-a", family, verb, prefix, "origin", "igp"}, attributes...)...)
}

// HoldTime returns the hold time of the session in seconds, or zero if it is not established.
func (g *GoBGP) HoldTime() int {
	g.host.t.Helper()
	const established = 6
	var neighbour struct {
		State struct {
			State int `json:"session_state"`
		}
		Timers struct {
			State struct {
				HoldTime int `json:"negotiated_hold_time"`
			}
		}
	}
	g.host.must(json.Unmarshal([]byte(g.run("--json", "neighbor", g.spec.Neighbour)), &neighbour))
	if neighbour.State.State != established {
		return 0
	}
	return neighbour.Timers.State.HoldTime
}

// A GoBGPPath is a route that GoBGP holds.
type GoBGPPath struct {
	Stale bool
	// Communities has the standard and the large ones, in numbers such as 64999:100.
	Communities []string
}

// Paths returns GoBGP's host routes to an address.
func (g *GoBGP) Paths(addr netip.Addr) (paths []GoBGPPath) {
	g.host.t.Helper()
	family, prefix := "ipv4", netip.PrefixFrom(addr, addr.BitLen()).String()
	if addr.Is6() {
		family = "ipv6"
	}
	var table map[string][]struct {
		Stale bool
		Attrs []struct {
			Type        int
			Communities []uint32
			Value       json.RawMessage
		}
	}
	g.host.must(json.Unmarshal([]byte(g.run("--json", "global", "rib", "-a", family)), &table))
	for _, held := range table[prefix] {
		path := GoBGPPath{Stale: held.Stale}
		for _, attribute := range held.Attrs {
			for _, c := range attribute.Communities {
				path.Communities = append(path.Communities, fmt.Sprintf("%d:%d", c>>16, c&0xffff))
			}
			const largeCommunities = 32
			if attribute.Type == largeCommunities {
				var large []struct{ ASN, LocalData1, LocalData2 uint32 }
				g.host.must(json.Unmarshal(attribute.Value, &large))
				for _, c := range large {
					path.Communities = append(path.Communities, fmt.Sprintf("%d:%d:%d", c.ASN, c.LocalData1, c.LocalData2))
				}
			}
		}
		paths = append(paths, path)
	}
	return paths
}
