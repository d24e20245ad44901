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

// Sources says where the configuration comes from: the files, directories and options on the command line.
// It keeps them in their order, since a later file beats an earlier flag. The zero value reads the
// default locations.
type Sources struct {
	args []argument
}

// argument is one configuration flag on the command line.
type argument struct {
	// flag is the flag's long name, without the leading dashes.
	flag string
	// option is the name of the [DEFAULT] option that the flag sets. It is empty for a file or a directory.
	option string
	value  string
}

// AddFlags defines the configuration flags on fs. Parsing fs then fills in s.
func (s *Sources) AddFlags(fs *pflag.FlagSet) {
	s.addStringFlag(fs, flagFile, "", "read this configuration `file`; repeat it, and the last value wins")
	s.addStringFlag(fs, flagDir, "", "read each *.conf in this `directory`, in order of name; repeatable")
	s.addStringFlag(fs, flagDataplane, "dataplane", "forwarding `mode`: auto, ebpf or ovs; beats every file")
	s.addBoolFlag(fs, "debug", "d", "log at debug level")
	s.addStringFlag(fs, "log-file", "log_file", "log to this `file`")
	s.addStringFlag(fs, "log-dir", "log_dir", "`directory` of the log file")
	s.addBoolFlag(fs, "watch-log-file", "", "reopen the log file after it is rotated")
	s.addBoolFlag(fs, "use-json", "", "log in JSON")
	s.addBoolFlag(fs, "use-journal", "", "log to the systemd journal")
	s.addBoolFlag(fs, "use-syslog", "", "log to syslog as well")
	s.addStringFlag(fs, "syslog-log-facility", "syslog_log_facility", "syslog `facility`")

	// The Python agent takes these flags too, so existing command lines may have them. The first two are
	// older spellings, and the others have no effect.
	s.addHiddenFlag(fs, "logfile", "log_file")
	s.addHiddenFlag(fs, "logdir", "log_dir")
	s.addHiddenFlag(fs, "log-config-append", "log_config_append")
	s.addHiddenFlag(fs, "log-date-format", "log_date_format")
}

// addStringFlag defines a flag that takes a value.
func (s *Sources) addStringFlag(fs *pflag.FlagSet, flag, option, usage string) {
	fs.Func(flag, usage, func(value string) error {
		s.args = append(s.args, argument{flag: flag, option: option, value: value})
		return nil
	})
}

// addHiddenFlag defines a flag that takes a value, and that the help does not show.
func (s *Sources) addHiddenFlag(fs *pflag.FlagSet, flag, option string) {
	s.addStringFlag(fs, flag, option, "")
	fs.Lookup(flag).Hidden = true
}

// addBoolFlag defines --FLAG for the boolean option of the same name. As oslo.config does, it also defines
// the opposite, --noFLAG.
func (s *Sources) addBoolFlag(fs *pflag.FlagSet, flag, shorthand, usage string) {
	option := strings.ReplaceAll(flag, "-", "_")
	opposite := "no" + flag

	record := func(given, text string) error {
		on, err := oslo.Bool(text)
		if given == opposite {
			on = !on
		}
		s.args = append(s.args, argument{flag: given, option: option, value: strconv.FormatBool(on)})
		return err
	}

	usage += " (opposite: --" + opposite + ")"
	fs.BoolFuncP(flag, shorthand, usage, func(text string) error { return record(flag, text) })
	fs.BoolFunc(opposite, "", func(text string) error { return record(opposite, text) })
	fs.Lookup(opposite).Hidden = true
}

// Load reads and checks the configuration. Each call reads the files and the environment afresh, so it
// also serves for a reload.
//
// The error has one line for each fault, which starts with the place of the fault. The warnings are returned
// even with an error, as they often explain it.
func (s *Sources) Load() (Config, []Warning, error) {
	var searchDirs []string
	if home, err := os.UserHomeDir(); err == nil {
		searchDirs = append(searchDirs, filepath.Join(home, ".bgp-agent"), home)
	}
	searchDirs = append(searchDirs, "/etc/bgp-agent", "/etc")
	return s.load(searchDirs)
}

// load is Load, given the directories in which to look for the default files.
func (s *Sources) load(searchDirs []string) (Config, []Warning, error) {
	args := slices.Concat(
		s.defaultArguments(flagFile, ".conf", searchDirs),
		s.defaultArguments(flagDir, ".conf.d", searchDirs),
		s.args,
	)

	l := newLoader()
	for _, arg := range args {
		switch arg.flag {
		case flagFile:
			l.readFile(expandHome(arg.value))
		case flagDir:
			l.readDir(expandHome(arg.value))
		default:
			l.addFlag(arg)
		}
	}
	if len(l.files) == 0 && len(l.errs) == 0 {
		l.warn("command line", "no configuration file was read, so defaults apply; name one with --config-file")
	}
	return l.finish()
}

// defaultArguments returns what stands in for --config-file or --config-dir if the command line lacks that
// flag: bgp-agent.SUFFIX and ovn-bgp-agent.SUFFIX, each from the first directory that has it.
func (s *Sources) defaultArguments(flag, suffix string, searchDirs []string) []argument {
	if slices.ContainsFunc(s.args, func(arg argument) bool { return arg.flag == flag }) {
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

// expandHome replaces a leading "~" with the home directory. A shell does not do that in
// --config-file=~/x, and neither does systemd in a unit file.
func expandHome(path string) string {
	if path != "~" && !strings.HasPrefix(path, "~/") {
		return path
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return path
	}
	return home + path[1:]
}

// readDir reads the *.conf files of a directory in the order of their names, except for hidden files.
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

	for _, entry := range entries {
		name := entry.Name()
		isHidden := strings.HasPrefix(name, ".")
		if strings.HasSuffix(name, ".conf") && !isHidden && !entry.IsDir() {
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

// readLimited reads a file of at most maxFileSize bytes, so that a wrong path cannot fill the memory.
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
