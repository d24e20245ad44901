//go:build lab

package peering

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// routesRig is a Host on a node with two links.
type routesRig struct {
	*lab.Lab
	t    *testing.T
	node *lab.Host
	host *Host
}

func newRoutesRig(t *testing.T) *routesRig {
	t.Parallel()
	r := &routesRig{Lab: lab.New(t), t: t, host: New(func() {})}
	r.node = r.Host("node")
	leaf := r.Host("leaf")
	for _, n := range []string{"1", "2"} {
		lab.Link(r.node, "eth"+n, leaf, "node"+n)
		r.node.AddAddress("eth"+n, "10."+n+".0.2/24", "fe80::2/64")
	}
	t.Cleanup(r.host.Close)
	return r
}

// write takes hops such as "fe80::1@eth1".
func (r *routesRig) write(op state.Op, prefixes []string, hops ...string) (result state.LearnedResult) {
	w := state.LearnedWrite{Op: op}
	for _, prefix := range prefixes {
		w.Routes.To.Append(netip.MustParsePrefix(prefix))
	}
	for _, hop := range hops {
		gateway, device, _ := strings.Cut(hop, "@")
		w.Routes.Hops = append(w.Routes.Hops, state.Hop{Gateway: netip.MustParseAddr(gateway), Device: state.Device(device)})
	}
	var err error
	r.node.Do(func() { result, err = r.host.Write([]state.LearnedWrite{w}) })
	if err != nil {
		r.t.Fatal(err)
	}
	return result
}

func (r *routesRig) read() (table state.LearnedTable) {
	var err error
	r.node.Do(func() { table, err = r.host.Read() })
	if err != nil {
		r.t.Fatal(err)
	}
	return table
}

func (r *routesRig) expectRoutes(want string) {
	r.t.Helper()
	got := ""
	for _, group := range r.read().Routes {
		got += fmt.Sprint(slices.Collect(group.To.All), group.Hops)
	}
	if got != want {
		r.t.Errorf("the routes are %s, want %s", got, want)
	}
}

func TestTheHopThatTheKernelRefusesIsNamed(t *testing.T) {
	r := newRoutesRig(t)
	both := []string{"0.0.0.0/0", "::/0"}
	r.write(state.Add, both, "fe80::1@eth1", "fe80::1@eth2")
	const routes = "[0.0.0.0/0 ::/0] [fe80::1 dev eth1 fe80::1 dev eth2]"
	r.expectRoutes(routes)

	for _, tt := range []struct{ to, bad string }{
		{"0.0.0.0/0", "10.9.0.1@eth2"}, {"0.0.0.0/0", "fe80::1@gone"}, {"::/0", "fe80::2@eth2"}, {"::/0", "2001:db8::1@eth2"},
	} {
		result := r.write(state.Update, []string{tt.to}, "fe80::1@eth1", tt.bad)
		if len(result.Refused) != 1 || result.Refused[0].Hop.String() != strings.Replace(tt.bad, "@", " dev ", 1) || result.Written != 0 {
			t.Errorf("with %s: %+v", tt.bad, result)
		}
		r.expectRoutes(routes)
	}
}

func TestTheRoutesOfOthersAreLeftAlone(t *testing.T) {
	r := newRoutesRig(t)
	r.node.Sh("ip route add 192.0.2.0/24 via 10.2.0.1 metric %d", state.LearnedMetric)
	taken := []string{"192.0.2.0/24"}
	if result := r.write(state.Add, taken, "10.1.0.1@eth1"); !strings.Contains(result.Fault.Cause, "exists") || result.Refused != nil {
		t.Errorf("an addition: %+v", result)
	}
	if result := r.write(state.Remove, taken); result.Written != 0 || result.Fault != (state.Fault{}) {
		t.Errorf("a removal: %+v", result)
	}
	if got := fmt.Sprint(slices.Collect(r.read().Taken.All)); got != fmt.Sprint(taken) {
		t.Errorf("taken: %s", got)
	}
}

func TestALargeBatchIsQuietAndNoDrift(t *testing.T) {
	r := newRoutesRig(t)
	var listener *nlsock.Listener
	var err error
	r.node.Do(func() { listener, err = nlsock.Listen(nlsock.Routes) })
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	before := r.read().Drift

	var many []string
	for i := range 500 {
		many = append(many, fmt.Sprintf("100.64.%d.%d/32", i/256, i%256), fmt.Sprintf("2001:db8:%x::/48", i))
	}
	if result := r.write(state.Add, many, "fe80::1@eth1", "fe80::1@eth2"); result.Written != len(many) {
		t.Errorf("%+v", result)
	}
	var events []string
	err = listener.Drain(func(event nlsock.Message) {
		if route, _ := nlsock.ParseRoute(event.Data); route.Protocol == state.LearnedProtocol {
			events = append(events, route.To.String())
		} else if event.Type == nlsock.ManyLearnedRoutes {
			events = append(events, "many")
		}
	})
	slices.Sort(events)
	if err != nil || !slices.Equal(events, []string{many[0], "many"}) {
		t.Errorf("the events are %v, %v", events, err)
	}

	r.node.Run("ip", "route", "del", many[2])
	r.Until("drift", func() bool { return r.host.Drift() > before })
	if got := r.host.Drift() - before; got != 1 {
		t.Errorf("one foreign change counts as %d", got)
	}
}
