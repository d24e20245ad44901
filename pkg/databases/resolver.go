package databases

import (
	"context"
	"maps"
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
	lookupInterval = 30 * time.Second
	// firstLookup is how long a pass waits for new names. A name server that is away
	// must not hold it up.
	firstLookup = time.Second
)

// Servers holds the addresses by which the node reaches its databases. Each list is sorted.
type Servers struct {
	Databases []netip.Addr
	// NameServers is empty unless a database is given by a host name.
	NameServers []netip.Addr
}

// resolver finds the Servers of some remotes, and follows their names in the background.
type resolver struct {
	changed func()
	hosts   []string
	stop    func()

	mu      sync.Mutex
	servers Servers
}

// read takes lists in the notation of Open vSwitch, and skips those that are not valid.
func (r *resolver) read(remotes ...string) Servers {
	var hosts []string
	for _, text := range remotes {
		list, _ := remote.Parse(text)
		for _, member := range list.Members {
			if host, _, err := net.SplitHostPort(member.Address); err == nil && member.Scheme != "unix" {
				hosts = append(hosts, host)
			}
		}
	}
	if slices.Sort(hosts); !slices.Equal(hosts, r.hosts) {
		r.close()
		looked := task.NewSignal()
		r.hosts, r.stop = hosts, task.Start(func(ctx context.Context) { r.follow(ctx, hosts, looked.Send) })
		select {
		case <-looked:
		case <-time.After(firstLookup):
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.servers
}

// follow keeps the last addresses of a name that cannot be resolved.
func (r *resolver) follow(ctx context.Context, hosts []string, looked func()) {
	known, names := map[string][]netip.Addr{}, []string(nil)
	for _, host := range hosts {
		if ip, err := netip.ParseAddr(host); err == nil {
			known[host] = []netip.Addr{ip}
		} else {
			names = append(names, host)
		}
	}
	names = slices.Compact(names)
	for more := true; more; more = len(names) > 0 && task.Sleep(ctx, lookupInterval) {
		r.publish(known, len(names) > 0) // The way to the name servers comes first.
		for _, name := range names {
			if found, err := net.DefaultResolver.LookupNetIP(ctx, "ip", name); err == nil {
				known[name] = found
				r.publish(known, true)
			}
		}
		looked()
	}
}

func (r *resolver) publish(known map[string][]netip.Addr, byName bool) {
	now := Servers{Databases: sortedSet(slices.Concat(slices.Collect(maps.Values(known))...))}
	if byName {
		now.NameServers = nameServers()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !reflect.DeepEqual(now, r.servers) {
		r.servers = now
		r.changed()
	}
}

func (r *resolver) close() {
	if r.stop != nil {
		r.stop()
	}
}

func nameServers() (found []netip.Addr) {
	text, _ := os.ReadFile("/etc/resolv.conf") // Without it, the resolver asks only this host.
	for line := range strings.Lines(string(text)) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == "nameserver" {
			if ip, err := netip.ParseAddr(words[1]); err == nil {
				found = append(found, ip)
			}
		}
	}
	return sortedSet(found)
}

func sortedSet(ips []netip.Addr) []netip.Addr {
	for i, ip := range ips {
		ips[i] = ip.Unmap().WithZone("")
	}
	slices.SortFunc(ips, netip.Addr.Compare)
	return slices.Compact(ips)
}
