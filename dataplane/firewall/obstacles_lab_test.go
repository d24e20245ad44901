//go:build lab

package firewall

import (
	"embed"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ovn-bgp-agent/dataplane/kernel"
	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/dataplane/vrffilter"
	"ovn-bgp-agent/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

func obstaclesOn(t *testing.T, h *lab.Host) (found Obstacles) {
	t.Helper()
	h.Do(func() {
		var err error
		if found, err = new(CacheInspector).Obstacles(); err != nil {
			t.Fatal(err)
		}
	})
	return found
}

// blocked has a letter for each way with an obstacle: Forward, tunnel In, tunnel Out.
func blocked(o Obstacles) (letters string) {
	for i, obstacle := range []string{o.Forward, o.TunnelIn, o.TunnelOut} {
		if obstacle != "" {
			letters += "FIO"[i : i+1]
		}
	}
	return letters
}

// tryNft replaces the rule set.
func tryNft(h *lab.Host, rules string) error {
	h.WriteFile("/run/rules", "flush ruleset\n"+rules+"\n")
	_, err := h.Try("nft", "-f", "/run/rules")
	return err
}

func nft(t *testing.T, h *lab.Host, rules string) {
	t.Helper()
	if err := tryNft(h, rules); err != nil {
		t.Fatal(err)
	}
}

func restore(h *lab.Host, command, rules string) {
	h.WriteFile("/run/rules", rules)
	h.Run(command+"-restore", "/run/rules")
}

var bothIptables = []string{"iptables-nft", "iptables-legacy"}

func TestUsualFirewallsAreNoObstacle(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	check := func(h *lab.Host, name string, readsState bool) {
		if diff := cmp.Diff(Obstacles{ReadsState: readsState}, obstaclesOn(t, h)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
	h := l.Host("nft")
	check(h, "no firewall", false)
	for name, readsState := range map[string]bool{"edpm.nft": false, "firewalld.nft": true, "kube-proxy.nft": true} {
		nft(t, h, readShape(t, name))
		check(h, name, readsState)
	}

	for _, command := range bothIptables {
		for _, name := range []string{"docker", "kube-proxy", "libvirt", "ufw"} {
			h := l.Host(name + command[len("iptables"):])
			restore(h, command, readShape(t, name+".rules"))
			check(h, name+" with "+command, true)

			h.Sh("%s -I FORWARD -m limit --limit 5/s -j ACCEPT", command)
			if got := obstaclesOn(t, h); blocked(got) != "F" || !strings.Contains(got.Forward, "(limit) of chain FORWARD") {
				t.Errorf("%s with %s and a limit: %+v", name, command, got)
			}
		}
	}
}

func readShape(t *testing.T, name string) string {
	t.Helper()
	rules, err := shapes.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(rules)
}

//go:embed testdata/*.nft testdata/*.rules
var shapes embed.FS

// nftCases holds rules, and the ways that they block when they are at all five hooks.
var nftCases = map[string]string{
	// Tests of what is fixed for a flow.
	"ip saddr 192.0.2.1 drop; ip6 daddr 2001:db8::/32 reject; th sport 5 drop":                                     "",
	"ip ttl < 5 drop; ip dscp cs1 drop; ip6 flowlabel 5 drop; ip6 hoplimit 1 drop; ip frag-off & 0x4000 == 0 drop": "",
	"iifname eth0 oifname != eth1 meta mark 5 ether saddr 02:00:00:00:00:01 drop":                                  "",
	"ct mark 1 ct status dnat ct direction reply ct original ip saddr 192.0.2.1 drop":                              "",
	"fib daddr type local drop; jhash ip saddr mod 2 == 0 drop; tcp flags ecn drop":                                "",
	"counter; counter name seen; ip saddr @plain drop; ip saddr @counted drop":                                     "",

	// Rewrites.
	"ip dscp set cs1; ip6 dscp set cs1; ip ttl set 9; ip6 hoplimit set 9; ip daddr set 192.0.2.1":          "",
	"meta mark set ct mark; ct mark set meta mark; meta priority set 5; meta mark set ip saddr map @marks": "",
	"udp dport set 9":              "IO",
	"ip id set 0":                  "FIO",
	"ip6 flowlabel set 0":          "FIO",
	"ip protocol set 1":            "FIO",
	"tcp window set 1":             "F",
	"meta mark set meta length":    "FIO",
	"ct mark set meta length":      "FIO",
	"meta nftrace set 1":           "FIO",
	"tcp option maxseg size set 9": "F",

	// What varies within a flow, or must see each packet.
	"limit rate over 5/second drop":                   "FIO",
	"limit rate 5/second accept; drop":                "FIO",
	"limit name slow drop":                            "FIO",
	"quota over 5 mbytes drop":                        "FIO",
	"ct count over 5 drop":                            "FIO",
	"ct bytes > 5 drop":                               "FIO",
	"log":                                             "FIO",
	"log accept; drop":                                "FIO",
	"meta length > 1000 drop":                         "FIO",
	"ip length > 1000 drop":                           "FIO",
	"ip6 length 5-9 drop":                             "FIO",
	"udp length { 8, 9 } drop":                        "FIO",
	"@th,96,24 5 drop":                                "FIO",
	"@ih,0,8 5 drop":                                  "FIO",
	"tcp flags psh drop":                              "F",
	"tcp sequence 5 drop":                             "F",
	"tcp option timestamp exists drop":                "F",
	"meta day Monday drop":                            "FIO",
	"meta cpu 1 drop":                                 "FIO",
	"numgen random mod 2 == 0 drop":                   "FIO",
	"jhash ip id mod 2 == 0 drop":                     "FIO",
	"ip saddr . ip length { 192.0.2.1 . 40 } drop":    "FIO",
	"ip saddr @timed drop":                            "FIO",
	"ip saddr @limited drop":                          "FIO",
	"add @timed { ip saddr }":                         "FIO",
	"ip saddr 192.0.2.1 log; ip saddr 192.0.2.2 drop": "FIO",

	// Rules that no cached packet reaches.
	"icmp type echo-request limit rate 5/second accept; meta l4proto { icmp, ipv6-icmp, sctp } log": "",
	"tcp flags syn tcp option maxseg size set 1400; tcp flags & (syn|ack) == syn log":               "",
	"tcp flags & (fin|syn|rst|psh|ack|urg) == 0 log; tcp flags rst log":                             "",
	"ct state invalid log; ct state untracked log; tcp dport 22 ct state new log":                   "",
	"ip frag-off & 0x1fff != 0 log; ip hdrlength > 5 log; exthdr frag exists log; rt type 0 log":    "",
	"meta pkttype multicast log; ip saddr @empty log":                                               "",
	"accept; log":                           "",
	"return; log":                           "",
	"meta l4proto { tcp, udp } accept; log": "",
	"ct state new log":                      "FIO",
	"ct state established accept; meta l4proto tcp log": "",
	"ct state established accept; meta l4proto udp log": "FIO",
	"tcp dport 22 log":                                   "F",
	"udp dport 53 log; udp dport != 6081 log":            "F",
	"udp dport 6081 accept; log":                         "F",
	"udp dport { 4789, 6081 } accept; log":               "F",
	"udp dport { 53, 6000-6081 } accept; log":            "F",
	"udp dport { 53, 6000-6080, 6082-7000 } accept; log": "FIO",
	"udp dport != { 53, 6081-7000 } log":                 "F",
	"udp dport 6000-7000 accept; log":                    "F",
	"udp dport > 6080 udp dport <= 6081 accept; log":     "F",
	"meta l4proto . th dport { udp . 6081 } accept; log": "F",
	"meta l4proto . th dport { udp . 6000-7000 } log":    "FIO",
	"ip saddr 192.0.2.1 udp dport 6081 accept; log":      "FIO",
	"meta nfproto ipv4 accept; log":                      "FIO",
	"udp sport 6081 log":                                 "FIO",

	// Rules that only doomed packets reach.
	"ip saddr 192.0.2.1 log drop; ip saddr 192.0.2.2 log reject": "",
	"ip saddr 192.0.2.1 accept; limit rate 5/second log; drop":   "",
	"ip saddr 192.0.2.1 jump logs-and-drops":                     "",
	"ip saddr 192.0.2.1 accept; jump logs; drop":                 "",
	"ip saddr 192.0.2.1 limit rate 5/second jump logs-and-drops": "FIO",
	"limit rate 5/second log; ip saddr 192.0.2.1 accept; drop":   "FIO",

	// Jumps and verdict maps.
	"jump logs":         "FIO",
	"goto logs; drop":   "FIO",
	"goto nothing; log": "",
	"jump nothing; log": "FIO",
	"iifname vmap { eth0 : jump nothing, eth1 : drop }":           "",
	"iifname vmap { eth0 : jump nothing, eth1 : jump logs }":      "FIO",
	"iifname vmap { eth0 : accept }; log":                         "FIO",
	"udp dport vmap { 53 : jump logs, 6081 : accept }":            "F",
	"udp dport vmap { 53 : accept, * : jump logs }":               "FIO",
	"ct state vmap { established : accept, invalid : jump logs }": "",
	"meta length vmap { 40 : drop }":                              "FIO",
}

const nftObjects = `
	counter seen {}
	limit slow { rate over 5/second; }
	set empty { type ipv4_addr; }
	set plain { type ipv4_addr; elements = { 192.0.2.1 }; }
	set counted { type ipv4_addr; counter; elements = { 192.0.2.1 }; }
	set limited { type ipv4_addr; limit rate over 5/second; elements = { 192.0.2.1 limit rate over 5/second }; }
	set timed { type ipv4_addr; flags dynamic,timeout; timeout 1m; }
	map marks { type ipv4_addr : mark; elements = { 192.0.2.1 : 5 }; }
	chain nothing { }
	chain logs { log; }
	chain logs-and-drops { limit rate 5/second log; drop; }
`

func TestRulesOfNftables(t *testing.T) {
	t.Parallel()
	h := lab.New(t).Host("host")
	for rules, want := range nftCases {
		var hooks strings.Builder
		for _, hook := range []string{"input", "forward", "output"} {
			fmt.Fprintf(&hooks, "chain %s-hook { type filter hook %[1]s priority 0; jump rules; }\n", hook)
		}
		if err := tryNft(h, fmt.Sprintf("table inet t { %s chain rules { %s; }\n%s }", nftObjects, rules, &hooks)); err != nil {
			t.Errorf("%s: %v", rules, err)
		} else if got := obstaclesOn(t, h); blocked(got) != want {
			t.Errorf("%s: want %q, got %+v", rules, want, got)
		}
	}
}

// iptablesCases is like nftCases. A case that starts with "6" is for ip6tables.
var iptablesCases = map[string]string{
	"-s 192.0.2.1 -i eth0 -j DROP; -m addrtype --dst-type LOCAL -j DROP; -m mark --mark 1 -m ttl --ttl-lt 5 -j DROP":  "",
	"-m iprange --src-range 192.0.2.1-192.0.2.9 -m dscp --dscp 8 -m connmark --mark 1 -m comment --comment x -j DROP": "",
	"-j MARK --set-mark 1; -j CONNMARK --save-mark; -j DSCP --set-dscp 8; -j TTL --ttl-set 9; -p udp":                 "",
	"-m conntrack --ctstate DNAT --ctorigdst 192.0.2.1 -j DROP":                                                       "",

	"-m limit --limit 5/s -j ACCEPT; -j DROP":                       "FIO",
	"-m hashlimit --hashlimit-above 5/s --hashlimit-name x -j DROP": "FIO",
	"-m length --length 1000: -j DROP":                              "FIO",
	"-m string --algo bm --string x -j DROP":                        "FIO",
	"-m statistic --mode nth --every 2 --packet 0 -j DROP":          "FIO",
	"-m set --match-set addresses src -j DROP":                      "FIO",
	"-m conntrack --ctexpire 5:9 -j DROP":                           "FIO",
	"-j LOG":                                                        "FIO",
	"-j NFQUEUE; -j DROP":                                           "FIO",
	"-j TEE --gateway 192.0.2.1":                                    "FIO",
	"-p tcp --tcp-flags PSH PSH -j DROP":                            "F",
	"-p tcp --tcp-option 8 -j DROP":                                 "F",

	"-p icmp -m limit --limit 5/s -j ACCEPT; -f -j LOG":       "",
	"-p tcp --tcp-flags SYN,RST SYN -j TCPMSS --set-mss 1400": "",
	"-p tcp --syn -j LOG; -p tcp --tcp-flags ALL NONE -j LOG": "",
	"-p tcp ! --syn -j LOG":                                   "F",
	"! -p udp -j LOG":                                         "F",
	"! -f -j LOG":                                             "FIO",
	"-m conntrack --ctstate INVALID,UNTRACKED -j LOG; -m state --state INVALID -j LOG": "",
	"-p tcp -m conntrack ! --ctstate ESTABLISHED -j LOG":                               "",
	"-m conntrack --ctstate DNAT -j LOG":                                               "FIO",
	"-m conntrack --ctstate NEW,RELATED,ESTABLISHED -j ACCEPT; -j LOG":                 "",
	"-m conntrack --ctstate NEW,RELATED,ESTABLISHED --ctdir REPLY -j ACCEPT; -j LOG":   "FIO",
	"-p udp --dport 6081 -m comment --comment x -j ACCEPT; -j LOG":                     "F",
	"-p udp ! --dport 6000:7000 -j LOG":                                                "F",
	"-p udp --sport 6081 -j ACCEPT; -j LOG":                                            "FIO",
	"-p udp --dport 6081 -i eth0 -j ACCEPT; -j LOG":                                    "FIO",
	"-p udp --dport 6081 ! -s 192.0.2.1 -j ACCEPT; -j LOG":                             "FIO",
	"-p udp -m multiport --dports 4789,6081 -j ACCEPT; -j LOG":                         "F",
	"-p udp -m multiport --dports 53,6000:7000 -j ACCEPT; -j LOG":                      "F",
	"-p udp -m multiport --dports 53,6080,7000 -j ACCEPT; -j LOG":                      "FIO",
	"-p udp -m multiport ! --dports 53,6081 -j LOG":                                    "F",
	"-s 192.0.2.1 -j ACCEPT; -m limit --limit 5/s -j LOG; -j DROP":                     "",
	"-j logs":          "FIO",
	"-j logs; -j DROP": "",
	"-g logs; -j DROP": "FIO",

	"6 -p ipv6-icmp -j LOG; -m rt --rt-type 0 -j LOG; -m frag -j LOG; -m hl --hl-eq 1 -j DROP": "",
	"6 -p udp --dport 6081 -j ACCEPT; -j LOG":                                                  "F",
	"6 -p udp --dport 6081 -d 2001:db8::1 -j ACCEPT; -j LOG":                                   "FIO",
	"6 ! -p udp -j LOG":  "F",
	"6 -j logs; -j DROP": "",
	"6 -g logs; -j DROP": "FIO",
}

func TestRulesOfIptables(t *testing.T) {
	t.Parallel()
	for _, command := range bothIptables {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			l := lab.New(t)
			hosts := map[bool]*lab.Host{false: l.Host("ipv4"), true: l.Host("ipv6")}
			hosts[false].Sh("ipset create addresses hash:ip")
			for text, want := range iptablesCases {
				rules, isIPv6 := strings.CutPrefix(text, "6 ")
				command := command
				if isIPv6 {
					command = strings.Replace(command, "ip", "ip6", 1)
				}
				restore(hosts[isIPv6], command, "*mangle\n:rules -\n:logs -\n-A logs -j LOG\n"+
					"-A INPUT -j rules\n-A FORWARD -j rules\n-A OUTPUT -j rules\n"+
					"-A rules "+strings.ReplaceAll(rules, "; ", "\n-A rules ")+"\nCOMMIT\n")
				if got := obstaclesOn(t, hosts[isIPv6]); blocked(got) != want {
					t.Errorf("%s: want %q, got %+v", text, want, got)
				}
			}
		})
	}
}

func TestHooksAndFamilies(t *testing.T) {
	t.Parallel()
	h := lab.New(t).Host("host")
	chain := func(family, hook, rules string) string {
		return fmt.Sprintf("table %s t { chain c-%s { type filter hook %s; %s; }; }\n", family, strings.Fields(hook)[0], hook, rules)
	}
	for _, tt := range []struct {
		rules, want string
		readsState  bool
	}{
		{chain("ip", "prerouting priority 0", "log"), "FI", false},
		{chain("ip6", "postrouting priority 0", "log"), "FO", false},
		{chain("arp", "input priority 0", "limit rate over 5/second drop"), "", false},
		{chain("bridge", "forward priority 0", "limit rate over 5/second drop"), "FIO", false},
		{chain("bridge", "forward priority 0", "ether type arp limit rate over 5/second drop; vlan id 5 ip6 saddr 2001:db8::1 drop"), "", false},
		{chain("inet", "forward priority 0", "policy drop; log"), "", false},
		{chain("inet", "prerouting priority 0", "socket transparent 1 accept"), "FI", false},
		{chain("inet", "prerouting priority 0", "meta l4proto tcp tproxy to :80"), "F", false},
		{chain("ip", "prerouting priority 0", "dup to 192.0.2.1"), "FI", false},
		{chain("inet", "forward priority 0", "ct state invalid drop"), "", true},
		{chain("inet", "input priority 0", "ct state invalid drop"), "", false},
		{"table ip t { chain c { type nat hook postrouting priority 100; log masquerade; }; }", "", true},
		{"table ip t { flags dormant; chain c { type filter hook forward priority 0; log; }; }", "", false},
		// Before connection tracking, every packet is invalid.
		{chain("inet", "prerouting priority raw", "ct state invalid log"), "FI", true},
		{chain("inet", "forward priority 0", "ct state untracked log") + chain("inet", "prerouting priority raw", "tcp dport 80 notrack"), "F", true},
		{chain("inet", "input priority 0", "ct state untracked log") + chain("inet", "prerouting priority raw", "tcp dport 80 notrack"), "", false},
	} {
		if err := tryNft(h, tt.rules); err != nil {
			t.Errorf("%s: %v", tt.rules, err)
		} else if got := obstaclesOn(t, h); blocked(got) != tt.want || got.ReadsState != tt.readsState {
			t.Errorf("%s: want %q and ReadsState = %v, got %+v", tt.rules, tt.want, tt.readsState, got)
		}
	}

	for _, tt := range []struct {
		rules           string
		onDevice, onEnd bool
	}{
		{chain("netdev", "ingress device lo priority 0", "ip saddr 192.0.2.1 drop; ip dscp set cs1"), false, false},
		{chain("netdev", "ingress device lo priority 0", "limit rate over 5/second drop"), true, true},
		{chain("inet", "ingress device lo priority 0", "log"), true, true},
		{chain("inet", "ingress device lo priority 0", "ip6 saddr 2001:db8::1 drop"), false, false},
		{chain("netdev", "egress device lo priority 0", "limit rate over 5/second drop"), true, false},
		{chain("netdev", "egress device lo priority 0", "ip saddr 192.0.2.1 drop"), false, false},
		{chain("netdev", "egress device lo priority 0", "ip dscp set cs1"), true, true},
	} {
		nft(t, h, tt.rules)
		got := obstaclesOn(t, h)
		if blocked(got) != "" || got.Devices.Of("up0") != "" || (got.Devices.Of("lo") != "") != tt.onDevice || (got.Ends.Of("lo") != "") != tt.onEnd {
			t.Errorf("%s: got %+v", tt.rules, got)
		}
	}

	nft(t, h, "")
	h.Sh("ebtables-nft -A FORWARD -p IPv4 --ip-src 192.0.2.1 -j DROP; ebtables-nft -A FORWARD -p ARP --limit 5/s -j ACCEPT")
	if got := obstaclesOn(t, h); blocked(got) != "" {
		t.Errorf("ebtables that limit ARP: %+v", got)
	}
	h.Sh("ebtables-nft -A FORWARD --limit 5/s -j ACCEPT")
	if got := obstaclesOn(t, h); blocked(got) != "FIO" {
		t.Errorf("ebtables that limit everything: %+v", got)
	}
}

func TestObstaclesNameTheirRule(t *testing.T) {
	t.Parallel()
	h := lab.New(t).Host("host")
	nft(t, h, "table inet t { chain deep { counter; meta length 40 drop; }; chain c { type filter hook forward priority 0; jump deep; }; }")
	h.Sh("iptables-legacy -N deep; iptables-legacy -A INPUT -j deep; iptables-legacy -A deep -p tcp; iptables-legacy -A deep -j LOG")
	h.Sh("ip6tables-legacy -t raw -A OUTPUT -p udp -j CT --helper tftp")
	want := Obstacles{
		Forward:   "the rule with handle 4 (meta length) of chain deep in nftables table inet t",
		TunnelIn:  "rule 2 (LOG) of chain deep in iptables-legacy table filter",
		TunnelOut: "rule 1 (CT) of chain OUTPUT in ip6tables-legacy table raw",
	}
	if diff := cmp.Diff(want, obstaclesOn(t, h)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// A rule that only SYNs reach fills the set, and nothing in the set's declaration tells of that.
func TestASetThatARuleFills(t *testing.T) {
	t.Parallel()
	h := lab.New(t).Host("host")
	nft(t, h, `table ip t {
		set banned { type ipv4_addr; }
		chain ban { }
		chain in { type filter hook input priority 0; tcp flags syn jump ban; }
		chain through { type filter hook forward priority 0; ip saddr @banned drop; }
	}`)
	if got := obstaclesOn(t, h); blocked(got) != "" {
		t.Errorf("before the rule: %+v", got)
	}
	h.Run("nft", "add rule ip t ban add @banned { ip saddr }")
	if got := obstaclesOn(t, h); !strings.Contains(got.Forward, "dynamic set banned") {
		t.Errorf("with the rule: %+v", got)
	}
}

func TestInspectorRemembersOnlyNftables(t *testing.T) {
	t.Parallel()
	h := lab.New(t).Host("host")
	var inspector CacheInspector
	expect := func(want string) {
		t.Helper()
		h.Do(func() {
			if got, err := inspector.Obstacles(); blocked(got) != want || err != nil {
				t.Errorf("want %q, got %+v and %v", want, got, err)
			}
		})
	}
	nft(t, h, "table ip t { chain c { type filter hook forward priority 0; }; }")
	expect("")
	h.Sh("nft add rule ip t c log; iptables-legacy -A INPUT -j LOG")
	expect("I")
	inspector.ForgetNftables()
	expect("FI")
}

// The table accepts UDP to an ephemeral port, after asking for its socket. Some hosts widen that range.
func TestTheAgentsOwnTableIsNoObstacle(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	for i, ephemeralPorts := range []string{"32768 60999", "1024 65535"} {
		h := l.Host(fmt.Sprint("host", i))
		h.Sysctl("net.ipv4.ip_local_port_range", ephemeralPorts)
		h.Do(func() {
			filter := vrffilter.New(func() {})
			defer filter.Close()
			_, err := filter.Sync([]kernel.VRF{{
				VNI:               9,
				Devices:           []state.Device{"vrf-9"},
				AgentAddresses:    []netip.Addr{netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("2001:db8::1")},
				OperatorAddresses: []netip.Addr{netip.MustParseAddr("192.0.2.2"), netip.MustParseAddr("2001:db8::2")},
			}})
			if err != nil {
				t.Fatal(err)
			}
		})
		h.Run("nft", "list table inet ovn-bgp-agent")
		if diff := cmp.Diff(Obstacles{}, obstaclesOn(t, h)); diff != "" {
			t.Errorf("with the ports %s (-want +got):\n%s", ephemeralPorts, diff)
		}
	}
}
