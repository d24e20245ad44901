package conntrack

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
)

// This file reads which values the operator wants the sysctls to have; see sysctl.d(5).

// sysctlDirs are in the order of their priority: a file hides those of the same name in later directories.
var sysctlDirs = []string{
	"etc/sysctl.d", "run/sysctl.d", "usr/local/lib/sysctl.d", "usr/lib/sysctl.d", "lib/sysctl.d",
}

// assignment is a line of a configuration file.
type assignment struct {
	// pattern is a sysctl's name, written with dots. It may have wildcards.
	pattern string
	value   int
}

// sysctlConfig has the assignments in the order in which they are applied.
type sysctlConfig []assignment

// readSysctlConfig reads the files that sysctl --system reads, under the root of a file system.
func readSysctlConfig(root fs.FS) (sysctlConfig, error) {
	byName := map[string]string{}
	for _, dir := range slices.Backward(sysctlDirs) {
		files, _ := fs.Glob(root, dir+"/*.conf") // The pattern is valid.
		for _, file := range files {
			byName[path.Base(file)] = file
		}
	}
	var files []string
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		files = append(files, byName[name])
	}

	var config sysctlConfig
	for _, file := range append(files, "etc/sysctl.conf") {
		text, err := fs.ReadFile(root, file)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("read the configured sysctls: %w", err)
		}
		config = append(config, parseSysctlConfig(string(text))...)
	}
	return config, nil
}

// parseSysctlConfig returns the assignments of single numbers.
func parseSysctlConfig(text string) sysctlConfig {
	var config sysctlConfig
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(line, "=")
		// A leading minus only says that a failure is to be ignored.
		name = strings.TrimPrefix(strings.TrimSpace(name), "-")
		words := strings.Fields(value)
		if len(words) == 0 || strings.HasPrefix(name, "#") || strings.HasPrefix(name, ";") {
			continue
		}
		// The kernel takes the first word, in any base.
		number, err := strconv.ParseUint(words[0], 0, 31)
		if err != nil {
			continue
		}
		pattern := strings.ReplaceAll(strings.TrimPrefix(name, "/"), "/", ".")
		config = append(config, assignment{pattern: pattern, value: int(number)})
	}
	return config
}

// valueOr returns the value that the files give to a sysctl, or else the fallback. A line that names the
// sysctl counts for more than one with a wildcard, and a later line for more than an earlier one.
func (c sysctlConfig) valueOr(name sysctl, fallback int) int {
	for _, a := range slices.Backward(c) {
		if a.pattern == string(name) {
			return a.value
		}
	}
	for _, a := range slices.Backward(c) {
		if matches, _ := path.Match(a.pattern, string(name)); matches {
			return a.value
		}
	}
	return fallback
}
