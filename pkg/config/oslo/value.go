package oslo

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Bool reads a boolean in any of its spellings.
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

// List splits at commas. Trailing commas are dropped; inner empty items stay.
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

// maxExpansion stops options that each repeat the one before from filling memory.
const maxExpansion = 64 << 10

var reference = regexp.MustCompile(`\\\$|\$\$|\$[A-Za-z_][\w.]*|\$\{[A-Za-z_][\w.]*\}`)

// Expand replaces $name, ${name} and ${section.name} with what lookup gives,
// and $$ and \$ with a dollar sign. The section is empty when none is named.
func Expand(s string, lookup func(section, name string) (string, error)) (string, error) {
	var out strings.Builder
	done := 0
	for _, at := range reference.FindAllStringIndex(s, -1) {
		out.WriteString(s[done:at[0]])
		done = at[1]
		ref := s[at[0]:at[1]]
		if ref == `\$` || ref == "$$" {
			out.WriteByte('$')
			continue
		}
		section, name, qualified := strings.Cut(strings.Trim(ref, "${}"), ".")
		if !qualified {
			section, name = "", section
		}
		value, err := lookup(FoldSection(section), name)
		if err != nil {
			return "", fmt.Errorf("%.60s: %w", ref, err)
		}
		if out.Len()+len(value) > maxExpansion {
			return "", fmt.Errorf("%.60s: the value grows beyond %d bytes", ref, maxExpansion)
		}
		out.WriteString(value)
	}
	return out.String() + s[done:], nil
}
