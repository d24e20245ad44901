package ovsdb

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func newTestCache(t *testing.T) *tableCache {
	t.Helper()
	decoder, err := newRowDecoder(Table{
		Name: "T", Model: &everyType{}, Columns: []string{"text", "flag", "count", "set", "map", "keyed"},
		Keys: map[string][]string{"keyed": {"wanted"}},
	})
	if err != nil {
		t.Fatal(err)
	}
	return newTableCache(decoder)
}

// apply returns the row of the change that an update of the row "a" causes, or nil.
func apply(t *testing.T, cache *tableCache, update string) Model {
	t.Helper()
	in := newScanner(strings.NewReader(update))
	change, changed := cache.update(in, "a")
	if in.err != nil {
		t.Fatalf("%s: %v", update, in.err)
	}
	if !changed {
		return nil
	}
	return change.Row
}

// The rows are compared only at the end, which shows that no update has modified an earlier one.
func TestDifferencesAreAppliedToACopy(t *testing.T) {
	steps := []struct {
		update string
		want   Model
	}{
		{
			`{"initial":{"text":"x","flag":true,"count":1,"set":["set",["q","o"]],
				"map":["map",[["k","v"],["l",""]]],"keyed":["map",[["wanted","1"],["other","2"]]]}}`,
			&everyType{
				UUID: "a", Text: "x", Flag: new(true), Count: 1, Set: []string{"o", "q"},
				Map: map[string]string{"k": "v", "l": ""}, Keyed: map[string]string{"wanted": "1"},
			},
		},
		{`{"modify":{"keyed":["map",[["other","3"]]]}}`, nil},
		{
			`{"modify":{"flag":false,"set":["set",["r","o","p"]],"map":["map",[["k","w"],["l",""]]],"keyed":["map",[["wanted",""]]]}}`,
			&everyType{UUID: "a", Text: "x", Flag: new(false), Count: 1, Set: []string{"p", "q", "r"}, Map: map[string]string{"k": "w"}},
		},
		{
			`{"modify":{"text":["uuid","u"],"flag":["set",[]],"set":["set",["p","q","r"]],"map":["map",[["k","w"]]]}}`,
			&everyType{UUID: "a", Text: "u", Count: 1},
		},
		{`{"delete":null}`, &everyType{UUID: "a", Text: "u", Count: 1}},
	}
	cache := newTestCache(t)
	var rows []Model
	for _, step := range steps {
		rows = append(rows, apply(t, cache, step.update))
	}
	for i, step := range steps {
		if diff := cmp.Diff(step.want, rows[i]); diff != "" {
			t.Errorf("%s (-want +got):\n%s", step.update, diff)
		}
	}
}

func TestARowStaysUntilBothMonitorsHaveDeletedIt(t *testing.T) {
	first := newTestCache(t)
	second := newTestCache(t)
	first.otherRows = second.rows
	second.otherRows = first.rows
	apply(t, first, `{"initial":{}}`)
	apply(t, second, `{"initial":{}}`)
	if apply(t, first, `{"delete":null}`) != nil {
		t.Error("a row was deleted that the other monitor still has")
	}
	if apply(t, second, `{"delete":null}`) == nil {
		t.Error("a row was kept that no monitor has")
	}
}
