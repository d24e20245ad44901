package fastpath

import (
	"slices"

	"ovn-bgp-agent/dataplane/state"
)

// Amend is Sync for a change of some entries, and must follow one.
func (f *FastPath) Amend(old, now []state.FastEntry) error {
	f.mu.Lock()
	want := f.want
	want.Entries = slices.Clone(want.Entries)
	f.mu.Unlock()
	want.Entries = slices.DeleteFunc(want.Entries, func(e state.FastEntry) bool { return slices.Contains(old, e) })
	want.Entries = append(want.Entries, now...)
	return f.Sync(want)
}
