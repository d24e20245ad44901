//go:build lab

package conntrack

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"testing"
	"time"

	"ovn-bgp-agent/loader/flowcache"
	"ovn-bgp-agent/pkg/task"
	"ovn-bgp-agent/test/lab"
	"ovn-bgp-agent/test/lab/connections"
)

// router has the flow cache's programs without OVS and without their guard. The slow path is
// the node's kernel, with NAT and a firewall.
type router struct {
	*node
	*connections.Path
	programs *flowcache.Programs
	// reviewing is held during a review, and by a test that wants none.
	reviewing sync.Mutex
}

// newRouter takes the time between two calls of Review, or zero for a router without the cache.
func newRouter(t *testing.T, interval time.Duration) *router {
	l := lab.New(t)
	r := &router{node: newNode(t, l)}
	r.EnableForwarding()
	r.Sysctl("net.netfilter.nf_conntrack_acct", "1")
	r.Path = &connections.Path{
		Node: r.Host, Client: r.addEnd(l, "tap0", 1), Server: r.addEnd(l, "up0", 2),
		Cached: interval != 0, Strict: true, ReviewPeriod: 10 * interval,
	}
	// The rule with a label makes the kernel give labels to all entries.
	r.WriteFile("/run/rules", `table inet host {
		chain nat { type nat hook postrouting priority 0
			oifname up0 snat ip to 192.0.2.1
			oifname up0 snat ip6 to 2001:db8:ffff::1
		}
		chain filter { type filter hook forward priority 0
			ct state invalid drop
			iifname up0 ct state new drop
			ct mark 1 drop
			ct label 1 drop
		}
	}
	`)
	r.Run("nft", "-f", "/run/rules")
	r.AddAddress("lo", "192.0.2.1/32", "2001:db8:ffff::1/128")
	r.Sh(`nft 'table inet host { chain input { type filter hook input priority 0; th dport >= %d drop; }; }'`, connections.FirstPort)
	if r.Cached {
		r.startCache(interval)
	}
	return r
}

// addEnd adds a host that only its wire speaks for.
func (r *router) addEnd(l *lab.Lab, device string, number int) connections.End {
	host := l.Host(device)
	lab.Link(host, "eth0", r.Host, device)
	end := connections.End{
		Wire: host.Wire("eth0"), MAC: host.MAC("eth0"), Hops: [2]net.HardwareAddr{r.MAC(device), r.MAC(device)},
		Addrs: [2]netip.Addr{
			netip.MustParseAddr(fmt.Sprintf("198.18.%d.2", number)), netip.MustParseAddr(fmt.Sprintf("2001:db8:%d::2", number)),
		},
	}
	for _, addr := range end.Addrs {
		r.Sh("ip route add %v dev %s; ip neighbour replace %[1]v dev %[2]s lladdr %v", addr, device, end.MAC)
	}
	return end
}

func (r *router) startCache(interval time.Duration) {
	r.Do(func() {
		var err error
		r.programs, err = flowcache.Load(flowcache.Options{Flows: 8 * flowcache.MinFlows, WithoutOVS: true})
		r.must(err)
		r.t.Cleanup(func() { r.programs.Close() })
		r.must(r.programs.SetPolicy(flowcache.Policy{CheckWindows: true}))
		for device, role := range map[string]flowcache.Role{"tap0": flowcache.Tap, "up0": flowcache.Uplink} {
			link, err := net.InterfaceByName(device)
			r.must(err)
			attachment, err := r.programs.Attach(link.Index, role)
			r.must(err)
			r.t.Cleanup(attachment.Close)
			r.must(r.programs.StartCaching(link.Index, role))
		}
	})
	r.t.Cleanup(task.Start(func(ctx context.Context) {
		for ctx.Err() == nil {
			r.reviewing.Lock()
			_, err := r.programs.Renew(flowcache.Changes{})
			if err = errors.Join(err, r.table.Correct(r.review())); err != nil {
				r.t.Error(err)
			}
			r.reviewing.Unlock()
			task.Sleep(ctx, interval)
		}
	}))
}

func (r *router) review() (corrections []flowcache.Correction) {
	r.Do(func() {
		timeouts, err := ReadTimeouts()
		if err == nil {
			corrections, err = r.programs.Review(timeouts, false)
		}
		if err != nil {
			r.t.Error(err)
		}
	})
	return corrections
}

func TestActiveConnectionsAreTrackedAsWithoutTheCache(t *testing.T) {
	t.Parallel()
	newRouter(t, 5*time.Millisecond).CheckActive(t)
}

// correctLate reviews a connection whose timeout is much too short, and corrects that only after meanwhile.
// No other review takes place until then has returned.
func (r *router) correctLate(c *connections.Connection, meanwhile, then func()) {
	r.reviewing.Lock()
	defer r.reviewing.Unlock()
	r.Sh("conntrack -U -p tcp -t 100")
	_, err := r.programs.Renew(flowcache.Changes{})
	r.must(err)
	c.Heat()

	var late []flowcache.Correction
	for range 10 {
		late = append(late, r.review()...)
	}
	meanwhile()
	r.must(r.table.Correct(late))
	then()
}

const longTimeout = 5 * 24 * time.Hour

// A connection that ends between a review and its correction must not keep the timeout of an open one.
func TestALateCorrectionIsTakenBack(t *testing.T) {
	t.Parallel()
	r := newRouter(t, 5*time.Millisecond)
	c := r.Connection(t, 0, true)
	c.Open()
	r.correctLate(c, c.Close, func() { c.WaitEntries(connections.TimeWait, time.Hour, longTimeout) })
	c.WaitEntries(connections.TimeWait, time.Minute, 2*time.Minute)
}

// A correction changes the entry's timeout, as a packet does that the cache has missed. The cache must
// not take it for one, and stop checking the window.
func TestTheWindowIsCheckedAroundACorrection(t *testing.T) {
	t.Parallel()
	r := newRouter(t, 5*time.Millisecond)
	c := r.Connection(t, 1, true)
	c.Open()
	r.correctLate(c, func() {
		c.SendStrays()
		c.Heat()
	}, c.SendStrays)
	c.ExpectDrops()
}
