package state

import (
	"net/netip"
	"slices"
	"testing"
)

func TestPrefixListKeepsItsPrefixes(t *testing.T) {
	var want []netip.Prefix
	var list PrefixList
	for _, text := range []string{"0.0.0.0/0", "::/0", "192.0.2.1/32", "2001:db8::/32", "::ffff:0:0/96"} {
		want = append(want, netip.MustParsePrefix(text))
		list.Append(want[len(want)-1])
	}
	if got := slices.Collect(list.All); !slices.Equal(got, want) || list.Validate() != nil {
		t.Errorf("got %v, %v", got, list.Validate())
	}
}

// A list is valid exactly if its prefixes make up the whole of it.
func FuzzPrefixList(f *testing.F) {
	for _, seed := range [][]byte{{4, 10, 0, 0, 0, 8}, {4, 10, 0, 0, 1, 8}, {4, 10, 0, 0, 0, 33}, {16, 1}, {0, 0}, {255}} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var again PrefixList
		for prefix := range PrefixList(data).All {
			again.Append(prefix)
		}
		if err := PrefixList(data).Validate(); (err == nil) != slices.Equal(again, data) {
			t.Errorf("%v gives %v, and the error %v", data, again, err)
		}
	})
}
