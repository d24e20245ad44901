//go:build lab

package lab_test

import (
	"os"
	"strings"
	"testing"

	"ovn-bgp-agent/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

func TestHostsAreApart(t *testing.T) {
	l := lab.New(t)
	a, b := l.Host("a"), l.Host("b")
	a.WriteFile("/run/mark", "a")
	if _, err := b.Try("cat", "/run/mark"); err == nil {
		t.Error("b sees the /run of a")
	}
	if got := b.Run("cat", a.Path("/run/mark")); got != "a" {
		t.Errorf("the file of a, read by its path = %q, want a", got)
	}
	b.Do(func() {
		if name, _ := os.Hostname(); name != "b" {
			t.Errorf("host name = %q, want b", name)
		}
		if _, err := os.Stat("host_test.go"); err != nil {
			t.Errorf("the working directory is lost: %v", err)
		}
	})
}

func TestRouterCountsWhatItForwards(t *testing.T) {
	l := lab.New(t)
	a, r, b := l.Host("a"), l.Host("r"), l.Host("b")
	lab.Link(a, "eth0", r, "to-a")
	lab.Link(b, "eth0", r, "to-b")
	a.DisableOffload("eth0")
	r.EnableForwarding()
	r.AddAddress("to-a", "192.0.2.1/24", "2001:db8:a::1/64")
	r.AddAddress("to-b", "198.51.100.1/24", "2001:db8:b::1/64")
	a.AddAddress("eth0", "192.0.2.2/24", "2001:db8:a::2/64")
	b.AddAddress("eth0", "198.51.100.2/24", "2001:db8:b::2/64")
	a.AddDefaultRoute("eth0", "192.0.2.1", "2001:db8:a::1")
	b.AddDefaultRoute("eth0", "198.51.100.1", "2001:db8:b::1")

	a.Run("ping", "-c1", "198.51.100.2")
	a.Run("ping", "-c1", "2001:db8:b::2")
	if got, want := r.Forwarded(), (lab.Forwarded{IPv4: 2, IPv6: 2}); got != want {
		t.Errorf("forwarded = %+v, want %+v", got, want)
	}
	if got := a.Run("ethtool", "-k", "eth0"); !strings.Contains(got, "tx-checksumming: off") {
		t.Errorf("offload is still on:\n%s", got)
	}
}

func TestProcessControl(t *testing.T) {
	p := lab.New(t).Host("a").Start("sh", "-c", "trap 'exit 3' TERM; echo started; sleep 60 & wait")
	p.WaitLog("started")
	p.Pause()
	p.Resume()
	if got := p.Stop(); got != 3 {
		t.Errorf("exit status = %d, want 3", got)
	}
	p.Start()
	p.WaitLog("started\nstarted")
}

func TestDatabaseSurvivesItsLeader(t *testing.T) {
	l := lab.New(t)
	db := l.Database(lab.DatabaseSpec{Schema: lab.SchemaNB, Transport: lab.SSL, Members: 3})
	db.Transact(`{"op": "insert", "table": "Logical_Switch", "row": {"name": "first"}}`)
	db.Leader().Kill()
	db.Leader()
	db.Ctl("ls-add", "second")
	db.Start()
	got := l.Local().Run("ovn-nbctl", "--db="+db.Remote(), "-p", db.TLS.Key, "-c", db.TLS.Cert, "-C", db.TLS.CA, "ls-list")
	if !strings.Contains(got, "first") || !strings.Contains(got, "second") {
		t.Errorf("switches = %q, want first and second", got)
	}
}
