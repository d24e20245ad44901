//go:build lab && full

package speaker

import "testing"

// FRR sends the long form of RFC 9072, with capabilities that the speaker does not use. It also refuses the
// short form, so the session comes up at the second attempt.
func TestFRRWithALongOpen(t *testing.T) {
	f := newFabric(t)
	l := f.addDualStackLeaf(leafSpec{as: 65000})
	neighbour := "neighbor " + l.neighbour
	l.frr.Vtysh("configure", "router bgp",
		neighbour+" extended-optional-parameters",
		neighbour+" capability software-version",
		neighbour+" capability dynamic",
		neighbour+" addpath-tx-all-paths")
	f.announce(a4, a6)
	l.waitFresh(a4, a6)
}
