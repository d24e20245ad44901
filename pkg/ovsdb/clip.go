package ovsdb

import (
	"crypto/sha256"
	"fmt"
	"hash"
	"strconv"
	"strings"
)

// MaxValue is the length in bytes past which a string is not kept. The row then
// holds a short stand-in with the start and the end of the string, which Length
// sees through.
const MaxValue = 64 << 10

const (
	clipHead = 128
	clipTail = 384
	// clipMark cannot be part of a real value: OVSDB refuses it.
	clipMark = "\x00"
)

// Length returns the length that a string has on the server. Given part of a
// stand-in that includes its middle, it returns the length of the whole.
func Length(s string) int {
	if _, rest, clipped := strings.Cut(s, clipMark); clipped {
		digits, _, _ := strings.Cut(rest, clipMark)
		if n, err := strconv.Atoi(digits); err == nil {
			return n
		}
	}
	return len(s)
}

// clipper appends a string to a buffer in pieces, and lets go of its middle once
// it exceeds a limit. The stand-in has a digest, since a server names the member
// of a set to remove by its value.
type clipper struct {
	buf          []byte
	start, limit int
	// digest is nil while the string is whole. It covers the dropped bytes.
	digest  hash.Hash
	dropped int
}

func (c *clipper) write(piece []byte) {
	c.buf = append(c.buf, piece...)
	if len(c.buf)-c.start <= max(c.limit, clipHead+clipTail) && c.digest == nil {
		return
	}
	if c.digest == nil {
		c.digest = sha256.New()
	}
	from, to := c.start+clipHead, len(c.buf)-clipTail
	c.digest.Write(c.buf[from:to])
	c.dropped += to - from
	c.buf = append(c.buf[:from], c.buf[to:]...)
}

func (c *clipper) finish() []byte {
	if c.digest == nil {
		return c.buf
	}
	from := c.start + clipHead
	tail := string(c.buf[from:])
	return fmt.Appendf(c.buf[:from], "%[1]s%[2]d%[1]s%[3]x%[1]s%[4]s", clipMark, c.dropped+clipHead+clipTail, c.digest.Sum(nil), tail)
}
