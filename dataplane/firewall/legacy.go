package firewall

import (
	"encoding/binary"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
)

// This file reads the rules of iptables-legacy. The kernel hands over a whole table as one
// sequence of entries, a rule each, in which a chain is known only by its offset. The layouts
// are in include/uapi/linux/netfilter_ipv4/ip_tables.h and netfilter_ipv6/ip6_tables.h.

// legacyFamily holds what differs between iptables-legacy and ip6tables-legacy.
type legacyFamily struct {
	command string
	// coreModule is the kernel module that all tables need.
	coreModule string
	// modulePrefix, followed by a table's name, is the name of that table's module.
	modulePrefix string
	// hookFunction is the kernel function that runs a table.
	hookFunction string

	addressFamily uint8
	socketLevel   int
	// targetOffsetAt is where an entry has its field target_offset. The field next_offset follows.
	targetOffsetAt int
	// matchesAt is where an entry's matches start.
	matchesAt int
}

var legacyFamilies = []legacyFamily{
	{
		command:        "iptables-legacy",
		coreModule:     "ip_tables",
		modulePrefix:   "iptable_",
		hookFunction:   "ipt_do_table",
		addressFamily:  unix.AF_INET,
		socketLevel:    unix.SOL_IP,
		targetOffsetAt: 88,
		matchesAt:      112,
	},
	{
		command:        "ip6tables-legacy",
		coreModule:     "ip6_tables",
		modulePrefix:   "ip6table_",
		hookFunction:   "ip6t_do_table",
		addressFamily:  unix.AF_INET6,
		socketLevel:    unix.SOL_IPV6,
		targetOffsetAt: 140,
		matchesAt:      168,
	},
}

// The socket options that read a table.
const (
	optionGetInfo    = 64
	optionGetEntries = 65
)

// The offsets of the fields of struct ipt_getinfo, and its size.
const (
	infoValidHooks  = 32 // A bit for each hook at which the table has a built-in chain.
	infoChainStarts = 36 // For each hook, the offset of that chain's first entry.
	infoPolicies    = 56 // For each hook, the offset of that chain's last entry, its policy.
	infoTableSize   = 80
	infoSize        = 84
)

// The offsets of the fields of struct ipt_get_entries. The entries are aligned like a 64-bit
// number, which depends on the architecture.
const (
	entriesSizeAt = 32
	entriesAt     = int(unsafe.Offsetof(struct {
		_       [36]byte
		entries uint64
	}{}.entries))
)

// The offsets in struct xt_entry_match and struct xt_entry_target, which start with their size.
const (
	extensionName = 2
	extensionData = 32
)

// The harmless verdicts of the standard target, which has no name. A verdict that is not
// negative is the offset of the entry to jump to.
const (
	legacyAccept = -2
	legacyReturn = -5
)

// noPolicy is the offset of the policy of a user-defined chain, which has none.
const noPolicy = -1

var builtInChains = map[uint32]string{
	unix.NF_INET_PRE_ROUTING:  "PREROUTING",
	unix.NF_INET_FORWARD:      "FORWARD",
	unix.NF_INET_POST_ROUTING: "POSTROUTING",
}

// Legacy inspects the tables of iptables-legacy and ip6tables-legacy. They send no events,
// so the caller has to poll.
func Legacy() ([]Finding, error) {
	var findings []Finding
	for _, family := range legacyFamilies {
		names, err := family.tableNames()
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			t, err := family.readTable(name)
			if err != nil {
				return nil, fmt.Errorf("read table %s of %s: %w", name, family.command, err)
			}
			findings = append(findings, t.findings()...)
		}
	}
	return findings, nil
}

// legacyTable is a table as the kernel has handed it over.
type legacyTable struct {
	family  legacyFamily
	name    string
	info    nlsock.Bytes
	entries nlsock.Bytes
}

func (f legacyFamily) readTable(name string) (legacyTable, error) {
	fd, err := unix.Socket(int(f.addressFamily), unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return legacyTable{}, err
	}
	defer unix.Close(fd)

	info := make(nlsock.Bytes, infoSize)
	copy(info, name)
	err = f.getsockopt(fd, optionGetInfo, info)
	if err != nil {
		return legacyTable{}, err
	}

	size := info.Uint32At(infoTableSize)
	reply := make(nlsock.Bytes, entriesAt+int(size))
	copy(reply, name)
	binary.NativeEndian.PutUint32(reply[entriesSizeAt:], size)
	err = f.getsockopt(fd, optionGetEntries, reply)
	if err != nil {
		return legacyTable{}, err
	}
	return legacyTable{family: f, name: name, info: info, entries: reply[entriesAt:]}, nil
}

// getsockopt passes a request in buffer, and leaves the reply there. Package unix has no
// wrapper that takes a buffer.
func (f legacyFamily) getsockopt(fd, option int, buffer []byte) error {
	size := uint32(len(buffer))
	_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(fd), uintptr(f.socketLevel), uintptr(option),
		uintptr(unsafe.Pointer(&buffer[0])), uintptr(unsafe.Pointer(&size)), 0)
	switch errno {
	case 0:
		return nil
	case unix.EAGAIN: // The table was replaced after its size had been read.
		return nlsock.ErrInterrupted
	}
	return errno
}

func (t legacyTable) findings() []Finding {
	var findings []Finding
	for _, hook := range forwardingHooks {
		hasChain := t.info.Uint32At(infoValidHooks)&(1<<hook) != 0
		if !hasChain {
			continue
		}
		start := int(t.info.Uint32At(infoChainStarts + 4*int(hook)))
		policy := int(t.info.Uint32At(infoPolicies + 4*int(hook)))
		cause := t.firstActing(start, policy, map[int]bool{})
		if cause != "" {
			what := fmt.Sprintf("%s of chain %s in %s table %s", cause, builtInChains[hook], t.family.command, t.name)
			findings = append(findings, Finding{What: what})
		}
	}
	return findings
}

// firstActing names the first rule or policy that acts in the chain that starts at an offset,
// or in a chain that it jumps to. A built-in chain ends with the entry at the offset policy.
// A user-defined chain ends before the next entry with the target ERROR.
func (t legacyTable) firstActing(start, policy int, visited map[int]bool) string {
	offset := start
	for !visited[offset] {
		visited[offset] = true
		entry := t.entryAt(offset)
		if entry.target == "ERROR" || entry.size == 0 {
			return ""
		}

		isPolicy := offset == policy
		next := offset + entry.size
		action := entry.action()
		switch {
		case action == "DROP" && isPolicy:
			return "the DROP policy"
		case action != "":
			return fmt.Sprintf("a rule (%s)", action)
		case entry.isJump() && entry.verdict != next: // A rule without a target jumps to the next entry.
			cause := t.firstActing(entry.verdict, noPolicy, visited)
			if cause != "" {
				return cause
			}
		}

		if isPolicy {
			return ""
		}
		offset = next
	}
	return ""
}

// legacyEntry is one rule, or a chain's policy.
type legacyEntry struct {
	size    int
	matches []string
	// target is empty for the standard target, which has a verdict instead of options.
	target  string
	options nlsock.Bytes
	verdict int
}

func (t legacyTable) entryAt(offset int) legacyEntry {
	data := t.entries.From(offset)
	targetAt := int(data.Uint16At(t.family.targetOffsetAt))
	target := data.From(targetAt)
	entry := legacyEntry{
		size:    int(data.Uint16At(t.family.targetOffsetAt + 2)),
		target:  target.From(extensionName).String(),
		options: target.From(extensionData),
		verdict: int(int32(target.Uint32At(extensionData))),
	}

	matchAt := t.family.matchesAt
	for matchAt < targetAt {
		match := data.From(matchAt)
		entry.matches = append(entry.matches, match.From(extensionName).String())
		matchAt += max(int(match.Uint16At(0)), extensionData)
	}
	return entry
}

func (e legacyEntry) isJump() bool { return e.target == "" && e.verdict >= 0 }

// action names how the entry itself acts, and is empty if it is harmless or only jumps.
func (e legacyEntry) action() string {
	for _, match := range e.matches {
		action := actionOfMatch(match)
		if action != "" {
			return action
		}
	}
	switch {
	case e.target != "":
		return actionOfTarget(e.target, e.options)
	case e.isJump() || e.verdict == legacyAccept || e.verdict == legacyReturn:
		return ""
	}
	return "DROP"
}
