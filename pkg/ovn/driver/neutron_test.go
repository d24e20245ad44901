//go:build lab && full

package driver_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovn/nb"
	"ovn-bgp-agent/pkg/ovn/sb"
	"ovn-bgp-agent/pkg/vswitch"
	"ovn-bgp-agent/test/lab"
	"ovn-bgp-agent/test/lab/neutron"
)

var (
	seed  = flag.Uint64("seed", 1, "the seed of the changes to Neutron's cloud")
	steps = flag.Int("steps", 30, "how many changes to make")
)

func TestUnderNeutron(t *testing.T) {
	l := lab.New(t)
	s := neutron.StartSample(t, l, false)
	s.MendPinnedFIP()
	t.Run("the keys that the drivers read are written", func(t *testing.T) { checkKeys(t, s.Cloud) })
	checkDriversAgree(t, l, s)
}

// checkKeys keeps the hand-written rows of the unit tests honest: the drivers see
// no other keys of them than these.
func checkKeys(t *testing.T, c *neutron.Cloud) {
	elsewhere := []string{
		"neutron:parent_hostname", "ethtype", // Later releases of Neutron write these.
		driver.ActivatedOption,                      // It is there only in a migration.
		"qos_max_rate", "qos_min_rate", "qos_burst", // These need a QoS policy.
	}
	for db, d := range map[*lab.Database]driver.Driver{c.NB: nb.New(), c.SB: sb.New()} {
		for _, table := range d.Database().Tables {
			for column, keys := range table.Keys {
				rows := db.Ctl("--bare", "--columns="+column, "list", table.Name)
				for _, key := range keys {
					if !strings.Contains(rows, key+"=") && !slices.Contains(elsewhere, key) {
						t.Errorf("no row of %s has %s:%s", table.Name, column, key)
					}
				}
			}
		}
	}
}

// checkDriversAgree makes random changes through Neutron's API. After each, every
// node must get the same decisions from the Southbound database, from the
// Northbound one with the bindings, and from the Northbound one alone. Each of those
// must be the same as from whole tables.
func checkDriversAgree(t *testing.T, l *lab.Lab, s *neutron.Sample) {
	// Neutron does not follow a virtual port's master, so those need the bindings.
	virtual := slices.Concat(s.PublicVIP.Addrs, []netip.Addr{s.VirtualFIP.Addr})

	var checks []func() error
	for _, node := range s.Nodes {
		local, bindings := vswitch.New(""), sb.NewBindings(func() {})
		follow(t, l, local, node.OVSDB)
		bindings.SetChassis(node.SystemID)
		follow(t, l, bindings, s.SB)
		snapshot, err := local.Snapshot()
		if err != nil {
			t.Fatal(err)
		}
		south, north, alone := newPair(t, l, sb.New, s.SB), newPair(t, l, nb.New, s.NB), newPair(t, l, nb.New, s.NB)
		checks = append(checks, func() (err error) {
			bound := snapshot.Chassis
			if bound.Bound, err = bindings.Snapshot(); err != nil {
				return err
			}
			fromSouth, southErr := south.intent(snapshot.Chassis)
			fromNorth, northErr := north.intent(bound)
			fromAlone, aloneErr := alone.intent(snapshot.Chassis)
			if err := errors.Join(southErr, northErr, aloneErr); err != nil {
				return fmt.Errorf("on %s: %w", node.Name, err)
			}
			if diff := cmp.Diff(decisions(t, fromSouth, nil), decisions(t, fromNorth, nil)); diff != "" {
				return fmt.Errorf("on %s (-SB +NB with bindings):\n%s", node.Name, diff)
			}
			if diff := cmp.Diff(decisions(t, fromSouth, virtual), decisions(t, fromAlone, virtual)); diff != "" {
				return fmt.Errorf("on %s (-SB +NB alone):\n%s", node.Name, diff)
			}
			return nil
		})
	}

	walk := walk{Sample: s, random: rand.New(rand.NewPCG(*seed, 0)), off: map[string]bool{}}
	history := []string{fmt.Sprint("seed ", *seed)}
	for range *steps {
		history = append(history, walk.step())
		s.Sync()
		for _, check := range checks {
			l.Eventually("agreement after "+strings.Join(history, ", "), check)
		}
	}
}

// decisions leaves out the MACs, which only the Northbound database has.
func decisions(t *testing.T, in intent.Intent, except []netip.Addr) (lines []string) {
	if len(in.Networks) == 0 {
		t.Fatalf("an Intent has no network: %+v", in)
	}
	for _, a := range in.Addresses {
		if !slices.Contains(except, a.IP) {
			lines = append(lines, fmt.Sprint(a.IP, " ", a.Kind, " ", a.Network, " ", a.TenantSubnet, a.Proxies))
		}
	}
	for _, s := range in.Subnets {
		lines = append(lines, fmt.Sprint(s.Prefix, " via ", s.Gateway, " ", s.Network))
	}
	for _, f := range in.Faults {
		lines = append(lines, fmt.Sprint("fault ", f.Origin))
	}
	return lines
}

// walk makes an operator's changes in any order.
type walk struct {
	*neutron.Sample
	random *rand.Rand
	// off holds what has been stopped or disabled.
	off map[string]bool
}

func pick[T any](w walk, items ...T) T { return items[w.random.IntN(len(items))] }

func (w walk) toggle(what string) (on bool) {
	w.off[what] = !w.off[what]
	return !w.off[what]
}

// step makes one change, and names it.
func (w walk) step() string {
	server := pick(w, w.Unsecured, w.ByChassisName, w.Member, w.Trunks[0], w.Trunks[1], w.OnLegacy, w.BehindPinned, w.OnSegment)
	switch w.random.IntN(7) {
	case 0:
		if w.toggle(server.Name) {
			server.Start()
			return "start " + server.Name
		}
		server.Stop()
		return "stop " + server.Name
	case 1:
		server = pick(w, server, w.Subports[0], w.Subports[1])
		server.SetEnabled(w.toggle(server.ID))
		return "toggle " + server.Name
	case 2:
		resources := []neutron.Resource{w.Router.Resource, w.Router.Gateway.Resource, w.Pinned.Resource, w.LegacyInterface}
		i := w.random.IntN(len(resources))
		if resources[i].SetEnabled(w.toggle(resources[i].ID)); i%2 == 1 {
			w.SyncRouterPort(resources[i])
		}
		return "toggle " + []string{"the router", "the gateway", "the pinned router", "an interface"}[i]
	case 3:
		pick(w, w.PublicLB, w.PrivateLB).SetEnabled(w.random.IntN(2) == 0)
		return "toggle a load balancer"
	case 4:
		node := pick(w, w.Nodes...)
		w.HostGateways(node)
		return "move the gateways to " + node.Name
	case 5:
		master := pick(w, w.PublicA, w.PublicB)
		w.PublicVIP.MoveTo(master)
		return "fail over to " + master.Name
	default:
		server = pick(w, w.PrivateA, w.PrivateB, w.Trunks[0])
		w.ServerFIP.Update(neutron.Attrs{"port_id": server.ID})
		return "give a floating IP to " + server.Name
	}
}
