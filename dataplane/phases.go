package dataplane

// A phase is one part of a pass.
type phase func(*pass)

// applyPhases is the order in which Apply and Plan write. It keeps two rules, so that the peers
// never send traffic that the host cannot deliver: a prefix is wired before it is announced, and it
// is withdrawn before it is unwired.
var applyPhases = []phase{
	// Prepare the devices, and stop announcing the prefixes that have left.
	(*pass).withdrawMissed,
	(*pass).filterVRFs,
	(*pass).createPorts,
	(*pass).writeLinks,
	(*pass).withdraw,

	// Wire the prefixes that have come, and then announce them.
	(*pass).attachPorts,
	(*pass).wire,
	(*pass).syncFlows,
	(*pass).announce,

	// The classic path forwards by now, so these only make it faster.
	(*pass).syncFastPath,
	(*pass).syncFlowCache,

	// Remove what is no longer needed.
	(*pass).unwire,
	(*pass).release,
	(*pass).trimVRFFilter,

	(*pass).syncFRR,
}

// cleanupPhases is the order in which a cleanup writes. The middle is taken from applyPhases, and
// removes what a State without any objects does not list.
var cleanupPhases = []phase{
	(*pass).detachFastPath,
	(*pass).giveBackSysctls,

	(*pass).createPorts, // With nothing wanted, this and the next phase only make the plans.
	(*pass).writeLinks,
	(*pass).withdraw,
	(*pass).unwire,
	(*pass).release,

	(*pass).cleanUpVRFFilter,
	(*pass).removeBase,
}
