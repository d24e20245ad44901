//go:build lab && full

package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/test/lab"
)

// transactLarge runs one operation that is too long for a command line.
func transactLarge(t *testing.T, db *lab.Database, operation map[string]any) {
	t.Helper()
	conn, err := net.Dial("unix", strings.TrimPrefix(db.Servers[0].Socket, "unix:"))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if err := json.NewEncoder(conn).Encode(map[string]any{"id": 0, "method": "transact", "params": []any{db.Name, operation}}); err != nil {
		t.Fatal(err)
	}
	var reply struct {
		Result []struct {
			Count          int
			Error, Details string
		}
	}
	if err := json.NewDecoder(conn).Decode(&reply); err != nil || len(reply.Result) != 1 || reply.Result[0].Count != 1 {
		t.Fatalf("the transaction gave %+v and error %v", reply, err)
	}
}

func TestAbsurdRowsAreRefusedByName(t *testing.T) {
	forEachDriver(t, lab.CloudSpec{}, func(s *faultSite, db followedDatabase, mode state.Mode) {
		s.begin(mode, lab.AgentSpec{Driver: db.driver})
		table, key, column := "Logical_Switch_Port", "name", "addresses"
		if db.driver == lab.DriverSB {
			table, key, column = "Port_Binding", "logical_port", "mac"
		}
		set := func(entries ...string) {
			transactLarge(s.t, db.Database, map[string]any{
				"op": "update", "table": table, "where": [][]string{{key, "==", s.spare.Name}},
				"row": map[string]any{column: []any{"set", entries}},
			})
		}
		own, mac := s.NBCtl("lsp-get-addresses", s.spare.Name), s.spare.HardwareAddr.String()+" "
		var entries []string
		for _, addr := range manyAddresses(10_000) {
			entries = append(entries, mac+addr)
		}
		// The rows are for the agent alone. It stays ready only if it cannot ask the frozen controller.
		s.Northd.Pause()
		s.node.Sh("rm /run/ovn/ovn-controller.*.ctl")
		s.node.Controller.Pause()

		before := footprintOf(s.agent)
		for name, value := range map[string][]string{
			"a value of a megabyte":       {mac + strings.Repeat("1", 1<<20)},
			"10,000 addresses in a value": {mac + strings.Join(manyAddresses(10_000), " ")},
			"10,000 values":               entries,
		} {
			s.endures(name, func() {
				set(value...)
				s.waitFault(table+" "+s.spare.Name, column, "limit")
				s.waitWithdrawn(s.spare.Addrs()...)
				s.waitHost("nothing of the row is wired", s.healthy[false])
				s.agent.WaitReady()
				set(own)
			})
		}
		s.endures("100 values of a megabyte, one after the other", func() {
			for i := range 100 {
				set(mac + strings.Repeat("1", 1<<20+i))
				if i%10 == 0 {
					s.waitFault(fmt.Sprint(len(mac)+1<<20+i, " bytes"))
				}
			}
			set(own)
		})
		const allowanceMiB = 64
		if after := footprintOf(s.agent); after.PeakMiB > before.PeakMiB+allowanceMiB {
			s.t.Errorf("the peak of resident memory rose from %d to %d MiB", before.PeakMiB, after.PeakMiB)
		}
		s.endures("an absurd row at the start", func() {
			set(entries...)
			s.agent.Restart()
			s.waitFault(table+" "+s.spare.Name, column, "limit")
			set(own)
		})
		if size := len(s.agent.Log()); size > 100<<10 {
			s.t.Errorf("the log has %d bytes, so it quotes the rows", size)
		}
	})
}
