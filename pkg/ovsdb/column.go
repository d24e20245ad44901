package ovsdb

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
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
		*field = Value(readOptional(c, in, parseString))
	case *bool:
		*field = Value(readOptional(c, in, parseBool))
	case *int:
		*field = Value(readOptional(c, in, parseInt))
	case **string:
		*field = readOptional(c, in, parseString)
	case **bool:
		*field = readOptional(c, in, parseBool)
	case **int:
		*field = readOptional(c, in, parseInt)
	case *[]string:
		*field = applySetDiff(*field, c.readSet(in))
	case *map[string]string:
		*field = c.applyMapDiff(*field, c.readMap(in))
	}
}

func parseString(atom string) string { return atom }

func parseBool(atom string) bool { return atom == "true" }

func parseInt(atom string) int {
	n, _ := strconv.Atoi(atom) // The server has checked the value against its schema.
	return n
}

// readOptional reads a set of at most one member. It returns nil if the set is empty.
func readOptional[T any](c *column, in *scanner, parse func(string) T) *T {
	atoms := c.readSet(in)
	if len(atoms) == 0 {
		return nil
	}
	return new(parse(atoms[0]))
}

// readSet returns the members of a set as text.
func (c *column) readSet(in *scanner) (atoms []string) {
	if in.peek() != '[' {
		return []string{string(c.readAtom(in))}
	}

	in.expect('[')
	switch kind := string(in.name()); kind {
	case "set":
		in.expect('[')
		for in.more(']') {
			atoms = append(atoms, string(c.readAtom(in)))
		}
	case "map":
		in.failf("%.20q as the value of column %s", kind, c.name)
	default: // The one member is a UUID: ["uuid", "..."].
		atoms = []string{string(in.name())}
	}
	in.expect(']')
	return atoms
}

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
		key, wanted := c.wantedKey(c.readAtom(in))
		value := c.readAtom(in)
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

// readAtom returns the text of an atom, which is valid until the scanner's next read.
func (c *column) readAtom(in *scanner) []byte {
	switch in.peek() {
	case '"':
		in.scratch = in.text(in.scratch[:0], c.maxLength)
	case '[':
		in.expect('[')
		in.name() // This is the word "uuid".
		in.scratch = in.name()
		in.expect(']')
	default:
		in.scratch = in.literal(in.scratch[:0])
	}
	return in.scratch
}

// applySetDiff returns the set that results from a difference: a value in diff leaves
// the set if it is a member, and joins it otherwise. The old set must be sorted, and
// the result is sorted too. An empty result is nil.
func applySetDiff(old, diff []string) []string {
	slices.Sort(diff)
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
