package reconcile

import (
	"net/netip"
	"testing"
	"time"

	"ovn-bgp-agent/pkg/ovn/intent"
)

func TestGraceNeedsNoIntentFromTheEndOfAMigration(t *testing.T) {
	for _, tt := range []struct {
		name string
		// seen is the address's Move in each Intent before it disappears.
		seen []intent.Move
		kept bool
	}{
		{"the migration has ended", []intent.Move{intent.Arriving, intent.Staying}, true},
		{"it ended an Intent ago", []intent.Move{intent.Arriving, intent.Staying, intent.Staying}, true},
		{"it was aborted", []intent.Move{intent.Arriving}, false},
		{"the VM has moved on", []intent.Move{intent.Arriving, intent.Staying, intent.Leaving}, false},
		{"one to another node was aborted", []intent.Move{intent.Leaving, intent.Staying}, false},
		{"there was none", []intent.Move{intent.Staying}, false},
	} {
		for _, kind := range []intent.Kind{intent.KindPort, intent.KindFloatingIP} {
			var grace migrationGrace
			now := time.Now()
			for _, move := range tt.seen {
				address := intent.Address{IP: netip.MustParseAddr("192.0.2.5"), Kind: kind, Move: move}
				grace.extend(intent.Intent{Addresses: []intent.Address{address}}, now)
			}

			kept := len(grace.extend(intent.Intent{}, now).Addresses) > 0
			if kept != tt.kept {
				t.Errorf("%s, %v: kept = %v, want %v", tt.name, kind, kept, tt.kept)
			}
			if left := grace.extend(intent.Intent{}, now.Add(migrationGraceTime)).Addresses; len(left) > 0 {
				t.Errorf("%s, %v: %v outlasts the grace time", tt.name, kind, left)
			}
		}
	}
}
