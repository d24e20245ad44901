package firewall

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/nlsock"
)

// This file finds out which tables of iptables-legacy exist. Trying each name is not
// an option, because asking the kernel for a table creates it.

var allLegacyTables = []string{"raw", "mangle", "nat", "filter", "security"}

var (
	errNeedsRoot  = errors.New("give the agent the supplementary group root")
	errMayHaveNAT = errors.New("the NAT hooks may serve it or nftables")
)

// tableNames lists the tables that exist in this network namespace. If its error wraps errMayHaveNAT,
// then only the table nat may be missing from the list.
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
	return tables, fmt.Errorf("only user or group root can list the tables of %s here (%w); %w",
		f.command, err, errNeedsRoot)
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
		err := eachHookFunction(f.addressFamily, hook, func(function string, priority int32) {
			table, err := f.tableOfHook(function, priority)
			if err != nil && (ambiguity == nil || errors.Is(ambiguity, errMayHaveNAT)) {
				ambiguity = err
			}
			if table != "" {
				tables = append(tables, table)
			}
		})
		if err != nil {
			return nil, err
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
		return "", errMayHaveNAT
	}
	return "", nil
}
