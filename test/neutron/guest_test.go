//go:build lab && full

package neutron_test

import (
	"testing"

	"ovn-bgp-agent/test/lab"
)

// Neutron is slow under emulation, so one cloud serves both drivers: each node
// runs one of them, and then the other.
func TestGuestOperatorsChangesOnVLANs(t *testing.T) {
	s := newScenario(t, true, lab.DriverNB, lab.DriverSB)
	s.start()
	s.failOver()
	s.startAgents(lab.DriverSB, lab.DriverNB)
	s.start()
	s.failOver()
	s.migrate()
	s.moveGateway()
	s.PinnedFIP.Delete()
	s.delete()
}

func TestGuestAMemberReachesNothingBesideTheOperatorsVLAN(t *testing.T) { newMembers(t, 100).run() }
