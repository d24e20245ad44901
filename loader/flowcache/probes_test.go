//go:build lab && full

package flowcache

import (
	"fmt"
	"strings"
	"testing"

	"ovn-bgp-agent/test/lab"
)

// datapathRig is a rig whose slow path is a datapath of OVS with flows that the test writes.
// The VM is its port 1, the rival 2, and the uplink 3.
type datapathRig struct {
	*rig
	// port is the last source port in use. Each case has its own, and so its own flows.
	port uint16
}

func newDatapathRig(t *testing.T) *datapathRig {
	r := &datapathRig{rig: newBareRig(t, Options{Flows: small.Flows}, forever), port: 1000}
	r.node.Sh("ovs-dpctl add-dp dp; for port in tap1 tap2 up0; do ovs-dpctl add-if dp $port; done")
	return r
}

// next returns a packet of UDP from the VM that belongs to a new flow.
func (r *datapathRig) next() lab.Packet {
	r.port++
	return r.vm.to(r.outside, 0, false, r.port)
}

// match is that of the last packet of next, when it has been recirculated so many times.
func (r *datapathRig) match(round int) string {
	return fmt.Sprintf("recirc_id(%d),in_port(1),eth(),eth_type(0x0800),ipv4(proto=17,frag=no),udp(src=%d)", round, r.port)
}

// addFlows adds one flow for each round of recirculation.
func (r *datapathRig) addFlows(actions ...string) {
	var script []string
	for round, list := range actions {
		script = append(script, fmt.Sprintf("ovs-dpctl add-flow dp '%s' '%s'", r.match(round), list))
	}
	r.node.Sh("%s", strings.Join(script, "\n"))
}

func (r *datapathRig) waitHit(p lab.Packet) {
	r.t.Helper()
	r.Eventually("a hit", func() error {
		if !r.hits(r.vm, r.outside, p) {
			return fmt.Errorf("the counters are %+v", r.Counters())
		}
		return nil
	})
}

func TestGuestTheProbesFollowTheDatapath(t *testing.T) {
	r := newDatapathRig(t)
	r.theVerifierHasRoom()
	r.whatIsRepeated()
	r.theLengthLimitHolds()
	r.changesRevoke()
	r.invalidPackets()

	before, err := r.Changes()
	r.must(err)
	r.vm.host.Sysctl("net.ipv4.ip_default_ttl", "65")
	elsewhere, err := r.Changes()
	r.must(err)
	r.node.Sysctl("net.ipv4.ip_default_ttl", "65")
	here, err := r.Changes()
	r.must(err)
	if elsewhere.Unnotified != before.Unnotified || here.Unnotified == before.Unnotified {
		t.Errorf("the changes are %+v, then %+v after another host's sysctl, and %+v after the node's", before, elsewhere, here)
	}
}

// The verifier gives up after a million instructions, and an older one follows more branches.
func (r *datapathRig) theVerifierHasRoom() {
	for name, program := range r.objects.Programs {
		info, err := program.Info()
		r.must(err)
		verified, _ := info.VerifiedInstructions()
		if verified > 500_000 {
			r.t.Errorf("the verifier follows %d instructions of %s", verified, name)
		}
	}
}

func (r *datapathRig) whatIsRepeated() {
	for _, tt := range []struct {
		actions  []string
		repeated bool
	}{
		{[]string{"set(ipv4(ttl=9)),3"}, true},
		{[]string{"clone(set(ipv4(ttl=9)),clone(3))"}, true},
		{[]string{"ct(zone=1),recirc(1)", "ct(commit,zone=1),ct_clear,ct(zone=2),recirc(2)", "3"}, true},
		{[]string{"ct(commit,zone=1,nat(src=192.0.2.1)),recirc(1)", "3"}, true},
		{[]string{"2,3"}, false},
		{[]string{"sample(sample=50%,actions(2)),3"}, false},
		{[]string{"trunc(1000),3"}, false},
		{[]string{"ct(commit,zone=1),3"}, false},
		{[]string{"ct(commit,zone=1),ct(commit,zone=2),recirc(1)", "3"}, false},
		{[]string{"ct(commit,zone=1,helper=tftp),recirc(1)", "3"}, false},
	} {
		p := r.next()
		r.addFlows(tt.actions...)
		if tt.repeated {
			r.waitHit(p)
			r.must(r.Invalidate())
			r.teach(r.vm, r.outside, p)
			continue
		}
		for range 5 {
			if arrived, hit := r.pass(r.vm, r.outside, p.Frame()); hit || arrived == nil {
				r.t.Errorf("%q: hit %v, arrived as %x", tt.actions, hit, arrived)
			}
		}
	}
}

func (r *datapathRig) theLengthLimitHolds() {
	const limit = 200
	p := r.next()
	r.addFlows(fmt.Sprintf("check_pkt_len(size=%d,gt(2),le(3))", limit))
	r.waitHit(p)
	p.Payload = append(p.Payload, make([]byte, limit-len(p.Frame()))...)
	if !r.hits(r.vm, r.outside, p) {
		r.t.Error("a frame at the limit misses")
	}
	p.Payload = append(p.Payload, 0)
	for range 3 {
		if arrived, hit := r.pass(r.vm, r.rival, p.Frame()); hit || arrived == nil {
			r.t.Errorf("a frame beyond the limit: hit %v, arrived as %x", hit, arrived)
		}
	}
}

func (r *datapathRig) changesRevoke() {
	bystander := r.next()
	r.addFlows("3")
	r.waitHit(bystander)

	const entry = "-p udp -s 198.18.1.2 -d 198.18.3.2 --sport PORT --dport 9"
	for _, change := range []string{
		"ovs-dpctl mod-flow dp 'MATCH' drop",
		"ovs-dpctl del-flow dp 'MATCH'",
		"conntrack -D " + entry,
		"conntrack -U --mark 7 " + entry,
		"conntrack -I -w 2 -t 100 " + entry,
	} {
		p := r.next()
		r.addFlows("ct(commit),recirc(1)", "ct(zone=2),recirc(2)", "3")
		r.waitHit(p)
		r.node.Sh("%s", strings.NewReplacer("MATCH", r.match(2), "PORT", fmt.Sprint(r.port)).Replace(change))
		if r.hits(r.vm, r.outside, p) {
			r.t.Errorf("a hit after %q", change)
		}
		// A skipped probe invalidates all entries.
		if !r.hits(r.vm, r.outside, bystander) && r.renewedFor.SkippedProbes == 0 {
			r.t.Errorf("%q has revoked another flow", change)
		}
	}
}

// The datapath forwards every packet, whatever conntrack says of it.
func (r *datapathRig) invalidPackets() {
	r.node.Sh(`for round in '0 ct(commit,zone=1),recirc(1)' '1 3'; do
		ovs-dpctl add-flow dp "recirc_id(${round%% *}),in_port(1),eth(),eth_type(0x0800),ipv4(proto=6,frag=no),tcp(dst=9),tcp_flags(0/0)" "${round#* }"
	done`)
	// Conntrack has seen only the SYN of one connection, and has missed that of the other.
	halfOpen, pickedUp := r.vm.to(r.outside, 0, true, 1), r.vm.to(r.outside, 0, true, 2)
	syn := halfOpen
	syn.Flags = lab.SYN
	r.pass(r.vm, r.outside, syn.Frame())
	r.waitHit(halfOpen)
	r.waitHit(pickedUp)
	r.node.Sh("conntrack -D -w 1 -p tcp")
	if r.hits(r.vm, r.outside, halfOpen) || r.hits(r.vm, r.outside, pickedUp) {
		r.t.Error("a hit after the connections were deleted")
	}

	r.must(r.Invalidate())
	damaged := pickedUp.Frame()
	damaged[len(damaged)-1]++
	learned := r.Counters().Learned
	if arrived, _ := r.pass(r.vm, r.outside, damaged); arrived == nil || r.Counters().Learned != learned {
		r.t.Errorf("a packet with a wrong checksum has arrived as %x, and the counters are %+v", arrived, r.Counters())
	}
}
