package config

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"ovn-bgp-agent/pkg/config/oslo"
)

const (
	flagFile      = "config-file"
	flagDir       = "config-dir"
	flagDataplane = "dataplane"

	maxFileSize = 4 << 20
)

// Sources remembers the command line in its order, since a later file beats an
// earlier flag. The zero value reads the default locations.
type Sources struct {
	args []argument
}

type argument struct {
	flag  string // As typed, without dashes.
	key   string // The [DEFAULT] option that it sets; empty for a file or directory.
	value string
}

// AddFlags defines the configuration flags on fs. Parsing fs fills in s.
func (s *Sources) AddFlags(fs *pflag.FlagSet) {
	text := func(flag, key, usage string) {
		fs.Func(flag, usage, func(value string) error {
			s.args = append(s.args, argument{flag, key, value})
			return nil
		})
	}
	toggle := func(flag, short, usage string) {
		key := strings.ReplaceAll(flag, "-", "_")
		record := func(flag string, on bool) func(string) error {
			return func(value string) error {
				given, err := oslo.Bool(value)
				s.args = append(s.args, argument{flag, key, strconv.FormatBool(given == on)})
				return err
			}
		}
		fs.BoolFuncP(flag, short, usage+" (opposite: --no"+flag+")", record(flag, true))
		fs.BoolFunc("no"+flag, "", record("no"+flag, false))
		fs.Lookup("no" + flag).Hidden = true
	}

	text(flagFile, "", "read this configuration `file`; repeat it, and the last value wins")
	text(flagDir, "", "read each *.conf in this `directory`, in order of name; repeatable")
	text(flagDataplane, "dataplane", "forwarding `mode`: auto, ebpf or ovs; beats every file")
	toggle("debug", "d", "log at debug level")
	text("log-file", "log_file", "log to this `file`")
	text("log-dir", "log_dir", "`directory` of the log file")
	toggle("watch-log-file", "", "reopen the log file after it is rotated")
	toggle("use-json", "", "log in JSON")
	toggle("use-journal", "", "log to the systemd journal")
	toggle("use-syslog", "", "log to syslog as well")
	text("syslog-log-facility", "syslog_log_facility", "syslog `facility`")

	text("logfile", "log_file", "")
	text("logdir", "log_dir", "")
	text("log-config-append", "log_config_append", "")
	text("log-date-format", "log_date_format", "")
	for _, flag := range []string{"logfile", "logdir", "log-config-append", "log-date-format"} {
		fs.Lookup(flag).Hidden = true
	}
}

// Load reads the files and the environment afresh, so it also serves a reload.
// The error has one line for each fault, with its place. Warnings are returned
// in either case, as they often explain the error.
func (s *Sources) Load() (Config, []Warning, error) {
	dirs := []string{"/etc/bgp-agent", "/etc"}
	if home, err := os.UserHomeDir(); err == nil {
		dirs = append([]string{filepath.Join(home, ".bgp-agent"), home}, dirs...)
	}
	return s.load(dirs)
}

func (s *Sources) load(searchDirs []string) (Config, []Warning, error) {
	l := newLoader()
	for _, arg := range slices.Concat(
		s.defaults(flagFile, ".conf", searchDirs),
		s.defaults(flagDir, ".conf.d", searchDirs),
		s.args,
	) {
		switch arg.flag {
		case flagFile:
			l.readFile(expandHome(arg.value))
		case flagDir:
			l.readDir(expandHome(arg.value))
		default:
			l.layers = append(l.layers, layer{
				{oslo.Default, arg.key}: {text: arg.value, where: "--" + arg.flag, fromFlag: true},
			})
		}
	}
	if len(l.files) == 0 && len(l.errs) == 0 {
		l.warn("command line", "no configuration file was read, so defaults apply; name one with --config-file")
	}
	return l.finish()
}

// defaults gives the arguments that stand in for flag when it is not given.
func (s *Sources) defaults(flag, suffix string, searchDirs []string) []argument {
	if slices.ContainsFunc(s.args, func(a argument) bool { return a.flag == flag }) {
		return nil
	}
	var found []argument
	for _, name := range []string{"bgp-agent", "ovn-bgp-agent"} {
		for _, dir := range searchDirs {
			path := filepath.Join(dir, name+suffix)
			if _, err := os.Stat(path); err == nil {
				found = append(found, argument{flag: flag, value: path})
				break
			}
		}
	}
	return found
}

// expandHome does what no shell does for --config-file=~/x or in a unit file.
func expandHome(path string) string {
	if home, err := os.UserHomeDir(); err == nil && (path == "~" || strings.HasPrefix(path, "~/")) {
		return home + path[1:]
	}
	return path
}

func (l *loader) readDir(dir string) {
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		l.warn(dir, "not read, because --config-dir takes a directory; use --config-file")
		return
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		l.errs = append(l.errs, fmt.Errorf("read configuration directory: %w", err))
		return
	}
	for _, e := range entries {
		if name := e.Name(); strings.HasSuffix(name, ".conf") && name[0] != '.' && !e.IsDir() {
			l.readFile(filepath.Join(dir, name))
		}
	}
}

func (l *loader) readFile(path string) {
	data, err := readLimited(path)
	if err != nil {
		l.errs = append(l.errs, fmt.Errorf("read configuration file: %w", err))
		return
	}
	l.addFile(path, data)
}

func readLimited(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("%s is larger than %d MiB", path, maxFileSize>>20)
	}
	return data, err
}
