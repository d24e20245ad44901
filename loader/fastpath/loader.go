// Package fastpath loads the fast path's eBPF programs, which are in bpf/fastpath, keeps
// their maps, and attaches them to devices. Package dataplane/fastpath decides what goes
// into the maps.
//
// An attached program and its maps outlive the process, and stop forwarding when the lease
// runs out. Nothing is pinned in bpffs and nothing is opened by ID: a new process loads
// programs and maps of its own, and replaces the tc filters.
//
// Functions act on the network namespace of the calling thread.
package fastpath

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/loader"
)

// ErrFull says that a map cannot hold what is wanted in it.
var ErrFull = errors.New("map is full")

// Programs is one loaded copy of the programs and their maps. They forward nothing until
// [Programs.Renew]. Only [Programs.Counters] may be called concurrently with other methods.
type Programs struct {
	objects bpfObjects
	ids     map[Hook]ebpf.ProgramID

	// These remember what the maps hold, so that only differences are written.
	targets  prefixMaps[Target]
	routes   prefixMaps[Route]
	devices  map[int]deviceEntry // By ifindex.
	settings bpfSettings
}

// Load loads the programs with empty maps, each with room for capacity prefixes. It
// attaches nothing. The caller must close the result.
func Load(capacity int) (*Programs, error) {
	spec, err := loadBpf()
	if err != nil {
		return nil, err
	}
	return load(spec, capacity)
}

// load is [Load] for a given spec, which a test may have changed.
func load(spec *ebpf.CollectionSpec, capacity int) (*Programs, error) {
	if err := checkCapabilities(); err != nil {
		return nil, err
	}
	if err := checkHelpers(); err != nil {
		return nil, err
	}

	for _, m := range spec.Maps {
		holdsPrefixes := m.Type == ebpf.Hash || m.Type == ebpf.LPMTrie
		if holdsPrefixes {
			m.MaxEntries = uint32(capacity)
		}
	}
	if err := spec.Variables[bpfVarReordersLoads].Set(loader.ReordersLoads); err != nil {
		return nil, err
	}

	p := &Programs{
		ids:     map[Hook]ebpf.ProgramID{},
		devices: map[int]deviceEntry{},
	}
	if err := spec.LoadAndAssign(&p.objects, nil); err != nil {
		return nil, explainLoadError(err)
	}
	for _, hook := range []Hook{BridgeHook, UplinkHook} {
		id, err := loader.ProgramID(p.program(hook))
		if err != nil {
			p.Close()
			return nil, err
		}
		p.ids[hook] = id
	}

	p.targets = p.newTargetMaps()
	p.routes = p.newRouteMaps()
	return p, nil
}

// Close releases the file descriptors. Attached programs go on running.
func (p *Programs) Close() error { return p.objects.Close() }

// explainLoadError adds the likely cause to the kernel's refusal to load a program.
func explainLoadError(err error) error {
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
