//go:build lab

package fastpath

import (
	"bytes"
	"errors"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

const loopback, bridge = 1, 2 // A test run's packet comes in by the loopback device.

var testDevices = map[int]Device{loopback: {Uplink: true, Forwards6: true}, bridge: {MTU6: 1500}}

// withoutHelper returns the programs with each call of a helper replaced by a constant result.
func withoutHelper(t *testing.T, helper asm.BuiltinFunc, result int32) *ebpf.CollectionSpec {
	spec, err := loadBpf()
	if err != nil {
		t.Fatal(err)
	}
	for _, program := range spec.Programs {
		for i, instruction := range program.Instructions {
			if instruction.IsBuiltinCall() && instruction.Constant == int64(helper) {
				program.Instructions[i] = asm.Mov.Imm(asm.R0, result).WithMetadata(instruction.Metadata)
			}
		}
	}
	return spec
}

func TestVerifierRefusalIsNamed(t *testing.T) {
	_, err := load(withoutHelper(t, asm.FnMapLookupElem, 1), 8)
	if err == nil || !strings.Contains(err.Error(), "verifier refused") || !strings.Contains(err.Error(), "invalid mem access") {
		t.Errorf("got %v, want the refusal with the verifier's reason", err)
	}
}

// The clock is read between the look-ups. Here that counts a write, as the agent might.
func TestWriteDuringAPacketLeavesItToTheKernel(t *testing.T) {
	spec, err := loadBpf()
	if err != nil {
		t.Fatal(err)
	}
	program := spec.Programs["ovn_bgp_uplink"]
	for i, instruction := range program.Instructions {
		if instruction.IsBuiltinCall() && instruction.Constant == int64(asm.FnKtimeGetCoarseNs) {
			program.Instructions[i] = asm.Call.Label("count_write").WithMetadata(instruction.Metadata).WithReference("count_write")
		}
	}
	program.Instructions = append(program.Instructions,
		asm.LoadMapValue(asm.R1, 0, 0).WithReference("settings").WithSymbol("count_write"),
		asm.Mov.Imm(asm.R0, 1), asm.StoreXAdd(asm.R1, asm.R0, asm.DWord), asm.Return())
	for i := range program.Instructions { // The new function has no debug information.
		old := program.Instructions[i]
		old.Metadata = asm.Metadata{}
		program.Instructions[i] = old.WithSymbol(program.Instructions[i].Symbol()).WithReference(program.Instructions[i].Reference())
	}
	expectPassed(t, spec, "maps_changed")
}

func TestFailedWriteLeavesThePacketToTheKernel(t *testing.T) {
	expectPassed(t, withoutHelper(t, asm.FnSkbStoreBytes, -int32(unix.ENOMEM)), "no_memory")
}

// expectPassed sends changed programs a packet that the true ones would forward.
func expectPassed(t *testing.T, spec *ebpf.CollectionSpec, reason string) {
	p, err := load(spec, 8)
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	dst := netip.MustParseAddr("2001:db8:1::1")
	if err := errors.Join(
		p.SetDevices(testDevices),
		p.SetTargets(map[netip.Prefix]Target{netip.PrefixFrom(dst, 128): {Kind: Permanent, Bridge: bridge, Device: bridge}}),
		p.Renew(time.Hour),
	); err != nil {
		t.Fatal(err)
	}

	frame := frameTo(dst)
	action, out, err := p.program(UplinkHook).Test(frame)
	if err != nil || int32(action) != -1 || !bytes.Equal(out, frame) {
		t.Errorf("action %d, error %v, and the frame\n%x became\n%x", int32(action), err, frame, out)
	}
	if _, passed, err := p.Counters(); err != nil || passed[reason] != 1 {
		t.Errorf("passed %v, error %v", passed, err)
	}
}
