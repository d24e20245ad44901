package loader

import (
	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"
)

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
