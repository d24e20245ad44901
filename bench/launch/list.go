package launch

import (
	"fmt"
	"slices"
	"strings"
)

// A List is the value of a flag that picks some of a few words, separated by commas.
type List[T ~string] struct {
	// Chosen holds the default at first. The words that the user picks are stored
	// there in the order of All.
	Chosen     *[]T
	All        []T
	MayBeEmpty bool
}

// SomeOf returns a List that takes at least one word, and has all of them by default.
func SomeOf[T ~string](chosen *[]T, all []T) List[T] {
	*chosen = all
	return List[T]{Chosen: chosen, All: all}
}

// AnyOf is like [SomeOf], but the List may be empty.
func AnyOf[T ~string](chosen *[]T, all []T) List[T] {
	list := SomeOf(chosen, all)
	list.MayBeEmpty = true
	return list
}

// Set implements pflag.Value.
func (l List[T]) Set(text string) error {
	if text == "" && l.MayBeEmpty {
		*l.Chosen = nil
		return nil
	}
	words := strings.Split(text, ",")
	for _, word := range words {
		if !slices.Contains(l.All, T(word)) {
			return fmt.Errorf("%q is not one of %s", word, join(l.All))
		}
	}
	notChosen := func(word T) bool { return !slices.Contains(words, string(word)) }
	*l.Chosen = slices.DeleteFunc(slices.Clone(l.All), notChosen)
	return nil
}

// String implements pflag.Value.
func (l List[T]) String() string { return join(*l.Chosen) }

// Type implements pflag.Value.
func (l List[T]) Type() string { return "list" }

func join[T ~string](list []T) string {
	words := make([]string, len(list))
	for i, word := range list {
		words[i] = string(word)
	}
	return strings.Join(words, ",")
}
