//go:build lab

package driver_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/drivertest"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovn/nb"
	"ovn-bgp-agent/pkg/ovn/sb"
	"ovn-bgp-agent/pkg/ovsdb"
	"ovn-bgp-agent/pkg/ovsdb/schematest"
	"ovn-bgp-agent/pkg/vswitch"
	"ovn-bgp-agent/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

var allTenants = intent.Policy{Tenants: intent.TenantsAll, Operator: drivertest.AllVLANs}

// follow feeds a store until the test ends, and returns once it is loaded.
func follow(t *testing.T, l *lab.Lab, store ovsdb.Store, db *lab.Database) *ovsdb.Conn {
	t.Helper()
	conn, err := ovsdb.New(store, ovsdb.Options{Remote: db.Servers[0].Socket, PruneInterval: 200 * time.Millisecond})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() { conn.Run(ctx) })
	t.Cleanup(func() { cancel(); wg.Wait() })
	l.Eventually("the rows of "+db.Name, func() error {
		if status := conn.Status(); !status.Connected {
			return fmt.Errorf("%+v", status)
		}
		return nil
	})
	return conn
}

// watcher asks for an Intent only when its driver signals, as the agent does.
type watcher struct {
	driver  driver.Driver
	chassis intent.Chassis
	last    intent.Intent
}

func (w *watcher) differs(want []string) (err error) {
	select {
	case <-w.driver.Changed():
		if w.last, err = w.driver.Intent(w.chassis, allTenants); err != nil {
			return err
		}
	default:
	}
	var got []string
	for _, a := range w.last.Addresses {
		got = append(got, a.IP.String()+" "+string(a.Kind))
	}
	for _, s := range w.last.Subnets {
		got = append(got, s.Prefix.String()+" via "+s.Gateway.Addr().String())
	}
	slices.Sort(got)
	if want = driver.SortedSet(want); !slices.Equal(got, want) || len(w.last.Faults) > 0 {
		return fmt.Errorf("\n got %q\nwant %q\nfaults %v", got, want, w.last.Faults)
	}
	return nil
}

func lines(kind intent.Kind, p lab.Port) []string {
	return []string{p.IPv4.String() + " " + string(kind), p.IPv6.String() + " " + string(kind)}
}

// The Southbound rows, the status of gateways and up all come from real daemons.
func TestDriversAgreeOnARealCloud(t *testing.T) {
	for name, central := range map[string]bool{"distributed": false, "centralised": true} {
		t.Run(name, func(t *testing.T) { testRealCloud(t, central) })
	}
}

func testRealCloud(t *testing.T, central bool) {
	l := lab.New(t)
	c := l.Cloud(lab.CloudSpec{Nodes: make([]lab.NodeSpec, 2), CentralFIPs: central})
	a, b := c.Nodes[0], c.Nodes[1]
	watchers := map[*lab.Node][]*watcher{}
	for _, node := range c.Nodes {
		local := vswitch.New("")
		follow(t, l, local, node.OVSDB)
		snapshot, err := local.Snapshot()
		if err != nil {
			t.Fatal(err)
		}
		for db, d := range map[*lab.Database]driver.Driver{c.NB: nb.New(), c.SB: sb.New()} {
			follow(t, l, d, db)
			watchers[node] = append(watchers[node], &watcher{driver: d, chassis: snapshot.Chassis})
		}
	}
	stretched := &watcher{driver: sb.NewStretched()}
	follow(t, l, stretched.driver, c.SB)
	expect := func(node *lab.Node, want ...[]string) {
		t.Helper()
		for _, w := range watchers[node] {
			l.Eventually(w.driver.Database().Name+" on "+node.SystemID, func() error { return w.differs(slices.Concat(want...)) })
		}
	}

	public := c.ProviderNetwork(lab.NetworkSpec{Name: "public", Subnets: []string{"192.0.2.0/24", "2001:db8:1::/64"}, VLAN: 100})
	private := c.TenantNetwork(lab.NetworkSpec{Name: "private", Subnets: []string{"198.19.0.0/24", "3fff:1::/64"}})
	router := c.Router(lab.RouterSpec{Name: "r", External: public, Gateways: []*lab.Node{b, a}}, private)
	direct, tenant := public.VM("direct", a), private.VM("tenant", a)
	fip := router.FloatingIP(tenant)
	outer, inner := router.LoadBalancer("outer", public, tenant), router.LoadBalancer("inner", private, tenant)

	subnets := []string{"198.19.0.0/24 via " + router.Gateway.IPv4.String(), "3fff:1::/64 via " + router.Gateway.IPv6.String()}
	withGateway := slices.Concat(subnets, lines(intent.KindGateway, router.Gateway), lines(intent.KindTenantPort, tenant.Port),
		[]string{outer.VIP.String() + " load-balancer", inner.VIP.String() + " load-balancer"})
	withTenant := []string{fip.Addr.String() + " floating-ip"}
	if central {
		withGateway, withTenant = append(withGateway, withTenant...), nil
	}
	withDirect := lines(intent.KindPort, direct.Port)
	expect(a, withDirect, withTenant)
	expect(b, withGateway)
	l.Eventually("the stretched subnets", func() error { return stretched.differs(subnets) })

	router.SetGateways(a, b)
	direct.Migrate(b)
	expect(a, withGateway, withTenant)
	expect(b, withDirect)

	tenant.Migrate(b)
	direct.Unplug()
	expect(a, withGateway)
	expect(b, withTenant)
}

func TestNorthboundWithoutGatewayColumns(t *testing.T) {
	l := lab.New(t)
	db := l.Database(lab.DatabaseSpec{Schema: schematest.Without(t, lab.SchemaNB, "Logical_Router_Port.status", "NAT.gateway_port")})
	d := nb.New()
	conn := follow(t, l, d, db)
	l.Until("an empty database", func() bool {
		_, err := d.Intent(drivertest.Here, allTenants)
		return errors.Is(err, intent.ErrEmpty)
	})
	if got := conn.Status().Disabled; len(got) != 1 || !strings.Contains(got[0], "router gateways") {
		t.Errorf("disabled = %q, want router gateways", got)
	}
	db.Transact(
		`{"op":"insert","table":"Logical_Switch_Port","uuid-name":"n","row":{"name":"flat","type":"localnet","options":["map",[["network_name","public"]]]}}`,
		`{"op":"insert","table":"Logical_Switch_Port","uuid-name":"v","row":{"name":"vm","up":true,"options":["map",[["requested-chassis","a.example.org"]]]}}`,
		`{"op":"insert","table":"Logical_Switch","row":{"name":"neutron-ext","ports":["named-uuid","n"]}}`,
		`{"op":"insert","table":"Logical_Switch","row":{"name":"neutron-net","ports":["named-uuid","v"]}}`,
		`{"op":"insert","table":"NAT","uuid-name":"f","row":{"type":"dnat_and_snat","external_ip":"192.0.2.20","logical_port":"vm",
			"external_mac":"fa:16:3e:00:00:03","external_ids":["map",[["neutron:fip_network_id","ext"]]]}}`,
		`{"op":"insert","table":"Gateway_Chassis","uuid-name":"c","row":{"name":"c","chassis_name":"id-b"}}`,
		`{"op":"insert","table":"Logical_Router_Port","uuid-name":"g","row":{"name":"lrp-gw","mac":"fa:16:3e:00:00:02","networks":"192.0.2.5/24",
			"gateway_chassis":["named-uuid","c"],"external_ids":["map",[["neutron:network_name","neutron-ext"]]]}}`,
		`{"op":"insert","table":"Logical_Router","row":{"name":"neutron-r","nat":["named-uuid","f"],"ports":["named-uuid","g"]}}`)
	w := watcher{driver: d, chassis: drivertest.Here}
	l.Eventually("the floating IP", func() error { return w.differs([]string{"192.0.2.20 floating-ip"}) })
}

func TestSouthboundWithoutDatapathGroupColumns(t *testing.T) {
	l := lab.New(t)
	db := l.Database(lab.DatabaseSpec{Schema: schematest.Without(t, lab.SchemaSB,
		"Load_Balancer.datapath_group", "Load_Balancer.ls_datapath_group", "Load_Balancer.lr_datapath_group")})
	ops := []string{
		`{"op":"insert","table":"Encap","uuid-name":"e","row":{"type":"geneve","ip":"192.0.2.1"}}`,
		`{"op":"insert","table":"Chassis","uuid-name":"c","row":{"name":"id-a","encaps":["named-uuid","e"]}}`,
		`{"op":"insert","table":"Load_Balancer","row":{"name":"lb","vips":["map",[["192.0.2.50:80","198.19.0.5:80"]]],"datapaths":["named-uuid","net"]}}`,
	}
	for i, name := range []string{"ext", "net", "r"} {
		ops = append(ops, fmt.Sprintf(`{"op":"insert","table":"Datapath_Binding","uuid-name":%q,"row":{"tunnel_key":%d}}`, name, i+1))
	}
	for i, p := range [][4]string{
		{"flat", "localnet", "ext", `"options":["map",[["network_name","public"]]]`},
		{"gw", "patch", "ext", `"mac":"router"`},
		{"cr-lrp-gw", "chassisredirect", "r", `"mac":"fa:16:3e:00:00:02 192.0.2.5/24","chassis":["named-uuid","c"]`},
		{"lrp-if", "patch", "r", `"options":["map",[["peer","if"]]]`},
		{"if", "patch", "net", `"mac":"router"`},
		{"vip", "", "ext", `"external_ids":["map",[["neutron:port_name","ovn-lb-vip-lb"],["neutron:cidrs","192.0.2.50/24"]]]`},
	} {
		ops = append(ops, fmt.Sprintf(`{"op":"insert","table":"Port_Binding","row":{"tunnel_key":%d,"logical_port":%q,"type":%q,"datapath":["named-uuid",%q],%s}}`,
			i+1, p[0], p[1], p[2], p[3]))
	}
	db.Transact(ops...)
	w := watcher{driver: sb.New(), chassis: drivertest.Here}
	if got := follow(t, l, w.driver, db).Status().Disabled; len(got) != 0 {
		t.Errorf("disabled = %q, want nothing", got)
	}
	l.Eventually("the VIP", func() error { return w.differs([]string{"192.0.2.5 gateway", "192.0.2.50 load-balancer"}) })
}

func TestLocalSnapshotFollowsPortsButNotStatistics(t *testing.T) {
	l := lab.New(t)
	db := l.Database(lab.DatabaseSpec{Schema: lab.SchemaOVS})
	ctl := func(command string) { db.Ctl(strings.Fields(command)...) }
	ctl("init")
	ctl(`set Open_vSwitch . external_ids:system-id=id external_ids:ovn-remote="unix:/sb" external_ids:ovn-nb-remote="unix:/nb"
		external_ids:ovn-bridge-mappings="public:br-ex,junk" -- add-br br-int -- add-br br-ex
		-- add-bond br-ex bond0 eth0 eth1 -- add-port br-ex patch -- set Interface patch type=patch options:peer=back -- set Interface eth0 ofport=-1`)
	store := vswitch.New("host")
	follow(t, l, store, db)
	<-store.Changed()
	check := func(ofport int) {
		t.Helper()
		s, err := store.Snapshot()
		bridge, _ := s.Bridge("br-ex")
		got := fmt.Sprint(s.Chassis, len(s.Skipped), " ", s.SBRemote, " ", s.NBRemote, " ", bridge)
		want := fmt.Sprintf("{id host [{public br-ex 1}] <nil> map[]} 1 unix:/sb unix:/nb "+
			"{br-ex [{br-ex internal 0 0 false 0} {eth0  0 0 false 0} {eth1  0 0 false 0} {patch patch 0 %d false 0}] 1500}", ofport)
		if err != nil || got != want {
			t.Errorf("snapshot = %s, %v\nwant %s", got, err, want)
		}
	}
	check(0)
	ctl("set Interface patch statistics:rx_packets=5 options:unread=1")
	ctl("set Interface patch ofport=7")
	l.Until("a signal", func() bool { return len(store.Changed()) > 0 })
	check(7)
}
