// Package flowcache loads the flow cache's eBPF programs, which are in bpf/flowcache, keeps
// their maps, and attaches them to devices. The programs learn the flows by themselves. Package
// dataplane/flowcache decides which devices take part, and when the flows are out of date.
//
// Nothing outlives the process: the programs are attached by tcx links that are not pinned.
//
// Functions act on the network namespace of the calling thread.
package flowcache

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/cilium/ebpf"

	"ovn-bgp-agent/loader"
)

// Lifetime is how long an entry lasts. So it is the longest time for which the cache can go on
// doing what the slow path no longer does.
const Lifetime = 100 * time.Millisecond

// Programs is one loaded copy of the programs and their maps. Only [Programs.Counters] may be
// called concurrently with other methods.
type Programs struct {
	objects             bpfObjects
	ingressID, egressID ebpf.ProgramID
	// epoch is the value last written to the programs' variable of that name.
	epoch uint32
}

// options are fixed when the programs are loaded. Only tests depart from the defaults.
type options struct {
	lifetime time.Duration
	// sets is the size of the table: a power of two, up to 65,536. Each set holds four flows.
	sets uint32
	// fences turns the programs' memory fences on.
	fences bool
}

var defaultOptions = options{
	lifetime: Lifetime,
	sets:     1 << 15,
	fences:   loader.ReordersLoads,
}

// Load loads the programs with an empty table. It attaches nothing. The caller must close the
// result.
func Load() (*Programs, error) { return load(defaultOptions) }

func load(opts options) (*Programs, error) {
	if err := checkTCX(); err != nil {
		return nil, err
	}
	spec, err := loadBpf()
	if err != nil {
		return nil, err
	}

	p := &Programs{}
	err = opts.apply(spec)
	if err == nil {
		err = spec.LoadAndAssign(&p.objects, nil)
	}
	if err != nil {
		return nil, fmt.Errorf("its programs do not load: %w", err)
	}

	// If an ID cannot be read, IsInnermost is always false, and so no device is cached.
	p.ingressID, _ = loader.ProgramID(p.objects.OvnBgpEnter)
	p.egressID, _ = loader.ProgramID(p.objects.OvnBgpLeave)
	return p, nil
}

// apply writes the options, and a new secret seed for the hash, into the programs' spec.
func (o options) apply(spec *ebpf.CollectionSpec) error {
	var seed [8]byte
	rand.Read(seed[:])

	spec.Maps[bpfMapSets].MaxEntries = o.sets
	return errors.Join(
		spec.Variables[bpfVarLifetime].Set(uint64(o.lifetime)),
		spec.Variables[bpfVarHashSeed].Set(binary.NativeEndian.Uint64(seed[:])),
		spec.Variables[bpfVarSetMask].Set(o.sets-1),
		spec.Variables[bpfVarReordersLoads].Set(o.fences),
	)
}

// Close releases the file descriptors. Each [Attachment] must be closed by itself.
func (p *Programs) Close() error { return p.objects.Close() }

// Invalidate makes every entry invalid, and also those that packets now on the slow path are
// about to make.
func (p *Programs) Invalidate() error {
	// The fences keep the new epoch in order with changes of roles before and after it.
	loader.Fence()
	p.epoch++
	err := p.objects.Epoch.Set(p.epoch)
	loader.Fence()
	return err
}

// SetHostChecked tells the programs that the caller has acted on every change that was made to
// the host before a time, which is by [loader.Now]. The programs use only entries that were
// learned before that time, and only until one [Lifetime] after it. So the cache stops by itself
// when these calls do.
func (p *Programs) SetHostChecked(at uint64) error { return p.objects.HostCheckedAt.Set(at) }
