//go:build lab && full

package flowcache

import (
	"bytes"
	"slices"
	"testing"
	"time"
)

// awaitHit sends a frame until it hits, and returns what then arrives.
func (r *rig) awaitHit(from, to *end, frame []byte) []byte {
	r.t.Helper()
	for range 20 {
		if arrived, hit := r.pass(from, to, frame); hit {
			return arrived
		}
		// What has just changed is learned only from the next jiffy on.
		time.Sleep(10 * time.Millisecond)
	}
	r.t.Fatalf("the frame %x does not hit, and the counters are %+v", frame, r.Counters())
	return nil
}

// turnAround swaps the outer MACs and addresses of a frame, which keeps its checksums right.
func turnAround(frame []byte, family int) []byte {
	addresses, size := 26, 4
	if family == 1 {
		addresses, size = 22, 16
	}
	middle, end := addresses+size, addresses+2*size
	return slices.Concat(frame[6:12], frame[:6], frame[12:addresses], frame[middle:end], frame[addresses:middle], frame[end:])
}

// The kernel's own Geneve device must accept what the programs have wrapped.
func TestGuestADevicesSumIsKeptTrueInATunnel(t *testing.T) {
	r := newBareRig(t, Options{Flows: small.Flows}, forever)
	r.node.Sh(`ip address add 198.18.3.1/32 dev up0
		ip address add 2001:db8:3::1/128 dev up0 nodad
		ovs-dpctl add-dp dp tap1
		ovs-dpctl add-if dp tunnel,type=geneve,remote_ip=flow,key=flow,dst_port=6081
		for family in 'eth_type(0x0800),ipv4(frag=no)' 'eth_type(0x86dd),ipv6(frag=no)'; do
			ovs-dpctl add-flow dp "in_port(2),eth(),$family" 1
		done`)
	tunnel := r.ifindex("genev_sys_6081")
	r.must(r.StartCaching(tunnel, Tunnel))
	r.must(r.SetPolicy(Policy{Tunnel: tunnel, Wrap: true, Unwrap: true}))

	for outer, remote := range []string{"dst=198.18.3.2", "ipv6_dst=2001:db8:3::2"} {
		r.node.Sh(`for family in 'eth_type(0x0800),ipv4(frag=no)' 'eth_type(0x86dd),ipv6(frag=no)'; do
			ovs-dpctl --may-create mod-flow dp "in_port(1),eth(),$family" \
				'set(tunnel(tun_id=5,%s,ttl=64,tp_dst=6081,geneve({class=0x102,type=0x80,len=4,0x10002}),flags(df|csum|key))),2'
		done`, remote)
		eachKind(func(family int, tcp bool) {
			p := r.vm.to(r.outside, family, tcp, 1000+uint16(outer))
			p.Payload = append(p.Payload, bytes.Repeat([]byte{7}, 301)...)
			frame := p.Frame()
			wrapped := r.awaitHit(r.vm, r.outside, frame)
			r.expectSummed(r.vm, frame, wrapped)

			back := turnAround(wrapped, outer)
			if unwrapped := r.awaitHit(r.outside, r.vm, back); !bytes.Equal(unwrapped, frame) {
				t.Errorf("the frame\n%x comes back as\n%x", frame, unwrapped)
			}
			r.expectSummed(r.outside, back, frame)
		})
	}
}
