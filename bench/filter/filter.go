// Package filter holds the benchmark's own eBPF programs. They attach to a
// device's ingress as the agent's do, in the calling thread's namespace.
package filter

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	bpflink "github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/bench/traffic"
)

// Offsets in struct __sk_buff.
const skbLen, skbType, skbData, skbDataEnd = 0, 4, 76, 80

// pass is the label of a program's last instructions, which leave the packet alone.
const pass = "pass"

// A program is a name and the parts of its code. The instructions at [pass] follow them.
type program struct {
	name string
	body []asm.Instructions
}

func newProgram(name string, body ...asm.Instructions) program { return program{name, body} }

func (p program) load() (*ebpf.Program, error) {
	code := append(slices.Concat(p.body...), asm.Mov.Imm(asm.R0, int32(netlink.TC_ACT_UNSPEC)).WithSymbol(pass), asm.Return())
	loaded, err := ebpf.NewProgram(&ebpf.ProgramSpec{Name: p.name, Type: ebpf.SchedCLS, Instructions: code, License: "Apache-2.0"})
	if err != nil {
		return nil, fmt.Errorf("load %s: %w", p.name, err)
	}
	return loaded, nil
}

// attach makes the program a tc filter, as the fast path is. It stays until the device goes.
func (p program) attach(device string) error {
	loaded, err := p.load()
	if err != nil {
		return err
	}
	defer loaded.Close()

	link, err := netlink.LinkByName(device)
	if err != nil {
		return fmt.Errorf("find %s: %w", device, err)
	}
	index := link.Attrs().Index
	if err := netlink.QdiscReplace(&netlink.Clsact{QdiscAttrs: netlink.QdiscAttrs{
		LinkIndex: index, Handle: netlink.MakeHandle(0xffff, 0), Parent: netlink.HANDLE_CLSACT,
	}}); err != nil {
		return fmt.Errorf("add clsact to %s: %w", device, err)
	}
	if err := netlink.FilterAdd(&netlink.BpfFilter{
		FilterAttrs: netlink.FilterAttrs{LinkIndex: index, Parent: netlink.HANDLE_MIN_INGRESS, Priority: 1, Protocol: unix.ETH_P_ALL},
		Fd:          loaded.FD(), Name: p.name, DirectAction: true,
	}); err != nil {
		return fmt.Errorf("attach %s to %s: %w", p.name, device, err)
	}
	return nil
}

// attachByTCX attaches the program as the flow cache is attached, which costs a frame less. It stays until the result is closed.
func (p program) attachByTCX(device string) (io.Closer, error) {
	loaded, err := p.load()
	if err != nil {
		return nil, err
	}
	defer loaded.Close()

	dev, err := net.InterfaceByName(device)
	if err != nil {
		return nil, fmt.Errorf("find %s: %w", device, err)
	}
	attached, err := bpflink.AttachTCX(bpflink.TCXOptions{Interface: dev.Index, Program: loaded, Attach: ebpf.AttachTCXIngress})
	if err != nil {
		return nil, fmt.Errorf("attach %s to %s: %w", p.name, device, err)
	}
	return attached, nil
}

// loadFrame points R2 at the frame's data, and R3 at its end. It jumps to [pass] if the frame is shorter than size.
func loadFrame(size int32) asm.Instructions {
	return asm.Instructions{
		asm.LoadMem(asm.R2, asm.R1, skbData, asm.Word),
		asm.LoadMem(asm.R3, asm.R1, skbDataEnd, asm.Word),
		asm.Mov.Reg(asm.R4, asm.R2),
		asm.Add.Imm(asm.R4, size),
		asm.JGT.Reg(asm.R4, asm.R3, pass),
	}
}

// Empty attaches a program that does nothing. Its run time is what the kernel's
// statistics add to that of any other.
func Empty(device string) error { return newProgram("bench_empty").attach(device) }

// Redirect attaches the program of the floor. It sets both MACs of every frame and sends the
// frame out of another device to one neighbour, without any look-up.
func Redirect(device, out string, neighbour net.HardwareAddr) error {
	p, err := redirect(out, neighbour)
	if err != nil {
		return err
	}
	return p.attach(device)
}

// RedirectByTCX is [Redirect] on the flow cache's hook. The program stays until the result is closed.
func RedirectByTCX(device, out string, neighbour net.HardwareAddr) (io.Closer, error) {
	p, err := redirect(out, neighbour)
	if err != nil {
		return nil, err
	}
	return p.attachByTCX(device)
}

func redirect(out string, neighbour net.HardwareAddr) (program, error) {
	link, err := net.InterfaceByName(out)
	if err != nil {
		return program{}, fmt.Errorf("find %s: %w", out, err)
	}
	macs := append(append([]byte{}, neighbour...), link.HardwareAddr...)
	var rewrite asm.Instructions
	for at := 0; at < len(macs); at += 2 {
		rewrite = append(rewrite, asm.StoreImm(asm.R2, int16(at), int64(binary.NativeEndian.Uint16(macs[at:])), asm.Half))
	}
	return newProgram("bench_floor", loadFrame(int32(len(macs))), rewrite, asm.Instructions{
		asm.Mov.Imm(asm.R1, int32(link.Index)),
		asm.Mov.Imm(asm.R2, 0),
		asm.FnRedirect.Call(),
		asm.Return(),
	}), nil
}

// A Sink counts and consumes the generated frames that are addressed to its
// device's MAC. All other traffic passes.
type Sink struct{ counter *ebpf.Map }

// A Count is the number of frames that a sink has consumed.
type Count struct{ Plain, Geneve uint64 }

// NewSink attaches a sink.
func NewSink(device string) (*Sink, error) {
	const (
		shortest, longest = 54, 255
		portInIPv4        = 36 // Of the destination port.
	)
	// Each CPU counts for itself, so that two senders do not slow each other down.
	counter, err := ebpf.NewMap(&ebpf.MapSpec{Name: "bench_delivered", Type: ebpf.PerCPUArray, KeySize: 4, ValueSize: 16, MaxEntries: 1})
	if err != nil {
		return nil, fmt.Errorf("create a counter: %w", err)
	}
	genevePort := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, traffic.GenevePort))
	err = newProgram("bench_sink", asm.Instructions{
		asm.LoadMem(asm.R2, asm.R1, skbType, asm.Word),
		asm.JNE.Imm(asm.R2, unix.PACKET_HOST, pass),
		asm.LoadMem(asm.R5, asm.R1, skbLen, asm.Word),
		asm.JGT.Imm(asm.R5, longest, pass),
		asm.JLT.Imm(asm.R5, shortest, pass),
	}, loadFrame(shortest), asm.Instructions{
		asm.LoadMem(asm.R6, asm.R2, portInIPv4, asm.Half),
		asm.Sub.Imm(asm.R5, 2),
		asm.Add.Reg(asm.R2, asm.R5),
		asm.Mov.Reg(asm.R4, asm.R2),
		asm.Add.Imm(asm.R4, 2),
		asm.JGT.Reg(asm.R4, asm.R3, pass),
		asm.LoadMem(asm.R2, asm.R2, 0, asm.Half),
		asm.JNE.Imm(asm.R2, traffic.Mark<<8|traffic.Mark, pass),

		asm.LoadMapPtr(asm.R1, counter.FD()),
		asm.StoreImm(asm.RFP, -4, 0, asm.Word),
		asm.Mov.Reg(asm.R2, asm.RFP),
		asm.Add.Imm(asm.R2, -4),
		asm.FnMapLookupElem.Call(),
		asm.JEq.Imm(asm.R0, 0, pass),
		asm.JNE.Imm(asm.R6, int32(genevePort), "count"),
		asm.Add.Imm(asm.R0, 8),
		asm.LoadMem(asm.R2, asm.R0, 0, asm.DWord).WithSymbol("count"),
		asm.Add.Imm(asm.R2, 1),
		asm.StoreMem(asm.R0, 0, asm.R2, asm.DWord),
		asm.Mov.Imm(asm.R0, int32(netlink.TC_ACT_STOLEN)),
		asm.Return(),
	}).attach(device)
	if err != nil {
		counter.Close()
		return nil, err
	}
	return &Sink{counter: counter}, nil
}

// Count returns the count so far.
func (s *Sink) Count() (total Count, err error) {
	var byCPU []Count
	if err := s.counter.Lookup(uint32(0), &byCPU); err != nil {
		return total, fmt.Errorf("read the count of delivered frames: %w", err)
	}
	for _, c := range byCPU {
		total.Plain += c.Plain
		total.Geneve += c.Geneve
	}
	return total, nil
}

// Delivered returns the count so far, of both kinds of frame.
func (s *Sink) Delivered() (int, error) {
	c, err := s.Count()
	return int(c.Plain + c.Geneve), err
}

// Close closes the counter. The program stays attached.
func (s *Sink) Close() { s.counter.Close() }

// Attached opens the first eBPF program on a device's ingress, such as the agent's.
func Attached(device string) (*ebpf.Program, error) {
	link, err := netlink.LinkByName(device)
	if err != nil {
		return nil, fmt.Errorf("find %s: %w", device, err)
	}
	filters, err := netlink.FilterList(link, netlink.HANDLE_MIN_INGRESS)
	if err != nil {
		return nil, fmt.Errorf("list the filters of %s: %w", device, err)
	}
	for _, f := range filters {
		if bpf, ok := f.(*netlink.BpfFilter); ok {
			return ebpf.NewProgramFromID(ebpf.ProgramID(bpf.Id))
		}
	}
	return nil, fmt.Errorf("%s has no eBPF program on its ingress", device)
}
