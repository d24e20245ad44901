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

const lengthSize = 4

// openItem starts an item whose length closeItem fills in.
func openItem(dst []byte) (_ []byte, start int) {
	return append(dst, 0, 0, 0, 0), len(dst) + lengthSize
}

func closeItem(dst []byte, start int) []byte {
	binary.LittleEndian.PutUint32(dst[start-lengthSize:], uint32(len(dst)-start)) //nolint:gosec // No server holds a row of 4 GiB.
	return dst
}

func appendItem[T ~string | ~[]byte](dst []byte, item T) []byte {
	dst, start := openItem(dst)
	return closeItem(append(dst, item...), start)
}

// cut splits off the first item. An empty cell yields "", which is how OVSDB
// leaves out a default value.
func (c cell) cut() (first string, rest cell) {
	if c == "" {
		return "", ""
	}
	end := lengthSize + int(binary.LittleEndian.Uint32([]byte(c[:lengthSize])))
	return string(c[lengthSize:end]), c[end:]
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

func (c cell) pairs() map[string]string {
	if c == "" {
		return nil
	}
	pairs := map[string]string{}
	for c != "" {
		var key string
		key, c = c.cut()
		pairs[key], c = c.cut()
	}
	return pairs
}

// toggle applies the difference of a set: a member that is named leaves, and
// any other value joins.
func (c cell) toggle(diff cell) []byte {
	named := diff.list()
	slices.Sort(named)
	left := make([]bool, len(named))
	out := make([]byte, 0, len(c)+len(diff))
	for c != "" {
		var member string
		member, c = c.cut()
		if i, found := slices.BinarySearch(named, member); found {
			left[i] = true
		} else {
			out = appendItem(out, member)
		}
	}
	for i, member := range named {
		if !left[i] {
			out = appendItem(out, member)
		}
	}
	return out
}

// merge applies the difference of a map: a pair that is there leaves, and any
// other is set.
func (c cell) merge(diff cell) []byte {
	pairs := map[string]string{}
	maps.Copy(pairs, c.pairs())
	for key, value := range diff.pairs() {
		if old, ok := pairs[key]; ok && old == value {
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
// type is one that a Streamed table may have.
func (c cell) assign(field any) bool {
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
		*field = c.pairs()
	default:
		return false
	}
	return true
}

func assignOptional[T any](c cell, field **T) {
	if c != "" {
		*field = new(T)
		c.assign(*field)
	}
}
