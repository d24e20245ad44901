package config

import (
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/txtar"

	"ovn-bgp-agent/dataplane/state"
)

const tree = `
-- home/ovn-bgp-agent.conf --
-- etc/ovn-bgp-agent.conf --
-- etc/bgp-agent.conf --
-- etc/bgp-agent.conf.d/a.conf --
-- d/9.conf --
-- d/10.conf --
-- d/.hidden.conf --
-- d/notes.txt --
-- d/sub.conf/x.conf --
-- off --
[DEFAULT]
debug = false
dataplane = ebpf
[ovn]
ovn_sb_connection = tcp:192.0.2.1:6642
-- alias --
[DEFAULT]
ovn_sb_connection = tcp:192.0.2.2:6642
`

func TestWhichFilesAreRead(t *testing.T) {
	unpack(t, txtar.Parse([]byte(tree)))
	t.Setenv("HOME", "home")
	for args, want := range map[string]string{
		"":                                   "etc/bgp-agent.conf home/ovn-bgp-agent.conf etc/bgp-agent.conf.d/a.conf",
		"--config-file off":                  "etc/bgp-agent.conf.d/a.conf off",
		"--config-dir d":                     "etc/bgp-agent.conf home/ovn-bgp-agent.conf d/10.conf d/9.conf",
		"--config-dir=d/ --config-file=off":  "d/10.conf d/9.conf off",
		"--config-file=off --config-dir=d/":  "off d/10.conf d/9.conf",
		"--config-file=~/ovn-bgp-agent.conf": "etc/bgp-agent.conf.d/a.conf home/ovn-bgp-agent.conf",
	} {
		got, _, err := loadArgs(t, args)
		if err != nil || !slices.Equal(got.Files, strings.Fields(want)) {
			t.Errorf("%q read %q, %v; want %s", args, got.Files, err, want)
		}
	}
}

func TestPrecedence(t *testing.T) {
	unpack(t, txtar.Parse([]byte(tree)))
	debug := func(c Config) bool { return c.Logging.Debug }
	quiet := func(c Config) bool { return !c.Logging.Debug }
	ovs := func(c Config) bool { return c.Dataplane.Mode == state.ModeOVS }
	remote := func(want Remote) func(Config) bool {
		return func(c Config) bool { return c.OVN.SB.Remote == want }
	}
	for _, tt := range []struct {
		env, args string
		holds     func(Config) bool
	}{
		{"", "--config-file off -d", debug},
		{"", "--debug --config-file off", quiet},
		{"", "--debug --nodebug", quiet},
		{"", "--debug=false", quiet},
		{"OS_DEFAULT__DEBUG=1", "--config-file off", debug},
		{"OS_DEFAULT__DEBUG=1", "--config-file off --nodebug", quiet},
		{"OS_DEFAULT__DEBUG=1", "--nodebug --config-file off", debug},
		{"OS_DEFAULT__DATAPLANE=auto", "--dataplane=auto --dataplane=ovs --config-file off", ovs},
		{"", "--config-file off --config-file alias", remote("tcp:192.0.2.2:6642")},
		{"", "--config-file alias --config-file off", remote("tcp:192.0.2.1:6642")},
		{"OS_OVN__OVN_SB_CONNECTION=unix:/a", "--config-file off", remote("unix:/a")},
		{"OS_DEFAULT__BGP_AS=7", "", func(c Config) bool { return c.BGP.AS == 7 }},
	} {
		t.Run(tt.env+" "+tt.args, func(t *testing.T) {
			if name, value, ok := strings.Cut(tt.env, "="); ok {
				t.Setenv(name, value)
			}
			if got, _, err := loadArgs(t, tt.args); err != nil || !tt.holds(got) {
				t.Errorf("got %+v, %v", got, err)
			}
		})
	}
}

func TestLoggingFlags(t *testing.T) {
	unpack(t, txtar.Parse([]byte(tree)))
	got, _, err := loadArgs(t, "--log-dir /l --logfile a --watch-log-file --use-json --use-journal --nouse-journal "+
		"--use-syslog --syslog-log-facility LOG_KERN --log-config-append x --log-date-format %H")
	expectSettings(t, got, err, func(c *Config) {
		c.Logging = Logging{File: "/l/a", WatchFile: true, JSON: true, Syslog: true}
	})
	for _, args := range []string{"--driver x", "--debug=perhaps", "--config-file"} {
		if _, err := parseArgs(args); err == nil {
			t.Errorf("%q is accepted", args)
		}
	}
}

func TestFaultsOutsideFiles(t *testing.T) {
	unpack(t, txtar.Parse([]byte(tree)))
	if err := os.WriteFile("huge", make([]byte, maxFileSize+1), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("OS_DEFAULT__BGP_AS", "x")
	_, warnings, err := loadArgs(t, "--config-file gone --config-file d --config-file huge --config-dir gone --config-dir off --dataplane xdp")
	expectLines(t, errorLines(err), []string{
		"gone: no such file", "d: is a directory", "huge is larger than", "directory: open gone: no such file",
		"environment variable OS_DEFAULT__BGP_AS: ", "--dataplane: …is not auto, ebpf or ovs",
	})
	expectLines(t, warningLines(warnings), []string{"off: not read…use --config-file"})
}

func TestNoFileWarns(t *testing.T) {
	t.Chdir(t.TempDir())
	got, warnings, err := loadArgs(t, "")
	expectSettings(t, got, err, nil)
	expectLines(t, warningLines(warnings), []string{"no configuration file was read"})
}

func TestLoadSeesChanges(t *testing.T) {
	unpack(t, txtar.Parse([]byte(tree)))
	s, err := parseArgs("--config-dir d --config-file off")
	if err != nil {
		t.Fatal(err)
	}
	if c, _, err := s.Load(); err != nil || c.BGP.AS != 64999 {
		t.Fatalf("first load: AS %d, %v", c.BGP.AS, err)
	}
	if err := os.WriteFile("d/new.conf", []byte("[DEFAULT]\nbgp_AS = 7"), 0o600); err != nil {
		t.Fatal(err)
	}
	if c, _, err := s.Load(); err != nil || c.BGP.AS != 7 {
		t.Errorf("second load: AS %d, %v", c.BGP.AS, err)
	}
}
