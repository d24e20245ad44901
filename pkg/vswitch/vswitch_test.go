package vswitch

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

func TestMappings(t *testing.T) {
	for _, tt := range []struct{ list, want, skipped string }{
		{"", "[]", ""},
		{"public:br-ex, storage:br-provider", "[{public br-ex 1} {storage br-provider 2}]", ""},
		{",public:br-ex,", "[{public br-ex 2}]", ""},
		{"junk,public:br-ex", "[{public br-ex 2}]", `entry 1, "junk", is skipped: it is not of the form`},
		{"a:b:c,public:br-ex", "[{public br-ex 2}]", `entry 1, "a:b:c", is skipped`},
		{":br-ex", "[]", "not of the form"},
		{"public:a-very-long-bridge", "[]", "1 to 15 characters"},
		{"public:../x", "[]", "must not have"},
		{"public:br-a,public:br-b", "[{public br-a 1}]", "an earlier entry"},
	} {
		mappings, skipped := parseMappings(tt.list)
		if got := fmt.Sprint(mappings); got != tt.want {
			t.Errorf("%q gives %s, want %s", tt.list, got, tt.want)
		}
		if (len(skipped) > 0) != (tt.skipped != "") || !strings.Contains(fmt.Sprint(skipped), tt.skipped) {
			t.Errorf("%q skips %v, want %q", tt.list, skipped, tt.skipped)
		}
	}
}

func FuzzEveryMappingIsUsedOrReported(f *testing.F) {
	f.Add("public:br-ex, a:b:c,,x,public:br-b")
	f.Fuzz(func(t *testing.T, list string) {
		mappings, skipped := parseMappings(list)
		entries := strings.Split(list, ",")
		count := 0
		for _, entry := range entries {
			if strings.TrimSpace(entry) != "" {
				count++
			}
		}
		if len(mappings)+len(skipped) != count {
			t.Errorf("%q gives %v and skips %v", list, mappings, skipped)
		}
		for _, m := range mappings {
			if _, err := state.ParseDevice(string(m.Bridge)); err != nil || !strings.Contains(entries[m.Position-1], string(m.Bridge)) {
				t.Errorf("%q gives %v", list, m)
			}
		}
	})
}

func signalled(s *Store) bool {
	select {
	case <-s.Changed():
		return true
	default:
		return false
	}
}

func root(ids map[string]string) ovsdb.Change {
	return ovsdb.Change{Row: &rootRow{UUID: "root", ExternalIDs: ids}}
}

func TestIdentity(t *testing.T) {
	s := New("system-name")
	if _, err := s.Snapshot(); !errors.Is(err, intent.ErrNotLoaded) {
		t.Errorf("before a load: error = %v", err)
	}
	s.Load().Commit()
	if _, err := s.Snapshot(); !errors.Is(err, ErrNoSystemID) || !signalled(s) {
		t.Errorf("after an empty load: error = %v, or there was no signal", err)
	}
	for hostname, want := range map[string]string{"": "system-name", "a.example.org": "a.example.org"} {
		s.Apply([]ovsdb.Change{root(map[string]string{"system-id": "id", "hostname": hostname})})
		if got, err := s.Snapshot(); err != nil || got.Chassis.ID != "id" || got.Chassis.Hostname != want {
			t.Errorf("chassis = %+v, %v, want host %s", got.Chassis, err, want)
		}
	}
}

func TestKeysOfThisChassisComeFirst(t *testing.T) {
	r := newRows()
	r.Add(root(map[string]string{
		"system-id": "id", "hostname": "plain", "hostname-id": "own", "ovn-remote": "unix:/plain", "ovn-remote-id": "unix:/own",
		"ovn-bridge-mappings": "plain:br-a", "ovn-bridge-mappings-id": "own:br-b", "hostname-other": "other",
	}))
	s := r.snapshot("system-name")
	if s.Chassis.Hostname != "own" || s.SBRemote != "unix:/own" || len(s.Chassis.Mappings) != 1 || s.Chassis.Mappings[0].Bridge != "br-b" {
		t.Errorf("the snapshot is %+v", s)
	}
}

func TestBridgeMTU(t *testing.T) {
	own, nic, veth := interfaceRow{Name: "br-ex", Type: "internal", MTU: new(1400)}, interfaceRow{Name: "eth1", MTU: new(9000)}, interfaceRow{Name: "ours", MTU: new(1600)}
	for want, interfaces := range map[int][]interfaceRow{
		1500: {own},
		9000: {own, nic, veth},
		8000: {own, nic, {Name: "eth2", MTU: new(8000)}},
		2000: {nic, {Name: "br-ex", Type: "internal", MTURequest: new(2000)}},
	} {
		r, bridge := newRows(), bridgeRow{Name: "br-ex"}
		for _, row := range interfaces {
			r.interfaces[row.Name], r.ports[row.Name] = row, portRow{Interfaces: []string{row.Name}}
			bridge.Ports = append(bridge.Ports, row.Name)
		}
		r.ports["ours"] = portRow{Interfaces: []string{"ours"}, ExternalIDs: map[string]string{"owner": "ovn-bgp-agent"}}
		if got := r.mtuOf(bridge); got != want {
			t.Errorf("the MTU is %d, want %d", got, want)
		}
	}
}

func TestSignalsOnlyAChangedSnapshot(t *testing.T) {
	s := New("host")
	load := func() {
		l := s.Load()
		l.Add(root(map[string]string{"system-id": "id"}))
		l.Commit()
	}
	load()
	if !signalled(s) {
		t.Error("the first load gave no signal")
	}
	load()
	s.Apply([]ovsdb.Change{root(map[string]string{"system-id": "id", "ovn-encap-ip": "192.0.2.1"})})
	if signalled(s) {
		t.Error("an equal load or a key that is not read gave a signal")
	}
	s.Apply([]ovsdb.Change{root(map[string]string{"system-id": "id", "ovn-remote": "unix:/x"})})
	if !signalled(s) {
		t.Error("a new remote gave no signal")
	}
}

func TestOnlyAMappedBridgeSignals(t *testing.T) {
	s := New("host")
	l := s.Load()
	l.Add(root(map[string]string{"system-id": "id", mappingsKey: "public:br-ex", mappingsKey + "-bgp": "up:br-up"}))
	l.Commit()
	<-s.Changed()
	for bridge, want := range map[string]bool{"br-int": false, "br-ex": true, "br-up": true} {
		s.Apply([]ovsdb.Change{
			{Row: &bridgeRow{UUID: bridge, Name: bridge, Ports: []string{bridge}}},
			{Row: &portRow{UUID: bridge, Interfaces: []string{bridge}}},
			{Row: &interfaceRow{UUID: bridge, Name: "tap", OFPort: new(7)}},
		})
		if got := signalled(s); got != want {
			t.Errorf("a port on %s: signalled = %v, want %v", bridge, got, want)
		}
	}
}
