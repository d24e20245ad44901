package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"ovn-bgp-agent/pkg/config/oslo"
)

// setting is the value of an option as it was written.
type setting struct {
	text string
	// where is the place of the setting in a message: a file and a line, a flag, or a variable.
	where    string
	fromFlag bool
}

// layer holds what one file or one flag sets.
type layer map[key]setting

// loader is the state of one call of Load. It first collects the files and flags as layers, and then
// builds the Config from them. It goes on after an error, so that one run reports all of them.
type loader struct {
	files []string
	// layers is in the order of the command line, in which a later layer overrides an earlier one.
	layers []layer
	// These hold every [peer:NAME] and [routes:NAME] section of every file.
	peerSections, routeSections []namedSection

	// expanded caches the values whose references to other options are filled in. expanding holds the
	// options for which that is under way, to detect a cycle.
	expanded  map[key]string
	expanding map[key]bool

	// refused holds the options whose values have been reported as errors. The checks that depend on such
	// an option are skipped, so that one mistake gives one error.
	refused  map[key]bool
	warnings []Warning
	errs     []error
}

func newLoader() *loader {
	return &loader{
		expanded:  map[key]string{},
		expanding: map[key]bool{},
		refused:   map[key]bool{},
	}
}

// location returns the place of a line in a message.
func location(path string, line int) string { return fmt.Sprintf("%s:%d", path, line) }

// warn adds a warning about a place.
func (l *loader) warn(where, format string, args ...any) {
	text := hidePasswords(fmt.Sprintf(format, args...))
	l.warnings = append(l.warnings, Warning{Where: where, Text: text})
}

// fail adds an error about a place.
func (l *loader) fail(where, format string, args ...any) {
	text := hidePasswords(fmt.Sprintf(format, args...))
	l.errs = append(l.errs, errors.New(where+": "+text))
}

// refuse adds an error about an option's value, at the place where the value is set. Only the first error
// about each option is kept.
func (l *loader) refuse(k key, format string, args ...any) {
	if l.refused[k] {
		return
	}
	l.refused[k] = true
	l.fail(l.where(k), "%s: %s", k, fmt.Sprintf(format, args...))
}

// addFile parses a file, and adds its settings as a layer.
func (l *loader) addFile(path string, data []byte) {
	l.files = append(l.files, path)
	sections, syntaxErrors := oslo.Parse(data)
	for _, err := range syntaxErrors {
		l.fail(location(path, err.Line), "%s", err.Text)
	}

	settings := layer{}
	for _, section := range sections {
		for _, entry := range section.Entries {
			settings[key{section.Name, entry.Key}] = setting{text: entry.Value, where: location(path, entry.Line)}
		}
		switch {
		case strings.HasPrefix(section.Name, peerPrefix):
			l.peerSections = append(l.peerSections, namedSection{path, section})
		case strings.HasPrefix(section.Name, routesPrefix):
			l.routeSections = append(l.routeSections, namedSection{path, section})
		default:
			l.warnUnknown(path, section)
		}
	}
	l.layers = append(l.layers, settings)
}

// addFlag adds the one setting of a flag as a layer.
func (l *loader) addFlag(arg argument) {
	s := setting{text: arg.value, where: "--" + arg.flag, fromFlag: true}
	l.layers = append(l.layers, layer{global(arg.option): s})
}

// finish builds the Config from the layers, and checks that its options go together.
func (l *loader) finish() (Config, []Warning, error) {
	d := draft{Config: Config{Files: l.files}}
	// Whether a bad value matters depends on other options, so all are set before any is reported.
	badValues := l.setOptions(&d)
	l.reportBadValues(&d, badValues)
	d.Logging.File = logPath(d.logDir, d.logFile)

	l.checkMode(&d.Config)
	l.checkSNATFilter(&d.Config)
	l.checkPhysnetLists(&d.Config)
	l.readSpeaker(&d.BGP)
	d.BGP.Routes = l.readRouteRules(d.BGP.Speaker)

	if len(l.errs) > 0 {
		return Config{}, l.warnings, errors.Join(l.errs...)
	}
	return d.Config, l.warnings, nil
}

// setOptions stores the value of every option in the draft. An option with a bad value gets its default,
// and its error is returned.
func (l *loader) setOptions(d *draft) map[key]error {
	badValues := map[key]error{}
	for _, opt := range options {
		set := func(text string) error { return opt.set(d, text) }
		if err := l.withValue(opt.key, set); err != nil {
			badValues[opt.key] = err
			_ = set(opt.defaultText) // Every default is valid.
		}
	}
	return badValues
}

// reportBadValues refuses each bad value, or only warns of it if the Python agent would run with it.
func (l *loader) reportBadValues(d *draft, badValues map[key]error) {
	for _, opt := range options {
		err := badValues[opt.key]
		if err == nil {
			continue
		}
		switch {
		case errors.Is(err, errNotPositive):
			l.warn(l.where(opt.key), "%s: %v; using %s", opt.key, err, opt.defaultText)
		case opt.isUsed != nil && !opt.isUsed(d):
			l.warn(l.where(opt.key), "%s: %v; this configuration does not use the option", opt.key, err)
		default:
			l.refuse(opt.key, "%v", err)
		}
	}
}

// logPath puts log_dir and log_file together. Either may be empty.
func logPath(dir, file string) string {
	if dir == "" || filepath.IsAbs(file) {
		return file
	}
	if file == "" {
		file = "ovn-bgp-agent.log"
	}
	return filepath.Join(dir, file)
}
