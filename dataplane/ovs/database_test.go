//go:build lab

package ovs

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovsdb/remote"
	"ovn-bgp-agent/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// databaseRig is a real Open vSwitch with the bridge br-a, whose database is not at the usual socket.
type databaseRig struct {
	*Switch
	t        *testing.T
	db       *lab.Database
	at       state.SwitchDatabase
	vswitchd *lab.Process
}

func newDatabaseRig(t *testing.T, transport lab.Transport) databaseRig {
	l := lab.New(t)
	db := l.Database(lab.DatabaseSpec{Schema: lab.SchemaOVS, Transport: transport})
	db.Ctl("init", "--", "add-br", "br-a", "--", "set", "Bridge", "br-a", "datapath_type=netdev")
	l.Local().Sh("mkdir -p /run/openvswitch")
	r := databaseRig{Switch: New(func() {}), t: t, db: db}
	r.vswitchd = l.Local().Start("ovs-vswitchd", "-vsyslog:off", db.Servers[0].Socket)

	var err error
	r.at.Servers, err = remote.Parse(db.Remote())
	if err == nil && transport == lab.SSL {
		r.at.TLS, err = remote.TLSFiles{PrivateKey: db.TLS.Key, Certificate: db.TLS.Cert, CACert: db.TLS.CA}.Read()
	}
	if err != nil {
		t.Fatal(err)
	}
	r.SetDatabase(r.at)
	return r
}

// steps plans with the layout that the Switch keeps.
func (r databaseRig) steps(want state.OVS) []Step {
	r.t.Helper()
	layout, err := r.Layout(r.t.Context())
	if err != nil {
		r.t.Fatal(err)
	}
	plan := layout.Plan(want, true)
	return append(append(plan.Create, plan.Attach...), plan.Remove...)
}

// write carries out the one step that want must call for.
func (r databaseRig) write(ctx context.Context, want state.OVS) error {
	r.t.Helper()
	steps := r.steps(want)
	if len(steps) != 1 {
		r.t.Fatalf("%v calls for %d steps, want one", want, len(steps))
	}
	return r.Write(ctx, steps[0])
}

func internalPort(tag state.VLAN, mtu int) state.OVS {
	return state.OVS{Ports: []state.Port{{Bridge: "br-a", Name: "vlan-7", Tag: tag, Internal: true, MTU: mtu}}}
}

func TestPortsAreWrittenOverEveryTransport(t *testing.T) {
	for _, transport := range []lab.Transport{lab.Unix, lab.TCP, lab.SSL} {
		t.Run(string(transport), func(t *testing.T) {
			r := newDatabaseRig(t, transport)
			for _, tt := range []struct {
				want state.OVS
				row  string
			}{
				{internalPort(7, 1400), "7 {owner=ovn-bgp-agent} 1400"},
				{internalPort(0, 1300), "[] {owner=ovn-bgp-agent} 1300"},
				{state.OVS{}, ""},
			} {
				if err := r.write(t.Context(), tt.want); err != nil {
					t.Fatal(err)
				}
				// The column mtu is written by ovs-vswitchd, so Write must have waited for it.
				got := r.db.Ctl(strings.Fields(
					"--if-exists get Port vlan-7 tag external_ids -- --if-exists get Interface vlan-7 mtu")...)
				if got = strings.Join(strings.Fields(got), " "); got != tt.row {
					t.Errorf("the port is %q, want %q", got, tt.row)
				}
			}
		})
	}
}

func TestTheLayoutIsReadAgainOnlyWhenItMayHaveChanged(t *testing.T) {
	r := newDatabaseRig(t, lab.Unix)
	want := internalPort(7, 0)
	for name, forget := range map[string]func(){"Reread": r.Reread, "ForgetLayout": r.ForgetLayout} {
		if err := r.write(t.Context(), want); err != nil {
			t.Fatal(err)
		}
		if steps := r.steps(want); len(steps) > 0 {
			t.Fatalf("after the write, %d steps are left", len(steps))
		}
		r.db.Ctl("del-port", "vlan-7")
		if steps := r.steps(want); len(steps) > 0 {
			t.Errorf("the layout was read again before %s", name)
		}
		forget()
	}

	r.db.Stop()
	if _, err := r.Layout(t.Context()); err == nil {
		t.Error("a stopped server gave a layout")
	}
	r.db.Start()
	if steps := r.steps(want); len(steps) != 1 {
		t.Errorf("after a failed read, there are %d steps, want one", len(steps))
	}
}

func TestAFailedWriteSaysWhy(t *testing.T) {
	r := newDatabaseRig(t, lab.Unix)
	for says, p := range map[string]state.Port{
		"no bridge named br-absent":                                        {Bridge: "br-absent", Name: "p"},
		"cannot set up no-device: could not open network device no-device": {Bridge: "br-a", Name: "no-device"},
	} {
		if err := r.write(t.Context(), state.OVS{Ports: []state.Port{p}}); !strings.Contains(fmt.Sprint(err), says) {
			t.Errorf("got %v, want an error with %q", err, says)
		}
		r.db.Ctl("--if-exists", "del-port", string(p.Name))
	}

	r.vswitchd.Pause()
	defer r.vswitchd.Resume()
	r.steps(state.OVS{})
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	if err := r.write(ctx, internalPort(7, 0)); !strings.Contains(fmt.Sprint(err), "ovs-vswitchd has not applied") {
		t.Errorf("with a frozen ovs-vswitchd, the error is %v", err)
	}
}

func TestABridgeIsMadeOnce(t *testing.T) {
	r := newDatabaseRig(t, lab.Unix)
	step := r.steps(state.OVS{CreateBridges: []state.Device{"br-new"}})[0]
	// A new bridge is on the kernel's datapath, which the machine may lack.
	if err := r.Write(t.Context(), step); (err == nil) != lab.KernelDatapath() {
		t.Errorf("the first write gives %v", err)
	}
	if err := r.Write(t.Context(), step); err != nil {
		t.Errorf("the second write gives %v", err)
	}
	got := r.db.Ctl("list-br", "--", "get", "Interface", "br-new", "type")
	if strings.Join(strings.Fields(got), " ") != "br-a br-new internal" {
		t.Errorf("the bridges and the new one's type are %q", got)
	}
}

func TestTryDatabaseWritesNothingAndNoticesAReadOnlyServer(t *testing.T) {
	l := lab.New(t)
	db := l.Database(lab.DatabaseSpec{Schema: lab.SchemaOVS})
	db.Ctl("init")
	servers, err := remote.Parse(db.Remote())
	if err != nil {
		t.Fatal(err)
	}
	at := state.SwitchDatabase{Servers: servers}
	if err := TryDatabase(t.Context(), at); err != nil || db.Ctl("get", "Open_vSwitch", ".", "next_cfg") != "0" {
		t.Errorf("the error is %v, or next_cfg has changed", err)
	}

	// A backup server is read-only, whether or not it reaches the active one.
	control := db.Servers[0].Control
	l.Local().Run("ovs-appctl", "-t", control, "ovsdb-server/set-active-ovsdb-server", "unix:"+l.Dir()+"/absent.sock")
	l.Local().Run("ovs-appctl", "-t", control, "ovsdb-server/connect-active-ovsdb-server")
	if err := TryDatabase(t.Context(), at); !strings.Contains(fmt.Sprint(err), "not allowed") {
		t.Errorf("with a read-only server, the error is %v", err)
	}
}
