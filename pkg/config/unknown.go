package config

import (
	"path"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"ovn-bgp-agent/pkg/config/oslo"
)

// This file warns of the sections and options that the agent does not know, and guesses what was meant.

// ignoredKeys holds, by section, patterns for the options that mean nothing to this agent but get no
// warning, because the files of working deployments have them.
var ignoredKeys = map[string][]string{
	oslo.Default: {
		// oslo.log and oslo.service.
		"log_config_append", "log_config", "log_date_format", "logging_*", "default_log_levels",
		"log_rotat*", "max_logfile_*", "rate_limit_*", "publish_errors", "log_color", "use_eventlog",
		"instance_format", "instance_uuid_format", "fatal_deprecations",
		"graceful_shutdown_timeout", "log_options", "backdoor_port", "backdoor_socket",
		// rootwrap.conf, which shares the configuration directory.
		"filters_path", "exec_dirs", "syslog_log_level", "daemon_timeout", "rlimit_nofile",
	},
	"agent":             {"root_helper_daemon"},
	"local_ovn_cluster": {"ovn_sb_connection"},
}

// ignoredSections holds patterns for the sections of Python libraries, which get no warning either.
var ignoredSections = []string{"privsep", "privsep_*", "oslo_*"}

// matchesAny reports whether a name matches one of the shell patterns.
func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		ok, _ := path.Match(pattern, name) // The patterns are well-formed.
		return ok
	})
}

// optionNamesIn lists the names of a section's options, aliases included. An unknown section has none.
func optionNamesIn(section string) []string {
	var names []string
	for _, opt := range options {
		if opt.key.section == section {
			names = append(names, opt.key.name)
		}
		if section == oslo.Default && opt.alias != "" {
			names = append(names, opt.alias)
		}
	}
	return names
}

// sectionNames lists the fixed sections, that is, all but [peer:NAME] and [routes:NAME].
func sectionNames() []string {
	var names []string
	for _, opt := range options {
		if !slices.Contains(names, opt.key.section) {
			names = append(names, opt.key.section)
		}
	}
	return names
}

// warnUnknown warns of a section that is unknown, or else of each unknown option in it.
func (l *loader) warnUnknown(file string, section oslo.Section) {
	known := optionNamesIn(section.Name)
	if len(known) == 0 {
		if len(section.Entries) > 0 && !matchesAny(ignoredSections, section.Name) {
			hint := suggestSection(section.Name)
			l.warn(location(file, section.Line), "unknown section [%.60s] is ignored%s", section.Name, hint)
		}
		return
	}

	for _, entry := range section.Entries {
		if slices.Contains(known, entry.Key) || matchesAny(ignoredKeys[section.Name], entry.Key) {
			continue
		}
		hint := suggestKey(entry.Key, known)
		l.warn(location(file, entry.Line), "unknown option %.60q in [%s] is ignored%s", entry.Key, section.Name, hint)
	}
}

// suggestSection returns the end of the warning of an unknown section: a guess at what was meant, or "".
func suggestSection(name string) string {
	name = strings.TrimSpace(name)
	if meant, ok := closestSpelling(name, sectionNames()); ok {
		return "; did you mean [" + meant + "]?"
	}
	if strings.HasPrefix(name, "peer") {
		return "; did you mean [peer:NAME]?"
	}
	if strings.HasPrefix(name, "route") {
		return "; did you mean [routes:NAME]?"
	}
	return ""
}

// suggestKey does the same for an unknown option, given the names that its section does know.
func suggestKey(name string, known []string) string {
	for _, opt := range options {
		if opt.key.name == name {
			return "; it belongs in [" + opt.key.section + "]"
		}
	}
	if meant, ok := closestSpelling(name, known); ok {
		return "; did you mean " + meant + "?"
	}
	return ""
}

// closestSpelling returns the candidate that is the fewest edits away from a word, if it is close enough
// for the word to be a misspelling. Of candidates that are equally close, it returns the first.
func closestSpelling(word string, candidates []string) (string, bool) {
	const maxWordLength = 64
	if len(word) > maxWordLength {
		return "", false
	}

	best := ""
	maxEdits := min(3, 1+len(word)/5) // A longer word may have more mistakes.
	for _, candidate := range candidates {
		edits := levenshtein.ComputeDistance(foldSpelling(word), foldSpelling(candidate))
		if edits <= maxEdits {
			best = candidate
			maxEdits = edits - 1 // From here on, only a closer candidate counts.
		}
	}
	return best, best != ""
}

// foldSpelling removes the differences that do not count as edits: case, and dashes for underscores.
func foldSpelling(s string) string { return strings.ReplaceAll(strings.ToLower(s), "-", "_") }
