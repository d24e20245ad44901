#!/bin/sh
# Runs the main scenarios on other versions than Debian 13's. "make test-matrix" calls it.
#
#   matrix.sh [PART...]    of suites, mixed, original and kernels; by default all
#
# It goes on after a failure, and lists the failures at the end.
set -u
cd "$(dirname "$0")/.."
export CGO_ENABLED=0
failed=

# run 'VARIABLE=VALUE... [WRAPPER]' 'TEST...' ARGUMENT...
run() {
	settings=$1 pattern="^Test($(echo $2 | tr ' ' '|'))\$"
	shift 2
	echo "== $settings: $pattern"
	env $settings go test -tags lab,full,matrix -count=1 -timeout 60m -run "$pattern" "$@" || failed="$failed
$settings: $pattern"
}

traffic='VMIsExposedAndWithdrawn RestartsAndSwitchesLoseNothing TrafficFollowsMigrationAndFailover FastPathCarriesWhatEachDriverExposes'
flows='FlowsOnBridgesLimitedToOneOpenFlowVersion DriftIsRepairedFromNotifications
	TheHostAnswersWithoutARouteOrAnAgent EverythingResolvesOnAFlatNetwork AStationBehindANICKeepsItsAddress'
frr='LeakIsKeptInFRR EVPNLinesFollowTheState CheckPlanDrainAndCleanup ReportHasTheStateAndNoSecret'

# Each suite's OVN, OVS, FRR and Neutron. The oldest FRR also gets the guest's VRFs;
# the newest gets them beside the Python agent.
suites() {
	for suite in bookworm trixie sid; do
		run LAB_SUITE=$suite "$traffic $flows $frr LocalOVNSaysWhenItCannotAnswerARP" ./test/e2e ./dataplane/frr
		run LAB_SUITE=$suite OperatorsChanges ./test/neutron
	done
	# The first switch after a boot of Debian 12's guest gets no packet from the kernel.
	# So these share one boot, and the first of them sends none.
	run 'LAB_SUITE=bookworm go run ./test/lab/oneboot' \
		'GuestAddressThatFRRMissedIsAddedAgain GuestAttributesThroughFRR GuestTwoTenantsWithTheSameAddress' -p 1 ./test/e2e ./test/evpn
}

# An older node under newer databases, as in a rolling upgrade.
mixed() {
	run 'LAB_SUITE=trixie LAB_NODE_SUITE=bookworm' "$traffic TheHostAnswersOnACrowdedNetwork OldSchemaIsShownAndAnUpgradeTakesEffect" ./test/e2e
	run 'LAB_SUITE=sid LAB_NODE_SUITE=trixie' "$traffic OldSchemaIsShownAndAnUpgradeTakesEffect" ./test/e2e
	run LAB_NODE_SUITE=bullseye "$flows" ./test/e2e
}

# The Python agent 7.0.0.
original() {
	run LAB_SUITE=sid 'SameHostStateAsTheOriginal SwapWithTheOriginalLosesNothing PythonAgentTakesOverAfterARollback
		GuestSameAsTheOriginalOnVLANsAndInAVRF TheOriginalCannotUseANodeLocalOVN' ./test/e2e
	run LAB_SUITE=sid '.*AsWithTheOriginal EveryDifferenceIsInTheManual' ./test/evpn
}

kernels() {
	for kernel in 5.10 6.1 6.12 sid; do
		run LAB_KERNEL=$kernel 'GuestUsesWhatTheKernelHas ProbeOfTheFIBLookup' -p 1 ./test/e2e ./loader/...
	done
}

[ $# -gt 0 ] || set -- suites mixed original kernels
for part; do
	case $part in
	suites | mixed | original | kernels) $part ;;
	*)
		echo "$0: there is no part \"$part\"; use suites, mixed, original or kernels" >&2
		exit 2
		;;
	esac
done
[ -z "$failed" ] || {
	echo "These failed:$failed" >&2
	exit 1
}
