package launch

import (
	"fmt"
	"slices"
)

// Among checks the names that a flag was given.
func Among(flag string, chosen, known []string) error {
	if len(chosen) == 0 {
		return fmt.Errorf("%s: name some of %q", flag, known)
	}
	for _, name := range chosen {
		if !slices.Contains(known, name) {
			return fmt.Errorf("%s: %q is not one of %q", flag, name, known)
		}
	}
	return nil
}
