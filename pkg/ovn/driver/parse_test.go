package driver

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
)

var seeds = []string{
	"", "unknown", "router", "dynamic 192.0.2.1", "fa:16:3e:00:00:01 dynamic", "a,b, a",
	"fa:16:3e:00:00:01 192.0.2.1 2001:db8::1/64", "192.0.2.1/24 fe80::1/64", "::ffff:192.0.2.1", "2001:db8::1%eth0",
	"[2001:db8::1]:80", "192.0.2.1:80", `fa:16:3e:00:00:01 192.0.2.1 is_chassis_resident("vm")`, "x\nrouter bgp 1",
}

// fuzz checks what must hold for every parser: only addresses fit to announce
// come out, and a fault is one short line that starts with the column's name.
func fuzz(f *testing.F, column string, parse func(*Parser, string) []netip.Prefix) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var p Parser
		for _, cidr := range parse(&p, text) {
			if ip := cidr.Addr(); !ip.IsGlobalUnicast() || ip.Is4In6() || ip.Zone() != "" || cidr.Bits() < 1 {
				t.Errorf("%q gives %v", text, cidr)
			}
		}
		if fault := p.Fault(); fault != "" && (!strings.HasPrefix(fault, column+": ") || len(fault) > 1000 || strings.Contains(fault, "\n")) {
			t.Errorf("%q gives the fault %q", text, fault)
		}
	})
}

func FuzzCIDRs(f *testing.F) {
	fuzz(f, "cidrs", func(p *Parser, s string) []netip.Prefix { return p.CIDRs("cidrs", s) })
}

func FuzzEndpoints(f *testing.F) {
	fuzz(f, "mac", func(p *Parser, s string) []netip.Prefix {
		return CIDRsOf(p.Endpoints("mac", strings.Split(s, ";"), nil))
	})
}

func FuzzVIPs(f *testing.F) {
	fuzz(f, "vips", func(p *Parser, s string) []netip.Prefix { return p.VIPs(map[string]string{s: ""}) })
}

func FuzzNATEntry(f *testing.F) {
	fuzz(f, "nat_addresses", func(p *Parser, s string) []netip.Prefix {
		_, ips := p.NATEntry(s)
		return CIDRsOf(ips)
	})
}

func FuzzNames(f *testing.F) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var p, q Parser
		names := p.Names("hosts", text)
		if again := q.Names("hosts", strings.Join(names, ",")); !slices.Equal(names, again) || q.Fault() != "" || slices.Contains(names, "") {
			t.Errorf("%q gives %q, and those give %q", text, names, again)
		}
	})
}

func TestKeywordsAreNoFault(t *testing.T) {
	for _, entry := range []string{"", "unknown", "router", "dynamic", "dynamic 192.0.2.1", "fa:16:3e:00:00:01 dynamic"} {
		var p Parser
		if got := p.Endpoints("addresses", []string{entry}, nil); len(got) != 0 || p.Fault() != "" {
			t.Errorf("%q gives %v and the fault %q", entry, got, p.Fault())
		}
	}
}

func TestLimitsAreInclusive(t *testing.T) {
	for extra, wantFault := range []bool{false, true} {
		var port, nat, name Parser
		port.Endpoints("addresses", []string{"fa:16:3e:00:00:01" + strings.Repeat(" 2001:db8:1111:2222:3333:4444:5555:6666/128", MaxItems+extra)}, nil)
		nat.NATEntry("fa:16:3e:00:00:01" + strings.Repeat(" 198.51.100.100", MaxNATItems+extra))
		name.Name("name", strings.Repeat("x", MaxName+extra))
		for _, p := range []Parser{port, nat, name} {
			if (p.Fault() != "") != wantFault {
				t.Errorf("%d past the limit: fault = %q", extra, p.Fault())
			}
		}
	}
}
