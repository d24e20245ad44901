// Package memorder orders the agent's writes to eBPF maps, and the programs' reads.
package memorder

import (
	"runtime"
	"sync/atomic"
)

// ReordersLoads is the value of reorders_loads in bpf/fence.h.
const ReordersLoads = runtime.GOARCH != "amd64" && runtime.GOARCH != "386" && runtime.GOARCH != "s390x"

var scratch atomic.Uint32

// Fence has other CPUs see all earlier writes before any later one. A system call
// promises no such thing.
func Fence() { scratch.Add(1) }
