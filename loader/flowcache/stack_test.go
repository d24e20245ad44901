package flowcache

import (
	"testing"

	"github.com/cilium/ebpf/asm"
)

// The verifier allows a chain of calls 512 bytes of stack. Before Linux 6.9 it rounds each function's
// up to 32 bytes, so the lab's kernels accept programs that an older one refuses.
func TestTheStackFitsAnOlderKernel(t *testing.T) {
	const limit, unit = 512, 32
	spec, err := loadBpf()
	if err != nil {
		t.Fatal(err)
	}
	for name, program := range spec.Programs {
		frames, callees := map[string]int{}, map[string][]string{}
		var function string
		for _, ins := range program.Instructions {
			if ins.Symbol() != "" {
				function = ins.Symbol()
			}
			if ins.IsFunctionReference() {
				callees[function] = append(callees[function], ins.Reference())
			}
			if ins.OpCode.Mode() == asm.MemMode && (ins.Src == asm.RFP || ins.Dst == asm.RFP) {
				frames[function] = max(frames[function], -int(ins.Offset))
			}
		}

		var depth func(function string) int
		depth = func(function string) (deepest int) {
			for _, callee := range callees[function] {
				deepest = max(deepest, depth(callee))
			}
			return deepest + (max(frames[function], 1)+unit-1)/unit*unit
		}
		if got := depth(name); got > limit {
			t.Errorf("%s takes %d bytes of stack", name, got)
		}
	}
}
