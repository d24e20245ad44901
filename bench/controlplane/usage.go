package controlplane

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/test/lab"
)

const (
	sampleInterval = 100 * time.Millisecond
	// clockTick is the unit of CPU time in /proc, on every architecture.
	clockTick = 10 * time.Millisecond
)

// usage accounts for every process that appears on a node after a point in time.
// A process tree would miss the original's privileged helpers, which detach.
type usage struct {
	namespace uint64
	earlier   []int
	stop      func()

	mu   sync.Mutex
	seen []int
	peak float64
}

func account(t lab.T, node *lab.Node) *usage {
	var namespace unix.Stat_t
	if err := unix.Fstat(node.NetNS(), &namespace); err != nil {
		t.Fatalf("identify the node's namespace: %v", err)
	}
	u := &usage{namespace: namespace.Ino}
	u.earlier = u.processes()
	done := make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		for tick := time.Tick(sampleInterval); ; {
			select {
			case <-done:
				return
			case <-tick:
				u.peakMemory()
			}
		}
	})
	u.stop = sync.OnceFunc(func() { close(done); wg.Wait() })
	t.Cleanup(u.stop)
	return u
}

func (u *usage) processes() []int {
	var pids []int
	entries, _ := os.ReadDir("/proc") // The lab has mounted it.
	for _, e := range entries {
		pid, err := strconv.Atoi(e.Name())
		if err != nil || slices.Contains(u.earlier, pid) {
			continue
		}
		var namespace unix.Stat_t
		if unix.Stat("/proc/"+e.Name()+"/ns/net", &namespace) == nil && namespace.Ino == u.namespace {
			pids = append(pids, pid)
		}
	}
	return pids
}

// procFile is empty for a process that has ended.
func procFile(pid int, name string) string {
	data, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/" + name)
	return string(data)
}

// peakOf returns the most that a process has had resident, in MiB.
func peakOf(pid int) float64 {
	var kib float64
	_, rest, _ := strings.Cut(procFile(pid, "status"), "VmHWM:")
	_, _ = fmt.Sscan(rest, &kib) // It may have ended.
	return kib / 1024
}

// peakMemory returns the highest sum so far of the processes' peaks, in MiB. A
// process counts from its second sample, since one that has only just been
// forked shows its parent's memory.
func (u *usage) peakMemory() float64 {
	u.mu.Lock()
	defer u.mu.Unlock()
	pids, sum := u.processes(), 0.0
	for _, pid := range pids {
		if slices.Contains(u.seen, pid) {
			sum += peakOf(pid)
		}
	}
	u.seen, u.peak = pids, max(u.peak, sum)
	return u.peak
}

// cpu returns the time that the processes have used, with their ended children.
func (u *usage) cpu() time.Duration {
	user, kernel := u.cpuByMode()
	return user + kernel
}

func (u *usage) cpuByMode() (user, kernel time.Duration) {
	for _, pid := range u.processes() {
		// These are utime, stime, cutime and cstime.
		if fields := statFields(pid, "stat"); len(fields) > 14 {
			for i, sum := range []*time.Duration{&user, &kernel, &user, &kernel} {
				ticks, _ := strconv.Atoi(fields[11+i])
				*sum += time.Duration(ticks) * clockTick
			}
		}
	}
	return user, kernel
}

// statFields returns what follows the name, starting with the state.
func statFields(pid int, file string) []string {
	stat := procFile(pid, file)
	return strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
}

// runnable finds a thread that a busy machine keeps from using any time.
func (u *usage) runnable() bool {
	for _, pid := range u.processes() {
		threads, _ := os.ReadDir("/proc/" + strconv.Itoa(pid) + "/task") // It may have ended.
		for _, thread := range threads {
			if fields := statFields(pid, "task/"+thread.Name()+"/stat"); len(fields) > 0 && fields[0] == "R" {
				return true
			}
		}
	}
	return false
}

// settle waits until the processes are all but idle, or for the limit.
func (u *usage) settle(limit time.Duration) {
	const window = 300 * time.Millisecond
	for end := time.Now().Add(limit); time.Now().Before(end); {
		before := u.cpu()
		time.Sleep(window)
		if u.cpu()-before <= clockTick && !u.runnable() {
			return
		}
	}
}
