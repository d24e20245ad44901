package ovsdb

import (
	"maps"
	"reflect"
	"slices"
)

// This file reads the values of columns, in the notation of RFC 7047, section 5.1.
// An atom is one string, number, boolean or UUID. A set is written ["set", [atom, ...]],
// or as a bare atom if it has one member. A map is ["map", [[key, value], ...]].

// A column says how to read one column into its field of a Model.
type column struct {
	name string
	// field is the index of the field in the Model's struct.
	field int
	// keys lists the only keys of a map to keep. If it is nil, all are kept.
	keys []string
	// maxLength is the length past which a string is truncated.
	maxLength int
}

// isSupported reports whether readInto can fill a field of some type.
func isSupported(field reflect.Type) bool {
	switch reflect.Zero(field).Interface().(type) {
	case string, bool, int, *string, *bool, *int, []string, map[string]string:
		return true
	}
	return false
}

// readInto reads a value and applies it to a field, given the field's address. As
// ovsdb-server(7) defines it, the value of a set or a map is a difference, and any other
// value replaces the old one. What the field referred to before is not modified.
func (c *column) readInto(in *scanner, field any) {
	switch field := field.(type) {
	case *string:
		*field = Value(readOptional(in, c.readString))
	case *bool:
		*field = Value(readOptional(in, (*scanner).boolean))
	case *int:
		*field = Value(readOptional(in, (*scanner).integer))
	case **string:
		*field = readOptional(in, c.readString)
	case **bool:
		*field = readOptional(in, (*scanner).boolean)
	case **int:
		*field = readOptional(in, (*scanner).integer)
	case *[]string:
		*field = applySetDiff(*field, c.readStrings(in))
	case *map[string]string:
		*field = c.applyMapDiff(*field, c.readMap(in))
	}
}

// readOptional reads a set of at most one member. It returns nil if the set is empty.
func readOptional[T any](in *scanner, readAtom func(*scanner) T) (member *T) {
	add := func(atom T) {
		if member != nil {
			in.failf("several values in a column for one")
		}
		member = &atom
	}
	readSet(in, readAtom, add)
	return member
}

// readStrings returns the members of a set of strings or UUIDs, sorted.
func (c *column) readStrings(in *scanner) (members []string) {
	readSet(in, c.readString, func(atom string) { members = append(members, atom) })
	slices.Sort(members)
	count := len(members)
	members = slices.Compact(members)
	if len(members) != count {
		in.failf("the same member twice in column %s", c.name)
	}
	return members
}

// readSet reads a set, and passes each member to add.
func readSet[T any](in *scanner, readAtom func(*scanner) T, add func(T)) {
	if in.peek() != '[' {
		add(readAtom(in))
		return
	}

	in.expect('[')
	switch kind := in.name(); string(kind) {
	case "set":
		in.expect('[')
		for in.more(']') {
			add(readAtom(in))
		}
	case "uuid":
		// The one member is a UUID. Its text is a string, so only a reader of strings accepts it.
		if in.peek() != '"' {
			in.failf("a UUID that is no string")
		}
		add(readAtom(in))
	default:
		in.failf("%.20q where a set belongs", kind)
	}
	in.expect(']')
}

func (c *column) readString(in *scanner) string { return string(c.readText(in)) }

// A pair is one entry of a map.
type pair struct{ key, value string }

// readMap returns those pairs of a map whose keys are wanted.
func (c *column) readMap(in *scanner) (pairs []pair) {
	in.expect('[')
	if kind := string(in.name()); kind != "map" {
		in.failf("%.20q as the value of column %s", kind, c.name)
	}

	in.expect('[')
	for in.more(']') {
		in.expect('[')
		key, wanted := c.wantedKey(c.readText(in))
		value := c.readText(in)
		if wanted {
			pairs = append(pairs, pair{key, string(value)})
		}
		in.expect(']')
	}
	in.expect(']')
	return pairs
}

// wantedKey returns a key as a string, if the key is to be kept. All rows share the
// strings of c.keys.
func (c *column) wantedKey(text []byte) (_ string, wanted bool) {
	if c.keys == nil {
		return string(text), true
	}
	for _, key := range c.keys {
		if key == string(text) {
			return key, true
		}
	}
	return "", false
}

// readText returns the text of a string or a UUID, which is valid until the scanner's next read.
func (c *column) readText(in *scanner) []byte {
	if in.peek() != '[' {
		in.scratch = in.text(in.scratch[:0], c.maxLength)
		return in.scratch
	}

	in.expect('[')
	if kind := in.name(); string(kind) != "uuid" {
		in.failf("%.20q where a UUID belongs", kind)
	}
	uuid := in.name()
	in.expect(']')
	return uuid
}

// applySetDiff returns the set that results from a difference: a value in diff leaves
// the set if it is a member, and joins it otherwise. Both must be sorted, and
// the result is sorted too. An empty result is nil.
func applySetDiff(old, diff []string) []string {
	if len(old) == 0 {
		return diff
	}

	set := make([]string, 0, len(old)+len(diff))
	for _, value := range diff {
		position, isMember := slices.BinarySearch(old, value)
		set = append(set, old[:position]...)
		old = old[position:]
		if isMember {
			old = old[1:]
		} else {
			set = append(set, value)
		}
	}
	set = append(set, old...)
	if len(set) == 0 {
		return nil
	}
	return set
}

// applyMapDiff returns the map that results from a difference: a pair in diff leaves
// the map if the map has exactly that pair, and is stored otherwise. An empty result
// is nil.
func (c *column) applyMapDiff(old map[string]string, diff []pair) map[string]string {
	if len(diff) == 0 {
		return old
	}

	result := map[string]string{}
	maps.Copy(result, old)
	for _, p := range diff {
		oldValue, exists := old[p.key]
		removed := exists && oldValue == p.value
		countsAsAbsent := c.keys != nil && p.value == "" // See Table.Keys.
		if removed || countsAsAbsent {
			delete(result, p.key)
		} else {
			result[p.key] = p.value
		}
	}
	if len(result) == 0 {
		return nil
	}
	return result
}
