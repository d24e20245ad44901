package report

import (
	"fmt"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/mode"
	"ovn-bgp-agent/pkg/wiring"
)

// manyRules is the number of ip rules above which the classic path is slow enough to mention.
const manyRules = 500

// ruleScope returns the scope that is in use, which is never auto. It is address if that is so for any bridge.
func ruleScope(cfg config.Config, wired *wiring.Wired) state.RuleScope {
	scope := mode.RuleScope(cfg)
	if scope != state.ScopeAuto {
		return scope
	}
	if len(wired.SharingBridges) > 0 {
		return state.ScopeAddress
	}
	return state.ScopeBridge
}

// RuleAdvice says what to do if there are so many ip rules that they slow the classic path down.
// Otherwise it returns empty strings.
func RuleAdvice(cfg config.Config, wired *wiring.Wired) (problem, remedy string) {
	rules := len(wired.State.Rules)
	if rules <= manyRules || ruleScope(cfg, wired) != state.ScopeAddress {
		return "", ""
	}
	problem = fmt.Sprintf("the classic path, which is also the fallback, walks %d rules for each packet", rules)
	if len(wired.SharingBridges) > 0 {
		const shared = "one rule would do if table %d of %s held only the agent's routes"
		bridge := wired.SharingBridges[0]
		return problem, fmt.Sprintf(shared, bridge.Table, bridge.Name)
	}
	return problem, "rule_scope = bridge avoids that"
}
