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

// This file finds out which tables of iptables-legacy exist. Trying each name is not
// an option, because asking the kernel for a table creates it.

var allLegacyTables = []string{"raw", "mangle", "nat", "filter", "security"}

// tableNames lists the tables that exist in this network namespace.
func (f legacyFamily) tableNames() ([]string, error) {
	names, err := os.ReadFile("/proc/thread-self/net/" + f.coreModule + "_names")
	switch {
	case err == nil:
		return strings.Fields(string(names)), nil
	case errors.Is(err, fs.ErrNotExist): // The core module is not loaded.
		return nil, nil
	case errors.Is(err, fs.ErrPermission): // Only user and group root may read the list.
		return f.inferTableNames()
	}
	return nil, fmt.Errorf("list the tables of %s: %w", f.command, err)
}

// inferTableNames works from what any user may see: the loaded modules and netfilter's hooks.
func (f legacyFamily) inferTableNames() ([]string, error) {
	// Most hosts load the core module at boot, and never the module of a table.
	if !slices.ContainsFunc(allLegacyTables, f.mayHaveCodeFor) {
		return nil, nil
	}
	tables, err := f.hookedTables()
	if err == nil || errors.Is(err, nlsock.ErrInterrupted) {
		return tables, err
	}
	return nil, fmt.Errorf("only user or group root can list the tables of %s here (%w); "+
		"give the agent the supplementary group root, or set fastpath_bypass_firewall = true", f.command, err)
}

// mayHaveCodeFor reports whether the kernel may hold the code of a table, without which no
// namespace can have that table. Built-in code does not show in /sys/module. But if the core
// is a module, then each table is one too, and shows there once it is loaded.
func (f legacyFamily) mayHaveCodeFor(table string) bool {
	_, err := os.Stat("/sys/module/" + f.coreModule + "/initstate")
	coreIsModule := err == nil
	if !coreIsModule {
		return true
	}
	_, err = os.Stat("/sys/module/" + f.modulePrefix + table)
	return !errors.Is(err, fs.ErrNotExist)
}

// From include/uapi/linux/netfilter/nfnetlink_hook.h.
const (
	commandGetHooks  = 12 << 8
	attrHookNumber   = 1
	attrHookPriority = 2
	attrHookFunction = 4
)

// tableAtPriority holds the fixed priorities at which the tables attach to a hook. The table
// nat is not among them: it runs inside the NAT hooks, which it shares with nftables.
var tableAtPriority = map[int32]string{
	-450: "raw", // With the module parameter raw_before_defrag.
	-300: "raw",
	-150: "mangle",
	0:    "filter",
	50:   "security",
}

// hookedTables recognises the tables by the functions on this namespace's forwarding hooks.
// It fails if a function could belong to a table that it cannot name.
func (f legacyFamily) hookedTables() ([]string, error) {
	var tables []string
	var ambiguity error
	for _, hook := range forwardingHooks {
		request := newRequest(f.addressFamily)
		request = nlsock.AppendAttr(request, attrHookNumber, binary.BigEndian.AppendUint32(nil, hook))
		err := nlsock.Dump(unix.NETLINK_NETFILTER, commandGetHooks, request, func(data nlsock.Bytes) {
			attrs := data.From(nfgenmsgSize)
			function := attrs.Attr(attrHookFunction).String()
			priority := int32(attrs.Attr(attrHookPriority).BigUint32())
			table, err := f.tableOfHook(function, priority)
			if err != nil {
				ambiguity = err
			} else if table != "" {
				tables = append(tables, table)
			}
		})
		if err != nil {
			return nil, fmt.Errorf("list the netfilter hooks: %w", err)
		}
	}
	slices.Sort(tables)
	return slices.Compact(tables), ambiguity
}

// tableOfHook returns the table that a function on a hook runs. It is empty if the function
// is certain to run none.
func (f legacyFamily) tableOfHook(function string, priority int32) (string, error) {
	runsTable := function == f.hookFunction || strings.HasPrefix(function, f.modulePrefix)
	table := tableAtPriority[priority]
	switch {
	case runsTable && table != "":
		return table, nil
	case runsTable || function == "":
		return "", errors.New("a netfilter hook is of an unknown kind")
	case strings.HasPrefix(function, "nf_nat_") && f.mayHaveCodeFor("nat"):
		return "", errors.New("the NAT hooks may serve it or nftables")
	}
	return "", nil
}
