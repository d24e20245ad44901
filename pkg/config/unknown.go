package config

import (
	"path"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"ovn-bgp-agent/pkg/config/oslo"
)

// foreignKeys are patterns for the keys that working deployments hold and that
// mean nothing here.
var foreignKeys = map[string][]string{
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

// foreignSections are patterns for the sections of Python libraries.
var foreignSections = []string{"privsep", "privsep_*", "oslo_*"}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		ok, _ := path.Match(pattern, name) // The patterns are well-formed.
		return ok
	})
}

// namesIn lists the keys that a section takes, aliases included.
func namesIn(section string) []string {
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

func sectionNames() []string {
	var names []string
	for _, opt := range options {
		if !slices.Contains(names, opt.key.section) {
			names = append(names, opt.key.section)
		}
	}
	return names
}

func (l *loader) warnUnknown(file string, s oslo.Section) {
	names := namesIn(s.Name)
	if len(names) == 0 {
		if len(s.Entries) > 0 && !matchesAny(foreignSections, s.Name) {
			l.warn(place(file, s.Line), "unknown section [%.60s] is ignored%s", s.Name, suggestSection(s.Name))
		}
		return
	}
	for _, e := range s.Entries {
		if !slices.Contains(names, e.Key) && !matchesAny(foreignKeys[s.Name], e.Key) {
			l.warn(place(file, e.Line), "unknown option %.60q in [%s] is ignored%s", e.Key, s.Name, suggestKey(e.Key, names))
		}
	}
}

func suggestSection(name string) string {
	if near, ok := nearest(strings.TrimSpace(name), sectionNames()); ok {
		return "; did you mean [" + near + "]?"
	}
	if strings.HasPrefix(strings.TrimSpace(name), "peer") {
		return "; did you mean [peer:NAME]?"
	}
	if strings.HasPrefix(strings.TrimSpace(name), "route") {
		return "; did you mean [routes:NAME]?"
	}
	return ""
}

func suggestKey(name string, siblings []string) string {
	for _, opt := range options {
		if opt.key.name == name {
			return "; it belongs in [" + opt.key.section + "]"
		}
	}
	if near, ok := nearest(name, siblings); ok {
		return "; did you mean " + near + "?"
	}
	return ""
}

// nearest finds the candidate of which word is most likely a misspelling.
func nearest(word string, candidates []string) (string, bool) {
	const longest = 64
	if len(word) > longest {
		return "", false
	}
	fold := func(s string) string { return strings.ReplaceAll(strings.ToLower(s), "-", "_") }
	best, limit := "", min(3, 1+len(word)/5)
	for _, c := range candidates {
		if d := levenshtein.ComputeDistance(fold(word), fold(c)); d <= limit {
			best, limit = c, d-1
		}
	}
	return best, best != ""
}
