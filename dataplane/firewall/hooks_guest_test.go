//go:build lab && full

package firewall

import (
	"strings"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/test/lab"
)

// The guest's kernel can list the functions on its hooks, and has flowtables and queues.
func TestGuestOtherUsersOfTheHooks(t *testing.T) {
	h := lab.New(t).Host("host")
	nft(t, h, readShape(t, "firewalld.nft")+`
		table bridge t { chain c { type filter hook forward priority 0; ct state invalid drop; }; }
		table inet t { chain c { type route hook output priority 0; meta mark set 1; }; }`)
	restore(h, "iptables-legacy", readShape(t, "docker.rules"))
	h.Sh("ip6tables-legacy -t mangle -A FORWARD -j MARK --set-mark 1; ip link add br0 type bridge")
	if got := obstaclesOn(t, h); blocked(got) != "" {
		t.Errorf("conntrack, NAT and the tables themselves: %+v", got)
	}

	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Type:         ebpf.Netfilter,
		AttachType:   ebpf.AttachNetfilter,
		Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, verdictAccept), asm.Return()},
	})
	if err != nil {
		t.Fatal(err)
	}
	defer program.Close()
	var attached link.Link
	h.Do(func() {
		attached, err = link.AttachNetfilter(link.NetfilterOptions{
			Program: program, ProtocolFamily: link.NetfilterProtoIPv6, Hook: unix.NF_INET_LOCAL_IN, Priority: 7,
		})
	})
	if err != nil {
		t.Fatal(err)
	}
	if got := obstaclesOn(t, h); blocked(got) != "I" || !strings.Contains(got.TunnelIn, "a BPF program") {
		t.Errorf("a BPF program at input: %+v", got)
	}
	attached.Close()

	for rule, named := range map[string]string{"flow add @fast": "(flow_offload)", "queue num 1": "(queue)"} {
		nft(t, h, `table inet t {
			flowtable fast { hook ingress priority 0; devices = { br0 }; }
			chain c { type filter hook forward priority 0; `+rule+`; }
		}`)
		if got := obstaclesOn(t, h); blocked(got) != "F" || !strings.Contains(got.Forward, named) {
			t.Errorf("%s: %+v", rule, got)
		}
	}
}
