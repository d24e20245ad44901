package driver

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
)

const (
	ownMAC  = "fa:16:3e:00:00:01"
	own     = ownMAC + " 192.0.2.10"
	vmac4   = "00:00:5e:00:01:07"
	vmac6   = "00:00:5e:00:02:07"
	vrrp    = "VRRPv3 " + ownMAC
	unknown = "unknown MAC"
)

var securityCases = []struct {
	entries, ip string
	// want is the MAC, or "" if the address is not allowed.
	want, pairs string
}{
	{own + " 192.0.2.30", "192.0.2.30", ownMAC, "[192.0.2.30]"},
	{own + " 192.0.2.30/32", "192.0.2.30", ownMAC, "[192.0.2.30]"},
	{own + " 192.0.2.0/24", "192.0.2.30", ownMAC, "[]"},
	{own + " 192.0.2.31/24", "192.0.2.30", "", "[192.0.2.31]"},
	{own + " 192.0.2.30 x", "192.0.2.30", "", "[]"},
	{ownMAC, "192.0.2.30", ownMAC, "[]"},
	{own + ";" + vrrp + " " + vmac4 + " 192.0.2.30;" + vmac4 + " 192.0.2.30", "192.0.2.30", vmac4, "[192.0.2.30]"},
	// Neutron writes the second form for any MAC, and OVN ignores it unless the MAC is VRRP's.
	{own + ";" + vrrp + " fa:16:3e:00:00:09 192.0.2.30;fa:16:3e:00:00:09 192.0.2.30", "192.0.2.30", "fa:16:3e:00:00:09", "[192.0.2.30]"},
	{vrrp + " fa:16:3e:00:00:09 192.0.2.30", "192.0.2.30", "", "[]"},
	{vrrp + " " + vmac4 + " 192.0.2.30", "192.0.2.30", vmac4, "[192.0.2.30]"},
	{vrrp + " " + vmac4 + " 192.0.2.30", "192.0.2.31", "", "[192.0.2.30]"},
	{vrrp + " " + vmac4 + "/48 " + vmac6 + " 192.0.2.30 2001:db8::30", "192.0.2.30", vmac4, "[192.0.2.30 2001:db8::30]"},
	{vrrp + " " + vmac4 + " " + vmac6 + " 2001:db8::/64", "2001:db8::30", vmac6, "[]"},
	{vrrp + " " + vmac4 + " 00:00:5e:00:01:08 192.0.2.30", "192.0.2.30", unknown, "[192.0.2.30]"},
	{vrrp + " 00:00:5e:00:01:10/44 192.0.2.30", "192.0.2.30", unknown, "[192.0.2.30]"},
	{vrrp + " 00:00:5e:00:01:11/44 192.0.2.30", "192.0.2.30", "", "[]"},
	{vrrp + " 00:00:5e:00:01:00/39 192.0.2.30", "192.0.2.30", "", "[]"},
	{vrrp + " 00:00:5e:00:01:00 192.0.2.30", "192.0.2.30", "", "[]"},
	{vrrp + " 192.0.2.30", "192.0.2.30", unknown, "[192.0.2.30]"},
	{vrrp + " " + vmac4, "192.0.2.30", vmac4, "[]"},
	{vrrp, "2001:db8::30", unknown, "[]"},
	{vrrp + ";" + own, "192.0.2.10", ownMAC, "[]"},
	{"VRRPv3", "192.0.2.30", "", "[]"},
}

func securedPort(entries string) Port {
	var p Parser
	return p.Port("addresses", PortColumns{
		Addresses: []string{own}, PortSecurity: strings.Split(entries, ";"),
		Options: map[string]string{maxRateOption: "1000000", minRateOption: "1000"},
	})
}

func TestEveryFormOfPortSecurity(t *testing.T) {
	for _, tt := range securityCases {
		port := securedPort(tt.entries)
		var got string
		if mac, allowed := port.allowedMAC(netip.MustParseAddr(tt.ip)); allowed && mac.IsZero() {
			got = unknown
		} else if allowed {
			got = mac.String()
		}
		if pairs := fmt.Sprint(port.AllowedAddressPairs()); got != tt.want || pairs != tt.pairs {
			t.Errorf("%q allows %s with %q and has the pairs %s, want %q and %s", tt.entries, tt.ip, got, pairs, tt.want, tt.pairs)
		}
	}
}

func TestARateLimitCoversTheVirtualMAC(t *testing.T) {
	port, b := securedPort(own+";"+vrrp+" "+vmac4+" 192.0.2.30"), newBuilder()
	b.limitPort(&port, "flat")
	if got := fmt.Sprint(b.limits); !strings.Contains(got, vmac4) {
		t.Errorf("the limits are %s, want %s in them", got, vmac4)
	}
}

func FuzzPortSecurity(f *testing.F) {
	for _, tt := range securityCases {
		f.Add(tt.entries)
	}
	f.Fuzz(func(t *testing.T, entries string) {
		port := securedPort(entries)
		for _, ip := range port.AllowedAddressPairs() {
			if _, allowed := port.allowedMAC(ip); !allowed {
				t.Errorf("%q has the pair %v, but does not allow it", entries, ip)
			}
		}
	})
}
