package ovsdb

import (
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"strconv"
	"strings"
)

// MaxValue is the length in bytes past which a string is truncated, so that no client
// of the database can fill the agent's memory with one value. The row then holds a
// short placeholder, which consists of the string's start, its length, a digest of its
// middle, and its end.
const MaxValue = 64 << 10

const (
	// A placeholder keeps this many bytes of the string's start and of its end.
	keptHead = 128
	keptTail = 384
	// placeholderSeparator stands between the four parts of a placeholder. No real value
	// can contain it, because OVSDB refuses a NUL.
	placeholderSeparator = "\x00"
)

// OriginalLength returns the length that a string has on the server, even if it was truncated.
// This also works for a substring of a placeholder that includes the recorded length.
func OriginalLength(s string) int {
	_, afterHead, truncated := strings.Cut(s, placeholderSeparator)
	if !truncated {
		return len(s)
	}
	digits, _, _ := strings.Cut(afterHead, placeholderSeparator)
	length, err := strconv.Atoi(digits)
	if err != nil {
		return len(s)
	}
	return length
}

// A truncator appends a string to a buffer piece by piece. Once the string exceeds a
// limit, the truncator drops the middle as it arrives, and so never holds all of it.
//
// The dropped bytes go into a digest. A server names the member of a set to remove by
// its value, so two strings that differ only in the middle need different placeholders.
type truncator struct {
	buf []byte
	// start is where the string begins in buf.
	start int
	limit int
	// digest is nil as long as nothing has been dropped.
	digest  hash.Hash
	dropped int
}

// write appends the next piece of the string.
func (t *truncator) write(piece []byte) {
	t.buf = append(t.buf, piece...)
	if t.digest == nil {
		length := len(t.buf) - t.start
		if length <= max(t.limit, keptHead+keptTail) {
			return
		}
		t.digest = sha256.New()
	}

	headEnd := t.start + keptHead
	tailStart := len(t.buf) - keptTail
	t.digest.Write(t.buf[headEnd:tailStart])
	t.dropped += tailStart - headEnd
	t.buf = append(t.buf[:headEnd], t.buf[tailStart:]...)
}

// finish returns the buffer, which ends with the string or with its placeholder.
func (t *truncator) finish() []byte {
	if t.digest == nil {
		return t.buf
	}
	headEnd := t.start + keptHead
	length := strconv.Itoa(keptHead + t.dropped + keptTail)
	digest := hex.EncodeToString(t.digest.Sum(nil))
	tail := string(t.buf[headEnd:])

	buf := t.buf[:headEnd]
	for _, part := range []string{length, digest, tail} {
		buf = append(buf, placeholderSeparator...)
		buf = append(buf, part...)
	}
	return buf
}
