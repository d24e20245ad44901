// Package filter holds the benchmark's own eBPF programs. They attach to a
// device's ingress as the agent's do, in the calling thread's namespace, and
// stay until the device goes.
package filter

import (
	"encoding/binary"
	"fmt"
	"net"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/bench/traffic"
)

// Offsets in struct __sk_buff.
const skbLen, skbType, skbData, skbDataEnd = 0, 4, 76, 80

// pass is the label of a program's last instructions, which leave the packet alone.
const pass = "pass"

// attach appends the instructions at [pass] to a program, and attaches it.
func attach(device, name string, body ...asm.Instructions) error {
	var code asm.Instructions
	for _, part := range body {
		code = append(code, part...)
	}
	code = append(code, asm.Mov.Imm(asm.R0, int32(netlink.TC_ACT_UNSPEC)).WithSymbol(pass), asm.Return())
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{Name: name, Type: ebpf.SchedCLS, Instructions: code, License: "Apache-2.0"})
	if err != nil {
		return fmt.Errorf("load %s: %w", name, err)
	}
	defer program.Close()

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
		Fd:          program.FD(), Name: name, DirectAction: true,
	}); err != nil {
		return fmt.Errorf("attach %s to %s: %w", name, device, err)
	}
	return nil
}

// loadFrame points R2 at the frame's data. It jumps to [pass] if the frame is shorter than size.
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
func Empty(device string) error { return attach(device, "bench_empty") }

// Redirect attaches the program of the floor. It sets both MACs of every frame and sends the
// frame out of another device to one neighbour, without any look-up.
func Redirect(device, out string, neighbour net.HardwareAddr) error {
	link, err := net.InterfaceByName(out)
	if err != nil {
		return fmt.Errorf("find %s: %w", out, err)
	}
	macs := append(append([]byte{}, neighbour...), link.HardwareAddr...)
	var rewrite asm.Instructions
	for at := 0; at < len(macs); at += 2 {
		rewrite = append(rewrite, asm.StoreImm(asm.R2, int16(at), int64(binary.NativeEndian.Uint16(macs[at:])), asm.Half))
	}
	return attach(device, "bench_floor", loadFrame(int32(len(macs))), rewrite, asm.Instructions{
		asm.Mov.Imm(asm.R1, int32(link.Index)),
		asm.Mov.Imm(asm.R2, 0),
		asm.FnRedirect.Call(),
		asm.Return(),
	})
}

// A Sink counts and consumes the generated frames that are addressed to its
// device's MAC. All other traffic passes.
type Sink struct{ counter *ebpf.Map }

// NewSink attaches a sink.
func NewSink(device string) (*Sink, error) {
	counter, err := ebpf.NewMap(&ebpf.MapSpec{Name: "bench_delivered", Type: ebpf.Array, KeySize: 4, ValueSize: 8, MaxEntries: 1})
	if err != nil {
		return nil, fmt.Errorf("create a counter: %w", err)
	}
	err = attach(device, "bench_sink", asm.Instructions{
		asm.LoadMem(asm.R2, asm.R1, skbLen, asm.Word),
		asm.JNE.Imm(asm.R2, traffic.FrameSize, pass),
		asm.LoadMem(asm.R2, asm.R1, skbType, asm.Word),
		asm.JNE.Imm(asm.R2, unix.PACKET_HOST, pass),
	}, loadFrame(traffic.FrameSize), asm.Instructions{
		asm.LoadMem(asm.R2, asm.R2, traffic.FrameSize-2, asm.Half),
		asm.JNE.Imm(asm.R2, traffic.Mark<<8|traffic.Mark, pass),
		asm.LoadMapValue(asm.R1, counter.FD(), 0),
		asm.Mov.Imm(asm.R2, 1),
		asm.StoreXAdd(asm.R1, asm.R2, asm.DWord),
		asm.Mov.Imm(asm.R0, int32(netlink.TC_ACT_STOLEN)),
		asm.Return(),
	})
	if err != nil {
		counter.Close()
		return nil, err
	}
	return &Sink{counter: counter}, nil
}

// Delivered returns the count so far.
func (s *Sink) Delivered() (int, error) {
	var count uint64
	if err := s.counter.Lookup(uint32(0), &count); err != nil {
		return 0, fmt.Errorf("read the count of delivered frames: %w", err)
	}
	return int(count), nil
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
