package firewall

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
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
	// protocolAt is where an entry has its field proto. The addresses and the devices come before it.
	protocolAt int
	// flagsAt is where an entry has its field flags. The field invflags follows.
	flagsAt int
	// gotoFlag and fragmentFlag are the flags of the options -g and -f.
	gotoFlag, fragmentFlag uint8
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
		protocolAt:     80,
		flagsAt:        82,
		gotoFlag:       2,
		fragmentFlag:   1,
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
		protocolAt:     128,
		flagsAt:        131,
		gotoFlag:       4,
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
	extensionName     = 2
	extensionRevision = 31
	extensionData     = 32
)

// The verdicts of the standard target, which has no name. A verdict that is not
// negative is the offset of the entry to jump to.
const (
	legacyDrop   = -1
	legacyAccept = -2
	legacyReturn = -5
)

var builtInChains = map[uint32]string{
	unix.NF_INET_PRE_ROUTING:  "PREROUTING",
	unix.NF_INET_LOCAL_IN:     "INPUT",
	unix.NF_INET_FORWARD:      "FORWARD",
	unix.NF_INET_LOCAL_OUT:    "OUTPUT",
	unix.NF_INET_POST_ROUTING: "POSTROUTING",
}

// Legacy inspects the tables of iptables-legacy and ip6tables-legacy. They send no events,
// so the caller has to poll.
func Legacy() ([]Finding, error) {
	var findings []Finding
	for _, family := range legacyFamilies {
		names, err := family.tableNames()
		if errors.Is(err, errNeedsRoot) {
			return nil, fmt.Errorf("%w, or set fastpath_bypass_firewall = true", err)
		}
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			t, err := family.readTable(name, true)
			if err != nil {
				return nil, err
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

// readTable reads where the built-in chains of a table are, and with withEntries its rules too.
func (f legacyFamily) readTable(name string, withEntries bool) (t legacyTable, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("read table %s of %s: %w", name, f.command, err)
		}
	}()
	fd, err := unix.Socket(int(f.addressFamily), unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return legacyTable{}, err
	}
	defer unix.Close(fd)

	info := make(nlsock.Bytes, infoSize)
	copy(info, name)
	err = f.getsockopt(fd, optionGetInfo, info)
	t = legacyTable{family: f, name: name, info: info}
	if err != nil || !withEntries {
		return t, err
	}

	size := info.Uint32At(infoTableSize)
	reply := make(nlsock.Bytes, entriesAt+int(size))
	copy(reply, name)
	binary.NativeEndian.PutUint32(reply[entriesSizeAt:], size)
	err = f.getsockopt(fd, optionGetEntries, reply)
	t.entries = reply[entriesAt:]
	return t, err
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

func (t legacyTable) String() string { return t.family.command + " table " + t.name }

// builtIn returns the offsets of the first rule and of the policy of the table's chain at a hook, if it has one.
func (t legacyTable) builtIn(hook uint32) (start, policy int, exists bool) {
	start = int(t.info.Uint32At(infoChainStarts + 4*int(hook)))
	policy = int(t.info.Uint32At(infoPolicies + 4*int(hook)))
	return start, policy, t.info.Uint32At(infoValidHooks)&(1<<hook) != 0
}

// chainAt yields the entries of the chain that starts at an offset. A built-in chain ends with its policy.
// A user-defined chain ends before the next entry with the target ERROR.
func (t legacyTable) chainAt(offset int) iter.Seq[legacyEntry] {
	return func(yield func(legacyEntry) bool) {
		entry := t.entryAt(offset)
		for entry.size != 0 && entry.target.name != "ERROR" && yield(entry) && !entry.isPolicy {
			entry = t.entryAt(entry.offset + entry.size)
		}
	}
}

func (t legacyTable) findings() []Finding {
	var findings []Finding
	for _, hook := range forwardingHooks {
		start, _, exists := t.builtIn(hook)
		if !exists {
			continue
		}
		cause := t.firstActing(start, map[int]bool{})
		if cause != "" {
			what := fmt.Sprintf("%s of chain %s in %s", cause, builtInChains[hook], t)
			findings = append(findings, Finding{What: what})
		}
	}
	return findings
}

// firstActing names the first rule or policy that acts in the chain that starts at an offset,
// or in a chain that it jumps to.
func (t legacyTable) firstActing(start int, visited map[int]bool) string {
	if visited[start] {
		return ""
	}
	visited[start] = true

	for entry := range t.chainAt(start) {
		action := entry.action()
		switch {
		case action == "DROP" && entry.isPolicy:
			return "the DROP policy"
		case action != "":
			return fmt.Sprintf("a rule (%s)", action)
		case entry.verdict.kind == jumps || entry.verdict.kind == goes:
			cause := t.firstActing(entry.verdict.to.offset, visited)
			if cause != "" {
				return cause
			}
		}
	}
	return ""
}

// extension is a match or a target of iptables. The rules of iptables-nft have them too.
type extension struct {
	name     string
	revision uint8
	options  nlsock.Bytes
}

func parseExtension(data nlsock.Bytes) extension {
	return extension{
		name:     data.From(extensionName).String(),
		revision: data.Uint8At(extensionRevision),
		options:  data.From(extensionData),
	}
}

// legacyEntry is one rule, or a chain's policy.
type legacyEntry struct {
	offset, size int
	isPolicy     bool
	matches      []extension
	// target has no name if it is the standard target, which gives the verdict.
	target  extension
	verdict verdict
}

func (t legacyTable) entryAt(offset int) legacyEntry {
	data := t.entries.From(offset)
	targetAt := int(data.Uint16At(t.family.targetOffsetAt))
	entry := legacyEntry{
		offset: offset,
		size:   int(data.Uint16At(t.family.targetOffsetAt + 2)),
		target: parseExtension(data.From(targetAt)),
	}
	if entry.target.name == "" {
		entry.verdict = t.verdictOf(entry)
	}
	for hook := range uint32(unix.NF_INET_NUMHOOKS) {
		_, policy, exists := t.builtIn(hook)
		entry.isPolicy = entry.isPolicy || exists && policy == offset
	}

	matchAt := t.family.matchesAt
	for matchAt < targetAt {
		match := data.From(matchAt)
		entry.matches = append(entry.matches, parseExtension(match))
		matchAt += max(int(match.Uint16At(0)), extensionData)
	}
	return entry
}

// verdictOf decodes an entry's standard target.
func (t legacyTable) verdictOf(entry legacyEntry) verdict {
	code := int(int32(entry.target.options.Uint32At(0)))
	switch {
	case code == legacyAccept:
		return verdict{kind: accepts}
	case code == legacyDrop:
		return verdict{kind: drops}
	case code == legacyReturn:
		return verdict{kind: returns}
	case code < 0:
		return verdict{kind: queues}
	case code == entry.offset+entry.size: // A rule without a target jumps to the next entry.
		return verdict{kind: continues}
	}

	// The entry before a user-defined chain ends with the chain's name.
	const nameSize = 32
	to := chainID{name: t.entries.From(max(code-nameSize, 0)).String(), offset: code}
	if t.entries.Uint8At(entry.offset+t.family.flagsAt)&t.family.gotoFlag != 0 {
		return verdict{kind: goes, to: to}
	}
	return verdict{kind: jumps, to: to}
}

// action names how the entry itself acts, and is empty if it is harmless or only jumps.
func (e legacyEntry) action() string {
	for _, match := range e.matches {
		action := actionOfMatch(match.name)
		if action != "" {
			return action
		}
	}
	switch {
	case e.target.name != "":
		return actionOfTarget(e.target.name, e.target.options)
	case e.verdict.kind == drops || e.verdict.kind == queues:
		return "DROP"
	}
	return ""
}
