//go:build lab

package localovn

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
	"ovn-bgp-agent/pkg/ovsdb/remote"
	"ovn-bgp-agent/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

func cluster() state.LocalOVN {
	c := state.LocalOVN{
		Chassis: "bgp", Inner: "inner",
		Pools:    []netip.Prefix{netip.MustParsePrefix("192.0.2.1/24"), netip.MustParsePrefix("198.51.100.0/24")},
		Bindings: []state.MACBinding{{IP: netip.MustParseAddr("192.0.2.10"), MAC: state.MAC{2, 0, 0, 0, 0, 10}}},
	}
	for i := range byte(2) {
		peer := netip.AddrFrom4([4]byte{198, 18, i, 1})
		c.Uplinks = append(c.Uplinks, state.RouterUplink{
			Network: intent.Physnet(fmt.Sprint("up", i)), MAC: state.MAC{2, 0, 0, 0, 1, i},
			Address: netip.PrefixFrom(peer.Next(), 30), Peers: []netip.Addr{peer},
		})
	}
	return c
}

type rig struct {
	*lab.Database
	lab *lab.Lab
	t   *testing.T
	at  ovsdb.Options
}

func newRig(t *testing.T, l *lab.Lab, spec lab.DatabaseSpec) rig {
	db := l.Database(spec)
	tls := remote.TLSFiles{PrivateKey: db.TLS.Key, Certificate: db.TLS.Cert, CACert: db.TLS.CA}
	return rig{db, l, t, ovsdb.Options{Remote: db.Remote(), TLS: tls}}
}

// sync uses a new Writer, as after a restart. Plan must foretell it, and then
// find nothing more to do.
func (r rig) sync(want state.LocalOVN, scope Scope) (text []string) {
	r.t.Helper()
	planned, planErr := Plan(r.t.Context(), r.at, want, scope)
	changes, err := NewWriter(nil).Sync(r.t.Context(), r.at, want, scope)
	if diff := cmp.Diff(planned, changes); err != nil || planErr != nil || diff != "" {
		r.t.Fatalf("errors %v and %v; -planned +written:\n%s", planErr, err, diff)
	}
	if left, err := Plan(r.t.Context(), r.at, want, scope); len(left) > 0 || err != nil {
		r.t.Errorf("left to do: %v, %v", left, err)
	}
	for _, c := range changes {
		text = append(text, fmt.Sprint(c.Op, " ", c.Object))
	}
	return text
}

func (r rig) expect(table, column string, want ...string) {
	r.t.Helper()
	if got := slices.Sorted(strings.FieldsSeq(r.Ctl("--bare", "--columns="+column, "list", table))); !slices.Equal(got, want) {
		r.t.Errorf("%s.%s is %q, want %q", table, column, got, want)
	}
}

func TestRowsFollowTheCluster(t *testing.T) {
	t.Parallel()
	r := newRig(t, lab.New(t), lab.DatabaseSpec{Schema: lab.SchemaNB})
	// What the Python agent would have made with one peer, and an operator's rows.
	r.Ctl(strings.Fields(`lr-add bgp-router -- lrp-add bgp-router bgp-router-openstack 40:44:00:00:00:06 192.168.0.0/16
		-- lr-policy-add bgp-router 10 inport=="bgp-router-openstack" reroute 198.18.0.1
		-- lr-add lr-foo -- lr-route-add lr-foo 0.0.0.0/0 198.18.0.1 -- ls-add ls-foo`)...)
	adopted := r.Ctl("get", "Logical_Router_Port", innerPort, "_uuid")

	want := cluster()
	r.sync(want, Everything)
	r.expect("Logical_Router", "name", "bgp-router", "lr-foo")
	r.expect("Logical_Router_Port", "networks", "192.0.2.1/24", "198.18.0.2/30", "198.18.1.2/30", "198.51.100.0/24")
	r.expect("Logical_Router_Policy", "nexthops", "198.18.0.1", "198.18.1.1")
	r.expect("Logical_Router_Policy", "bfd_sessions", slices.Sorted(strings.FieldsSeq(r.Ctl("--bare", "--columns=_uuid", "list", "BFD")))...)
	r.expect("Gateway_Chassis", "name", "bgp-router-openstack_bgp", "bgp-router-up0_bgp", "bgp-router-up1_bgp")
	if got := r.Ctl("get", "Logical_Switch_Port", "openstack-bgp-router", "options:arp_proxy"); got != `"192.0.2.1/24 198.51.100.0/24"` {
		t.Errorf("arp_proxy is %s", got)
	}
	if got := r.Ctl("get", "Logical_Router_Port", innerPort, "_uuid"); got != adopted {
		t.Error("the existing port was replaced")
	}

	r.Ctl("set", "Logical_Switch_Port", "up0-localnet", "options:network_name=wrong", "options:foo=bar")
	want.Bindings[0].MAC[5]++
	if diff := cmp.Diff([]string{"update Logical_Switch_Port up0-localnet", "update Static_MAC_Binding bgp-router-openstack 192.0.2.10"},
		r.sync(want, Everything)); diff != "" {
		t.Errorf("the repair, -want +got:\n%s", diff)
	}
	if got := r.Ctl("get", "Logical_Switch_Port", "up0-localnet", "options"); got != "{foo=bar, network_name=up0}" {
		t.Errorf("the options are %s", got)
	}

	if got := r.sync(state.LocalOVN{}, AddOnly); len(got) > 0 {
		t.Errorf("AddOnly wrote %q", got)
	}
	want.Inner, want.Chassis, want.Uplinks, want.Bindings = "renamed", "other", want.Uplinks[1:], nil
	r.sync(want, AddOnly)
	r.expect("Static_MAC_Binding", "ip", "192.0.2.10")
	r.sync(want, Everything)
	r.expect("Logical_Switch", "name", "ls-foo", "renamed", "up1")
	r.expect("Gateway_Chassis", "chassis_name", "other", "other")
	r.expect("BFD", "dst_ip", "198.18.1.1")
	r.expect("Static_MAC_Binding", "ip")

	r.Ctl("lsp-add", "up1", "lsp-foo")
	if _, err := NewWriter(func() {}).Sync(t.Context(), r.at, state.LocalOVN{}, Everything); err != nil {
		t.Fatal(err)
	}
	r.expect("Logical_Router", "name", "lr-foo")
	r.expect("Logical_Router_Static_Route", "nexthop", "198.18.0.1")
	r.expect("Logical_Switch", "name", "ls-foo", "up1")
	r.expect("Logical_Switch_Port", "name", "lsp-foo")
	r.expect("Static_MAC_Binding", "ip")
	r.expect("BFD", "dst_ip")

	r.Ctl("lsp-add", "ls-foo", "up0-localnet")
	if _, err := NewWriter(nil).Sync(t.Context(), r.at, cluster(), Everything); err == nil || !strings.Contains(err.Error(), "up0-localnet") {
		t.Errorf("with a name taken by the operator, the error is %v", err)
	}
	r.expect("Logical_Router", "name", "lr-foo")
}

func TestWritesOnlyToTheLeader(t *testing.T) {
	t.Parallel()
	r := newRig(t, lab.New(t), lab.DatabaseSpec{Schema: lab.SchemaNB, Transport: lab.SSL, Members: 3})
	leader := r.Leader()
	follower := r.at
	follower.Remote = r.Servers[(slices.Index(r.Servers, leader)+1)%3].Remote
	if _, err := NewWriter(nil).Sync(t.Context(), follower, cluster(), Everything); err == nil || !strings.Contains(err.Error(), "not the leader") {
		t.Errorf("with only a follower, the error is %v", err)
	}
	leader.Stop()
	r.lab.Eventually("a write to the new leader", func() error {
		_, err := NewWriter(nil).Sync(t.Context(), r.at, cluster(), Everything)
		return err
	})
	r.expect("Logical_Router", "name", "bgp-router")
}

func TestAHungServerEndsWithTheContext(t *testing.T) {
	t.Parallel()
	r := newRig(t, lab.New(t), lab.DatabaseSpec{Schema: lab.SchemaNB})
	w := NewWriter(nil)
	r.Servers[0].Pause()
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := w.Sync(ctx, r.at, cluster(), Everything); err == nil {
		t.Error("a paused server took a write")
	}
	r.Servers[0].Resume()
	if changes, err := w.Sync(t.Context(), r.at, cluster(), Everything); len(changes) == 0 || err != nil {
		t.Errorf("the next try gives %v, %v", changes, err)
	}
}

func TestOldSchemaLeavesDeadPeersOutOfThePolicy(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	text, err := os.ReadFile(lab.SchemaNB)
	if err != nil {
		t.Fatal(err)
	}
	var schema struct {
		Name    string                    `json:"name"`
		Version string                    `json:"version"`
		Tables  map[string]map[string]any `json:"tables"`
	}
	if err := json.Unmarshal(text, &schema); err != nil {
		t.Fatal(err)
	}
	columns, _ := schema.Tables[policies.name]["columns"].(map[string]any)
	delete(columns, sessionsColumn)
	if text, err = json.Marshal(schema); err != nil {
		t.Fatal(err)
	}
	l.Local().WriteFile(l.Dir()+"/old.ovsschema", string(text))
	r := newRig(t, l, lab.DatabaseSpec{Schema: l.Dir() + "/old.ovsschema"})

	for _, step := range []struct{ up, nexthops string }{
		{"nobody", `["set",["198.18.0.1","198.18.1.1"]]`},
		{"198.18.1.1", `"198.18.1.1"`},
		{"198.18.0.1", `["set",["198.18.0.1","198.18.1.1"]]`},
	} {
		r.Transact(fmt.Sprintf(`{"op":"update","table":"BFD","where":[["dst_ip","==",%q]],"row":{"status":"up"}}`, step.up))
		r.sync(cluster(), Everything)
		got := r.Transact(`{"op":"select","table":"Logical_Router_Policy","where":[],"columns":["nexthops"]}`)
		if !strings.Contains(got, `"nexthops":`+step.nexthops) {
			t.Errorf("after %s came up, the policy is %s", step.up, got)
		}
	}
}

func TestAnUnchangedWantNeedsNoServerUntilThereIsDrift(t *testing.T) {
	t.Parallel()
	r := newRig(t, lab.New(t), lab.DatabaseSpec{Schema: lab.SchemaNB})
	w := NewWriter(func() {})
	if changes, err := w.Sync(t.Context(), r.at, cluster(), Everything); len(changes) == 0 || err != nil {
		t.Fatalf("the first Sync gives %v, %v", changes, err)
	}

	r.Ctl("lr-policy-del", routerName)
	r.Stop()
	for _, scope := range []Scope{AddOnly, Everything} {
		if changes, err := w.Sync(t.Context(), r.at, cluster(), scope); len(changes) > 0 || err != nil {
			t.Errorf("the same Sync again gives %v, %v", changes, err)
		}
	}
	w.Apply(nil)
	if _, err := w.Sync(t.Context(), r.at, cluster(), Everything); err == nil {
		t.Error("after drift, Sync did not try to connect")
	}

	r.Start()
	if changes, err := w.Sync(t.Context(), r.at, cluster(), Everything); len(changes) != 1 || err != nil {
		t.Errorf("the repair of the policy gives %v, %v", changes, err)
	}
}

func TestAWiderScopeRemovesWhatANarrowerOneKept(t *testing.T) {
	t.Parallel()
	r := newRig(t, lab.New(t), lab.DatabaseSpec{Schema: lab.SchemaNB})
	want := cluster()
	r.sync(want, Everything)
	want.Bindings = nil
	w := NewWriter(nil)
	for removals, scope := range []Scope{AddOnly, Everything} {
		if changes, err := w.Sync(t.Context(), r.at, want, scope); len(changes) != removals || err != nil {
			t.Errorf("scope %d gives %v, %v, want %d changes", scope, changes, err, removals)
		}
	}
}
