package kernel

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

// tableMark precedes each line that the agent appends. It is a line of its own
// because the Python agent does not find an entry with a comment after it.
const tableMark = "# " + alias

// tableFiles locates iproute2's names for routing tables.
type tableFiles struct {
	// path is the file that the agent appends to.
	path string
	// defaults are the system's copies, which count while path is missing.
	defaults []string
}

var systemTableFiles = tableFiles{
	path:     "/etc/iproute2/rt_tables",
	defaults: []string{"/usr/share/iproute2/rt_tables", "/usr/lib/iproute2/rt_tables"},
}

// tableName is one line of rt_tables.
type tableName struct {
	table state.Table
	name  state.Device
	// marked is set for a line that the agent wrote.
	marked bool
}

func (n tableName) String() string { return fmt.Sprintf("rt_tables entry %d %s", n.table, n.name) }

type tableNames []tableName

func (names tableNames) has(table state.Table, name state.Device) bool {
	return slices.ContainsFunc(names, func(n tableName) bool { return n.table == table && n.name == name })
}

// parseTableNames skips what it cannot read, as the file is not only ours.
func parseTableNames(text string) tableNames {
	var names tableNames
	marked := false
	for line := range strings.Lines(text) {
		if fields := strings.Fields(line); len(fields) >= 2 {
			number, base := fields[0], 10
			if hex, ok := strings.CutPrefix(number, "0x"); ok {
				number, base = hex, 16
			}
			if table, err := strconv.ParseUint(number, base, 32); err == nil {
				names = append(names, tableName{state.Table(table), state.Device(fields[1]), marked})
			}
		}
		marked = strings.TrimSpace(line) == tableMark
	}
	return names
}

// content returns the file that iproute2 would read, and whether it is path.
func (f tableFiles) content() (text []byte, exists bool) {
	text, err := os.ReadFile(f.path)
	if !errors.Is(err, fs.ErrNotExist) {
		return text, true
	}
	for _, path := range f.defaults {
		if text, err := os.ReadFile(path); err == nil {
			return text, false
		}
	}
	return nil, false
}

func (f tableFiles) read() tableNames {
	text, _ := f.content()
	names := parseTableNames(string(text))
	dropIns, _ := filepath.Glob(f.path + ".d/*.conf")
	for _, path := range dropIns {
		text, _ := os.ReadFile(path)
		names = append(names, parseTableNames(string(text))...)
	}
	return names
}

// tornEntry is what a full disk can leave of an entry: the mark, and then a line
// without its end. iproute2 reads no further than such a line.
var tornEntry = regexp.MustCompile(`(?m)^` + tableMark + `\n\d* ?\z`)

// add leaves the file whole or unchanged. It appends in place, since containers
// may have the single file mounted. A new file starts as a copy of the system's,
// which it hides from iproute2.
func (f tableFiles) add(n tableName) error {
	text, exists := f.content()
	if torn := tornEntry.FindIndex(text); torn != nil && exists {
		text = text[:torn[0]]
		if err := os.Truncate(f.path, int64(len(text))); err != nil {
			return err
		}
	}
	entry := fmt.Sprintf("%s\n%d %s\n", tableMark, n.table, n.name)
	if len(text) > 0 && text[len(text)-1] != '\n' {
		entry = "\n" + entry
	}
	if !exists {
		return createWhole(f.path, append(text, entry...))
	}
	file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	end, err := file.Seek(0, io.SeekEnd)
	if err == nil {
		if _, err = file.WriteString(entry); err != nil {
			err = errors.Join(err, file.Truncate(end))
		}
	}
	return errors.Join(err, file.Close())
}

func createWhole(path string, text []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	draft := path + "." + alias
	defer os.Remove(draft)
	if err := os.WriteFile(draft, text, 0o644); err != nil {
		return err
	}
	return os.Rename(draft, path)
}
