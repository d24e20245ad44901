package config

import (
	"regexp"

	"ovn-bgp-agent/pkg/config/oslo"
)

// This file holds what [peer:NAME] and [routes:NAME] have in common. The operator names these sections, so
// their options are not in the table of options.go.

// validSectionName matches the NAME in such a header, which the parser has folded to lower case.
var validSectionName = regexp.MustCompile(`^[a-z0-9][-a-z0-9_.]{0,62}$`)

// namedSection is one occurrence of such a section. Further files, or the same one, may add to the section.
type namedSection struct {
	path string
	oslo.Section
}

// header returns the place of the section's header.
func (s namedSection) header() string { return location(s.path, s.Line) }

// firstHeaders returns the place of each section's first header, by the section's name. An error about a
// section as a whole is reported there.
func firstHeaders(sections []namedSection) map[string]string {
	headers := map[string]string{}
	for _, section := range sections {
		if headers[section.Name] == "" {
			headers[section.Name] = section.header()
		}
	}
	return headers
}

// sectionOption reads an option of a named section. It refuses a bad value, and returns what the parser
// gave for it. An option that is missing or empty has its default, or else the zero value.
//
// Only the options of peers have defaults, and no option of [routes:NAME] shares a name with one of those.
func sectionOption[T any](l *loader, section, name string, parse parser[T]) T {
	k := key{section, name}
	parse = optional(parse)

	var value T
	err := l.withValue(k, func(text string) (err error) {
		if text == "" {
			text = peerDefaults[name]
		}
		value, err = parse(text)
		return err
	})
	if err != nil {
		l.refuse(k, "%v", err)
	}
	return value
}
