package admission

import "testing"

func TestAnAddressInAVNIMustNotBeTheNodes(t *testing.T) {
	ownGateway := newCloud().in(1001).routed("198.51.100.0/24", "198.51.100.5")
	ownGateway.Addresses[0].IP = addr("192.0.2.250")
	ownGateway.Subnets[0].Gateway = prefix("192.0.2.250/24")

	expectAdmissions(t, []admission{
		{
			name:     "ports of a provider network",
			cloud:    newCloud().in(1001).ports(flat, "198.18.1.1 198.18.1.2 2001:db8:ff00:1::2 2001:db8:ff00:1::3"),
			admitted: "198.18.1.1 2001:db8:ff00:1::3",
			refused:  "198.18.1.2=own-path 2001:db8:ff00:1::2=own-path",
		},
		{
			name:     "a tenant's address costs neither its subnet nor its neighbour",
			cloud:    newCloud().in(1001).routed("198.18.201.0/24", "198.18.201.2", "198.18.201.3"),
			admitted: "192.0.2.2 198.18.201.0/24 198.18.201.3",
			refused:  "198.18.201.2=own-path",
		},
		{
			name:    "a router's gateway takes its subnet along",
			cloud:   ownGateway,
			refused: "192.0.2.250=own-path 198.51.100.0/24=own-path",
		},
		{
			name:    "no list lifts the rule",
			cloud:   newCloud().in(1002).ports(flat, "198.18.1.2"),
			rules:   allow("198.18.1.2/32"),
			refused: "198.18.1.2=own-path",
		},
	})
}
