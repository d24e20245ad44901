package kernel

import (
	"maps"
	"math/rand/v2"
	"testing"
)

func TestAnInventoryActsAsAMapWithMarks(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var got inventory[int, int]
	all, unwanted := map[int]int{}, map[int]int{}
	for round := 1; round <= 5000; round++ {
		key := random.IntN(8)
		_, exists := all[key]
		_, isUnwanted := unwanted[key]
		switch random.IntN(7) {
		case 0, 1:
			got.put(key, round)
			all[key] = round
			if !exists || isUnwanted {
				unwanted[key] = round
			}
		case 2, 3:
			got.remove(key)
			delete(all, key)
			delete(unwanted, key)
		case 4, 5:
			if value, found := got.markWanted(key); value != all[key] || found != exists || got.isWanted(key) != exists {
				t.Fatalf("round %d: marking %d in %v gave %d, %v", round, key, all, value, found)
			}
			delete(unwanted, key)
		case 6:
			got.clearMarks()
			unwanted = maps.Clone(all)
		}
		if !maps.Equal(maps.Collect(got.all()), all) || !maps.Equal(maps.Collect(got.unwanted()), unwanted) || got.get(key) != all[key] {
			t.Fatalf("round %d: got %+v, want %v of which %v are unwanted", round, got, all, unwanted)
		}
	}
}
