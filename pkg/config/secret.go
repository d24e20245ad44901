package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// Secret is text that must not be shown, such as a password. fmt, loggers and encoders print it as
// asterisks. Convert it to a string to use it.
type Secret string

const hidden = "***"

// Format implements fmt.Formatter, and prints asterisks for every verb.
func (Secret) Format(f fmt.State, _ rune) { fmt.Fprint(f, hidden) }

// MarshalText implements encoding.TextMarshaler. It shows only whether there is a secret.
func (s Secret) MarshalText() ([]byte, error) {
	if s == "" {
		return nil, nil
	}
	return []byte(hidden), nil
}

// parsePassword reads a TCP MD5 key. Unlike other parsers, it does not quote the value in an error.
func parsePassword(s string) (Secret, error) {
	const maxLength = 80 // The kernel's TCP_MD5SIG_MAXKEYLEN.
	switch {
	case strings.Contains(s, "\n"):
		return "", errors.New("it has more than one line" + syntaxHint(s))
	case len(s) > maxLength:
		return "", fmt.Errorf("it is longer than %d bytes", maxLength)
	}
	return Secret(s), nil
}

// quotedPassword matches, within text that %q has quoted, the word "password" with its separator, and
// then everything up to the closing quote. The first group is the part that may be shown.
var quotedPassword = regexp.MustCompile(`(?i)(password(?:[ =:]|\\t)+)(?:[^"\\]|\\.)+"`)

// hidePasswords blanks out the password in a message that quotes a line of a file. Such a message can
// hold one if the password's line is indented by mistake, or lacks its equals sign.
func hidePasswords(message string) string {
	return quotedPassword.ReplaceAllString(message, `${1}`+hidden+`"`)
}
