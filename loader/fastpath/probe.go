package fastpath

import (
	"errors"
	"fmt"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/features"
	"golang.org/x/sys/unix"
)

// checkCapabilities names the capabilities that the process lacks for loading the programs.
// The kernel would say only "not permitted", or its verifier would refuse a sound program.
func checkCapabilities() error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData // Each holds 32 capabilities.
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return fmt.Errorf("read the process's capabilities: %w", err)
	}
	has := func(capability int) bool {
		return sets[capability/32].Effective&(1<<(capability%32)) != 0
	}

	var missing []string
	if !has(unix.CAP_BPF) && !has(unix.CAP_SYS_ADMIN) {
		missing = append(missing, "CAP_BPF")
	}
	if !has(unix.CAP_NET_ADMIN) {
		missing = append(missing, "CAP_NET_ADMIN")
	}
	if !has(unix.CAP_PERFMON) && !has(unix.CAP_SYS_ADMIN) {
		missing = append(missing, "CAP_PERFMON")
	}
	if missing != nil {
		return fmt.Errorf("the process lacks %s, which the eBPF programs need", strings.Join(missing, " and "))
	}
	return nil
}

// checkHelpers checks that the kernel has the newest eBPF helper that the programs call. An
// older kernel also counts maps as locked memory, and would refuse them with a misleading error.
func checkHelpers() error {
	err := features.HaveProgramHelper(ebpf.SchedCLS, asm.FnKtimeGetCoarseNs)
	if errors.Is(err, ebpf.ErrNotSupported) {
		return errors.New("the kernel lacks the helper bpf_ktime_get_coarse_ns, which came with Linux 5.11")
	}
	return nil // Any other obstacle gets a better explanation when the programs are loaded.
}

// The flags of bpf_fib_lookup, as in bpf/kernel.h.
const (
	fibDirect  = 1 << 0 // BPF_FIB_LOOKUP_DIRECT
	fibTableID = 1 << 3 // BPF_FIB_LOOKUP_TBID
)

// LooksUpInTables reports whether the kernel lets a program name the routing table of a FIB
// look-up. If not, packets for a target of the kind [Resolved] are left to the kernel.
func LooksUpInTables() (bool, error) { return knowsFIBFlags(fibDirect | fibTableID) }

// knowsFIBFlags reports whether bpf_fib_lookup accepts the flags. It runs a look-up that has
// no address family. The helper checks the flags first, so it gets as far as to fail with
// EAFNOSUPPORT only if it knows them.
func knowsFIBFlags(flags int32) (bool, error) {
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Type:         ebpf.SchedCLS,
		License:      "Dual BSD/GPL",
		Instructions: emptyFIBLookup(flags),
	})
	if err != nil {
		return false, explainLoadError(err)
	}
	defer program.Close()

	const ethernetHeaderSize = 14 // The kernel runs a program on no shorter packet.
	result, err := program.Run(&ebpf.RunOptions{Data: make([]byte, ethernetHeaderSize)})
	if err != nil {
		return false, err
	}
	return int32(result) == -int32(unix.EAFNOSUPPORT), nil
}

// emptyFIBLookup is a program that returns what bpf_fib_lookup makes of zeroed parameters.
func emptyFIBLookup(flags int32) asm.Instructions {
	const size = 64 // The size of struct bpf_fib_lookup.

	// Zero the parameters on the stack.
	code := asm.Instructions{asm.Mov.Imm(asm.R0, 0)}
	for offset := int16(-size); offset < 0; offset += 8 {
		code = append(code, asm.StoreMem(asm.RFP, offset, asm.R0, asm.DWord))
	}

	// Call bpf_fib_lookup(skb, &parameters, size, flags). R1 still holds the skb.
	return append(code,
		asm.Mov.Reg(asm.R2, asm.RFP),
		asm.Add.Imm(asm.R2, -size),
		asm.Mov.Imm(asm.R3, size),
		asm.Mov.Imm(asm.R4, flags),
		asm.FnFibLookup.Call(),
		asm.Return(),
	)
}
