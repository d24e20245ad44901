package config

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

const (
	routesPrefix = "routes:"
	// MaxMED leaves room above for the routes whose preference is lowered.
	MaxMED = 1_000_000_000
	// maxRuleNetworks bounds the entries of FRR's route map.
	maxRuleNetworks = 1000
)

var routeKeys = []string{"kinds", "networks", "communities", "large_communities", "local_preference", "med"}

// RouteKind is what an announced prefix is to its cloud.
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

// RouteKinds lists them all.
func RouteKinds() []RouteKind {
	return []RouteKind{RouteProvider, RouteFloating, RouteGateway, RouteTenant}
}

// RouteRule gives attributes to the routes that match each of its lists that is not empty.
type RouteRule struct {
	Name  string
	Kinds []RouteKind
	// Networks holds IDs, as Neutron writes them.
	Networks   []string
	Attributes state.Attributes
}

// Matches reports whether the rule is for a route of a kind, on a network.
func (r RouteRule) Matches(kind RouteKind, network string) bool {
	return (len(r.Kinds) == 0 || slices.Contains(r.Kinds, kind)) && (len(r.Networks) == 0 || slices.Contains(r.Networks, network))
}

// RouteAttributes returns what all the rules together give a route.
func (b BGP) RouteAttributes(kind RouteKind, network string) (a state.Attributes) {
	for _, rule := range b.Routes {
		if rule.Matches(kind, network) {
			a = a.With(rule.Attributes)
		}
	}
	return a
}

// RouteNetworks lists the networks that rules name, after "" for any other.
func (b BGP) RouteNetworks() []string {
	networks := []string{""}
	for _, rule := range b.Routes {
		networks = append(networks, rule.Networks...)
	}
	slices.Sort(networks)
	return slices.Compact(networks)
}

// routeRules refuses an unknown key, since a route without its community may go
// where it must not.
func (l *loader) routeRules(speaker Speaker) (rules []RouteRule) {
	headers := map[string]string{}
	for _, s := range l.routeSections {
		headers[s.Name] = cmp.Or(headers[s.Name], place(s.path, s.Line))
		for _, e := range s.Entries {
			if slices.Contains(routeKeys, e.Key) {
				continue
			}
			why := "use " + oneOf(routeKeys)
			if near, ok := nearest(e.Key, routeKeys); ok {
				why = "did you mean " + near + "?"
			}
			l.fail(place(s.path, e.Line), "[%.60s] %.60s: unknown option; %s", s.Name, e.Key, why)
		}
	}
	for _, section := range slices.Sorted(maps.Keys(headers)) {
		rule := l.routeRule(section, headers[section])
		if rules = append(rules, rule); speaker == SpeakerFRR && slices.ContainsFunc(rule.Attributes.Communities, stopsRoutes) {
			l.warn(headers[section], "[%.80s] communities: this node's own FRR obeys no-export, no-export-subconfed and no-advertise, "+
				"so no eBGP peer gets these routes", section)
		}
	}
	// A network says more than a kind, and both say the most.
	weight := func(r RouteRule) int { return 2*min(1, len(r.Networks)) + min(1, len(r.Kinds)) }
	slices.SortStableFunc(rules, func(a, b RouteRule) int { return cmp.Compare(weight(a), weight(b)) })
	if len(rules) > 0 {
		l.checkRouteRules(BGP{Routes: rules}, headers[routesPrefix+rules[len(rules)-1].Name])
	}
	return rules
}

// stopsRoutes is true of the three communities of RFC 1997.
func stopsRoutes(community uint32) bool { return community >= 0xffffff01 && community <= 0xffffff03 }

func (l *loader) routeRule(section, header string) RouteRule {
	r := RouteRule{Name: strings.TrimPrefix(section, routesPrefix)}
	if !peerName.MatchString(r.Name) {
		l.fail(header, "[%.80s]: a name is up to 63 letters, digits and the signs - _ .", section)
	}
	r.Kinds = sectionOption(l, section, "kinds", listOf(choice(RouteKinds()...)))
	r.Networks = sectionOption(l, section, "networks", listOf(parseNetworkID))
	r.Attributes = Tags{
		Communities:      sectionOption(l, section, "communities", listOf(parseCommunity)),
		LargeCommunities: sectionOption(l, section, "large_communities", listOf(parseLargeCommunity)),
	}.Attributes()
	r.Attributes.MED = uint32(sectionOption(l, section, "med", integer(1, MaxMED)))
	r.Attributes.LocalPreference = sectionOption(l, section, "local_preference", func(s string) (*uint32, error) {
		n, err := integer(1, math.MaxUint32)(s)
		return new(uint32(n)), err
	})
	return r
}

func (l *loader) checkRouteRules(b BGP, where string) {
	networks := b.RouteNetworks()
	if len(networks) > maxRuleNetworks+1 {
		l.fail(where, "the sections [%sNAME] name more than %d networks", routesPrefix, maxRuleNetworks)
		return
	}
	for _, network := range networks {
		for _, kind := range RouteKinds() {
			if a := b.RouteAttributes(kind, network); max(len(a.Communities), len(a.LargeCommunities)) > maxCommunities {
				l.fail(where, "the sections [%sNAME] give a %s route more than %d communities of one size", routesPrefix, kind, maxCommunities)
				return
			}
		}
	}
}
