package ovsdb

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"math/bits"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	scanBufferSize = 64 << 10
	// maxDepth limits the nesting of arrays and objects, maxLiteral the length of a number, and
	// maxName that of a name. All are far beyond what the protocol needs, and more is refused.
	maxDepth   = 64
	maxLiteral = 64
	maxName    = 256
)

// A scanner reads JSON from a connection through a buffer of fixed size. The decoders of
// Go's libraries hold at least a whole token in memory, and a string here may be as long
// as any client of the database likes.
//
// The caller says what it expects next. An array, for example, is read like this:
//
//	in.expect('[')
//	for in.more(']') {
//		// Read one element.
//	}
//
// The scanner reads the commas and colons itself, and refuses whatever is not JSON. Only the
// encoding is not checked: the bytes of a string are passed on as they are.
//
// It keeps the first error in err, after which every read is empty and more reports false,
// so a caller need only check at the end. It never waits for input after a closing bracket,
// since the server may have nothing more to send.
type scanner struct {
	r io.Reader
	// buf[pos:end] is the input that has been received and not yet read.
	buf      []byte
	pos, end int
	err      error
	// scratch is reused for values that are valid only until the next read.
	scratch []byte

	// open holds the opening bracket of each array and object that is being read.
	open []byte
	// separator is the comma or colon that must come before the next value, or 0 for none.
	separator byte
	// atKey is set if the next value is the key of an object's member.
	atKey bool
}

func newScanner(r io.Reader) *scanner {
	return &scanner{r: r, buf: make([]byte, scanBufferSize)}
}

// fail records an error, unless there already is one, and discards the buffered input.
func (s *scanner) fail(err error) {
	if s.err == nil {
		s.err = err
	}
	s.pos = s.end
}

// failf is fail for input that breaks the protocol.
func (s *scanner) failf(format string, args ...any) {
	s.fail(fmt.Errorf("malformed message: "+format, args...))
}

// fill waits until the buffer has a byte to read. It reports false after an error.
func (s *scanner) fill() bool {
	for s.pos == s.end && s.err == nil {
		n, err := s.r.Read(s.buf)
		s.pos = 0
		s.end = n
		if n == 0 {
			s.err = err
		}
	}
	return s.err == nil
}

// peek skips to the next token and returns its first byte, or 0 after an error.
func (s *scanner) peek() byte {
	c := s.skipSpace()
	if s.separator == 0 || s.separator == ',' && isClosing(c) {
		return c
	}
	if c != s.separator {
		s.failf("%q where %q belongs", c, s.separator)
		return 0
	}

	s.pos++
	s.atKey = c == ',' && s.open[len(s.open)-1] == '{'
	s.separator = 0
	c = s.skipSpace()
	if isClosing(c) {
		s.failf("%q where a value belongs", c)
		return 0
	}
	return c
}

func isClosing(c byte) bool { return c == ']' || c == '}' }

// skipSpace returns the next byte that is no space without reading it, or 0 after an error.
func (s *scanner) skipSpace() byte {
	for s.pos < s.end || s.fill() {
		c := s.buf[s.pos]
		if c > ' ' || c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c
		}
		s.pos++
	}
	return 0
}

// endValue notes which separator has to follow the key or the value that was just read.
func (s *scanner) endValue() {
	switch {
	case s.atKey:
		s.separator = ':'
	case len(s.open) > 0:
		s.separator = ','
	default:
		s.separator = 0
	}
	s.atKey = false
}

// atNull reports whether the next token is null, which is the only one to start so.
func (s *scanner) atNull() bool { return s.peek() == 'n' }

// expect reads a bracket or the opening quote of a string, and fails if something else comes next.
func (s *scanner) expect(want byte) {
	got := s.peek()
	if got != want {
		s.failf("%q where %q belongs", got, want)
		return
	}
	s.pos++

	switch {
	case want == '"':
	case isClosing(want):
		s.open = s.open[:len(s.open)-1]
		s.atKey = false
		s.endValue()
	case s.atKey:
		s.failf("a key that is no string")
	case len(s.open) == maxDepth:
		s.failf("nested too deeply")
	default:
		s.open = append(s.open, want)
		s.atKey = want == '{'
	}
}

// more reports whether the current array or object has another element. If not, it
// reads the closing bracket.
func (s *scanner) more(closing byte) bool {
	if s.peek() == closing {
		s.expect(closing)
		return false
	}
	return s.err == nil
}

// nextByte reads one byte, without skipping anything. It returns 0 after an error.
func (s *scanner) nextByte() byte {
	if !s.fill() {
		return 0
	}
	c := s.buf[s.pos]
	s.pos++
	return c
}

// name reads a short string, such as an object's key or a UUID. The result is valid
// until the next read.
func (s *scanner) name() []byte {
	s.scratch = s.text(s.scratch[:0], maxName)
	if len(s.scratch) > maxName {
		s.failf("a name of more than %d bytes", maxName)
	}
	return s.scratch
}

// text reads a string and appends its content to dst. A string that is longer than limit
// is truncated, unless it is so short that the placeholder would keep all of it.
func (s *scanner) text(dst []byte, limit int) []byte {
	s.expect('"')
	out := truncator{buf: dst, start: len(dst), limit: limit}
	for s.fill() {
		plain := s.buf[s.pos:s.end]
		plain = plain[:plainLength(plain)]
		out.write(plain)
		s.pos += len(plain)
		if s.pos == s.end {
			continue
		}

		c := s.nextByte()
		if c == '"' {
			break
		}
		if c != '\\' {
			s.failf("%q in a string", c)
		}
		var encoded [utf8.UTFMax]byte
		out.write(utf8.AppendRune(encoded[:0], s.escape()))
	}
	s.endValue()
	return out.finish()
}

// plainLength returns how many bytes come before the first quote, backslash or control character.
//
// Most of a download passes through here, so it tests eight bytes at a time. Subtracting n from a
// byte below n sets its top bit, and the XOR first turns the byte that is looked for into 0.
func plainLength(text []byte) (length int) {
	const (
		eachByte = 0x0101010101010101
		topBits  = 0x80 * eachByte
	)
	for ; length+8 <= len(text); length += 8 {
		word := binary.LittleEndian.Uint64(text[length:])
		quotes := (word ^ '"'*eachByte) - eachByte
		backslashes := (word ^ '\\'*eachByte) - eachByte
		controls := word - ' '*eachByte
		if found := (quotes | backslashes | controls) &^ word & topBits; found != 0 {
			return length + bits.TrailingZeros64(found)/8
		}
	}
	for length < len(text) && text[length] >= ' ' && text[length] != '"' && text[length] != '\\' {
		length++
	}
	return length
}

// escape reads what follows a backslash, and returns the character that it stands for.
func (s *scanner) escape() rune {
	const (
		letters  = `"\/bfnrt`
		meanings = "\"\\/\b\f\n\r\t"
	)
	c := s.nextByte()
	if i := strings.IndexByte(letters, c); i >= 0 {
		return rune(meanings[i])
	}
	if c != 'u' {
		s.failf("unknown escape %q", c)
	}

	first := s.codeUnit()
	if !utf16.IsSurrogate(first) {
		return first
	}
	prefix := [2]byte{s.nextByte(), s.nextByte()}
	if string(prefix[:]) != `\u` {
		s.failf("half a surrogate pair")
	}
	pair := utf16.DecodeRune(first, s.codeUnit())
	if pair == utf8.RuneError {
		s.failf("half a surrogate pair")
	}
	return pair
}

// codeUnit reads the four hexadecimal digits of a UTF-16 code unit.
func (s *scanner) codeUnit() rune {
	digits := [4]byte{s.nextByte(), s.nextByte(), s.nextByte(), s.nextByte()}
	n, err := strconv.ParseUint(string(digits[:]), 16, 16)
	if err != nil {
		s.failf("%q is not hexadecimal", string(digits[:]))
	}
	return rune(uint16(n))
}

// literal reads a number, true, false or null, and appends it to dst as it is written.
func (s *scanner) literal(dst []byte) []byte {
	start := len(dst)
	first := s.peek()
	for s.fill() && isLiteralByte(s.buf[s.pos]) {
		if len(dst)-start == maxLiteral {
			s.failf("a number of more than %d characters", maxLiteral)
			break
		}
		dst = append(dst, s.buf[s.pos])
		s.pos++
	}

	switch literal := dst[start:]; {
	case len(literal) == 0:
		s.failf("%q where a number, true, false or null belongs", first)
	case !json.Valid(literal):
		s.failf("%q is no value", literal)
	case s.atKey:
		s.failf("a key that is no string")
	}
	s.endValue()
	return dst
}

// boolean reads true or false.
func (s *scanner) boolean() bool {
	s.scratch = s.literal(s.scratch[:0])
	isTrue := string(s.scratch) == "true"
	if !isTrue && string(s.scratch) != "false" {
		s.failf("%q where true or false belongs", s.scratch)
	}
	return isTrue
}

// integer reads a whole number that fits an int.
func (s *scanner) integer() int {
	s.scratch = s.literal(s.scratch[:0])
	n, err := strconv.Atoi(string(s.scratch))
	if err != nil {
		s.failf("%q where an integer belongs", s.scratch)
	}
	return n
}

func isLiteralByte(c byte) bool {
	isLetter := 'a' <= c && c <= 'z'
	isDigit := '0' <= c && c <= '9'
	return isLetter || isDigit || c == '-' || c == '+' || c == '.' || c == 'E'
}

// raw reads any value and returns it as JSON, with strings truncated to MaxValue.
func (s *scanner) raw() []byte { return s.appendValue(nil) }

// appendValue reads any value and appends it to dst as JSON.
func (s *scanner) appendValue(dst []byte) []byte {
	first := s.peek()
	switch {
	case len(dst) > maxReply:
		s.failf("a value of more than %d MiB", maxReply>>20)
		return dst
	case first == '"':
		s.scratch = s.text(s.scratch[:0], MaxValue)
		quoted, _ := json.Marshal(string(s.scratch)) // A string always encodes.
		return append(dst, quoted...)
	case first == '[':
		return s.appendContainer(dst, '[', ']')
	case first == '{':
		return s.appendContainer(dst, '{', '}')
	default:
		return s.literal(dst)
	}
}

// appendContainer reads an array or an object and appends it to dst. It puts back the
// commas and colons that the scanner has read.
func (s *scanner) appendContainer(dst []byte, opening, closing byte) []byte {
	s.expect(opening)
	dst = append(dst, opening)
	for i := 0; s.more(closing); i++ {
		followsKey := opening == '{' && i%2 == 1
		if followsKey {
			dst = append(dst, ':')
		} else if i > 0 {
			dst = append(dst, ',')
		}
		dst = s.appendValue(dst)
	}
	return append(dst, closing)
}
