package ovsdb

import (
	"encoding/binary"
	"maps"
	"slices"
	"strconv"
)

// A cell is the value of one column: its atoms as text, each after its length.
// A map has keys and values in turn. A packed row is the same list of its cells.
type cell string

func appendItem[T ~string | ~[]byte](dst []byte, item T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(item))), item...)
}

// cut splits off the first item. An empty cell yields "", which is how OVSDB
// leaves out a default value.
func (c cell) cut() (first string, rest cell) {
	length, start := binary.Uvarint([]byte(c[:min(len(c), binary.MaxVarintLen64)]))
	end := start + int(length) //nolint:gosec // It was a length.
	return string(c[start:end]), c[end:]
}

func (c cell) first() string {
	first, _ := c.cut()
	return first
}

func (c cell) list() []string {
	n := 0
	for rest := c; rest != ""; n++ {
		_, rest = rest.cut()
	}
	if n == 0 {
		return nil
	}
	items := make([]string, n)
	for i := range items {
		items[i], c = c.cut()
	}
	return items
}

// pairs reads a map. Given a list of keys, the cell has each key's position in
// its place, as one byte.
func (c cell) pairs(keys []string) map[string]string {
	if c == "" {
		return nil
	}
	pairs := map[string]string{}
	for c != "" {
		var key string
		if key, c = c.cut(); keys != nil {
			key = keys[key[0]]
		}
		pairs[key], c = c.cut()
	}
	return pairs
}

// toggle applies the difference of a set: a member that is named leaves, and
// any other value joins.
func (c cell) toggle(diff cell) []byte {
	members, named := c.list(), diff.list()
	slices.Sort(members)
	slices.Sort(named)
	out := make([]byte, 0, len(c)+len(diff))
	for len(members) > 0 || len(named) > 0 {
		switch {
		case len(named) == 0 || len(members) > 0 && members[0] < named[0]:
			out, members = appendItem(out, members[0]), members[1:]
		case len(members) == 0 || named[0] < members[0]:
			out, named = appendItem(out, named[0]), named[1:]
		default:
			members, named = members[1:], named[1:]
		}
	}
	return out
}

// merge applies the difference of a map: a pair that is there leaves, and any
// other is set.
func (c cell) merge(diff cell, dropEmpty bool) []byte {
	pairs := map[string]string{}
	maps.Copy(pairs, c.pairs(nil))
	for key, value := range diff.pairs(nil) {
		if old, ok := pairs[key]; ok && old == value || dropEmpty && value == "" {
			delete(pairs, key)
		} else {
			pairs[key] = value
		}
	}
	var out []byte
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		out = appendItem(appendItem(out, key), pairs[key])
	}
	return out
}

// assign sets a field of a model, given its address, and reports whether its
// type is one that a Model may have.
func (c cell) assign(field any, keys []string) bool {
	switch field := field.(type) {
	case *string:
		*field = c.first()
	case *bool:
		*field = c.first() == "true"
	case *int:
		*field, _ = strconv.Atoi(c.first()) // Empty is zero, and the server has checked the rest.
	case **string:
		assignOptional(c, field)
	case **bool:
		assignOptional(c, field)
	case **int:
		assignOptional(c, field)
	case *[]string:
		*field = c.list()
	case *map[string]string:
		*field = c.pairs(keys)
	default:
		return false
	}
	return true
}

func assignOptional[T any](c cell, field **T) {
	if c != "" {
		*field = new(T)
		c.assign(*field, nil)
	}
}
