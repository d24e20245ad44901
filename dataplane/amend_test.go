//go:build lab

package dataplane

import (
	"log/slog"
	"net/netip"
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/test/lab"
)

func TestAmendNeedsAHostThatHasNotDrifted(t *testing.T) {
	l := lab.New(t)
	host := l.Local()
	host.EnableForwarding()
	host.Sh("ip link add nic up type veth peer name nic-peer")
	t.Cleanup(func() { host.Sh("ip link del nic") })
	d, err := Open(slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()

	want := &state.State{Claims: state.Claims{Underlay: true, HostAddresses: true, Announcer: "nic"}}
	pass := func(between func()) {
		t.Helper()
		if _, err := d.Observe(state.Query{Devices: []state.Device{"nic"}}); err != nil {
			t.Fatal(err)
		}
		between()
		if result, err := d.Apply(t.Context(), want); err != nil || len(result.Faults) > 0 {
			t.Fatalf("Apply: %v, %v", result.Faults, err)
		}
	}
	const ip = "192.0.2.10/32"
	arrival := state.Amendment{New: state.Exposure{
		Announcements: []state.Announcement{{Prefix: netip.MustParsePrefix(ip), By: state.ByAddress, Device: "nic"}},
	}}
	announced := func() bool { return strings.Contains(host.Sh("ip address show dev nic"), ip) }

	if d.Amend(arrival).Done || announced() {
		t.Fatal("an amendment was taken before any Apply")
	}
	// Each new subscription to the kernel counts as drift.
	l.Until("an amendment to be taken", func() bool { pass(func() {}); return d.Amend(arrival).Done })
	if !announced() {
		t.Fatal("the amendment has announced nothing")
	}

	pass(func() {
		host.Sh("ip link set nic address 02:00:00:00:00:42")
		l.Until("the drift to be noticed", d.drifted.Load)
	})
	if d.Amend(arrival).Done || announced() {
		t.Error("an amendment was taken on a State that was made before the drift")
	}
}
