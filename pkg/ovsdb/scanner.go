package ovsdb

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	scanBuffer = 64 << 10
	// maxDepth and maxLiteral are far beyond what the protocol needs.
	maxDepth   = 64
	maxLiteral = 64
)

// scanner reads JSON from a connection through a buffer of fixed size. The
// decoders of Go's libraries hold at least a whole token, and a token here may
// be as long as a client of the database likes.
//
// It takes commas and colons for space. The first error sticks, and ends every
// loop over more. It never reads past the end of a value that ends in a bracket.
type scanner struct {
	r        io.Reader
	buf      []byte
	pos, end int
	err      error
	scratch  []byte
}

func newScanner(r io.Reader) *scanner { return &scanner{r: r, buf: make([]byte, scanBuffer)} }

func (s *scanner) fail(err error) {
	if s.err == nil {
		s.err = err
	}
	s.pos = s.end
}

func (s *scanner) failf(format string, args ...any) {
	s.fail(fmt.Errorf("malformed message: "+format, args...))
}

// fill reports whether there is a byte to read.
func (s *scanner) fill() bool {
	for s.pos == s.end && s.err == nil {
		n, err := s.r.Read(s.buf)
		s.pos, s.end = 0, n
		if n == 0 {
			s.err = err
		}
	}
	return s.err == nil
}

// peek returns the first byte of the next token, or 0 after an error.
func (s *scanner) peek() byte {
	for s.pos < s.end || s.fill() {
		switch c := s.buf[s.pos]; c {
		case ',', ':', ' ', '\n', '\r', '\t':
			s.pos++
		default:
			return c
		}
	}
	return 0
}

func (s *scanner) expect(want byte) {
	if got := s.peek(); got == want {
		s.pos++
	} else {
		s.failf("%q where %q belongs", got, want)
	}
}

// more reports whether an array or object goes on, and else takes its end.
func (s *scanner) more(end byte) bool {
	if s.peek() == end {
		s.pos++
		return false
	}
	return s.err == nil
}

func (s *scanner) next() byte {
	if !s.fill() {
		return 0
	}
	s.pos++
	return s.buf[s.pos-1]
}

// name reads a key or another short string, which is valid until the next read.
func (s *scanner) name() []byte {
	s.scratch = s.text(s.scratch[:0], 0)
	return s.scratch
}

// text appends the content of a string, clipped if it is longer than limit.
func (s *scanner) text(dst []byte, limit int) []byte {
	s.expect('"')
	out := clipper{buf: dst, start: len(dst), limit: limit}
	for s.fill() {
		piece := s.buf[s.pos:s.end]
		if i := bytes.IndexByte(piece, '"'); i >= 0 {
			piece = piece[:i]
		}
		if i := bytes.IndexByte(piece, '\\'); i >= 0 {
			piece = piece[:i]
		}
		out.write(piece)
		if s.pos += len(piece); s.pos == s.end {
			continue
		}
		if s.next() == '"' {
			break
		}
		var encoded [utf8.UTFMax]byte
		out.write(utf8.AppendRune(encoded[:0], s.escape()))
	}
	return out.finish()
}

// escape reads what follows a backslash.
func (s *scanner) escape() rune {
	c := s.next()
	if i := bytes.IndexByte([]byte(`"\/bfnrt`), c); i >= 0 {
		return rune("\"\\/\b\f\n\r\t"[i])
	}
	if c != 'u' {
		s.failf("unknown escape %q", c)
	}
	r := s.hex()
	if utf16.IsSurrogate(r) {
		if pair := [2]byte{s.next(), s.next()}; string(pair[:]) != `\u` {
			s.failf("half a surrogate pair")
		}
		r = utf16.DecodeRune(r, s.hex())
	}
	return r
}

func (s *scanner) hex() rune {
	digits := [4]byte{s.next(), s.next(), s.next(), s.next()}
	n, err := strconv.ParseUint(string(digits[:]), 16, 16)
	if err != nil {
		s.failf("%q is not hexadecimal", string(digits[:]))
	}
	return rune(uint16(n))
}

// literal appends a number, true, false or null, as it is written.
func (s *scanner) literal(dst []byte) []byte {
	start := len(dst)
	for s.peek(); s.fill() && len(dst)-start < maxLiteral; s.pos++ {
		c := s.buf[s.pos]
		if (c < 'a' || c > 'z') && (c < '0' || c > '9') && c != '-' && c != '+' && c != '.' && c != 'E' {
			break
		}
		dst = append(dst, c)
	}
	if len(dst) == start {
		s.failf("%q starts no value", s.peek())
	}
	return dst
}

// raw returns any value as JSON, with strings clipped to MaxValue.
func (s *scanner) raw() []byte { return s.nested(nil, maxDepth) }

func (s *scanner) nested(dst []byte, depth int) []byte {
	switch open := s.peek(); {
	case depth == 0:
		s.failf("nested too deeply")
	case len(dst) > maxReply:
		s.failf("a value of more than %d MiB", maxReply>>20)
	case open == '"':
		s.scratch = s.text(s.scratch[:0], MaxValue)
		quoted, _ := json.Marshal(string(s.scratch)) // A string always encodes.
		dst = append(dst, quoted...)
	case open == '[' || open == '{':
		s.pos++
		end := open + 2 // So ASCII has it, for both.
		dst = append(dst, open)
		for i := 0; s.more(end); i++ {
			if open == '{' && i%2 == 1 {
				dst = append(dst, ':')
			} else if i > 0 {
				dst = append(dst, ',')
			}
			dst = s.nested(dst, depth-1)
		}
		dst = append(dst, end)
	default:
		dst = s.literal(dst)
	}
	return dst
}
