// Package oslo reads the file syntax and the value syntax of oslo.config. It
// knows nothing of which options exist.
//
// General INI libraries differ from oslo.config in what they take for a
// comment, a continuation and a repeated key, and they forget line numbers.
package oslo

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
)

// Default is the one section name that is not folded to lower case.
const Default = "DEFAULT"

// Section is one header and the entries below it. A name can repeat in a file.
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

// SyntaxError is a line that cannot be read.
type SyntaxError struct {
	Line int
	Text string
}

// Parse reads a whole file. It goes on after a bad line, so that one run
// reports them all.
func Parse(data []byte) ([]Section, []SyntaxError) {
	text := decode(data)
	if i := strings.IndexByte(text, 0); i >= 0 {
		line := 1 + strings.Count(text[:i], "\n")
		return nil, []SyntaxError{{line, "found a NUL byte; save the file as UTF-8 text"}}
	}
	var p parser
	for line := range strings.SplitSeq(text, "\n") {
		p.line++
		// Files joined with cat have a byte order mark at each seam.
		p.read(strings.TrimRightFunc(strings.TrimLeft(line, "\ufeff"), unicode.IsSpace))
	}
	p.closeValue()
	return p.sections, p.errs
}

var newlines = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// decode leaves invalid UTF-8 as it is, since it does no harm in a comment.
func decode(data []byte) string {
	var order binary.ByteOrder
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}):
		order = binary.LittleEndian
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		order = binary.BigEndian
	default:
		return newlines.Replace(string(data))
	}
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	return newlines.Replace(string(utf16.Decode(units)))
}

type parser struct {
	line     int
	sections []Section
	errs     []SyntaxError
	// open is the entry that an indented line would continue, with its lines so far.
	open  Entry
	lines []string
	// lost is set below a bad header, whose entries belong to no section.
	lost bool
}

func (p *parser) read(line string) {
	if line != "" && (line[0] == ' ' || line[0] == '\t') {
		if p.lines == nil {
			p.fail("an indented line continues a value, and there is none above %.40q; remove the indent", strings.TrimSpace(line))
			return
		}
		p.lines = append(p.lines, strings.TrimSpace(line))
		return
	}
	p.closeValue()
	switch {
	case line == "" || line[0] == '#' || line[0] == ';':
	case line[0] == '[':
		p.header(line)
	default:
		p.assignment(line)
	}
}

func (p *parser) header(line string) {
	name, closed := strings.CutSuffix(line[1:], "]")
	if p.lost = !closed || name == ""; p.lost {
		p.fail("a section header is [name] with nothing after it, not %.40q", line)
		return
	}
	p.sections = append(p.sections, Section{Name: FoldSection(name), Line: p.line})
}

// FoldSection gives the spelling by which a section is known.
func FoldSection(name string) string {
	if name == Default {
		return name
	}
	return strings.ToLower(name)
}

func (p *parser) assignment(line string) {
	at := strings.IndexAny(line, "=:")
	if at < 0 {
		p.fail("expected key = value, found %.40q", line)
		return
	}
	key := strings.TrimSpace(line[:at])
	if key == "" {
		p.fail("no key before %q", line[at])
		return
	}
	if len(p.sections) == 0 && !p.lost {
		p.fail("%.40q comes before any section; put [DEFAULT] above it", key)
		p.lost = true
	}
	p.open = Entry{Key: key, Line: p.line}
	p.lines = []string{unquote(strings.TrimSpace(line[at+1:]))}
}

func (p *parser) closeValue() {
	if p.lines != nil && !p.lost {
		p.open.Value = strings.Join(p.lines, "\n")
		s := &p.sections[len(p.sections)-1]
		s.Entries = append(s.Entries, p.open)
	}
	p.lines = nil
}

func (p *parser) fail(format string, args ...any) {
	p.errs = append(p.errs, SyntaxError{p.line, fmt.Sprintf(format, args...)})
}

func unquote(s string) string {
	if len(s) >= 2 && s[0] == s[len(s)-1] && (s[0] == '"' || s[0] == '\'') {
		return s[1 : len(s)-1]
	}
	return s
}
