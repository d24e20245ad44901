package flowcache

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/loader/flowcache/object"
	"ovn-bgp-agent/loader/memorder"
)

// programs is one loaded copy of bpf/flowcache, with its maps.
type programs struct {
	object.FlowCacheObjects
	enterID, leaveID ebpf.ProgramID
	epoch            uint32
}

// tuning is fixed when the programs are loaded.
type tuning struct {
	lifetime time.Duration
	// sets is a power of two, up to 65,536. Each holds four flows.
	sets   uint32
	fences bool
}

var defaultTuning = tuning{lifetime: Lifetime, sets: 1 << 15, fences: memorder.ReordersLoads}

func loadPrograms(t tuning) (*programs, error) {
	const loopback = 1
	if _, err := link.QueryPrograms(link.QueryOptions{Target: loopback, Attach: ebpf.AttachTCXIngress}); errors.Is(err, unix.EINVAL) || errors.Is(err, ebpf.ErrNotSupported) {
		return nil, errors.New("the kernel lacks tcx, which came with Linux 6.6")
	}
	spec, err := object.LoadFlowCache()
	if err != nil {
		return nil, err
	}
	var seed [8]byte
	rand.Read(seed[:])
	spec.Maps["sets"].MaxEntries = t.sets
	p := &programs{}
	if err = errors.Join(
		spec.Variables["lifetime"].Set(uint64(t.lifetime)), spec.Variables["hash_seed"].Set(binary.NativeEndian.Uint64(seed[:])),
		spec.Variables["set_mask"].Set(t.sets-1), spec.Variables["reorders_loads"].Set(t.fences),
	); err == nil {
		err = spec.LoadAndAssign(&p.FlowCacheObjects, nil)
	}
	if err != nil {
		return nil, fmt.Errorf("its programs do not load: %w", err)
	}
	p.enterID, p.leaveID = idOf(p.OvnBgpEnter), idOf(p.OvnBgpLeave)
	return p, nil
}

// idOf is zero if the kernel does not tell, and then no device is cached.
func idOf(program *ebpf.Program) (id ebpf.ProgramID) {
	if info, err := program.Info(); err == nil {
		id, _ = info.ID()
	}
	return id
}

// forget voids every entry, and every packet that is about to make one.
func (p *programs) forget() error {
	defer memorder.Fence()
	memorder.Fence()
	p.epoch++
	return p.Epoch.Set(p.epoch)
}

// coarseNow reads the programs' clock.
func coarseNow() uint64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC_COARSE, &now) // Every kernel has it.
	return uint64(now.Nano())
}

// vouch lets what was learned before a time be used, until one lifetime after it.
func (p *programs) vouch(at uint64) error { return p.Vouched.Set(at) }

func (p *programs) admit(ifindex int, role state.HookRole) error {
	value := object.FlowCacheRoleROLE_UPLINK
	if role == state.RoleTap {
		value = object.FlowCacheRoleROLE_TAP
	}
	seat := uint32(ifindex) % p.Seats.MaxEntries()
	var holder object.FlowCacheRole
	if err := p.Seats.Lookup(seat, &holder); err != nil {
		return err
	} else if holder != object.FlowCacheRoleROLE_NONE {
		return fmt.Errorf("another device's ifindex is also %d, modulo %d", seat, p.Seats.MaxEntries())
	}
	return p.Seats.Put(seat, uint32(ifindex)-seat|uint32(value))
}

// bar is for a device that was admitted.
func (p *programs) bar(ifindex int) error {
	return errors.Join(p.Seats.Put(uint32(ifindex)%p.Seats.MaxEntries(), object.FlowCacheRoleROLE_NONE), p.forget())
}

func (p *programs) count(what object.FlowCacheCount) (sum uint64) {
	var perCPU []uint64
	_ = p.Counts.Lookup(what, &perCPU) // An array has every key.
	for _, n := range perCPU {
		sum += n
	}
	return sum
}

func (p *programs) readCounts(s *state.FlowCacheStatus) {
	s.Packets = map[string]uint64{
		"hit": p.count(object.FlowCacheCountCOUNT_HIT), "miss": p.count(object.FlowCacheCountCOUNT_MISS),
		"refused": p.count(object.FlowCacheCountCOUNT_REFUSED), "unfit": p.count(object.FlowCacheCountCOUNT_UNFIT),
	}
	s.Learned, s.NoRoom = p.count(object.FlowCacheCountCOUNT_LEARNED), p.count(object.FlowCacheCountCOUNT_NO_ROOM)
}

// hooks are the two programs on one device. They go when the process ends.
type hooks struct{ enter, leave link.Link }

// attach puts them nearest to the slow path, so that other programs see every packet.
func (p *programs) attach(ifindex int) (*hooks, error) {
	leave, err := link.AttachTCX(link.TCXOptions{Interface: ifindex, Program: p.OvnBgpLeave, Attach: ebpf.AttachTCXEgress, Anchor: link.Head()})
	if err != nil {
		return nil, err
	}
	enter, err := link.AttachTCX(link.TCXOptions{Interface: ifindex, Program: p.OvnBgpEnter, Attach: ebpf.AttachTCXIngress, Anchor: link.Tail()})
	if err != nil {
		leave.Close()
		return nil, err
	}
	return &hooks{enter, leave}, nil
}

func (h *hooks) close() {
	if h != nil {
		h.enter.Close()
		h.leave.Close()
	}
}

// innermost reports whether no program has since come between ours and the slow path.
func (p *programs) innermost(ifindex int) bool {
	in, inErr := link.QueryPrograms(link.QueryOptions{Target: ifindex, Attach: ebpf.AttachTCXIngress})
	out, outErr := link.QueryPrograms(link.QueryOptions{Target: ifindex, Attach: ebpf.AttachTCXEgress})
	return inErr == nil && outErr == nil && len(in.Programs) > 0 && len(out.Programs) > 0 &&
		in.Programs[len(in.Programs)-1].ID == p.enterID && out.Programs[0].ID == p.leaveID
}
