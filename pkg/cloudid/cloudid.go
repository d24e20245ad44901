// Package cloudid reads the IDs of OpenStack's resources in all their usual
// spellings: with or without dashes, in either case, in braces, or after "urn:uuid:".
//
// Neutron stores a project's ID as its client has spelt it. So an ID must be normalised
// whether it comes from the operator or from one of OVN's rows.
package cloudid

import (
	"slices"
	"strings"
)

const (
	// uuidDigits is the number of hexadecimal digits in a UUID.
	uuidDigits = 32
	// hashDigits is the length of the IDs that Keystone makes for an LDAP backend.
	hashDigits = 64
)

// UUID returns an ID as Neutron writes its own: in lower case, with dashes.
// If the text is no UUID, it returns the text unchanged and false.
func UUID(text string) (string, bool) {
	if isCanonicalUUID(text) {
		return text, true
	}
	digits := hexDigits(text)
	if len(digits) != uuidDigits {
		return text, false
	}
	return withDashes(digits), true
}

// Project returns an ID as Keystone writes it: in lower case, without dashes.
// If the text is no such ID, it returns the text unchanged and false.
func Project(text string) (string, bool) {
	digits := hexDigits(text)
	if len(digits) != uuidDigits && len(digits) != hashDigits {
		return text, false
	}
	return digits, true
}

// Spellings lists the forms in which a database may hold an ID: first the given one, and
// then those with and without dashes, in lower and upper case. Each must be asked for
// separately, because OVSDB compares strings only exactly.
func Spellings(id string) []string {
	digits, ok := Project(id)
	if !ok {
		return []string{id}
	}
	forms := []string{digits}
	if len(digits) == uuidDigits {
		forms = append(forms, withDashes(digits))
	}

	spellings := []string{id}
	for _, form := range forms {
		for _, spelling := range []string{form, strings.ToUpper(form)} {
			if !slices.Contains(spellings, spelling) {
				spellings = append(spellings, spelling)
			}
		}
	}
	return spellings
}

// hexDigits returns the digits of an ID in lower case, or "" if the text holds anything else.
func hexDigits(text string) string {
	text = strings.TrimPrefix(strings.ToLower(text), "urn:uuid:")
	if strings.HasPrefix(text, "{") && strings.HasSuffix(text, "}") {
		text = text[1 : len(text)-1]
	}
	digits := strings.ReplaceAll(text, "-", "")
	if strings.ContainsFunc(digits, func(r rune) bool { return !isHexDigit(r) }) {
		return ""
	}
	return digits
}

func isHexDigit(r rune) bool { return '0' <= r && r <= '9' || 'a' <= r && r <= 'f' }

// withDashes groups the 32 digits of a UUID as 8-4-4-4-12.
func withDashes(digits string) string {
	return digits[:8] + "-" + digits[8:12] + "-" + digits[12:16] + "-" + digits[16:20] + "-" + digits[20:]
}

// isCanonicalUUID reports whether a text already is a UUID in lower case, with dashes.
// Nearly every row has this form, and recognising it saves an allocation in each pass.
func isCanonicalUUID(text string) bool {
	const shape = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"
	if len(text) != len(shape) {
		return false
	}
	for i, r := range text {
		fits := isHexDigit(r)
		if shape[i] == '-' {
			fits = r == '-'
		}
		if !fits {
			return false
		}
	}
	return true
}
