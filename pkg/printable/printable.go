// Package printable escapes untrusted text, such as a name from an OVN database, so that
// it cannot send commands to a terminal or forge a line in a log.
package printable

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// NeedsEscape reports whether a rune has to be escaped, because it is not printable or stands for
// an invalid byte.
func NeedsEscape(r rune) bool { return r == utf8.RuneError || !unicode.IsPrint(r) }

// Escape writes control characters, line breaks and invalid bytes as Go does in a string
// literal. Text that has none of those is returned as it is.
func Escape(s string) string {
	if !strings.ContainsFunc(s, NeedsEscape) {
		return s
	}
	quoted := strconv.Quote(s)
	escaped := quoted[1 : len(quoted)-1]
	// Without the surrounding quotes, a quote in the text needs no backslash.
	return strings.ReplaceAll(escaped, `\"`, `"`)
}
