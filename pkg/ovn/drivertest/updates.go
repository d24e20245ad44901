package drivertest

import (
	"cmp"
	"flag"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

// useFixedSeed makes a property test repeatable. The flag -rapid.seed picks another seed.
func useFixedSeed(t *testing.T) {
	t.Helper()
	seed := flag.Lookup("rapid.seed").Value
	if seed.String() != "0" {
		return
	}
	if err := seed.Set("1"); err != nil {
		t.Fatal(err)
	}
}

// drawCase picks a case. Rapid favours small numbers, so a large one is drawn and reduced, which spreads the choice.
func drawCase(t *rapid.T, cases []Case) Case {
	return cases[rapid.IntRange(0, 1<<20).Draw(t, "case")%len(cases)]
}

// CheckUpdates is a property test that a driver signals every update that changes its Intent, and that the Intent does
// not depend on the order of the updates.
//
// It mixes the rows of the cases into random transactions. Like the agent, it asks for a new Intent only after a
// signal, and not always at once. That Intent must always equal the Intent of a new driver with the same rows.
func CheckUpdates(t *testing.T, newDriver func() driver.Driver, cases []Case) {
	t.Helper()
	useFixedSeed(t)
	variants := variantsOf(cases)
	keys := slices.Sorted(maps.Keys(variants))

	rapid.Check(t, func(t *rapid.T) {
		c := drawCase(t, cases)
		initial := slices.Concat(drawCase(t, cases).Rows, drawCase(t, cases).Rows, c.Rows)
		db := randomDatabase{rows: initial.byKey(), variants: variants, keys: keys}

		live := Load(newDriver(), db.shuffled(t))
		have, haveErr := c.intentOf(live)
		signalled := false

		for left := 40; left > 0; left-- {
			signalledNow := Apply(live, db.change(t)...)
			signalled = signalled || signalledNow

			// A busy agent misses its turn, and sees several transactions at once.
			busy := left > 1 && rapid.IntRange(0, 4).Draw(t, "busy") == 4
			if busy {
				continue
			}
			if signalled {
				have, haveErr = c.intentOf(live)
			}

			want, wantErr := c.intentOf(Load(newDriver(), db.shuffled(t)))
			if !reflect.DeepEqual(have, want) || !reflect.DeepEqual(haveErr, wantErr) {
				t.Fatalf("signalled: %v\nhave %+v, %v\nwant %+v, %v", signalled, have, haveErr, want, wantErr)
			}
			signalled = false
		}

		checkReferences(t, have)
		checkExplanations(t, live, c, have)
	})
}

// variantsOf returns, by keyOf, all versions of each row that occur in the cases.
func variantsOf(cases []Case) map[string]Rows {
	variants := map[string]Rows{}
	for _, c := range cases {
		for _, row := range c.Rows {
			key := keyOf(row)
			if !slices.Contains(variants[key], row) {
				variants[key] = append(variants[key], row)
			}
		}
	}
	return variants
}

// randomDatabase is a database whose rows change at random.
type randomDatabase struct {
	// rows holds the present content, and variants the versions that each row may take. Both are keyed by keyOf.
	rows     map[string]ovsdb.Model
	variants map[string]Rows
	// keys holds the sorted keys of variants.
	keys []string
}

// shuffled returns the present rows in a random order.
func (db *randomDatabase) shuffled(t *rapid.T) (rows Rows) {
	keys := slices.Sorted(maps.Keys(db.rows))
	for _, key := range rapid.Permutation(keys).Draw(t, "order") {
		rows = append(rows, db.rows[key])
	}
	return rows
}

// change replaces or deletes up to three rows, and returns that as a transaction.
func (db *randomDatabase) change(t *rapid.T) (batch []ovsdb.Change) {
	for _, key := range rapid.SliceOfN(rapid.SampledFrom(db.keys), 1, 3).Draw(t, "rows") {
		old, exists := db.rows[key]
		deleted := exists && rapid.IntRange(0, 5).Draw(t, "delete") == 5
		if deleted {
			delete(db.rows, key)
			batch = append(batch, ovsdb.Change{Row: old, Deleted: true})
			continue
		}

		variants := db.variants[key]
		row := variants[rapid.IntRange(0, len(variants)-1).Draw(t, "variant")]
		db.rows[key] = row
		batch = append(batch, ovsdb.Change{Row: row})
	}
	return batch
}

// checkReferences checks what package intent promises about every Intent.
func checkReferences(t rapid.TB, in intent.Intent) {
	checkSubnets(t, in)
	for i, a := range in.Addresses {
		if i > 0 && compareAddresses(in.Addresses[i-1], a) >= 0 {
			t.Errorf("%s is repeated or out of order", a.IP)
		}

		isItsNetwork := func(n intent.Network) bool { return n.ID == a.Network }
		if !slices.ContainsFunc(in.Networks, isItsNetwork) {
			t.Errorf("%s is on the unknown network %q", a.IP, a.Network)
		}

		isItsSubnet := func(s intent.Subnet) bool {
			return s.Prefix == a.TenantSubnet && s.VPN == a.VPN && s.Prefix.Contains(a.IP)
		}
		if a.TenantSubnet.IsValid() && !slices.ContainsFunc(in.Subnets, isItsSubnet) {
			t.Errorf("%s is behind %s, which is not one of the subnets", a.IP, a.TenantSubnet)
		}
	}
}

// checkExplanations checks that Explain agrees with an Intent.
func checkExplanations(t *rapid.T, d driver.Driver, c Case, in intent.Intent) {
	for _, a := range in.Addresses {
		verdicts := d.Explain(a.IP, c.chassis(), c.policy())
		if len(verdicts) == 0 || !strings.HasPrefix(verdicts[0].Why, "exposed") {
			t.Errorf("%s is exposed, but explained as %v", a.IP, verdicts)
		}
	}
}

// checkSubnets checks what package intent promises about the subnets of every Intent.
func checkSubnets(t rapid.TB, in intent.Intent) {
	for i, s := range in.Subnets {
		if i > 0 && compareSubnets(in.Subnets[i-1], s) >= 0 {
			t.Errorf("%s is repeated or out of order", s.Prefix)
		}

		sameFamily := s.Prefix.Addr().Is4() == s.Gateway.Addr().Is4()
		if s.Prefix != s.Prefix.Masked() || !sameFamily {
			t.Errorf("subnet %s via %s is malformed", s.Prefix, s.Gateway)
		}
	}
}

func compareAddresses(a, b intent.Address) int {
	return cmp.Or(a.IP.Compare(b.IP), cmp.Compare(a.VPN.VNI, b.VPN.VNI))
}

func compareSubnets(a, b intent.Subnet) int {
	return cmp.Or(a.Prefix.Compare(b.Prefix), cmp.Compare(a.VPN.VNI, b.VPN.VNI))
}
