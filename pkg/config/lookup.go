package config

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"ovn-bgp-agent/pkg/config/oslo"
)

// This file finds the value of an option among the files, the flags and the environment.

// lookup returns the setting that counts for an option. That is the first of these that exists:
//
//  1. the last flag for the option, if no later file sets the option or if its flag always wins;
//  2. the environment variable OS_SECTION__NAME;
//  3. the setting in the last file that has one;
//  4. the default.
func (l *loader) lookup(k key) setting {
	opt := optionByKey[k] // This is the zero value for an option of a named section.
	result := setting{text: opt.defaultText, where: "default"}

	foundInFile := false
	for _, settings := range slices.Backward(l.layers) {
		s, found := settings.find(k, opt.alias)
		switch {
		case !found:
			continue
		case s.fromFlag && (!foundInFile || opt.flagWins):
			return s
		case !foundInFile:
			result = s
			foundInFile = true
		}
	}

	variable := strings.ToUpper("OS_" + k.section + "__" + k.name)
	if text, ok := os.LookupEnv(variable); ok {
		return setting{text: text, where: "environment variable " + variable}
	}
	return result
}

// find returns a layer's setting for an option, under its own name or else under its alias.
func (settings layer) find(k key, alias string) (setting, bool) {
	s, found := settings[k]
	if !found && alias != "" {
		s, found = settings[global(alias)]
	}
	return s, found
}

// where returns the place of the setting that counts for an option.
func (l *loader) where(k key) string { return l.lookup(k).where }

// value returns an option's final text, in which references to other options, such as $log_dir, are
// filled in.
func (l *loader) value(k key) (string, error) {
	if text, ok := l.expanded[k]; ok {
		return text, nil
	}
	if l.expanding[k] {
		return "", errors.New("the option refers to itself")
	}
	l.expanding[k] = true
	defer delete(l.expanding, k)

	resolve := func(section, name string) (string, error) { return l.referencedValue(k, section, name) }
	text, err := oslo.Expand(l.lookup(k).text, resolve)
	if err != nil {
		return "", err
	}
	l.expanded[k] = text
	return text, nil
}

// referencedValue returns the value of the option that another option, from, refers to. A reference without
// a section is looked up in the section of from, and then in [DEFAULT].
func (l *loader) referencedValue(from key, section, name string) (string, error) {
	candidates := []key{{section, name}}
	if section == "" {
		candidates = []key{{from.section, name}, global(name)}
	}
	for _, candidate := range candidates {
		if _, exists := optionByKey[candidate]; exists {
			return l.value(candidate)
		}
	}
	return "", errors.New("no option has that name; write $$ for a dollar sign")
}

// withValue calls use with an option's final text. To an error of use, it adds a hint if the text looks like
// a mistake in the file's syntax.
func (l *loader) withValue(k key, use func(text string) error) error {
	text, err := l.value(k)
	if err != nil {
		return err
	}
	if err := use(text); err != nil {
		return fmt.Errorf("%w%s", err, syntaxHint(text))
	}
	return nil
}

// syntaxHint explains the two rules of oslo.config by which a value takes in more than its author meant. It
// returns "" if neither seems to be the cause.
func syntaxHint(text string) string {
	switch {
	case strings.Contains(text, "\n"):
		return " (an indented line continues the value above it)"
	case hasComment(text):
		return " (a comment needs a line of its own)"
	}
	return ""
}
