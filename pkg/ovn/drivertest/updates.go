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

func seedRapid(t *testing.T) {
	t.Helper()
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		if err := seed.Set("1"); err != nil {
			t.Fatal(err)
		}
	}
}

// CheckUpdates mixes the rows of the cases into random transactions. It plays an
// agent that asks for a new Intent some time after a signal, and only then, and
// requires that its Intent is always the one of a cold start.
// -rapid.seed picks another seed.
func CheckUpdates(t *testing.T, newDriver func() driver.Driver, cases []Case) {
	t.Helper()
	seedRapid(t)
	variants := map[string]Rows{}
	for _, c := range cases {
		for _, row := range c.Rows {
			if id := keyOf(row); !slices.Contains(variants[id], row) {
				variants[id] = append(variants[id], row)
			}
		}
	}
	ids := slices.Sorted(maps.Keys(variants))
	pick := func(t *rapid.T) Case { return cases[rapid.IntRange(0, 1<<20).Draw(t, "case")%len(cases)] }

	rapid.Check(t, func(t *rapid.T) {
		c := pick(t)
		db := map[string]ovsdb.Model{}
		for _, row := range slices.Concat(pick(t).Rows, pick(t).Rows, c.Rows) {
			db[keyOf(row)] = row
		}
		coldStart := func() driver.Driver {
			var rows Rows
			for _, id := range rapid.Permutation(slices.Sorted(maps.Keys(db))).Draw(t, "order") {
				rows = append(rows, db[id])
			}
			return Load(newDriver(), rows)
		}
		live := coldStart()
		have, haveErr := live.Intent(c.chassis(), c.policy())
		woke := false
		for left := 40; left > 0; left-- {
			var batch []ovsdb.Change
			for _, id := range rapid.SliceOfN(rapid.SampledFrom(ids), 1, 3).Draw(t, "rows") {
				if old, ok := db[id]; ok && rapid.IntRange(0, 5).Draw(t, "delete") == 5 {
					delete(db, id)
					batch = append(batch, ovsdb.Change{Row: old, Deleted: true})
					continue
				}
				db[id] = variants[id][rapid.IntRange(0, len(variants[id])-1).Draw(t, "variant")]
				batch = append(batch, ovsdb.Change{Row: db[id]})
			}
			woke = Apply(live, batch...) || woke
			if left > 1 && rapid.IntRange(0, 4).Draw(t, "busy") == 4 {
				continue
			}
			if woke {
				have, haveErr = live.Intent(c.chassis(), c.policy())
			}
			want, wantErr := coldStart().Intent(c.chassis(), c.policy())
			if !reflect.DeepEqual(have, want) || !reflect.DeepEqual(haveErr, wantErr) {
				t.Fatalf("signalled: %v\nhave %+v, %v\nwant %+v, %v", woke, have, haveErr, want, wantErr)
			}
			woke = false
		}
		checkContract(t, live, c, have)
	})
}

// checkContract tests what package intent promises of every Intent.
func checkContract(t *rapid.T, d driver.Driver, c Case, in intent.Intent) {
	for i, a := range in.Addresses {
		if i > 0 && cmp.Or(in.Addresses[i-1].IP.Compare(a.IP), cmp.Compare(in.Addresses[i-1].VPN.VNI, a.VPN.VNI)) >= 0 {
			t.Errorf("%s is repeated or out of order", a.IP)
		}
		if !slices.ContainsFunc(in.Networks, func(n intent.Network) bool { return n.ID == a.Network }) {
			t.Errorf("%s is on the unknown network %q", a.IP, a.Network)
		}
		carries := func(s intent.Subnet) bool { return s.Prefix == a.Behind && s.VPN == a.VPN && s.Prefix.Contains(a.IP) }
		if a.Behind.IsValid() && !slices.ContainsFunc(in.Subnets, carries) {
			t.Errorf("no subnet carries %s behind %s", a.IP, a.Behind)
		}
		if why := d.Explain(a.IP, c.chassis(), c.policy()); len(why) == 0 || !strings.HasPrefix(why[0].Why, "exposed") {
			t.Errorf("%s is exposed, but explained as %v", a.IP, why)
		}
	}
	for i, s := range in.Subnets {
		if i > 0 && cmp.Or(in.Subnets[i-1].Prefix.Compare(s.Prefix), cmp.Compare(in.Subnets[i-1].VPN.VNI, s.VPN.VNI)) >= 0 {
			t.Errorf("%s is repeated or out of order", s.Prefix)
		}
		if s.Prefix != s.Prefix.Masked() || s.Prefix.Addr().Is4() != s.Gateway.Addr().Is4() {
			t.Errorf("subnet %s via %s is malformed", s.Prefix, s.Gateway)
		}
	}
}
