//go:build lab

package frr

import (
	"context"
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/vty"
)

// operatorSession is a session with mgmtd that stands for vtysh while it loads a file.
type operatorSession struct {
	*vty.Session
	t *testing.T
}

func (h frrHost) dialMgmtd() operatorSession {
	h.t.Helper()
	var session *vty.Session
	h.do(func(ctx context.Context) (err error) {
		session, err = vty.Dial(ctx, vty.Mgmtd)
		return err
	})
	return operatorSession{session, h.t}
}

func (s operatorSession) run(commands ...string) {
	s.t.Helper()
	for _, command := range commands {
		if _, err := s.Run(command); err != nil {
			s.t.Fatal(err)
		}
	}
}

// mgmtd discards a batch that is not yet committed when any session ends, even one that has only read.
func TestReadingSparesTheOperatorsBatch(t *testing.T) {
	h := newFRRHost(t)
	if h.frr.Mgmtd == nil {
		return // Before FRR 9 no daemon loses a batch.
	}
	const filter = "ip prefix-list mine seq 5 permit 192.0.2.0/24"
	operator := h.dialMgmtd()
	defer operator.Close()
	operator.run("configure terminal file-lock", "XFRR_start_configuration", filter)

	read := make(chan error, 1)
	go h.Do(func() {
		_, err := readAllDaemons(t.Context(), vty.Ask)
		read <- err
	})
	h.frr.Mgmtd.WaitLog("Lock already taken")
	operator.run("XFRR_end_configuration", "end")

	if err := <-read; err != nil {
		t.Fatal(err)
	}
	if running := h.frr.Vtysh("show running-config"); !strings.Contains(running, filter) {
		t.Errorf("FRR lacks %q:\n%s", filter, running)
	}
}

// A session whose batch was not committed keeps its transaction after it has given up the lock.
func TestNoCommitDuringAnotherSessionsTransaction(t *testing.T) {
	h := newFRRHost(t)
	if h.frr.Mgmtd == nil {
		return // Before FRR 9 no daemon has transactions that outlast a command.
	}
	mark := line{node: "interface br-1001", command: ownerMark}
	class := line{node: "route-map ovn-bgp-agent permit 5", command: "set metric 50"}
	send := func(ctx context.Context) error { return configure(ctx, allDaemons, []line{mark, class}) }

	operator := h.dialMgmtd()
	operator.run("configure terminal file-lock", "XFRR_start_configuration", "route-map mine permit 1", "end")
	var err error
	h.Do(func() { err = send(t.Context()) })
	if err == nil || !strings.Contains(err.Error(), otherTransaction) {
		t.Errorf("error = %v, want %q in it", err, otherTransaction)
	}
	operator.run("show version") // This fails if mgmtd has crashed.

	operator.Close()
	h.do(send)
	if lacking := parseConfig(h.frr.Vtysh("show running-config")).missingExactly(mark, class); len(lacking) > 0 {
		t.Errorf("FRR lacks %q", lacking)
	}
}
