package loader

import (
	"runtime"
	"sync/atomic"
)

// ReordersLoads tells whether this CPU may reorder loads, so that the programs need their
// fences. It is the value for reorders_loads in bpf/fence.h.
const ReordersLoads = runtime.GOARCH != "amd64" && runtime.GOARCH != "386" && runtime.GOARCH != "s390x"

// fenceOperand exists only so that Fence has something to change atomically.
var fenceOperand atomic.Uint32

// Fence makes other CPUs see all earlier writes before any later one. Two writes to eBPF
// maps whose order matters need it between them, since a system call promises no order.
func Fence() { fenceOperand.Add(1) }
