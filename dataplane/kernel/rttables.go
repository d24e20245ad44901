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

// This file reads and edits rt_tables, the file in which iproute2 keeps the names of routing tables.

// tableMark is a comment that precedes each line which the agent appends. It has a line of its own,
// because the Python agent does not recognise an entry that has a comment after it.
const tableMark = "# " + agentAlias

// tableFiles locates iproute2's names for routing tables.
type tableFiles struct {
	// path is the file that the agent appends to.
	path string
	// defaults are the system's copies. iproute2 reads one of them if the file at path does not exist.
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

// parseTableNames skips the lines that it cannot read, since others write to the file too.
func parseTableNames(text string) tableNames {
	var names tableNames
	followsMark := false
	for line := range strings.Lines(text) {
		entry, ok := parseTableName(line)
		if ok {
			entry.marked = followsMark
			names = append(names, entry)
		}
		followsMark = strings.TrimSpace(line) == tableMark
	}
	return names
}

// parseTableName reads a line of the form "NUMBER NAME". The number may be hexadecimal.
func parseTableName(line string) (entry tableName, ok bool) {
	fields := strings.Fields(line)
	if len(fields) < 2 {
		return tableName{}, false
	}
	base := 10
	digits, isHex := strings.CutPrefix(fields[0], "0x")
	if isHex {
		base = 16
	}
	table, err := strconv.ParseUint(digits, base, 32)
	if err != nil {
		return tableName{}, false
	}
	return tableName{table: state.Table(table), name: state.Device(fields[1])}, true
}

// content returns the text that iproute2 would read, and whether the file at f.path exists. If it does
// not, the text is that of the system's copy.
func (f tableFiles) content() (text []byte, exists bool) {
	text, err := os.ReadFile(f.path)
	if !errors.Is(err, fs.ErrNotExist) {
		return text, true
	}
	for _, path := range f.defaults {
		text, err = os.ReadFile(path)
		if err == nil {
			return text, false
		}
	}
	return nil, false
}

// read returns all names, with those in the directory rt_tables.d. It skips a file that it cannot read.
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

// halfWrittenEntry matches what a full disk can leave of an entry: the mark, and then a line that lacks
// the name. iproute2 stops reading at such a line, so it would not see the entries after it.
var halfWrittenEntry = regexp.MustCompile(`(?m)^` + tableMark + `\n\d* ?\z`)

// add appends an entry with its mark. If it fails, it leaves no part of the entry behind.
func (f tableFiles) add(n tableName) error {
	text, exists := f.content()
	halfWritten := halfWrittenEntry.FindIndex(text)
	if halfWritten != nil && exists {
		text = text[:halfWritten[0]]
		err := os.Truncate(f.path, int64(len(text)))
		if err != nil {
			return err
		}
	}

	entry := fmt.Sprintf("%s\n%d %s\n", tableMark, n.table, n.name)
	lacksLastNewline := len(text) > 0 && text[len(text)-1] != '\n'
	if lacksLastNewline {
		entry = "\n" + entry
	}

	if !exists {
		// Once the file exists, iproute2 ignores the system's copy. So the file starts with that text.
		return createAtomically(f.path, append(text, entry...))
	}
	return appendInPlace(f.path, entry)
}

// removeMarked removes the entries that the agent has added, and returns them.
func (f tableFiles) removeMarked() (tableNames, error) {
	text, err := os.ReadFile(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	kept, removed := withoutMarked(string(text))
	if len(removed) == 0 {
		return nil, nil
	}
	err = shrinkInPlace(f.path, kept)
	if err != nil {
		return nil, fmt.Errorf("rewrite %s: %w", f.path, err)
	}
	return removed, nil
}

// withoutMarked takes each of the agent's entries, with its mark, out of the text of rt_tables.
func withoutMarked(text string) (kept string, removed tableNames) {
	lines := slices.Collect(strings.Lines(text))
	for len(lines) > 0 {
		nextTwo := strings.Join(lines[:min(2, len(lines))], "")
		names := parseTableNames(nextTwo)
		if len(names) == 1 && names[0].marked {
			removed = append(removed, names[0])
			lines = lines[2:]
		} else {
			kept += lines[0]
			lines = lines[1:]
		}
	}
	return kept, removed
}

// createAtomically creates a file so that no reader sees a part of it.
func createAtomically(path string, text []byte) error {
	err := os.MkdirAll(filepath.Dir(path), 0o755)
	if err != nil {
		return err
	}
	temporary := path + "." + agentAlias
	defer os.Remove(temporary)
	err = os.WriteFile(temporary, text, 0o644)
	if err != nil {
		return err
	}
	return os.Rename(temporary, path)
}

// appendInPlace appends to a file, and undoes a write that fails. It cannot rename a new file into
// place, because a container may have this single file mounted.
func appendInPlace(path, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	oldSize, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return errors.Join(err, file.Close())
	}
	_, err = file.WriteString(text)
	if err != nil {
		err = errors.Join(err, file.Truncate(oldSize))
	}
	return errors.Join(err, file.Close())
}

// shrinkInPlace replaces the text of a file with a shorter one, in place for the same reason as
// appendInPlace. It truncates the file only after the write, so a reader never finds it empty.
func shrinkInPlace(path, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	if err == nil {
		err = file.Truncate(int64(len(text)))
	}
	return errors.Join(err, file.Close())
}
