package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// Secret is text that neither fmt, a logger nor an encoder shows. Convert it to
// a string to use it.
type Secret string

const hidden = "***"

// Format implements fmt.Formatter.
func (Secret) Format(f fmt.State, _ rune) { fmt.Fprint(f, hidden) }

// MarshalText implements encoding.TextMarshaler. It shows only whether there is a secret.
func (s Secret) MarshalText() ([]byte, error) {
	if s == "" {
		return nil, nil
	}
	return []byte(hidden), nil
}

func parsePassword(s string) (Secret, error) {
	const longest = 80 // TCP_MD5SIG_MAXKEYLEN
	switch {
	case strings.Contains(s, "\n"):
		return "", errors.New("it has more than one line" + syntaxHint(s))
	case len(s) > longest:
		return "", fmt.Errorf("it is longer than %d bytes", longest)
	}
	return Secret(s), nil
}

var quotedPassword = regexp.MustCompile(`(?i)(password(?:[ =:]|\\t)+)(?:[^"\\]|\\.)+"`)

// hidePasswords is for messages that quote a line of a file. One that is
// indented or lacks its equals sign may hold a password.
func hidePasswords(message string) string {
	return quotedPassword.ReplaceAllString(message, `${1}`+hidden+`"`)
}
