package flowcache

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/features"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

// This file attaches programs to functions of the kernel; see bpf/flowcache/probes.h and lease.h.

// A function is a function of the kernel, and the cookie by which its program knows it.
type function struct {
	name   string
	cookie uint64
}

// causeFunctions lists, for each program, the functions of OVS and conntrack at whose start it runs.
var causeFunctions = map[string][]function{
	bpfProgOvnBgpMatched: {
		{"ovs_flow_stats_update", uint64(bpfProbePROBE_FLOW_MATCHED)},
	},
	bpfProgOvnBgpChanged: {
		{"ovs_nla_free_flow_actions_rcu", uint64(bpfProbePROBE_FLOW_REPLACED)},
		{"ovs_flow_free", uint64(bpfProbePROBE_FLOW_FREED)},
	},
	bpfProgOvnBgpTracked: {
		{"__nf_conntrack_confirm", uint64(bpfProbePROBE_CONNECTION_CONFIRMED)},
		{"nf_conntrack_hash_check_insert", uint64(bpfProbePROBE_CONNECTION_INSERTED)},
	},
	// Conntrack calls these whether it is to log or not.
	bpfProgOvnBgpInvalid: {
		{"nf_l4proto_log_invalid", uint64(bpfProbePROBE_MALFORMED)},
		{"nf_ct_l4proto_log_invalid", uint64(bpfProbePROBE_OUT_OF_PLACE)},
	},
}

// silentFunctions returns the functions that change a host without a notification. namespace is
// the inode of the host's network namespace.
func silentFunctions(namespace uint64) []function {
	const anyCaller = 0
	return []function{
		{"proc_sys_write", namespace},
		{"nf_setsockopt", namespace}, // iptables-legacy, ebtables and IPVS.
		{"nf_register_net_hook", namespace},
		{"nf_register_net_hooks", namespace},
		{"tcx_link_attach", namespace},
		{"tcx_prog_attach", namespace},
		{"bpf_xdp_link_attach", namespace},
		// An ICMP message has lowered the path MTU of a tunnel.
		{"ipv4_sk_update_pmtu", anyCaller},
		{"ip6_sk_update_pmtu", anyCaller},
	}
}

var probePrograms = []string{
	bpfProgOvnBgpMatched, bpfProgOvnBgpChanged, bpfProgOvnBgpTracked, bpfProgOvnBgpInvalid, bpfProgOvnBgpSilent,
}

// probes are the programs that are attached to functions of the kernel.
type probes struct {
	// byBreakpoint is set on a kernel without fprobe, as on arm64 before Linux 6.14.
	byBreakpoint bool
	programs     []*ebpf.Program
	links        []link.Link
}

// choose prepares the probes' programs for the way in which this kernel can attach them.
func (p *probes) choose(spec *ebpf.CollectionSpec, withoutOVS bool) error {
	if withoutOVS {
		for _, name := range probePrograms {
			delete(spec.Programs, name)
		}
		return nil
	}
	if runtime.GOARCH != "amd64" && runtime.GOARCH != "arm64" {
		return errors.New("its probes know only the registers of x86-64 and arm64")
	}

	p.byBreakpoint = features.HaveBPFLinkKprobeMulti() != nil
	if p.byBreakpoint {
		for _, name := range probePrograms {
			spec.Programs[name].AttachType = ebpf.AttachNone
		}
	}
	return nil
}

// attach attaches the probes, if they are loaded.
func (p *probes) attach(objects *ebpf.Collection) error {
	silent := objects.Programs[bpfProgOvnBgpSilent]
	if silent == nil {
		return nil
	}
	var namespace unix.Stat_t
	if err := unix.Stat("/proc/thread-self/ns/net", &namespace); err != nil {
		return fmt.Errorf("find the network namespace: %w", err)
	}

	for name, functions := range causeFunctions {
		err := p.attachProgram(objects.Programs[name], functions, link.KprobeMulti, link.Kprobe)
		if err != nil {
			return err
		}
	}
	return p.attachProgram(silent, silentFunctions(namespace.Ino), link.KretprobeMulti, link.Kretprobe)
}

// These attach a program to many functions at once, and to one by a breakpoint.
type (
	attachMany func(*ebpf.Program, link.KprobeMultiOptions) (link.Link, error)
	attachOne  func(string, *ebpf.Program, *link.KprobeOptions) (link.Link, error)
)

func (p *probes) attachProgram(program *ebpf.Program, functions []function, many attachMany, one attachOne) error {
	p.programs = append(p.programs, program)
	if p.byBreakpoint {
		for _, f := range functions {
			attached, err := one(f.name, program, &link.KprobeOptions{Cookie: f.cookie})
			if errors.Is(err, os.ErrPermission) {
				return errors.New("the kernel has no fprobe, and its kprobes need kernel.perf_event_paranoid = 2")
			}
			if err != nil {
				return fmt.Errorf("the kernel has no fprobe, and refuses a kprobe on %s: %w", f.name, err)
			}
			p.links = append(p.links, attached)
		}
		return nil
	}

	var opts link.KprobeMultiOptions
	for _, f := range functions {
		opts.Symbols = append(opts.Symbols, f.name)
		opts.Cookies = append(opts.Cookies, f.cookie)
	}
	attached, err := many(program, opts)
	if err != nil {
		return fmt.Errorf("the kernel refuses a probe on %v: %w", opts.Symbols, err)
	}
	p.links = append(p.links, attached)
	return nil
}

func (p *probes) close() (err error) {
	for _, attached := range p.links {
		err = errors.Join(err, attached.Close())
	}
	return err
}

// skipped returns how often the kernel has skipped a probe. It does so for a probe that interrupts
// another, or that interrupts a system call on a BPF map.
func (p *probes) skipped() (uint64, error) {
	var skipped uint64
	for _, program := range p.programs {
		stats, err := program.Stats()
		if err != nil {
			return 0, err
		}
		skipped += stats.RecursionMisses
	}
	for _, attached := range p.links {
		info, err := attached.Info()
		if err != nil {
			return 0, err
		}
		if multi := info.KprobeMulti(); multi != nil {
			skipped += multi.Missed
		} else if event := info.PerfEvent(); event != nil && event.Kprobe() != nil {
			skipped += event.Kprobe().Missed
		}
	}
	return skipped, nil
}

// SilentProbes returns the functions of OVS and conntrack whose probes have not yet run.
func (p *Programs) SilentProbes() []string {
	var hasRun [bpfProbePROBES]bool
	_ = p.objects.Variables[bpfVarProbeHasRun].Get(&hasRun) // After a failure, all are silent.

	var silent []string
	for _, name := range probePrograms {
		for _, f := range causeFunctions[name] {
			if !hasRun[f.cookie] {
				silent = append(silent, f.name)
			}
		}
	}
	return silent
}
