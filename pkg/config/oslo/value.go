package oslo

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Bool reads a boolean in any of the spellings that oslo.config accepts.
func Bool(s string) (bool, error) {
	switch strings.ToLower(s) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%.60q is not true or false", s)
}

// ErrNoValue is what Int returns for an empty value.
var ErrNoValue = errors.New("the value is empty")

var integer = regexp.MustCompile(`^[+-]?[0-9]+(_[0-9]+)*$`)

// Int reads a decimal integer, whose digits may be grouped by underscores.
func Int(s string) (int64, error) {
	s = strings.TrimSpace(s)
	if s == "" {
		return 0, ErrNoValue
	}
	if !integer.MatchString(s) {
		return 0, fmt.Errorf("%.60q is not a whole number", s)
	}
	n, err := strconv.ParseInt(strings.ReplaceAll(s, "_", ""), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%.60q has too many digits", s)
	}
	return n, nil
}

// List splits a value at its commas, and trims the space around each item. Trailing commas are dropped,
// but an empty item between two commas stays.
func List(s string) []string {
	s = strings.TrimRight(strings.TrimSpace(s), ",")
	if s == "" {
		return nil
	}
	items := strings.Split(s, ",")
	for i := range items {
		items[i] = strings.TrimSpace(items[i])
	}
	return items
}

// maxExpansion is the most bytes to which a value may expand. Without a limit, a chain of options that
// each repeat the one before could fill the memory.
const maxExpansion = 64 << 10

// reference matches an escaped dollar sign, \$ or $$, and a reference to an option, $name or ${name}.
var reference = regexp.MustCompile(`\\\$|\$\$|\$[A-Za-z_][\w.]*|\$\{[A-Za-z_][\w.]*\}`)

// Expand replaces $name, ${name} and ${section.name} with the value that lookup returns, and $$ and \$
// with a dollar sign. lookup is given an empty section if the reference names none.
func Expand(s string, lookup func(section, name string) (string, error)) (string, error) {
	var out strings.Builder
	consumed := 0
	for _, match := range reference.FindAllStringIndex(s, -1) {
		start := match[0]
		end := match[1]
		out.WriteString(s[consumed:start])
		consumed = end

		ref := s[start:end]
		if ref == `\$` || ref == "$$" {
			out.WriteByte('$')
			continue
		}

		section, name := splitReference(ref)
		value, err := lookup(section, name)
		if err != nil {
			return "", fmt.Errorf("%.60s: %w", ref, err)
		}
		if out.Len()+len(value) > maxExpansion {
			return "", fmt.Errorf("%.60s: the value grows beyond %d bytes", ref, maxExpansion)
		}
		out.WriteString(value)
	}
	return out.String() + s[consumed:], nil
}

// splitReference returns the section and the option that a reference names. The section may be empty.
func splitReference(ref string) (section, name string) {
	bare := strings.Trim(ref, "${}")
	section, name, hasSection := strings.Cut(bare, ".")
	if !hasSection {
		return "", bare
	}
	return foldSection(section), name
}
