package standalone

import (
	"errors"
	"fmt"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/reconcile"
	"ovn-bgp-agent/pkg/wiring"
)

// vlans fails if the agent would stop for want of provider_vlans. The packages look for
// the subject before they restart an agent.
func (c *checklist) vlans(wired *wiring.Wired) {
	if unlisted, ok := errors.AsType[reconcile.UnlistedVLANs](wired.Unlisted); ok {
		c.add("configuration", state.Failure, reconcile.UnlistedProblem, unlisted.Remedy())
	}
}

func (c *checklist) unserved(wired *wiring.Wired) {
	for _, n := range wired.Unserved {
		c.add("network "+string(n.Neutron), state.OK, "it is left alone: "+n.Detail, "")
	}
}

// closed gives each reason a line.
func (c *checklist) closed(wired *wiring.Wired) {
	for _, open := range []bool{false, true} {
		var reasons []string
		prefixes := map[string][]string{}
		for _, rule := range wired.Closed {
			if rule.Open != open {
				continue
			}
			if prefixes[rule.Why] == nil {
				reasons = append(reasons, rule.Why)
			}
			prefixes[rule.Why] = append(prefixes[rule.Why], rule.Prefix.String())
		}
		var lines []string
		for _, why := range reasons {
			lines = append(lines, why+": "+shortened(prefixes[why]))
		}
		subject := "closed to VMs"
		if open {
			subject = "open to VMs"
		}
		if len(lines) > 0 {
			c.add(subject, state.OK, strings.Join(lines, "\n"), "")
		}
	}
}

func shortened(items []string) string {
	const most = 8
	if len(items) <= most {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf(`%s and %d more, which "plan --all" lists`, strings.Join(items[:most], ", "), len(items)-most)
}
