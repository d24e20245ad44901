package traffic

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Clock is a way to count a thread's CPU time.
type Clock int

const (
	// TaskClock is perf's task clock. It always includes the softirqs, in which forwarding runs.
	TaskClock Clock = iota
	// ThreadClock is CLOCK_THREAD_CPUTIME_ID. It includes softirqs only in a kernel
	// without CONFIG_IRQ_TIME_ACCOUNTING.
	ThreadClock
)

// A Core is a thread that is pinned to one CPU, and the clock of its time there.
type Core struct {
	clock Clock
	event int // The descriptor of a TaskClock.
}

// LastCPU returns the last CPU on which the caller may run. The first one
// tends to get the interrupts.
func LastCPU() (int, error) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return 0, fmt.Errorf("read the allowed CPUs: %w", err)
	}
	cpu := -1
	for left := allowed.Count(); left > 0; {
		cpu++
		if allowed.IsSet(cpu) {
			left--
		}
	}
	return cpu, nil
}

// Pin locks the calling goroutine to its thread, and binds that thread to a CPU. The thread
// ends with the goroutine.
func Pin(cpu int, clock Clock) (*Core, error) {
	runtime.LockOSThread()
	var only unix.CPUSet
	only.Set(cpu)
	if err := unix.SchedSetaffinity(0, &only); err != nil {
		return nil, fmt.Errorf("pin a thread to CPU %d: %w", cpu, err)
	}
	if clock == ThreadClock {
		return &Core{clock: clock}, nil
	}
	attr := unix.PerfEventAttr{Type: unix.PERF_TYPE_SOFTWARE, Config: unix.PERF_COUNT_SW_TASK_CLOCK}
	attr.Size = uint32(unsafe.Sizeof(attr))
	event, err := unix.PerfEventOpen(&attr, 0, -1, -1, unix.PERF_FLAG_FD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("open the task clock with perf_event_open: %w", err)
	}
	return &Core{clock: clock, event: event}, nil
}

// Close closes the clock.
func (c *Core) Close() {
	if c.clock == TaskClock {
		unix.Close(c.event)
	}
}

// Busy returns how long the thread has run. Only that thread may call it.
func (c *Core) Busy() (time.Duration, error) {
	if c.clock == ThreadClock {
		var now unix.Timespec
		if err := unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now); err != nil {
			return 0, fmt.Errorf("read the thread's CPU clock: %w", err)
		}
		return time.Duration(now.Nano()), nil
	}
	var count [8]byte
	if _, err := unix.Read(c.event, count[:]); err != nil {
		return 0, fmt.Errorf("read the task clock: %w", err)
	}
	return time.Duration(binary.NativeEndian.Uint64(count[:])), nil
}
