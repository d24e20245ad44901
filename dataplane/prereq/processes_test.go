package prereq

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"ovn-bgp-agent/dataplane/state"
)

func TestHowLongADaemonMayBeSilent(t *testing.T) {
	for name, tt := range map[string]struct {
		activity func() (string, error)
		want     time.Duration
	}{
		"stopped":   {func() (string, error) { return "7 7", nil }, 5 * time.Second},
		"invisible": {func() (string, error) { return "", errors.New("no such process") }, 15 * time.Second},
		"busy":      {func() (string, error) { return time.Now().String(), nil }, time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			started := time.Now()
			err := await(t.Context(), nil, tt.activity)
			if waited := time.Since(started); !errors.Is(err, errSilent) || waited != tt.want {
				t.Errorf("%s: got %v after %v, want silence after %v", name, err, waited, tt.want)
			}
		})
	}
}

func TestARestartIsNoFailure(t *testing.T) {
	for downtime, want := range map[time.Duration][]string{2 * time.Second: nil, time.Hour: {"it is not running"}} {
		synctest.Test(t, func(t *testing.T) {
			back := time.Now().Add(downtime)
			findings := confirm(t.Context(), func() (state.Finding, int) {
				s := survey{answers: [][]string{{"3.5.0"}}}
				if time.Now().Before(back) {
					s = survey{}
				}
				return judgeSwitch(s, func() socketList { return socketList{known: true} })
			})
			expectProblems(t, findings, want...)
		})
	}
}

const socketsOfAContainer = `Num       RefCount Protocol Flags    Type St Inode Path
0000000000000000: 00000002 00000000 00010000 0001 01 20001 /run/openvswitch/br-int.mgmt
0000000000000000: 00000003 00000000 00000000 0001 03 20002
0000000000000000: 00000003 00000000 00000000 0001 03 20003 /var/run/openvswitch/br-int.mgmt
`

func TestController(t *testing.T) {
	well := []string{"connected", "running"}
	one := []state.Controller{{Bridge: "br-int", HasRun: true}}
	two := append([]state.Controller{{Bridge: "br-bgp", HasRun: true}}, one...)
	for name, tt := range map[string]struct {
		wanted     []state.Controller
		survey     survey
		seesRunDir bool
		seenBefore int
		sockets    string
		want       []string
	}{
		"restarted after a crash":  {wanted: one, survey: survey{answers: [][]string{well}, abandoned: true}},
		"killed":                   {wanted: one, survey: survey{abandoned: true}, want: []string{"failure: it is not running"}},
		"stopped":                  {wanted: one, seesRunDir: true, want: []string{"failure: it is not running"}},
		"never started":            {wanted: []state.Controller{{Bridge: "br-int"}}, seesRunDir: true, want: []string{"warning: the agent cannot see it"}},
		"out of sight":             {wanted: one, want: []string{"warning: the agent cannot see it"}},
		"out of sight, and gone":   {wanted: one, seenBefore: 1, want: []string{"failure: it is not running"}},
		"with a socket elsewhere":  {wanted: one, seesRunDir: true, sockets: socketsOfAContainer, want: []string{"warning: it runs"}},
		"one of two is gone":       {wanted: two, survey: survey{answers: [][]string{well}}, seesRunDir: true, want: []string{"failure: 1 of the node's 2"}},
		"one of two has no server": {wanted: two, survey: survey{answers: [][]string{well, {"not connected"}}}, want: []string{"failure: it is not connected"}},
	} {
		t.Run(name, func(t *testing.T) {
			c := controllerCheck{mostSeen: tt.seenBefore}
			finding, _ := c.judge(tt.wanted, tt.survey, tt.seesRunDir, func() socketList { return parseSockets(tt.sockets) })
			expectProblems(t, []state.Finding{finding}, tt.want...)
		})
	}
}

func TestRunsPythonAgent(t *testing.T) {
	for commandLine, want := range map[string]bool{
		"/usr/bin/python3 /usr/bin/ovn-bgp-agent --config-file /etc/a.conf":      true,
		"/usr/bin/python3.9 -sP /usr/bin/ovn-bgp-agent":                          true,
		"/usr/libexec/platform-python -W ignore /usr/local/bin/ovn-bgp-agent":    true,
		"python -um ovn_bgp_agent.cmd.agent":                                     true,
		"python -mruntime ovn_bgp_agent.cmd.agent":                               false,
		"python3 /src/ovn_bgp_agent/cmd/agent.py":                                true,
		"ovn-bgp-agent: master process [/usr/bin/ovn-bgp-agent]":                 true,
		"/usr/bin/ovn-bgp-agent --config-dir /etc/ovn-bgp-agent":                 false,
		"vim /usr/bin/ovn-bgp-agent":                                             false,
		"python3 /usr/bin/editor /usr/bin/ovn-bgp-agent":                         false,
		"python3 -m pip install ovn-bgp-agent":                                   false,
		"python3 /usr/bin/ovn-bgp-agent-rootwrap /etc/rootwrap.conf":             false,
		"python3 /bin/privsep-helper --privsep_context ovn_bgp_agent.privileged": false,
		"": false,
	} {
		if got := runsPythonAgent(strings.Split(commandLine, " ")); got != want {
			t.Errorf("%q: got %v", commandLine, got)
		}
	}
}

func TestActivityIgnoresTheNameOfTheProcess(t *testing.T) {
	got, err := parseActivity("7 (a) R (b) T 1 7 7 0 -1 4194560 100 0 0 0 31 41 0 0 20 0")
	if got != "31 41" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

// Any process chooses its own name, arguments and socket names.
func FuzzParsers(f *testing.F) {
	f.Add([]byte(socketsOfAContainer))
	f.Add([]byte("python3\x00-W\x00"))
	f.Add([]byte(`{"id":0,"result":"connected\n","error":null}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		text := string(data)
		runsPythonAgent(strings.Split(text, "\x00"))
		_, _ = parseActivity(text)
		parseRule(data)
		if list := parseSockets(text); len(list.listening)+len(list.connected) > strings.Count(text, "\n")+1 {
			t.Errorf("%q gives more sockets than it has lines", text)
		}
		daemon := struct {
			io.Reader
			io.Writer
		}{bytes.NewReader(data), io.Discard}
		if answers, err := exchange(daemon, []string{"version"}); err == nil && len(answers) != 1 {
			t.Errorf("%q gives the answers %q", text, answers)
		}
	})
}
