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

// usage tracks the memory and CPU time of every process that appears in a node's network
// namespace after a point in time. Following the process tree would miss the Python
// agent's privileged helpers, which detach from their parent.
type usage struct {
	namespace uint64
	// earlier lists the processes that were there before, and do not count.
	earlier []int
	stop    func()

	mu sync.Mutex
	// seen lists the processes of the last sample.
	seen []int
	peak float64
}

func trackUsage(t lab.T, node *lab.Host) *usage {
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

// procFile reads one of a process's files in /proc. It returns "" if the process has ended.
func procFile(pid int, name string) string {
	data, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/" + name)
	return string(data)
}

// peakOf returns the most that a process has had resident, in MiB.
func peakOf(pid int) float64 { return memoryOf(pid, "VmHWM:") }

// memoryOf returns one of the amounts in a process's status file, in MiB.
func memoryOf(pid int, label string) float64 {
	var kib float64
	_, rest, _ := strings.Cut(procFile(pid, "status"), label)
	_, _ = fmt.Sscan(rest, &kib) // It may have ended.
	return kib / 1024
}

// peakMemory returns the highest sum so far of the processes' peaks, in MiB. A
// process counts from its second sample, since one that has only just been
// forked shows its parent's memory.
func (u *usage) peakMemory() float64 {
	u.mu.Lock()
	defer u.mu.Unlock()
	pids := u.processes()
	sum := 0.0
	for _, pid := range pids {
		if slices.Contains(u.seen, pid) {
			sum += peakOf(pid)
		}
	}
	u.seen = pids
	u.peak = max(u.peak, sum)
	return u.peak
}

// forgetPeak starts anew, after the processes have ended.
func (u *usage) forgetPeak() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.peak = 0
}

// residentMemory returns what the processes have resident at present, in MiB.
func (u *usage) residentMemory() (sum float64) {
	for _, pid := range u.processes() {
		sum += memoryOf(pid, "VmRSS:")
	}
	return sum
}

// cpu returns the time that the processes have used, with their ended children.
func (u *usage) cpu() time.Duration {
	user, kernel := u.cpuByMode()
	return user + kernel
}

func (u *usage) cpuByMode() (user, kernel time.Duration) {
	for _, pid := range u.processes() {
		itsUser, itsKernel := cpuOf(pid)
		user += itsUser
		kernel += itsKernel
	}
	return user, kernel
}

// cpuOf returns the time that one process has used, with its ended children.
func cpuOf(pid int) (user, kernel time.Duration) {
	// These are utime, stime, cutime and cstime.
	if fields := statFields(pid, "stat"); len(fields) > 14 {
		for i, sum := range []*time.Duration{&user, &kernel, &user, &kernel} {
			ticks, _ := strconv.Atoi(fields[11+i])
			*sum += time.Duration(ticks) * clockTick
		}
	}
	return user, kernel
}

// serverCPU returns the time that the site's database server has used.
func (s *site) serverCPU() time.Duration {
	user, kernel := cpuOf(s.db.Servers[0].PID())
	return user + kernel
}

// statFields returns the fields of a stat file that follow the command's name. The first is the state.
func statFields(pid int, file string) []string {
	stat := procFile(pid, file)
	return strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
}

// runnable reports whether any thread wants to run. On a busy machine, such a thread may
// have work to do and still use no CPU time.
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

// settle waits until the processes are almost idle, but no longer than limit.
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
