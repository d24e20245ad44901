// Package oslo reads the file syntax and the value syntax of oslo.config, OpenStack's configuration
// library. It knows nothing of which options exist.
//
// A general INI library would not do. Those differ from oslo.config in what they take for a comment, a
// continuation line and a repeated key, and they do not keep line numbers.
package oslo

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
)

// Default is the name of the main section. It is the only section name that is not folded to lower case.
const Default = "DEFAULT"

// Section is one header and the entries below it. Several sections of a file can have the same name.
type Section struct {
	Name    string
	Line    int
	Entries []Entry
}

// Entry is one assignment. The lines of a continued value are joined by "\n".
type Entry struct {
	Key, Value string
	Line       int
}

// SyntaxError says what is wrong with a line that cannot be read.
type SyntaxError struct {
	Line int
	Text string
}

// Parse reads a whole file. It goes on after a bad line, so that one run reports all the errors.
func Parse(data []byte) ([]Section, []SyntaxError) {
	text := decode(data)
	if i := strings.IndexByte(text, 0); i >= 0 {
		line := 1 + strings.Count(text[:i], "\n")
		return nil, []SyntaxError{{line, "found a NUL byte; save the file as UTF-8 text"}}
	}

	var p parser
	for line := range strings.SplitSeq(text, "\n") {
		p.lineNumber++
		// Any line may start with a byte order mark, if several files were joined with cat.
		line = strings.TrimLeft(line, byteOrderMark)
		line = strings.TrimRightFunc(line, unicode.IsSpace)
		p.readLine(line)
	}
	p.finishEntry()
	return p.sections, p.errs
}

const byteOrderMark = "\ufeff"

var toUnixNewlines = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// decode returns the text of a file, with Unix line endings. The file is in UTF-8, unless it starts with
// the byte order mark of UTF-16. Invalid UTF-8 is left as it is, since it does no harm in a comment.
func decode(data []byte) string {
	var order binary.ByteOrder
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}):
		order = binary.LittleEndian
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		order = binary.BigEndian
	default:
		return toUnixNewlines.Replace(string(data))
	}

	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	text := string(utf16.Decode(units))
	return toUnixNewlines.Replace(text)
}

// parser is the state of one call of Parse.
type parser struct {
	lineNumber int
	sections   []Section
	errs       []SyntaxError
	// entry is the entry that an indented line would continue, and valueLines are the lines of its value
	// so far. valueLines is nil if there is no such entry.
	entry      Entry
	valueLines []string
	// skipEntries is set after a bad or missing section header has been reported. The entries up to the
	// next good header belong to no section, and are dropped.
	skipEntries bool
}

// readLine reads a line that has no trailing space.
func (p *parser) readLine(line string) {
	indented := strings.HasPrefix(line, " ") || strings.HasPrefix(line, "\t")
	if indented {
		p.readContinuation(strings.TrimSpace(line))
		return
	}

	p.finishEntry()
	switch {
	case line == "" || line[0] == '#' || line[0] == ';':
		// This is an empty line or a comment.
	case line[0] == '[':
		p.readHeader(line)
	default:
		p.readAssignment(line)
	}
}

// readContinuation adds the text of an indented line to the value above it.
func (p *parser) readContinuation(text string) {
	if p.valueLines == nil {
		p.fail("an indented line continues a value, and there is none above %.40q; remove the indent", text)
		return
	}
	p.valueLines = append(p.valueLines, text)
}

// readHeader starts a section.
func (p *parser) readHeader(line string) {
	name, closed := strings.CutSuffix(line[1:], "]")
	if !closed || name == "" {
		p.fail("a section header is [name] with nothing after it, not %.40q", line)
		p.skipEntries = true
		return
	}
	p.skipEntries = false
	p.sections = append(p.sections, Section{Name: foldSection(name), Line: p.lineNumber})
}

// foldSection returns the spelling by which a section is known: lower case, except for DEFAULT.
func foldSection(name string) string {
	if name == Default {
		return name
	}
	return strings.ToLower(name)
}

// readAssignment starts an entry from "key = value" or "key: value".
func (p *parser) readAssignment(line string) {
	separator := strings.IndexAny(line, "=:")
	if separator < 0 {
		p.fail("expected key = value, found %.40q", line)
		return
	}
	key := strings.TrimSpace(line[:separator])
	if key == "" {
		p.fail("no key before %q", line[separator])
		return
	}
	if len(p.sections) == 0 && !p.skipEntries {
		p.fail("%.40q comes before any section; put [DEFAULT] above it", key)
		p.skipEntries = true
	}

	value := strings.TrimSpace(line[separator+1:])
	p.entry = Entry{Key: key, Line: p.lineNumber}
	p.valueLines = []string{unquote(value)}
}

// finishEntry adds the current entry to its section, once no further line can continue it.
func (p *parser) finishEntry() {
	if p.valueLines != nil && !p.skipEntries {
		p.entry.Value = strings.Join(p.valueLines, "\n")
		section := &p.sections[len(p.sections)-1]
		section.Entries = append(section.Entries, p.entry)
	}
	p.valueLines = nil
}

// fail reports an error in the current line.
func (p *parser) fail(format string, args ...any) {
	p.errs = append(p.errs, SyntaxError{p.lineNumber, fmt.Sprintf(format, args...)})
}

// unquote removes one pair of matching single or double quotes from around a value.
func unquote(s string) string {
	if len(s) < 2 {
		return s
	}
	first := s[0]
	last := s[len(s)-1]
	if first == last && (first == '"' || first == '\'') {
		return s[1 : len(s)-1]
	}
	return s
}
