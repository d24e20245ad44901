package firewall

import (
	"encoding/binary"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
)

// matchAction is [judge] for an xtables match. A few change state that other
// rules read.
func matchAction(name string) string {
	if name == "recent" || name == "connlabel" || name == "socket" {
		return name
	}
	return ""
}

// targetAction is [judge] for an xtables target.
func targetAction(name string, info nlsock.Bytes) string {
	const noTrack = 1 | 2 // XT_CT_NOTRACK and XT_CT_NOTRACK_ALIAS
	if name == "NOTRACK" || name == "CT" && info.Uint16At(0)&noTrack != 0 {
		return ""
	}
	return name
}

// xtables describes one family of the legacy interface; see
// include/uapi/linux/netfilter_ipv4/ip_tables.h and its IPv6 twin.
type xtables struct {
	command string
	// The kernel's names for the core module, a table's module less the table,
	// and the function that runs a table.
	core, tableModule, walker string

	family uint8
	level  int
	// In an entry: where target_offset is, followed by next_offset, and where the matches start.
	offsetsAt, matchesAt int
}

var legacyFamilies = [...]xtables{
	{"iptables-legacy", "ip_tables", "iptable_", "ipt_do_table", unix.AF_INET, unix.SOL_IP, 88, 112},
	{"ip6tables-legacy", "ip6_tables", "ip6table_", "ip6t_do_table", unix.AF_INET6, unix.SOL_IPV6, 140, 168},
}

const (
	getInfo, getEntries = 64, 65

	// struct ipt_getinfo
	infoHooks, infoFirst, infoPolicy, infoTableSize, infoSize = 32, 36, 56, 80, 84
	// struct ipt_get_entries, whose entries are aligned as a 64-bit number is
	entriesSizeAt = 32
	entriesAt     = int(unsafe.Offsetof(struct {
		_       [36]byte
		entries uint64
	}{}.entries))
	// struct xt_entry_match and xt_entry_target
	extensionName, extensionData = 2, 32

	legacyAccept, legacyReturn = -2, -5
)

var hookNames = [...]string{unix.NF_INET_PRE_ROUTING: "PREROUTING", unix.NF_INET_FORWARD: "FORWARD", unix.NF_INET_POST_ROUTING: "POSTROUTING"}

// Legacy inspects the tables of iptables-legacy, which send no events.
func Legacy() ([]Finding, error) {
	var findings []Finding
	for _, x := range legacyFamilies {
		names, err := x.tables()
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			info, entries, err := x.read(name)
			if err != nil {
				return nil, fmt.Errorf("read table %s of %s: %w", name, x.command, err)
			}
			for _, hook := range forwardingHooks {
				if info.Uint32At(infoHooks)&(1<<hook) == 0 {
					continue
				}
				first, policy := int(info.Uint32At(infoFirst+4*hook)), int(info.Uint32At(infoPolicy+4*hook))
				if cause := x.firstActing(entries, first, policy, map[int]bool{}); cause != "" {
					what := fmt.Sprintf("%s of chain %s in %s table %s", cause, hookNames[hook], x.command, name)
					findings = append(findings, Finding{What: what})
				}
			}
		}
	}
	return findings, nil
}

func (x xtables) read(table string) (info, entries nlsock.Bytes, err error) {
	fd, err := unix.Socket(int(x.family), unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	defer unix.Close(fd)
	get := func(option int, buffer []byte) error {
		copy(buffer, table)
		size := uint32(len(buffer))
		_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(fd), uintptr(x.level), uintptr(option),
			uintptr(unsafe.Pointer(&buffer[0])), uintptr(unsafe.Pointer(&size)), 0)
		switch errno {
		case 0:
			return nil
		case unix.EAGAIN: // The table was replaced between the two calls.
			return nlsock.ErrInterrupted
		}
		return errno
	}
	info = make(nlsock.Bytes, infoSize)
	if err := get(getInfo, info); err != nil {
		return nil, nil, err
	}
	size := info.Uint32At(infoTableSize)
	entries = make(nlsock.Bytes, entriesAt+int(size))
	binary.NativeEndian.PutUint32(entries[entriesSizeAt:], size)
	return info, entries[entriesAt:], get(getEntries, entries)
}

// firstActing walks a chain from an offset. A built-in chain ends with the
// entry at policy, and a user's before the next ERROR entry.
func (x xtables) firstActing(entries nlsock.Bytes, at, policy int, seen map[int]bool) string {
	for !seen[at] {
		seen[at] = true
		entry := entries.From(at)
		targetAt, size := int(entry.Uint16At(x.offsetsAt)), int(entry.Uint16At(x.offsetsAt+2))
		target := entry.From(targetAt)
		name, verdict := target.From(extensionName).String(), int(int32(target.Uint32At(extensionData)))

		action := x.actingMatch(entry, targetAt)
		switch {
		case name == "ERROR" || size == 0:
			return ""
		case action != "":
		case name != "":
			action = targetAction(name, target.From(extensionData))
		case verdict == legacyAccept || verdict == legacyReturn || verdict == at+size: // The last only counts.
		case verdict >= 0:
			if cause := x.firstActing(entries, verdict, -1, seen); cause != "" {
				return cause
			}
		case at == policy:
			return "the DROP policy"
		default:
			action = "DROP"
		}
		if action != "" {
			return fmt.Sprintf("a rule (%s)", action)
		}
		if at == policy {
			break
		}
		at += size
	}
	return ""
}

func (x xtables) actingMatch(entry nlsock.Bytes, targetAt int) string {
	for at := x.matchesAt; at < targetAt; at += max(int(entry.Uint16At(at)), extensionData) {
		if action := matchAction(entry.From(at + extensionName).String()); action != "" {
			return action
		}
	}
	return ""
}
