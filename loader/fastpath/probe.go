package fastpath

import (
	"errors"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/features"
	"golang.org/x/sys/unix"
)

// checkHelpers asks for the newest helper that the programs call. A kernel without it
// also counts maps as locked memory, and would refuse them with a misleading error.
func checkHelpers() error {
	if err := features.HaveProgramHelper(ebpf.SchedCLS, asm.FnKtimeGetCoarseNs); errors.Is(err, ebpf.ErrNotSupported) {
		return errors.New("the kernel lacks the helper bpf_ktime_get_coarse_ns, which came with Linux 5.11")
	}
	return nil // Loading explains any other obstacle.
}

// The flags of bpf_fib_lookup, as in bpf/kernel.h.
const fibDirect, fibTableID = 1 << 0, 1 << 3

// LooksUpInTables reports whether a program can name the table of a FIB look-up.
// If not, packets for a target of the kind [Resolved] are left to the kernel.
func LooksUpInTables() (bool, error) { return knowsFIBFlags(fibDirect | fibTableID) }

// knowsFIBFlags asks for a route of no address family. The helper refuses unknown
// flags first, and with another error.
func knowsFIBFlags(flags int32) (bool, error) {
	const size, ethernetHeader = 64, 14
	code := asm.Instructions{asm.Mov.Imm(asm.R0, 0)}
	for offset := int16(-size); offset < 0; offset += 8 {
		code = append(code, asm.StoreMem(asm.RFP, offset, asm.R0, asm.DWord))
	}
	code = append(code,
		asm.Mov.Reg(asm.R2, asm.RFP), asm.Add.Imm(asm.R2, -size), asm.Mov.Imm(asm.R3, size), asm.Mov.Imm(asm.R4, flags),
		asm.FnFibLookup.Call(), asm.Return())
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.SchedCLS, License: "Dual BSD/GPL", Instructions: code})
	if err != nil {
		return false, explain(err)
	}
	defer program.Close()
	result, err := program.Run(&ebpf.RunOptions{Data: make([]byte, ethernetHeader)})
	return err == nil && int32(result) == -int32(unix.EAFNOSUPPORT), err
}
