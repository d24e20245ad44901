package controlplane

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"ovn-bgp-agent/bench/launch"
)

func TestCloudHasItsSize(t *testing.T) {
	for _, size := range []Size{
		{Ports: minPorts, Local: 20},
		{Ports: 5000, Local: 100},
		{Ports: 12_345, Local: 1000},
		{Ports: maxPorts, Local: maxLocal, SmallRouters: maxSmallRouters, VLANs: maxVLANs},
	} {
		if err := size.check(); err != nil {
			t.Fatal(err)
		}
		c := newCloud(size)
		networks := []*network{c.provider, c.floating}
		for _, r := range c.routers {
			networks = append(networks, r.networks...)
		}
		// The VMs of the small routers come on top of the cloud's ports.
		got := Size{Ports: -size.SmallRouters, SmallRouters: len(c.localRouters()) - size.Local/portsPerGateway, VLANs: len(c.vlans)}
		for _, n := range networks {
			if !n.subnet.Contains(n.last) || !netip.MustParsePrefix("198.18.0.0/15").Contains(n.last) {
				t.Errorf("%v: %s has run out of room at %s", size, n.subnet, n.last)
			}
			for _, vm := range n.vms {
				if got.Ports++; vm.host == thisNode {
					got.Local++
				}
			}
		}
		if fips := len(c.failover.exposed(false)) - 1; got != size || fips != failoverFIPs {
			t.Errorf("%v: got %v, and %d floating IPs that fail over", size, got, fips)
		}
		seen := map[netip.Addr]bool{c.spare.ip: true}
		for _, ip := range append(c.exposed(true), c.failover.exposed(true)...) {
			if seen[ip] {
				t.Fatalf("%v: %s is announced twice", size, ip)
			}
			seen[ip] = true
		}
	}
}

func TestFlagsNarrowThePlan(t *testing.T) {
	for args, want := range map[string]string{
		"--cases nb,sb --original-cases nb --measure port":                                "ours nb 50000; original nb 50000; ours sb 50000; ",
		"--cases sb+tenants --agents ours --ports 20000":                                  "ours sb+tenants 2000; ours sb+tenants 4000; ours sb+tenants 20000; ",
		"--cases nb --agents ours,released --ports 250000 --local 1000 --measure traffic": "ours nb 25000; ours nb 250000; released nb 250000; ",
		"--cases nb --agents original":                                                    "original nb 50000; ",
		"--cases north":                                                                   `"north" is not one of nb,nb+tenants,sb,sb+tenants`,
		"--ports 5000":                                                                    "leave it out with --measure",
		"--local 6000":                                                                    "a tenth of the 50000 ports",
		"--agents original --original-cases=":                                             "nothing to run",
		"--cutoff 0":                                                                      "must be positive",
		"--out /elsewhere":                                                                "not below the working directory",
	} {
		var got string
		if opts, err := parseOptions(strings.Fields(args)); err != nil {
			got = err.Error()
		} else {
			for _, run := range opts.plan() {
				got += fmt.Sprintf("%s %s %d; ", run.Agent, run.Case, run.Size.Ports)
			}
		}
		if strings.HasSuffix(want, "; ") && got != want || !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", args, got, want)
		}
	}
}

func TestSavedResultsGiveTheSameTables(t *testing.T) {
	size, path := Size{Ports: 5000, Local: 100}, filepath.Join(t.TempDir(), resultsFile)
	saved := &Results{Size: size, Runs: []*Run{
		{Agent: ours, Case: "nb", Size: size, ColdStart: &Figure{Value: 2}},
		{Agent: original, Case: "nb", Size: size, ColdStart: &Figure{Value: 600, AtLeast: true}},
	}}
	if err := launch.WriteJSON(path, saved); err != nil {
		t.Fatal(err)
	}
	loaded, err := load(path)
	if err != nil {
		t.Fatal(err)
	}
	want := [][]string{{"Cold start", "2.00 s", "> 600 s", "> 300×"}}
	if got := loaded.tables(); len(got) != 1 || !reflect.DeepEqual(got[0].Rows, want) {
		t.Errorf("tables = %v, want the rows %q", got, want)
	}
}

func TestTheReleasedAgentIsShownBesideOurs(t *testing.T) {
	size := Size{Ports: 10_000, Local: 1000}
	results := &Results{Size: size, Runs: []*Run{
		{Agent: ours, Case: "nb", Size: size, PortMedian: &Figure{Value: 0.004}},
		{Agent: released, Case: "nb", Size: size, PortMedian: &Figure{Value: 0.005}},
	}}
	want := [][]string{{"One port, median", "4.00 ms", "5.00 ms", "1.25×"}}
	if got := results.besideRelease("nb").Rows; !reflect.DeepEqual(got, want) {
		t.Errorf("rows = %q, want %q", got, want)
	}
}
