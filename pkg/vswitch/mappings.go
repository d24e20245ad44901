package vswitch

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// mappingsKey is the key of external_ids that says which bridge leads to each physical network.
const mappingsKey = "ovn-bridge-mappings"

// parseMappings reads a list of physnet:bridge, separated by commas. An entry that cannot be
// used is returned as a fault, and does not affect the others.
func parseMappings(list string) (mappings []intent.Mapping, skipped []intent.Fault) {
	for i, entry := range strings.Split(list, ",") {
		entry = strings.TrimSpace(entry)
		if entry == "" {
			continue
		}

		mapping, err := parseMapping(entry)
		samePhysnet := func(earlier intent.Mapping) bool { return earlier.Physnet == mapping.Physnet }
		if err == nil && slices.ContainsFunc(mappings, samePhysnet) {
			err = errors.New("an earlier entry maps the same network")
		}
		if err != nil {
			skipped = append(skipped, intent.Fault{Origin: intent.Origin{
				Table: rootTable,
				Row:   "external_ids:" + mappingsKey,
				Why:   fmt.Sprintf("entry %d, %.60q, is skipped: %v", i+1, entry, err),
			}})
			continue
		}

		mapping.Position = i + 1
		mappings = append(mappings, mapping)
	}
	return mappings, skipped
}

func parseMapping(entry string) (intent.Mapping, error) {
	physnet, name, hasColon := strings.Cut(entry, ":")
	physnet = strings.TrimSpace(physnet)
	if !hasColon || physnet == "" {
		return intent.Mapping{}, errors.New("it is not of the form network:bridge")
	}
	bridge, err := state.ParseDevice(strings.TrimSpace(name))
	return intent.Mapping{Physnet: intent.Physnet(physnet), Bridge: bridge}, err
}
