// Package printable keeps text from a database from acting on a terminal or a log.
package printable

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Not reports whether a rune has to be escaped.
func Not(r rune) bool { return r == utf8.RuneError || !unicode.IsPrint(r) }

// Escape writes control characters, line breaks and invalid bytes as Go does in a
// string literal. Text that has none is returned as it is.
func Escape(s string) string {
	if !strings.ContainsFunc(s, Not) {
		return s
	}
	quoted := strconv.Quote(s)
	return strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}
