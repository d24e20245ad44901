package main

import (
	"slices"
	"testing"
)

func TestRules(t *testing.T) {
	for body, want := range map[string][]string{
		"if err := f(); err != nil {}": nil,
		"a, b = b, a":                  nil,
		"a, err := f()":                nil,
		"if err = f(); err != nil {}":  {"f.go:3:1: " + hiddenSideEffect},
		"if n++; n > 1 {}":             {"f.go:3:1: " + hiddenSideEffect},
		"switch f(); {}":               {"f.go:3:1: " + hiddenSideEffect},
		"a, b := 1, 2":                 {"f.go:3:1: " + parallelAssignment},
		"a(); b()":                     {"f.go:2:10: " + crowdedLine},
	} {
		got, err := checkFile("f.go", "package p\nfunc f() {\n"+body+"\n}")
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q and error %v, want %q", body, got, err, want)
		}
	}
}
