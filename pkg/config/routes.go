package config

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

// This file reads the [routes:NAME] sections, which give announced routes their BGP attributes.

const (
	routesPrefix = "routes:"
	// maxMED is far below the largest MED, because a route whose preference is lowered gets a higher one.
	maxMED = 1_000_000_000
	// maxRuleNetworks is the most networks that all the sections together may name. It bounds the number of
	// entries in FRR's route map.
	maxRuleNetworks = 1000
)

// routeKeys lists the options of such a section.
var routeKeys = []string{"kinds", "networks", "communities", "large_communities", "local_preference", "med"}

// RouteKind says what an announced prefix is in the cloud. A rule can select routes by it.
type RouteKind string

// The kinds of route.
const (
	// RouteProvider is a port, a virtual port or a load balancer on a provider network.
	RouteProvider RouteKind = "provider"
	// RouteFloating is a floating IP, port forwardings included.
	RouteFloating RouteKind = "floating"
	// RouteGateway is a router's address on a provider network.
	RouteGateway RouteKind = "gateway"
	// RouteTenant is an address or a subnet behind a router.
	RouteTenant RouteKind = "tenant"
)

// RouteKinds lists all the kinds of route.
func RouteKinds() []RouteKind {
	return []RouteKind{RouteProvider, RouteFloating, RouteGateway, RouteTenant}
}

// RouteRule is one [routes:NAME] section. It gives its attributes to the routes that match both Kinds and
// Networks. An empty list matches every route.
type RouteRule struct {
	Name  string
	Kinds []RouteKind
	// Networks holds the IDs of Neutron networks, in lower case and with dashes.
	Networks   []string
	Attributes state.Attributes
}

// matches reports whether the rule applies to a route of a kind, on a network.
func (r RouteRule) matches(kind RouteKind, network string) bool {
	matchesKind := len(r.Kinds) == 0 || slices.Contains(r.Kinds, kind)
	matchesNetwork := len(r.Networks) == 0 || slices.Contains(r.Networks, network)
	return matchesKind && matchesNetwork
}

// specificity ranks a rule. One that names networks is more specific than one that names kinds, and one
// that names both is the most specific.
func (r RouteRule) specificity() int {
	rank := 0
	if len(r.Networks) > 0 {
		rank += 2
	}
	if len(r.Kinds) > 0 {
		rank++
	}
	return rank
}

// RouteAttributes returns the attributes that all the rules together give a route. Their communities add up.
// The local preference and the MED each come from the last matching rule that sets one.
func (b BGP) RouteAttributes(kind RouteKind, network string) state.Attributes {
	var attributes state.Attributes
	for _, rule := range b.Routes {
		if rule.matches(kind, network) {
			attributes = attributes.With(rule.Attributes)
		}
	}
	return attributes
}

// RouteNetworks lists the networks that the rules tell apart, sorted. The first is "", which stands for all the
// networks that no rule names.
func (b BGP) RouteNetworks() []string {
	networks := []string{""}
	for _, rule := range b.Routes {
		networks = append(networks, rule.Networks...)
	}
	slices.Sort(networks)
	return slices.Compact(networks)
}

// readRouteRules returns the rules, the least specific first. Those that are equally specific are sorted by name.
func (l *loader) readRouteRules(speaker Speaker) []RouteRule {
	for _, section := range l.routeSections {
		l.refuseUnknownRouteKeys(section)
	}

	var rules []RouteRule
	headers := firstHeaders(l.routeSections)
	for _, section := range slices.Sorted(maps.Keys(headers)) {
		rule := l.readRouteRule(section, headers[section])
		rules = append(rules, rule)

		if speaker == SpeakerFRR && slices.ContainsFunc(rule.Attributes.Communities, stopsExport) {
			const stopped = "[%.80s] communities: this node's own FRR obeys no-export, no-export-subconfed " +
				"and no-advertise, so no eBGP peer gets these routes"
			l.warn(headers[section], stopped, section)
		}
	}
	if len(rules) == 0 {
		return nil
	}

	slices.SortStableFunc(rules, func(a, b RouteRule) int { return cmp.Compare(a.specificity(), b.specificity()) })
	last := rules[len(rules)-1]
	l.checkRouteLimits(BGP{Routes: rules}, headers[routesPrefix+last.Name])
	return rules
}

// refuseUnknownRouteKeys makes an error of each unknown option of a rule. In a fixed section that is only a
// warning, but a route that lacks a community may go where it must not.
func (l *loader) refuseUnknownRouteKeys(section namedSection) {
	for _, entry := range section.Entries {
		if slices.Contains(routeKeys, entry.Key) {
			continue
		}
		hint := "use " + oneOf(routeKeys)
		if meant, ok := closestSpelling(entry.Key, routeKeys); ok {
			hint = "did you mean " + meant + "?"
		}
		l.fail(location(section.path, entry.Line), "[%.60s] %.60s: unknown option; %s", section.Name, entry.Key, hint)
	}
}

// readRouteRule reads one rule. header is the place of its section's first header.
func (l *loader) readRouteRule(section, header string) RouteRule {
	rule := RouteRule{Name: strings.TrimPrefix(section, routesPrefix)}
	if !validSectionName.MatchString(rule.Name) {
		l.fail(header, "[%.80s]: a name is up to 63 letters, digits and the signs - _ .", section)
	}

	parseKind := choice(RouteKinds()...)
	rule.Kinds = sectionOption(l, section, "kinds", listOf(parseKind))
	rule.Networks = sectionOption(l, section, "networks", listOf(parseNetworkID))

	communities := RouteCommunities{
		Communities:      sectionOption(l, section, "communities", listOf(parseCommunity)),
		LargeCommunities: sectionOption(l, section, "large_communities", listOf(parseLargeCommunity)),
	}
	rule.Attributes = communities.Attributes()
	rule.Attributes.MED = uint32(sectionOption(l, section, "med", integer(1, maxMED)))
	rule.Attributes.LocalPreference = sectionOption(l, section, "local_preference", parseLocalPreference)
	return rule
}

// parseLocalPreference returns a pointer, since Attributes has nil for a local preference that is not set.
func parseLocalPreference(s string) (*uint32, error) {
	n, err := parseInteger(s, 1, math.MaxUint32)
	return new(uint32(n)), err
}

// checkRouteLimits refuses rules that together name too many networks, or give a route too many communities.
// The error is reported at where.
func (l *loader) checkRouteLimits(bgp BGP, where string) {
	networks := bgp.RouteNetworks()
	named := len(networks) - 1 // The first one stands for the networks that are not named.
	if named > maxRuleNetworks {
		l.fail(where, "the sections [%sNAME] name more than %d networks", routesPrefix, maxRuleNetworks)
		return
	}

	for _, network := range networks {
		for _, kind := range RouteKinds() {
			attributes := bgp.RouteAttributes(kind, network)
			if len(attributes.Communities) > maxCommunities || len(attributes.LargeCommunities) > maxCommunities {
				const tooMany = "the sections [%sNAME] give a %s route more than %d communities of one size"
				l.fail(where, tooMany, routesPrefix, kind, maxCommunities)
				return
			}
		}
	}
}
