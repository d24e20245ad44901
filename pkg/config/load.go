package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"ovn-bgp-agent/pkg/config/oslo"
)

// key names an option.
type key struct{ section, name string }

func global(name string) key { return key{oslo.Default, name} }

func (k key) String() string { return "[" + k.section + "] " + k.name }

// setting is a value as it was written, and where.
type setting struct {
	text     string
	where    string
	fromFlag bool
}

// layer holds what one file or one flag sets.
type layer map[key]setting

// loader is the state of one call of Load.
type loader struct {
	files  []string
	layers []layer
	// These keep every [peer:NAME] and [routes:NAME] section, with its file.
	peerSections, routeSections []namedSection

	expanded  map[key]string
	expanding map[key]bool
	// bad holds the options that are already reported.
	bad map[key]bool

	warnings []Warning
	errs     []error
}

func newLoader() *loader {
	return &loader{expanded: map[key]string{}, expanding: map[key]bool{}, bad: map[key]bool{}}
}

func place(path string, line int) string { return fmt.Sprintf("%s:%d", path, line) }

func (l *loader) warn(where, format string, args ...any) {
	l.warnings = append(l.warnings, Warning{where, hidePasswords(fmt.Sprintf(format, args...))})
}

func (l *loader) fail(where, format string, args ...any) {
	l.errs = append(l.errs, errors.New(where+": "+hidePasswords(fmt.Errorf(format, args...).Error())))
}

// refuse reports an option's value, once.
func (l *loader) refuse(k key, format string, args ...any) {
	if !l.bad[k] {
		l.bad[k] = true
		l.fail(l.lookup(k).where, "%s: %w", k, fmt.Errorf(format, args...))
	}
}

func (l *loader) addFile(path string, data []byte) {
	l.files = append(l.files, path)
	sections, errs := oslo.Parse(data)
	for _, e := range errs {
		l.fail(place(path, e.Line), "%s", e.Text)
	}
	values := layer{}
	for _, s := range sections {
		for _, e := range s.Entries {
			values[key{s.Name, e.Key}] = setting{text: e.Value, where: place(path, e.Line)}
		}
		switch {
		case strings.HasPrefix(s.Name, peerPrefix):
			l.peerSections = append(l.peerSections, namedSection{path, s})
		case strings.HasPrefix(s.Name, routesPrefix):
			l.routeSections = append(l.routeSections, namedSection{path, s})
		default:
			l.warnUnknown(path, s)
		}
	}
	l.layers = append(l.layers, values)
}

// lookup finds the setting that counts for an option.
func (l *loader) lookup(k key) setting {
	opt := optionByKey[k]
	last, found := setting{text: opt.fallback, where: "default"}, false
	for _, values := range slices.Backward(l.layers) {
		s, ok := values[k]
		if !ok && opt.alias != "" {
			s, ok = values[global(opt.alias)]
		}
		if ok && s.fromFlag && (!found || opt.flagWins) {
			return s
		}
		if ok && !found {
			last, found = s, true
		}
	}
	variable := strings.ToUpper("OS_" + k.section + "__" + k.name)
	if text, ok := os.LookupEnv(variable); ok {
		return setting{text: text, where: "environment variable " + variable}
	}
	return last
}

// text gives an option's final value, with references to others filled in.
func (l *loader) text(k key) (string, error) {
	if text, ok := l.expanded[k]; ok {
		return text, nil
	}
	if l.expanding[k] {
		return "", errors.New("the option refers to itself")
	}
	l.expanding[k] = true
	defer delete(l.expanding, k)

	text, err := oslo.Expand(l.lookup(k).text, func(section, name string) (string, error) {
		candidates := []key{{section, name}}
		if section == "" {
			candidates = []key{{k.section, name}, global(name)}
		}
		for _, c := range candidates {
			if _, ok := optionByKey[c]; ok {
				return l.text(c)
			}
		}
		return "", errors.New("no option has that name; write $$ for a dollar sign")
	})
	if err == nil {
		l.expanded[k] = text
	}
	return text, err
}

// apply hands an option's final value to set.
func (l *loader) apply(k key, set func(string) error) error {
	text, err := l.text(k)
	if err != nil {
		return err
	}
	if err := set(text); err != nil {
		return fmt.Errorf("%w%s", err, syntaxHint(text))
	}
	return nil
}

// syntaxHint explains the two rules by which a value swallows more than meant.
func syntaxHint(text string) string {
	switch {
	case strings.Contains(text, "\n"):
		return " (an indented line continues the value above it)"
	case hasComment(text):
		return " (a comment needs a line of its own)"
	}
	return ""
}

func (l *loader) finish() (Config, []Warning, error) {
	d := draft{Config: Config{Files: l.files}}
	faults := map[key]error{}
	for _, opt := range options {
		set := func(text string) error { return opt.set(&d, text) }
		if err := l.apply(opt.key, set); err != nil {
			faults[opt.key] = err
			_ = set(opt.fallback) // Every default is valid.
		}
	}
	// Whether a fault matters depends on other options, so all are set first.
	for _, opt := range options {
		err, where := faults[opt.key], l.lookup(opt.key).where
		switch {
		case err == nil:
		case errors.Is(err, errNotPositive):
			l.warn(where, "%s: %v; using %s", opt.key, err, opt.fallback)
		case opt.needed != nil && !opt.needed(&d):
			l.warn(where, "%s: %v; this configuration does not use the option", opt.key, err)
		default:
			l.refuse(opt.key, "%w", err)
		}
	}
	d.Logging.File = logPath(d.logDir, d.logFile)
	l.checkMode(&d.Config)
	l.checkSNATFilter(&d.Config)
	l.checkAdmission(&d.Config)
	l.checkSpeaker(&d.BGP)
	d.BGP.Routes = l.routeRules(d.BGP.Speaker)

	if len(l.errs) > 0 {
		return Config{}, l.warnings, errors.Join(l.errs...)
	}
	return d.Config, l.warnings, nil
}

func logPath(dir, file string) string {
	switch {
	case dir == "" || filepath.IsAbs(file):
		return file
	case file == "":
		file = "ovn-bgp-agent.log"
	}
	return filepath.Join(dir, file)
}
