package report

import (
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/wiring"
)

func TestRuleScopeAndAdvice(t *testing.T) {
	const useBridge = "rule_scope = bridge avoids that"
	tests := map[string]struct {
		dataplane   state.Mode
		scope, used state.RuleScope
		shared      []state.Bridge
		rules       int
		remedy      string
	}{
		"the default":  {state.ModeAuto, state.ScopeAuto, state.ScopeBridge, nil, 501, ""},
		"few rules":    {state.ModeAuto, state.ScopeAddress, state.ScopeAddress, nil, 500, ""},
		"many rules":   {state.ModeAuto, state.ScopeAddress, state.ScopeAddress, nil, 501, useBridge},
		"without eBPF": {state.ModeOVS, state.ScopeAuto, state.ScopeAddress, nil, 501, useBridge},
		"followed":     {state.ModeOVS, state.ScopeBridge, state.ScopeBridge, nil, 501, ""},
		"a shared table": {
			state.ModeAuto, state.ScopeAuto, state.ScopeAddress,
			[]state.Bridge{{Name: "br-ex", Table: 200}},
			501,
			"one rule would do if table 200 of br-ex held only the agent's routes",
		},
	}
	for name, tt := range tests {
		cfg := config.Config{Dataplane: config.Dataplane{Mode: tt.dataplane, RuleScope: tt.scope}}
		wired := &wiring.Wired{State: state.State{Rules: make([]state.Rule, tt.rules)}, SharingBridges: tt.shared}
		expectEqual(t, name, tt.used, ruleScope(cfg, wired))
		_, remedy := RuleAdvice(cfg, wired)
		expectEqual(t, name, tt.remedy, remedy)
	}
}
