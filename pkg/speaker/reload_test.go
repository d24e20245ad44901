package speaker

import (
	"testing"
	"time"

	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/speaker/bgp"
)

func TestSettingsThatNeedANewConnection(t *testing.T) {
	const ownAS = 64999
	for name, tt := range map[string]struct {
		remoteAS uint32
		change   func(*config.Peer)
		want     bool
	}{
		"external":                 {65000, func(p *config.Peer) { p.RemoteAS = 0 }, false},
		"one hop on eBGP":          {65000, func(p *config.Peer) { p.Multihop = 1 }, false},
		"the default keepalive":    {65000, func(p *config.Peer) { p.KeepaliveTime = 30 * time.Second }, false},
		"a VRF that is not used":   {65000, func(p *config.Peer) { p.VRF = "fabric" }, false},
		"the most hops on iBGP":    {ownAS, func(p *config.Peer) { p.Multihop = 255 }, false},
		"one hop on iBGP":          {ownAS, func(p *config.Peer) { p.Multihop = 1 }, true},
		"two hops":                 {65000, func(p *config.Peer) { p.Multihop = 2 }, true},
		"another keepalive":        {65000, func(p *config.Peer) { p.KeepaliveTime = time.Second }, true},
		"a password":               {65000, func(p *config.Peer) { p.Password = "example" }, true},
		"TTL security for one hop": {65000, func(p *config.Peer) { p.TTLSecurity = true }, true},
	} {
		before := testPeer("a", "fe80::1", tt.remoteAS)
		before.Interface = "eth0"
		after := before
		tt.change(&after)
		if sameConnection(before, after, ownAS) == tt.want || sameConnection(after, before, ownAS) == tt.want {
			t.Errorf("%s: a new connection is needed: %t, want %t", name, !tt.want, tt.want)
		}
	}
}

func TestSessionIsKeptOnlyWithItsAS(t *testing.T) {
	const external, ownAS = 0, 64999
	for _, tt := range []struct {
		configured, connected, reloaded uint32
		want                            bool
	}{
		{external, 65000, 65000, true},
		{external, 65000, 65001, false},
		{external, 0, 65001, true},
		{65000, 65000, external, true},
		{65000, 0, 65001, false},
		{ownAS, ownAS, external, false},
		{external, 0, ownAS, false},
	} {
		sess := session{peer: config.Peer{RemoteAS: tt.configured}}
		if tt.connected != 0 {
			sess.conn = &connection{Conn: &bgp.Conn{Peer: bgp.Peer{AS: tt.connected}}}
		}
		if got := sess.isWithAS(tt.reloaded, ownAS); got != tt.want {
			t.Errorf("%+v: got %t", tt, got)
		}
	}
}
