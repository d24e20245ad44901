//go:build lab

package flowcache

import (
	"bytes"
	"slices"
	"testing"

	"github.com/cilium/ebpf"
)

// enterSummed runs the ingress program on a frame from a NIC that has summed it, as mlx5 does. It
// returns the frame that a hit sends, or nil. The kernel fails the run if that sum is then wrong.
func (r *rig) enterSummed(from *end, frame []byte) []byte {
	r.t.Helper()
	const checksumComplete = 1 << 2 // BPF_F_TEST_SKB_CHECKSUM_COMPLETE
	const redirect = 7              // TC_ACT_REDIRECT
	var context struct {
		_       [10]uint32
		Ifindex uint32
	}
	context.Ifindex = uint32(from.ifindex)
	run := ebpf.RunOptions{Data: frame, DataOut: make([]byte, 2048), Context: context, Flags: checksumComplete}

	r.renew()
	var verdict uint32
	var err error
	r.node.Do(func() { verdict, err = r.objects.Programs[bpfProgOvnBgpEnter].Run(&run) })
	r.must(err)
	if verdict != redirect {
		return nil
	}
	return run.DataOut
}

// expectSummed fails unless a summed frame hits and leaves as want, and a damaged one misses.
func (r *rig) expectSummed(from *end, frame, want []byte) {
	r.t.Helper()
	if got := r.enterSummed(from, frame); !bytes.Equal(got, want) {
		r.t.Errorf("the frame\n%x leaves as\n%x, want\n%x", frame, got, want)
	}
	damaged := slices.Clone(frame)
	damaged[len(damaged)-1]++
	if r.enterSummed(from, damaged) != nil {
		r.t.Errorf("a hit with a wrong checksum: %x", damaged)
	}
}

func TestADevicesSumIsCheckedAndKeptTrue(t *testing.T) {
	r := newRig(t, small, forever)
	eachKind(func(family int, tcp bool) {
		out := r.vm.to(r.outside, family, tcp, 1000)
		out.Payload = append(out.Payload, bytes.Repeat([]byte{7}, 301)...)
		in := r.open(r.vm, r.outside, out)
		r.expectSummed(r.vm, out.Frame(), r.teach(r.vm, r.outside, out))
		r.expectSummed(r.outside, in.Frame(), r.teach(r.outside, r.vm, in))
	})
}
