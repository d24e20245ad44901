package admission

import (
	"testing"

	"ovn-bgp-agent/pkg/config"
)

func TestAProjectIsTheSameInEverySpelling(t *testing.T) {
	const id = "0b8f3c526f0e4d1a9d357c1e2a4b9f60"
	spelt := func() *cloud {
		return newCloud().ports(flat, "192.0.2.10").
			of(id).ports(flat, "192.0.2.20").
			of("0B8F3C52-6F0E-4D1A-9D35-7C1E2A4B9F60").ports(flat, "192.0.2.21")
	}
	project := config.Lists{Projects: []string{id}}
	expectAdmissions(t, []admission{
		{
			name: "denied", cloud: spelt(), rules: config.Admission{Deny: project},
			admitted: "192.0.2.10", refused: "192.0.2.20=denied 192.0.2.21=denied",
		},
		{
			name: "allowed", cloud: spelt(), rules: config.Admission{Allow: project},
			admitted: "192.0.2.20 192.0.2.21", refused: "192.0.2.10=not-allowed",
		},
		{
			name: "limited", cloud: spelt(), rules: config.Admission{MaxPerProject: 1},
			admitted: "192.0.2.10 192.0.2.20", refused: "192.0.2.21=limit",
		},
	})
}
