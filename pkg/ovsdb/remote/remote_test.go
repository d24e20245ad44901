package remote

import (
	"fmt"
	"net/url"
	"reflect"
	"strings"
	"testing"
)

func TestRemoteSyntax(t *testing.T) {
	t.Setenv("OVS_RUNDIR", "")
	for list, want := range map[string]string{
		"unix:/run/ovn/ovnnb_db.sock":                "[unix:/run/ovn/ovnnb_db.sock]",
		"unix:db.sock":                               "[unix:/var/run/openvswitch/db.sock]",
		"tcp:192.0.2.1":                              "[tcp:192.0.2.1:6640]",
		"ssl:nb.example.org:6641":                    "[ssl:nb.example.org:6641]",
		"tcp:[2001:db8::1]:6641":                     "[tcp:[2001:db8::1]:6641]",
		"tcp:[2001:db8::1]":                          "[tcp:[2001:db8::1]:6640]",
		"tcp:2001:db8::1:6641":                       "[tcp:[2001:db8::1]:6641]",
		"tcp:[fe80::1%eth0]:6641":                    "[tcp:[fe80::1%eth0]:6641]",
		" tcp:192.0.2.1:1, ssl:192.0.2.2:2 unix:/a,": "[tcp:192.0.2.1:1 ssl:192.0.2.2:2 unix:/a]",
		"tcp:192.0.2.1:1,cid:0A000000-0000-0000-0000-00000000000b": "[tcp:192.0.2.1:1]",
	} {
		got, err := Parse(list)
		if err != nil || fmt.Sprint(got.Members) != want {
			t.Errorf("Parse(%q) = %v, %v, want %s", list, got.Members, err, want)
		}
	}
}

func TestBadRemoteIsNamed(t *testing.T) {
	for list, want := range map[string]string{
		"":                      "names no server",
		"ptcp:6641":             `"ptcp:6641" is not unix:PATH`,
		"unix:/a,192.0.2.1:1":   `"192.0.2.1:1" is not unix:PATH`,
		"unix:":                 "path is missing",
		"tcp::6641":             "not an IP address or a host name",
		"tcp://192.0.2.1:6641":  "not an IP address or a host name",
		"tcp:192.0.2.1:66410":   `"66410" is not a number from 1`,
		"tcp:192.0.2.1:1,cid:x": "not a UUID",
	} {
		if _, err := Parse(list); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%q) = %v, want an error with %q", list, err, want)
		}
	}
}

// libovsdb dials a default of its own when it finds no address in an endpoint.
func FuzzRemoteReachesLibovsdbUnchanged(f *testing.F) {
	for _, seed := range []string{"unix:a%b?c#d", "tcp:[fe80::1%eth0]:1,ssl:a.b", "tcp:::1:1", "unix://a"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, list string) {
		all, err := Parse(list)
		if err != nil {
			return
		}
		for _, r := range all.Members {
			u, err := url.Parse(r.URL())
			if err != nil || u.Scheme != r.Scheme || u.Path+u.Opaque != r.Address {
				t.Errorf("%s is read back as %#v, %v", r, u, err)
			}
			if again, err := Parse(r.String()); err != nil || !reflect.DeepEqual(again.Members, []Server{r}) {
				t.Errorf("%s parses to %v, %v", r, again, err)
			}
		}
	})
}

func TestValidateTakesOnlyWhatParseReturns(t *testing.T) {
	good, err := Parse("unix:db.sock,tcp:192.0.2.1,ssl:[2001:db8::1]:1,cid:0a000000-0000-0000-0000-00000000000b")
	if err != nil || good.Validate() != nil {
		t.Errorf("a parsed list gives %v and %v", err, good.Validate())
	}
	for _, bad := range []Server{
		{"unix", ""},
		{"unix", "db.sock"},
		{"unix", "@abstract"},
		{"unix", "/run/../db.sock"},
		{"unixgram", "/run/db.sock"},
		{"unix:/run", "db.sock"},
		{"tcp", "192.0.2.1"},
		{"ssl", "a b:1"},
		{"", ""},
	} {
		if (List{Members: []Server{bad}}).Validate() == nil {
			t.Errorf("%#v is accepted", bad)
		}
	}
	if (List{Members: good.Members, Cluster: "x"}).Validate() == nil {
		t.Error("a cluster ID that is no UUID is accepted")
	}
}

func TestAPathIsNotPEM(t *testing.T) {
	if PEM("/etc/pki/key.pem").Validate() == nil {
		t.Error("a path is accepted")
	}
	if err := PEM("-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n").Validate(); err != nil {
		t.Error(err)
	}
}
