// Package flowcache loads the flow cache's eBPF programs, which are in bpf/flowcache, keeps
// their maps, and attaches them to devices and to functions of the kernel. The programs learn the
// flows by themselves, and notice when OVS or conntrack would treat one differently. Package
// dataplane/flowcache decides which devices take part, and looks at the host after each change.
//
// Nothing outlives the process: the programs are attached by links that are not pinned.
//
// Functions act on the network namespace of the calling thread.
package flowcache

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math/bits"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/loader"
)

// Lifetime is how long an entry lasts if nothing revokes it. It is below the 10 s after which OVS
// removes a flow of its datapath that has seen no packet.
const Lifetime = 5 * time.Second

// The size of the table, in flows. Each direction of a connection counts as one.
const (
	DefaultFlows = 90_000
	MinFlows     = 1024
	MaxFlows     = 4_000_000
)

// MinMTU is the least MTU of a device with a role. An entry lets any packet pass that fits it.
const MinMTU = 576

// These are the same as in bpf/flowcache.
const (
	flowsPerSet  = 4
	missesPerCPU = 256
)

// maxMisses bounds the memory for the records of misses. Beyond it, CPUs share their rings.
const maxMisses = 32 * missesPerCPU

// Options are fixed when the programs are loaded.
type Options struct {
	// Flows is the size of the table.
	Flows int
	// WithoutOVS loads no probes, and makes the programs learn whatever the kernel does to a
	// packet. It is for tests and benchmarks on a kernel without OVS.
	WithoutOVS bool
}

// tuning is what only this package's tests change.
type tuning struct {
	lifetime time.Duration
	// fences turns the programs' memory fences on.
	fences bool
}

// Programs is one loaded copy of the programs and their maps. [Programs.Counters],
// [Programs.Attach] and [Programs.Review] may each be called beside the other methods.
type Programs struct {
	objects             *ebpf.Collection
	ingressID, egressID ebpf.ProgramID
	probes              probes
	wakeUps             *ringbuf.Reader

	// epoch and policy are the values last written to the programs' variables of those names.
	epoch  uint32
	policy Policy
	// renewedFor holds the changes of the last call of Renew.
	renewedFor Changes

	review review
}

// Load loads the programs with an empty table, and attaches the probes. It attaches nothing to a
// device, and grants no lease. The caller must close the result.
func Load(opts Options) (*Programs, error) {
	return load(opts, tuning{lifetime: Lifetime, fences: loader.ReordersLoads})
}

func load(opts Options, tune tuning) (*Programs, error) {
	if err := checkTCX(); err != nil {
		return nil, err
	}
	spec, err := loadBpf()
	if err != nil {
		return nil, err
	}
	if err := configure(spec, opts, tune); err != nil {
		return nil, err
	}
	p := &Programs{}
	if err := p.probes.choose(spec, opts.WithoutOVS); err != nil {
		return nil, err
	}
	types, err := kernelTypes(opts.WithoutOVS)
	if err != nil {
		return nil, err
	}
	p.objects, err = ebpf.NewCollectionWithOptions(spec, types)
	if refusal, ok := errors.AsType[*ebpf.VerifierError](err); ok {
		// The error's own text has the end of the log, which is only statistics.
		reason := strings.Join(refusal.Log, "; ")
		return nil, fmt.Errorf("its programs do not load: %w: %s", refusal.Cause, reason)
	}
	if err != nil {
		return nil, fmt.Errorf("its programs do not load: %w", err)
	}

	// If an ID cannot be read, IsInnermost is always false, and so no device is cached.
	p.ingressID, _ = loader.ProgramID(p.objects.Programs[bpfProgOvnBgpEnter])
	p.egressID, _ = loader.ProgramID(p.objects.Programs[bpfProgOvnBgpLeave])
	p.wakeUps, err = ringbuf.NewReader(p.objects.Maps[bpfMapWakeUps])
	if err == nil {
		err = p.probes.attach(p.objects)
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// configure writes the sizes, the times, and a new secret seed for the hashes into the spec.
func configure(spec *ebpf.CollectionSpec, opts Options, tune tuning) error {
	cpus, err := ebpf.PossibleCPU()
	if err != nil {
		return err
	}
	// The coarse clock advances once a jiffy.
	var jiffy unix.Timespec
	if err := unix.ClockGetres(unix.CLOCK_MONOTONIC_COARSE, &jiffy); err != nil {
		return err
	}
	jiffies := func(d time.Duration) uint32 { return uint32((d.Nanoseconds() + jiffy.Nsec/2) / jiffy.Nsec) }
	var seed [8]byte
	rand.Read(seed[:])

	// A connection is two flows, and usually has two entries in conntrack.
	shadows := uint32(max(opts.Flows, MinFlows))
	sets := uint32(opts.Flows / flowsPerSet)
	misses := min(uint32(missesPerCPU)<<bits.Len(uint(cpus-1)), maxMisses)
	spec.Maps[bpfMapShadows].MaxEntries = shadows
	spec.Maps[bpfMapSets].MaxEntries = sets
	spec.Maps[bpfMapMisses].MaxEntries = misses
	spec.Maps[bpfMapWakeUps].MaxEntries = uint32(os.Getpagesize())

	return errors.Join(
		spec.Variables[bpfVarShadowCount].Set(shadows),
		spec.Variables[bpfVarSetCount].Set(sets),
		spec.Variables[bpfVarMissCount].Set(misses),
		spec.Variables[bpfVarSecond].Set(jiffies(time.Second)),
		spec.Variables[bpfVarLifetime].Set(jiffies(tune.lifetime)),
		spec.Variables[bpfVarHashSeed].Set(binary.NativeEndian.Uint64(seed[:])),
		spec.Variables[bpfVarWithoutOvs].Set(opts.WithoutOVS),
		spec.Variables[bpfVarOnArm64].Set(runtime.GOARCH == "arm64"),
		spec.Variables[bpfVarReordersLoads].Set(tune.fences),
	)
}

// kernelTypes returns the options by which the programs find the members of the kernel's
// structures. They name the modules that matter, since the library would otherwise read them all.
func kernelTypes(withoutOVS bool) (ebpf.CollectionOptions, error) {
	opts := ebpf.CollectionOptions{Cache: btf.NewCache()}
	kernel, err := opts.Cache.Kernel()
	if err != nil {
		return opts, fmt.Errorf("the kernel does not describe its types in BTF: %w", err)
	}
	opts.Programs.KernelTypes = kernel
	// This level gives the reason for a refusal. The default would try again with a log of each step.
	opts.Programs.LogLevel = ebpf.LogLevelStats

	modules := []string{"nf_conntrack", "openvswitch"}
	if withoutOVS {
		modules = modules[:1]
	}
	for _, name := range modules {
		module, err := opts.Cache.Module(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue // It is built into the kernel.
		}
		if err != nil {
			return opts, fmt.Errorf("read the BTF of the module %s: %w", name, err)
		}
		opts.Programs.ExtraRelocationTargets = append(opts.Programs.ExtraRelocationTargets, module)
	}
	return opts, nil
}

// Close detaches the probes, and releases the file descriptors. Each [Attachment] must have been
// closed before, since no entry is revoked without the probes.
func (p *Programs) Close() error {
	err := errors.Join(p.EndLease(), p.probes.close())
	if p.wakeUps != nil {
		err = errors.Join(err, p.wakeUps.Close())
	}
	p.objects.Close()
	return err
}

// run runs one of the programs that serve the agent, with a context that it may change.
func (p *Programs) run(name string, context any) (uint32, error) {
	result, err := p.objects.Programs[name].Run(&ebpf.RunOptions{Context: context, ContextOut: context})
	if err != nil {
		return 0, fmt.Errorf("run %s: %w", name, err)
	}
	return result, nil
}
