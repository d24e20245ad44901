package traffic

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Core is a thread that is pinned to one CPU, and the clock of its time there.
type Core struct{ clock int }

// LastCPU returns the last CPU on which the caller may run. The first one
// tends to get the interrupts.
func LastCPU() (int, error) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return 0, fmt.Errorf("read the allowed CPUs: %w", err)
	}
	cpu := -1
	for left := allowed.Count(); left > 0; {
		if cpu++; allowed.IsSet(cpu) {
			left--
		}
	}
	return cpu, nil
}

// Pin binds the calling goroutine to a thread and that to a CPU. The thread
// ends with the goroutine.
func Pin(cpu int) (*Core, error) {
	runtime.LockOSThread()
	var only unix.CPUSet
	only.Set(cpu)
	if err := unix.SchedSetaffinity(0, &only); err != nil {
		return nil, fmt.Errorf("pin a thread to CPU %d: %w", cpu, err)
	}
	// Forwarding runs in a softirq. Where the kernel accounts for interrupts, the
	// thread's own CPU clock leaves that time out, and perf's task clock does not.
	attr := unix.PerfEventAttr{Type: unix.PERF_TYPE_SOFTWARE, Config: unix.PERF_COUNT_SW_TASK_CLOCK}
	attr.Size = uint32(unsafe.Sizeof(attr))
	clock, err := unix.PerfEventOpen(&attr, 0, -1, -1, unix.PERF_FLAG_FD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("open the task clock with perf_event_open: %w", err)
	}
	return &Core{clock: clock}, nil
}

// Close closes the clock.
func (c *Core) Close() { unix.Close(c.clock) }

// Busy returns how long the thread has run.
func (c *Core) Busy() (time.Duration, error) {
	var count [8]byte
	if _, err := unix.Read(c.clock, count[:]); err != nil {
		return 0, fmt.Errorf("read the task clock: %w", err)
	}
	return time.Duration(binary.NativeEndian.Uint64(count[:])), nil
}
