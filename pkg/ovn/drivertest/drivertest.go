// Package drivertest holds what the tests of the drivers share: tables of cases, a stand-in for the OVSDB server, and
// two property tests that mix the rows of the cases at random. None of it needs a real database.
package drivertest

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// Here is the chassis under test.
var Here = intent.Chassis{
	ID:       "id-a",
	Hostname: "a.example.org",
	Mappings: []intent.Mapping{
		{Physnet: "public", Bridge: "br-ex", Position: 1},
		{Physnet: "storage", Bridge: "br-storage", Position: 2},
	},
}

// AllVLANs makes every VLAN network on the physical networks of Here a provider network.
var AllVLANs = intent.OperatorNetworks{VLANs: intent.VLANRanges{
	{Physnet: "public", First: 1, Last: intent.MaxVLAN},
	{Physnet: "storage", First: 1, Last: intent.MaxVLAN},
}}

// Case is the content of a database, and what the chassis Here should expose of it.
type Case struct {
	Name   string
	Rows   Rows
	Policy intent.Policy
	// PrivateVLANs keeps Policy.Operator as it is. Otherwise AllVLANs replaces it.
	PrivateVLANs bool
	// Bound holds the Southbound bindings of Here, or nil if they are not known.
	Bound *intent.Bindings
	// RouterFlows holds what the Southbound logical flows say about the routers.
	RouterFlows map[intent.RouterFlow]bool
	// Want holds the expected result of Lines, in any order.
	Want []string
	// Explain holds, by IP address, a text that the explanation of that address must contain.
	Explain map[string]string
}

func (c Case) policy() intent.Policy {
	if !c.PrivateVLANs {
		c.Policy.Operator = AllVLANs
	}
	return c.Policy
}

func (c Case) chassis() intent.Chassis {
	chassis := Here
	chassis.Bound = c.Bound
	chassis.RouterFlows = c.RouterFlows
	return chassis
}

// intentOf asks a driver for the Intent of the case's chassis and policy.
func (c Case) intentOf(d driver.Driver) (intent.Intent, error) {
	return d.Intent(c.chassis(), c.policy())
}

// explain asks a driver about an address as the agent does: first an Inquiry, then Explain.
func (c Case) explain(d driver.Driver, ip netip.Addr) []intent.Origin {
	holders := Inquire(d, driver.Subject{IP: ip}, c.Rows).Holders(ip, c.chassis())
	return d.Explain(ip, c.chassis(), c.policy(), holders...)
}

// Run checks each case in a subtest, on a new driver that gets only the rows that it requests.
func Run(t *testing.T, newDriver func() driver.Driver, cases []Case) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) { c.check(t, newDriver()) })
	}
}

func (c Case) check(t *testing.T, d driver.Driver) {
	d.Follow(c.chassis(), c.policy())
	Serve(d, c.Rows).Settle()

	in, err := c.intentOf(d)
	if err != nil {
		t.Fatal(err)
	}
	if diff := Diff(c.Want, in); diff != "" {
		t.Error(diff)
	}

	for ip, want := range c.Explain {
		got := fmt.Sprint(c.explain(d, netip.MustParseAddr(ip)))
		if !strings.Contains(got, want) {
			t.Errorf("Explain(%s) = %s, want %q in it", ip, got, want)
		}
	}
}

// CheckFind runs an Inquiry for each ID in want, and compares the printed result of its Find.
func CheckFind(t *testing.T, d driver.Driver, rows Rows, want map[string]string) {
	t.Helper()
	for id, want := range want {
		inquiry := Inquire(d, driver.Subject{ID: id}, rows)
		got := fmt.Sprint(inquiry.Find(id))
		if got != want {
			t.Errorf("Find(%s) = %s, want %s", id, got, want)
		}
	}
}

// Diff compares the Lines of an Intent with the wanted lines, in any order. It returns "" if they match.
func Diff(want []string, in intent.Intent) string {
	want = slices.Sorted(slices.Values(want))
	got := slices.Sorted(slices.Values(Lines(in)))
	if diff := cmp.Diff(want, got); diff != "" {
		return "Intent (-want +got):\n" + diff
	}
	return ""
}

// Lines describes each address, subnet and fault of an Intent in one line of text.
func Lines(in intent.Intent) []string {
	var lines []string
	for _, a := range in.Addresses {
		lines = append(lines, addressLine(a))
	}
	for _, s := range in.Subnets {
		lines = append(lines, subnetLine(s))
	}
	for _, f := range in.Faults {
		lines = append(lines, "fault "+f.Origin.Row+": "+f.Origin.Why)
	}
	return lines
}

var moveSuffixes = [...]string{
	intent.Staying:  "",
	intent.Leaving:  " leaving",
	intent.Left:     " left",
	intent.Arriving: " arriving",
	intent.Arrived:  " arrived",
	intent.Claiming: " claiming",
}

func addressLine(a intent.Address) string {
	line := fmt.Sprint(a.IP, " ", a.Kind, " ", a.Network, vpnSuffix(a.VPN))
	if !a.MAC.IsZero() {
		line += fmt.Sprint(" ", a.MAC)
	}
	if len(a.Proxies) > 0 {
		line += fmt.Sprint(" proxy ", a.Proxies)
	}
	if a.TenantSubnet.IsValid() {
		line += fmt.Sprint(" behind ", a.TenantSubnet)
	}
	return line + moveSuffixes[a.Move]
}

func subnetLine(s intent.Subnet) string {
	line := strings.TrimSpace(fmt.Sprint(s.Prefix, " via ", s.Gateway, " ", s.Network, vpnSuffix(s.VPN)))
	if s.Announce {
		line += " announced"
	}
	return line
}

func vpnSuffix(vpn intent.VPN) string {
	if vpn == (intent.VPN{}) {
		return ""
	}
	return fmt.Sprintf(" vpn %d/%d", vpn.VNI, vpn.AS)
}
