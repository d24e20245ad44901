package databases

import (
	"context"
	"net"
	"net/netip"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"ovn-bgp-agent/pkg/ovsdb/remote"
	"ovn-bgp-agent/pkg/task"
)

const (
	// lookupInterval is how often host names are looked up again.
	lookupInterval = 30 * time.Second
	// firstLookupTimeout is how long a pass waits for the addresses of new host names. A
	// name server that is down must not hold the pass up for longer.
	firstLookupTimeout = time.Second
)

// Servers holds the addresses that the node must reach to read its databases, and which
// must therefore never be routed to a VM. Each list is sorted.
type Servers struct {
	Databases []netip.Addr
	// NameServers is empty unless a database is given by a host name.
	NameServers []netip.Addr
}

// A resolver finds the Servers of some remotes, and keeps looking up their host names in
// the background. Its methods resolve and close are for one goroutine.
type resolver struct {
	// changed is called when the Servers have changed.
	changed func()
	// lookup and resolvConf are those of the system, except in tests.
	lookup     func(ctx context.Context, network, host string) ([]netip.Addr, error)
	resolvConf string

	// hosts is what the background task follows, and stop ends that task.
	hosts []string
	stop  func()

	mu      sync.Mutex
	servers Servers
}

func newResolver(changed func()) *resolver {
	return &resolver{
		changed:    changed,
		lookup:     net.DefaultResolver.LookupNetIP,
		resolvConf: "/etc/resolv.conf",
	}
}

// resolve returns the Servers of some remotes, as far as they are known. If the hosts
// differ from those of the last call, it waits briefly for their lookup.
func (r *resolver) resolve(remotes ...string) Servers {
	hosts := hostsOf(remotes)
	if !slices.Equal(hosts, r.hosts) {
		r.close()
		lookedUp := task.NewSignal()
		r.hosts = hosts
		r.stop = task.Start(func(ctx context.Context) { r.follow(ctx, hosts, lookedUp) })
		select {
		case <-lookedUp:
		case <-time.After(firstLookupTimeout):
		}
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	return r.servers
}

// hostsOf returns the sorted addresses and host names in some remotes, each of which is a
// list in the notation of Open vSwitch.
func hostsOf(remotes []string) (hosts []string) {
	for _, text := range remotes {
		list, _ := remote.Parse(text) // A list that is empty or not valid has no members.
		for _, member := range list.Members {
			host, _, err := net.SplitHostPort(member.Address)
			if err == nil && member.Scheme != "unix" {
				hosts = append(hosts, host)
			}
		}
	}
	slices.Sort(hosts)
	return hosts
}

// follow publishes the addresses of some hosts, and signals lookedUp after each round of
// lookups. It goes on until ctx ends, unless there is no name to look up. A name whose
// lookup fails keeps its last addresses.
func (r *resolver) follow(ctx context.Context, hosts []string, lookedUp task.Signal) {
	addresses := map[string][]netip.Addr{}
	var names []string
	for _, host := range hosts {
		if ip, err := netip.ParseAddr(host); err == nil {
			addresses[host] = []netip.Addr{ip}
		} else {
			names = append(names, host)
		}
	}
	names = slices.Compact(names)
	usesDNS := len(names) > 0

	for {
		// The name servers are published first, since a lookup may succeed only once a
		// pass has cleared the way to them.
		r.publish(addresses, usesDNS)
		for _, name := range names {
			found, err := r.lookup(ctx, "ip", name)
			if err == nil {
				addresses[name] = found
				r.publish(addresses, usesDNS)
			}
		}
		lookedUp.Send()
		if !usesDNS || !task.Sleep(ctx, lookupInterval) {
			return
		}
	}
}

// publish makes the addresses of some hosts the current Servers.
func (r *resolver) publish(addresses map[string][]netip.Addr, usesDNS bool) {
	var all []netip.Addr
	for _, ips := range addresses {
		all = append(all, ips...)
	}
	servers := Servers{Databases: sortedSet(all)}
	if usesDNS {
		servers.NameServers = r.nameServers()
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if !reflect.DeepEqual(servers, r.servers) {
		r.servers = servers
		r.changed()
	}
}

func (r *resolver) close() {
	if r.stop != nil {
		r.stop()
	}
}

// nameServers returns the addresses that resolv.conf lists.
func (r *resolver) nameServers() (found []netip.Addr) {
	text, _ := os.ReadFile(r.resolvConf) // Without the file, lookups go only to the node itself.
	for line := range strings.Lines(string(text)) {
		words := strings.Fields(line)
		if len(words) < 2 || words[0] != "nameserver" {
			continue
		}
		if ip, err := netip.ParseAddr(words[1]); err == nil {
			found = append(found, ip)
		}
	}
	return sortedSet(found)
}

// sortedSet brings addresses into the form that routes have, without IPv4 mapping or
// zone, and then sorts them and drops duplicates. It works in place.
func sortedSet(ips []netip.Addr) []netip.Addr {
	for i, ip := range ips {
		ips[i] = ip.Unmap().WithZone("")
	}
	slices.SortFunc(ips, netip.Addr.Compare)
	return slices.Compact(ips)
}
