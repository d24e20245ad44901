package databases

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// newTestResolver returns a resolver with the name server 198.51.100.53, which leaves
// every lookup to a function. It also returns a count of the changes that it reports.
func newTestResolver(t *testing.T, lookup func(context.Context) (string, error)) (*resolver, *atomic.Int32) {
	t.Helper()
	changes := new(atomic.Int32)
	r := newResolver(func() { changes.Add(1) })
	t.Cleanup(r.close)
	r.lookup = func(ctx context.Context, _, _ string) ([]netip.Addr, error) {
		ip, err := lookup(ctx)
		if err != nil {
			return nil, err
		}
		return []netip.Addr{netip.MustParseAddr(ip)}, nil
	}
	r.resolvConf = filepath.Join(t.TempDir(), "resolv.conf")
	const text = "# nameserver 198.51.100.1\nsearch example.org\nnameserver\nnameserver 198.51.100.53\n"
	if err := os.WriteFile(r.resolvConf, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return r, changes
}

// expectServers takes the databases and then the name servers, as fmt prints them.
func expectServers(t *testing.T, servers Servers, want string) {
	t.Helper()
	if got := fmt.Sprint(servers.Databases, servers.NameServers); got != want {
		t.Errorf("servers = %s, want %s", got, want)
	}
}

func TestAddressesNeedNoNameServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := newTestResolver(t, func(context.Context) (string, error) {
			t.Error("an address was looked up")
			return "", errors.ErrUnsupported
		})
		servers := r.resolve("", "nonsense", "unix:/run/db:1", "ssl:[2001:db8::1%eth0]:6641,tcp:192.0.2.2",
			"tcp:192.0.2.1:6642 tcp:[::ffff:192.0.2.2]:6642")
		expectServers(t, servers, "[192.0.2.1 192.0.2.2 2001:db8::1] []")
		expectServers(t, r.resolve("tcp:192.0.2.3"), "[192.0.2.3] []")
		expectServers(t, r.resolve(), "[] []")
	})
}

func TestANameIsFollowedAndKeepsItsAddressWhileLookupsFail(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answers := []string{"192.0.2.1", "", "192.0.2.2"}
		r, changes := newTestResolver(t, func(context.Context) (string, error) {
			answer := answers[0]
			answers = answers[1:]
			if answer == "" {
				return "", errors.New("no answer")
			}
			return answer, nil
		})
		const remote = "tcp:ovn.example.org:6641,tcp:ovn.example.org:6642"
		expectServers(t, r.resolve(remote), "[192.0.2.1] [198.51.100.53]")
		changes.Store(0)

		for wantChanges, want := range []string{"[192.0.2.1] [198.51.100.53]", "[192.0.2.2] [198.51.100.53]"} {
			time.Sleep(lookupInterval)
			synctest.Wait()
			expectServers(t, r.resolve(remote), want)
			if got := int(changes.Load()); got != wantChanges {
				t.Errorf("%d changes were reported, want %d", got, wantChanges)
			}
		}
	})
}

func TestASilentNameServerDoesNotHoldUpTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := newTestResolver(t, func(ctx context.Context) (string, error) {
			<-ctx.Done()
			return "", ctx.Err()
		})
		expectServers(t, r.resolve("tcp:ovn.example.org,tcp:192.0.2.1"), "[192.0.2.1] [198.51.100.53]")
	})
}
