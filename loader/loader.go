// Package loader holds what the loaders of the two sets of eBPF programs share: the
// programs' clock, the ordering of memory between the agent and the programs, and the
// reading of program IDs and counters. The loaders themselves are the packages
// loader/fastpath and loader/flowcache.
package loader

import (
	"fmt"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// Now returns the time in nanoseconds by CLOCK_MONOTONIC_COARSE, which is the clock that
// the programs read with bpf_ktime_get_coarse_ns.
func Now() uint64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC_COARSE, &now) // Every kernel has this clock.
	return uint64(now.Nano())
}

// ProgramID returns the ID by which the kernel lists a loaded program.
func ProgramID(program *ebpf.Program) (ebpf.ProgramID, error) {
	info, err := program.Info()
	if err != nil {
		return 0, fmt.Errorf("read the loaded program's id: %w", err)
	}
	id, _ := info.ID() // Every kernel that can load the programs gives them IDs.
	return id, nil
}

// ReadCounter returns one element of a per-CPU array of counters, summed over all CPUs.
func ReadCounter(counters *ebpf.Map, index uint32) (uint64, error) {
	var perCPU []uint64
	if err := counters.Lookup(index, &perCPU); err != nil {
		return 0, err
	}

	var sum uint64
	for _, count := range perCPU {
		sum += count
	}
	return sum, nil
}
