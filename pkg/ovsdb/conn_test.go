//go:build lab

package ovsdb

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"ovn-bgp-agent/pkg/ovsdb/remote"
	"ovn-bgp-agent/pkg/ovsdb/schematest"
	"ovn-bgp-agent/test/lab"
)

func tlsOf(c lab.Credentials) remote.TLSFiles {
	return remote.TLSFiles{PrivateKey: c.Key, Certificate: c.Cert, CACert: c.CA}
}

func TestFollowsOverEachTransport(t *testing.T) {
	t.Parallel()
	for _, transport := range []lab.Transport{lab.Unix, lab.TCP, lab.SSL} {
		t.Run(string(transport), func(t *testing.T) {
			l := lab.New(t)
			db := l.Database(lab.DatabaseSpec{Schema: lab.SchemaNB, Transport: transport})
			db.Ctl("ls-add", "a")
			f := start(t, l, &mirror{}, Options{Remote: db.Remote(), TLS: tlsOf(db.TLS)})
			f.waitSwitches("a")
			db.Ctl("ls-add", "b", "--", "ls-del", "a")
			f.waitSwitches("b")
			if s := f.Status(); s.Loads != 1 || s.Remote != db.Remote() || s.Schema == "" || len(s.Disabled) > 0 {
				t.Errorf("status = %+v", s)
			}
		})
	}
}

func TestTLSRefusals(t *testing.T) {
	l := lab.New(t)
	db := l.Database(lab.DatabaseSpec{Schema: lab.SchemaNB, Transport: lab.SSL})
	stranger := l.NewCA().Issue("client")
	for _, tt := range []struct {
		name, want string
		change     func(*remote.TLSFiles)
	}{
		{"another host name, when asked", "127.0.0.1 because it doesn't contain any IP", func(c *remote.TLSFiles) { c.VerifyHostname = true }},
		{"another CA", "unknown authority", func(c *remote.TLSFiles) { c.CACert = stranger.CA }},
		{"no CA", "needs a CA certificate", func(c *remote.TLSFiles) { c.CACert = "" }},
		{"a key as CA", "holds no PEM certificate", func(c *remote.TLSFiles) { c.CACert = stranger.Key }},
		{"a key of another certificate", stranger.Key, func(c *remote.TLSFiles) { c.PrivateKey = stranger.Key }},
		{"a client that the server rejects", db.Remote(), func(c *remote.TLSFiles) { c.PrivateKey, c.Certificate = stranger.Key, stranger.Cert }},
	} {
		settings := tlsOf(db.TLS)
		tt.change(&settings)
		f := start(t, l, &mirror{}, Options{Remote: db.Remote(), TLS: settings})
		f.waitError(tt.want)
		f.stop()
		if f.Status().Loads != 0 {
			t.Errorf("%s: the database was read", tt.name)
		}
	}
}

func TestTLSFilesAreReadAtEachConnection(t *testing.T) {
	l := lab.New(t)
	db := l.Database(lab.DatabaseSpec{Schema: lab.SchemaNB, Transport: lab.SSL})
	settings := tlsOf(db.TLS)
	settings.CACert = filepath.Join(l.Dir(), "late.pem")
	f := start(t, l, &mirror{}, Options{Remote: db.Remote(), TLS: settings})
	f.waitError("late.pem")
	if err := os.Link(db.TLS.CA, settings.CACert); err != nil {
		t.Fatal(err)
	}
	f.waitSwitches("")
}

func TestHoldsTheViewWhileAwayAndSeesDeletionsAfterwards(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	db := l.Database(lab.DatabaseSpec{Schema: lab.SchemaNB})
	db.Ctl("ls-add", "kept", "--", "ls-add", "gone")
	db.Stop()
	f := start(t, l, &mirror{inspect: func(c content) {
		if len(c.Switches) == 0 {
			t.Error("the store saw an empty database")
		}
	}}, Options{Remote: db.Remote()})
	f.waitError("no such file")
	db.Start()
	f.waitSwitches("gone kept")

	db.Servers[0].Kill()
	f.waitError(db.Remote())
	l.Local().Run("ovsdb-tool", "transact", db.Servers[0].File,
		`["OVN_Northbound",{"op":"delete","table":"Logical_Switch","where":[["name","==","gone"]]}]`)
	if got := f.switchNames(); got != "gone kept" {
		t.Errorf("switches during the outage = %q", got)
	}
	db.Start()
	f.waitSwitches("kept")
}

func TestNoticesAFrozenServer(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	db := l.Database(lab.DatabaseSpec{Schema: lab.SchemaNB, Transport: lab.TCP})
	db.Ctl("ls-add", "a")
	f := start(t, l, &mirror{}, Options{Remote: db.Remote(), SilenceTimeout: time.Second})
	f.waitSwitches("a")
	db.Servers[0].Pause()
	f.waitError("has not answered")
	db.Servers[0].Resume()
	db.Ctl("ls-add", "b")
	f.waitSwitches("a b")
}

func TestClusterMembers(t *testing.T) {
	l := lab.New(t)
	db := l.Database(lab.DatabaseSpec{Schema: lab.SchemaNB, Transport: lab.TCP, Members: 3})
	db.Ctl("ls-add", "a")
	inUse := func(f *follower) int {
		return slices.IndexFunc(db.Servers, func(s *lab.DatabaseServer) bool { return s.Remote == f.Status().Remote })
	}
	other := start(t, l, &mirror{}, Options{Remote: db.Remote() + ",cid:00000000-0000-0000-0000-000000000001"})
	other.waitError("belongs to cluster")
	other.stop()

	f := start(t, l, &mirror{}, Options{Remote: db.Remote()})
	f.waitSwitches("a")
	db.Servers[inUse(f)].Kill()
	db.Leader()
	db.Ctl("ls-add", "b")
	f.waitSwitches("a b")

	late := start(t, l, &mirror{}, Options{Remote: db.Remote()})
	late.waitSwitches("a b")
	late.stop()

	// The member in use is left alone, without a quorum.
	for i, s := range db.Servers {
		if s.Running() && s.Remote != f.Status().Remote {
			db.Servers[i].Kill()
			break
		}
	}
	f.waitError("cut off")
	if got := f.switchNames(); got != "a b" {
		t.Errorf("switches without a quorum = %q", got)
	}
	db.Start()
	db.Leader()
	db.Ctl("ls-add", "c")
	f.waitSwitches("a b c")
}

func TestRefusesAClusterThatWentBackInTime(t *testing.T) {
	l := lab.New(t)
	db := l.Database(lab.DatabaseSpec{Schema: lab.SchemaNB, Members: 1})
	file := db.Servers[0].File
	db.Ctl("ls-add", "a")
	l.Local().Run("cp", file, file+".old")
	for i := range 10 {
		db.Ctl("set", "Logical_Switch", "a", fmt.Sprint("external_ids:n=", i))
	}
	db.Ctl("ls-add", "b")
	f := start(t, l, &mirror{}, Options{Remote: db.Remote()})
	f.waitSwitches("a b")
	db.Stop()
	l.Local().Run("cp", file+".old", file)
	db.Start()
	f.waitError("was seen before")
	if got := f.switchNames(); got != "a b" {
		t.Errorf("switches = %q, want the newer view", got)
	}
}

func TestAdaptsToAnOldSchemaAndToItsUpgrade(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	db := l.Database(lab.DatabaseSpec{Schema: schematest.Without(t, lab.SchemaNB, "Logical_Switch_Port.tag",
		"DHCP_Options", "Logical_Switch_Port.dhcpv4_options", "Logical_Switch_Port.dhcpv6_options")})
	db.Transact(`{"op":"insert","table":"Logical_Switch_Port","uuid-name":"p","row":{"name":"p"}}`,
		`{"op":"insert","table":"Logical_Switch","row":{"name":"a","ports":["named-uuid","p"]}}`)
	f := start(t, l, &mirror{}, Options{Remote: db.Remote()})
	f.waitSwitches("a")
	want := []string{"VLANs (no column Logical_Switch_Port.tag)", "DHCP (no table DHCP_Options)"}
	if got := f.Status().Disabled; !slices.Equal(got, want) {
		t.Errorf("disabled = %q, want %q", got, want)
	}
	if got := f.content().Ports; len(got) != 1 {
		t.Errorf("ports = %v, want one", got)
	}

	l.Local().Run("ovsdb-client", "convert", db.Remote(), lab.SchemaNB)
	db.Ctl("set", "Logical_Switch_Port", "p", "tag=7")
	l.Until("the new column", func() bool {
		for _, p := range f.content().Ports {
			return Value(p.Tag) == 7 && len(f.Status().Disabled) == 0
		}
		return false
	})
}

func TestNamesWhatIsWrongWithTheDatabase(t *testing.T) {
	l := lab.New(t)
	for schema, want := range map[string]string{
		lab.SchemaSB: "has no database OVN_Northbound",
		schematest.Without(t, lab.SchemaNB, "Logical_Switch_Port.up"): "no usable column Logical_Switch_Port.up",
	} {
		db := l.Database(lab.DatabaseSpec{Schema: schema})
		f := start(t, l, &mirror{}, Options{Remote: db.Remote()})
		f.waitError(want)
		if f.Status().Loads != 0 {
			t.Errorf("%s was read", schema)
		}
	}
}

func TestRowsEnterAndLeaveACondition(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	db := l.Database(lab.DatabaseSpec{Schema: lab.SchemaNB})
	db.Ctl(strings.Fields("ls-add a -- lsp-add a p -- lsp-add a q -- lsp-add a r -- lsp-set-type p router")...)
	f := start(t, l, &mirror{portsWhere: []Match{{"type", "router"}, {"type", "localnet"}}}, Options{Remote: db.Remote()})
	only := func(name string) {
		l.Until("only port "+name, func() bool {
			ports := f.content().Ports
			for _, p := range ports {
				return len(ports) == 1 && p.Name == name
			}
			return false
		})
	}
	only("p")
	db.Ctl(strings.Fields("lsp-set-type p virtual -- lsp-set-type q localnet")...)
	only("q")
}

func TestLeavesNothingBehind(t *testing.T) {
	l := lab.New(t)
	db := l.Database(lab.DatabaseSpec{Schema: lab.SchemaNB})
	wrong := l.Database(lab.DatabaseSpec{Schema: lab.SchemaSB})
	before := goleak.IgnoreCurrent()
	f := start(t, l, &mirror{}, Options{Remote: db.Remote() + "," + wrong.Remote()})
	for loads := 1; loads <= 5; loads++ {
		l.Until("a load", func() bool { return f.Status().Loads == loads })
		l.Local().Run("ovs-appctl", "-t", db.Servers[0].Control, "ovsdb-server/reconnect")
	}
	f.stop()
	goleak.VerifyNone(t, before)
}

func TestLeavesAFrozenMemberOnlyForOneThatIsAhead(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	db := l.Database(lab.DatabaseSpec{Schema: lab.SchemaNB, Transport: lab.TCP, Members: 3})
	db.Ctl("ls-add", "a")
	leader := db.Leader()
	followers := slices.DeleteFunc(slices.Clone(db.Servers), func(s *lab.DatabaseServer) bool { return s == leader })
	f := start(t, l, &mirror{}, Options{Remote: followers[0].Remote + "," + followers[1].Remote, SilenceTimeout: time.Hour})
	f.waitSwitches("a")
	frozen := followers[slices.IndexFunc(followers, func(s *lab.DatabaseServer) bool { return s.Remote == f.Status().Remote })]

	frozen.Pause()
	defer frozen.Resume()
	l.Eventually("a silence longer than any failover delay", func() error {
		if s := f.Status(); s.SilentSince.IsZero() || time.Since(s.SilentSince) < 2*minFailoverDelay+candidateTimeout {
			return fmt.Errorf("status = %+v", s)
		}
		return nil
	})
	if s := f.Status(); s.Remote != frozen.Remote || s.Loads != 1 {
		t.Errorf("the member was left, though no other had anything newer: %+v", s)
	}
	l.Local().Run("ovn-nbctl", "--db="+leader.Remote, "ls-add", "b")
	f.waitSwitches("a b")
}
