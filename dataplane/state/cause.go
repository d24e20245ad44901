package state

// Cause is a kind of reason why a node is not ready. The values are public: they appear in the status, in the
// findings of check, and as labels of metrics.
type Cause string

// The causes. docs/operations.md describes each.
const (
	CauseStarting        Cause = "starting"
	CauseDrained         Cause = "drained"
	CauseDatabaseLost    Cause = "database_lost"
	CauseDatabaseBehind  Cause = "database_behind"
	CauseIncompleteView  Cause = "incomplete_view"
	CauseUnmappedPhysnet Cause = "unmapped_physnet"
	CauseFault           Cause = "fault"
	CauseHeld            Cause = "held"
	CauseSpeaker         Cause = "speaker"
	CauseNotAdvertised   Cause = "not_advertised"
	CauseFastPath        Cause = "fast_path"
	CauseNoUplinkRoute   Cause = "no_uplink_route"
	CauseForwardingOff   Cause = "forwarding_off"
	CausePathBlocked     Cause = "path_blocked"
	CauseReversePath     Cause = "reverse_path_filter"
	CauseVSwitchd        Cause = "ovs_vswitchd"
	CauseController      Cause = "ovn_controller"
	CausePythonAgent     Cause = "python_agent"
)

// Causes returns those that can make a node not ready.
func Causes() []Cause {
	return []Cause{
		CauseStarting, CauseDrained,
		CauseDatabaseLost, CauseDatabaseBehind, CauseIncompleteView, CauseUnmappedPhysnet,
		CauseFault, CauseHeld, CauseSpeaker, CauseNotAdvertised, CauseFastPath,
		CauseNoUplinkRoute, CauseForwardingOff, CausePathBlocked,
		CauseVSwitchd, CauseController, CausePythonAgent,
	}
}

// WarningCauses returns those that a warning can have.
func WarningCauses() []Cause {
	return []Cause{
		CauseUnmappedPhysnet, CauseNoUplinkRoute, CauseForwardingOff, CausePathBlocked, CauseReversePath,
		CauseVSwitchd, CauseController, CausePythonAgent,
	}
}
