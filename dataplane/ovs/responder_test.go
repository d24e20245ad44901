package ovs

import (
	"fmt"
	"testing"

	"ovn-bgp-agent/dataplane/state"
)

func responderWant(ports ...state.OFPort) Want {
	want := barrierWant()
	want.Responder = state.Responder{Bridge: "br", PatchPorts: ports, Networks: []state.ResponderNetwork{{MAC: state.MAC{2}}}}
	return want
}

func TestTheResponderIsAChangeOfItsOwn(t *testing.T) {
	var have bridgeFlows
	for _, step := range []struct {
		want    Want
		changes string
	}{
		{barrierWant(), "[{add barrier on br}]"},
		{responderWant(1), "[{add responder on br}]"},
		{responderWant(1), "[]"},
		{responderWant(2), "[{update responder on br}]"},
		{Want{Bridge: "br", Prune: true}, "[{remove barrier on br} {remove responder on br}]"},
	} {
		d := have.diff(step.want, nil)
		if got := fmt.Sprint(d.changes); got != step.changes {
			t.Errorf("the changes are %s, want %s", got, step.changes)
		}
		have.barrier = d.barrier
	}
}

func TestAGuessedResponderIsWrittenOnlyWhereNoneIsLeft(t *testing.T) {
	guess := responderWant(1, 2)
	guess.PatchPortsUnknown, guess.Prune = true, false
	var have bridgeFlows
	if d := have.diff(guess, nil); !d.barrier.hasResponder() {
		t.Error("a bare bridge got no responder")
	}
	have.barrier = have.diff(responderWant(1), nil).barrier
	if d := have.diff(guess, nil); len(d.commands) > 0 {
		t.Errorf("a bridge with a responder got %q", d.commands)
	}
}
