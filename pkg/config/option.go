package config

import "ovn-bgp-agent/pkg/config/oslo"

// This file says what an option is. options.go declares the options themselves.

// key names an option.
type key struct{ section, name string }

// global returns the key of an option in [DEFAULT].
func global(name string) key { return key{oslo.Default, name} }

// localOVN returns the key of an option in [local_ovn_cluster].
func localOVN(name string) key { return key{"local_ovn_cluster", name} }

func (k key) String() string { return "[" + k.section + "] " + k.name }

// draft is a Config that is being loaded, with the options that have no field of their own there.
type draft struct {
	Config
	logFile, logDir string
}

// parser turns the text of an option into a value. Its error quotes what is wrong, but names neither
// the option nor the file: the loader adds those.
type parser[T any] func(text string) (T, error)

// option is an option of one of the fixed sections. Those of [peer:NAME] and [routes:NAME] are read
// by sectionOption instead.
type option struct {
	key key
	// defaultText is the default, as it would be written in a file.
	defaultText string
	// set parses a value, and stores it in the draft.
	set func(d *draft, text string) error
	// checkOnly is set if the value is checked, but has no effect.
	checkOnly bool
	// alias is another name for the option, in [DEFAULT].
	alias string
	// flagWins lets the option's flag beat even the files that follow it on the command line.
	flagWins bool
	// isUsed reports whether a configuration uses the option. It is nil if all do. A bad value in an
	// unused option is only a warning, because the Python agent runs with such a file.
	isUsed func(*draft) bool
}

// field declares an option whose value is stored in the field that target points to.
func field[T any](k key, defaultText string, parse parser[T], target func(*draft) *T) option {
	set := func(d *draft, text string) error {
		value, err := parse(text)
		*target(d) = value
		return err
	}
	return option{key: k, defaultText: defaultText, set: set}
}

// ovnField declares an option of [ovn], which older files have under the same name in [DEFAULT].
func ovnField[T any](name, defaultText string, parse parser[T], target func(*draft) *T) option {
	return field(key{"ovn", name}, defaultText, parse, target).withAlias(name)
}

// checkOnly declares an option whose value is checked and then dropped.
func checkOnly[T any](k key, defaultText string, parse parser[T]) option {
	nowhere := func(*draft) *T { return new(T) }
	opt := field(k, defaultText, parse, nowhere)
	opt.checkOnly = true
	return opt
}

// usedIf returns an option that only some configurations use.
func (o option) usedIf(isUsed func(*draft) bool) option {
	o.isUsed = isUsed
	return o
}

// withAlias returns an option that is also known by another name in [DEFAULT].
func (o option) withAlias(alias string) option {
	o.alias = alias
	return o
}

// withWinningFlag returns an option whose flag beats every file.
func (o option) withWinningFlag() option {
	o.flagWins = true
	return o
}

// These are the conditions for usedIf.

func usesNB(d *draft) bool       { return d.Driver == DriverNB }
func usesSB(d *draft) bool       { return d.Driver != DriverNB }
func usesFRR(d *draft) bool      { return d.BGP.Speaker == SpeakerFRR }
func usesSyslog(d *draft) bool   { return d.Logging.Syslog || d.Logging.Journal }
func usesEVPN(d *draft) bool     { return d.UsesEVPN() }
func usesLocalOVN(d *draft) bool { return d.Method == MethodOVN }
