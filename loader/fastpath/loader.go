// Package fastpath loads the fast path's eBPF programs, keeps their maps, and
// attaches them to devices.
//
// An attached program and its maps outlive the process, and stop forwarding
// when the lease runs out. Nothing is pinned and nothing is opened by id: a new
// process loads programs and maps of its own, and replaces the filters.
//
// Functions act on the network namespace of the calling thread.
package fastpath

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/loader/fastpath/object"
	"ovn-bgp-agent/loader/memorder"
)

// ErrFull says that a map cannot hold what is wanted in it.
var ErrFull = errors.New("map is full")

// Programs is one loaded copy of the programs and their maps. They forward
// nothing until [Programs.Renew]. Only [Programs.Counters] may be called
// concurrently with other methods.
type Programs struct {
	objects  object.FastPathObjects
	ids      map[Hook]ebpf.ProgramID
	targets  prefixMaps[Target]
	routes   prefixMaps[Route]
	slots    map[int]deviceSlot
	settings object.FastPathSettings
}

// Load loads the programs with empty maps, each with room for capacity
// prefixes. It attaches nothing. The caller must close the result.
func Load(capacity int) (*Programs, error) {
	spec, err := object.LoadFastPath()
	if err != nil {
		return nil, err
	}
	return load(spec, capacity)
}

func load(spec *ebpf.CollectionSpec, capacity int) (*Programs, error) {
	if err := checkCapabilities(); err != nil {
		return nil, err
	}
	if err := checkHelpers(); err != nil {
		return nil, err
	}
	for _, m := range spec.Maps {
		if m.Type == ebpf.Hash || m.Type == ebpf.LPMTrie {
			m.MaxEntries = uint32(capacity)
		}
	}
	if err := spec.Variables["reorders_loads"].Set(memorder.ReordersLoads); err != nil {
		return nil, err
	}
	p := &Programs{ids: map[Hook]ebpf.ProgramID{}, slots: map[int]deviceSlot{}}
	if err := spec.LoadAndAssign(&p.objects, nil); err != nil {
		return nil, explain(err)
	}
	for _, hook := range []Hook{BridgeHook, UplinkHook} {
		info, err := p.program(hook).Info()
		if err != nil {
			p.Close()
			return nil, fmt.Errorf("read the loaded program's id: %w", err)
		}
		p.ids[hook], _ = info.ID()
	}
	maps := &p.objects.FastPathMaps
	p.targets = newPrefixMaps(Target.encode, p.countWrite, maps.Addresses4, maps.Addresses6, maps.Subnets4, maps.Subnets6)
	p.targets.changed = addressSlots{maps.Slots, map[uint32]*addressSlot{}}.follow
	p.routes = newPrefixMaps(Route.encode, p.countWrite, maps.Routes4, maps.Routes6, maps.Routes4, maps.Routes6)
	return p, nil
}

// Close releases the descriptors. Attached programs go on running.
func (p *Programs) Close() error { return p.objects.Close() }

// checkCapabilities names what is missing, where the kernel would say only
// "not permitted", or have the verifier refuse a sound program.
func checkCapabilities() error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return fmt.Errorf("read the process's capabilities: %w", err)
	}
	has := func(c int) bool { return sets[c/32].Effective&(1<<(c%32)) != 0 }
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

func explain(err error) error {
	var refusal *ebpf.VerifierError
	switch {
	case errors.As(err, &refusal) && len(refusal.Log) > 0:
		return fmt.Errorf("the kernel's verifier refused the eBPF program: %w", err)
	case errors.Is(err, unix.EPERM), errors.Is(err, unix.EACCES):
		return fmt.Errorf("the bpf system call is denied, as by seccomp, SELinux or a user namespace: %w", err)
	case errors.Is(err, unix.ENOSYS), errors.Is(err, ebpf.ErrNotSupported):
		return fmt.Errorf("the kernel lacks an eBPF feature that the programs need: %w", err)
	}
	return fmt.Errorf("load the eBPF programs: %w", err)
}

// Renew lets the programs forward for the given time from now.
func (p *Programs) Renew(lease time.Duration) error {
	var now unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC_COARSE, &now); err != nil {
		return fmt.Errorf("read the clock: %w", err)
	}
	p.settings.Running = 1
	p.settings.LeaseEnd = uint64(now.Nano() + lease.Nanoseconds())
	return p.writeSettings()
}

// StandDown leaves every packet to the kernel until the next [Programs.Renew].
func (p *Programs) StandDown() error {
	p.settings.Running = 0
	return p.writeSettings()
}

func (p *Programs) countWrite() error {
	defer memorder.Fence()
	p.settings.Writes++
	return p.writeSettings()
}

func (p *Programs) writeSettings() error {
	if err := p.objects.Settings.Put(uint32(0), &p.settings); err != nil {
		return fmt.Errorf("write the programs' settings: %w", err)
	}
	return nil
}
