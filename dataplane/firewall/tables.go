package firewall

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
)

// tables lists the legacy tables that exist. It must not name one too many:
// asking the kernel for a table creates it.
func (x xtables) tables() ([]string, error) {
	names, err := os.ReadFile("/proc/thread-self/net/" + x.core + "_names")
	switch {
	case err == nil, errors.Is(err, fs.ErrNotExist):
		return strings.Fields(string(names)), nil
	case !errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("list the tables of %s: %w", x.command, err)
	}

	// Only user and group root may read that list. Most hosts load the core
	// module at boot and never a table, which anybody can see.
	if !slices.ContainsFunc([]string{"raw", "mangle", "nat", "filter", "security"}, x.hasCodeFor) {
		return nil, nil
	}
	tables, err := x.hookedTables()
	if errors.Is(err, nlsock.ErrInterrupted) || err == nil {
		return tables, err
	}
	return nil, fmt.Errorf("only user or group root can list the tables of %s here (%w); "+
		"give the agent the supplementary group root, or set fastpath_bypass_firewall = true", x.command, err)
}

// hasCodeFor reports whether a table may exist in any namespace. Code that is
// built into the kernel cannot be seen, but a table's is not if the core's is not.
func (x xtables) hasCodeFor(table string) bool {
	if _, err := os.Stat("/sys/module/" + x.core + "/initstate"); err != nil {
		return true
	}
	_, err := os.Stat("/sys/module/" + x.tableModule + table)
	return !errors.Is(err, fs.ErrNotExist)
}

// From include/uapi/linux/netfilter/nfnetlink_hook.h.
const (
	getHooks                                       = 12 << 8
	attrHookNumber, attrHookPriority, attrFunction = 1, 2, 4
)

var tableAtPriority = map[int32]string{-450: "raw", -300: "raw", -150: "mangle", 0: "filter", 50: "security"}

// hookedTables recognises the tables by the functions that they have put on
// this namespace's forwarding hooks.
func (x xtables) hookedTables() (tables []string, err error) {
	var unclear error
	for _, hook := range forwardingHooks {
		request := nlsock.AppendAttr([]byte{x.family, 0, 0, 0}, attrHookNumber, binary.BigEndian.AppendUint32(nil, uint32(hook)))
		err := nlsock.Dump(unix.NETLINK_NETFILTER, getHooks, request, func(m nlsock.Bytes) {
			attrs := m.From(nfgenmsgSize)
			function, table := attrs.Attr(attrFunction).String(), tableAtPriority[int32(attrs.Attr(attrHookPriority).BigUint32())]
			legacy := function == x.walker || strings.HasPrefix(function, x.tableModule)
			switch {
			case legacy && table != "":
				tables = append(tables, table)
			case legacy, function == "":
				unclear = errors.New("a netfilter hook is of an unknown kind")
			case strings.HasPrefix(function, "nf_nat_") && x.hasCodeFor("nat"):
				unclear = errors.New("the NAT hooks may serve it or nftables")
			}
		})
		if err != nil {
			return nil, fmt.Errorf("list the netfilter hooks: %w", err)
		}
	}
	slices.Sort(tables)
	return slices.Compact(tables), unclear
}
