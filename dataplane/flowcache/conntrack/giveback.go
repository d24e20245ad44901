package conntrack

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/vishvananda/netlink/nl"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/loader/flowcache"
)

// defaultUnacknowledgedTimeout is the kernel's, in seconds.
const defaultUnacknowledgedTimeout = 300

// setting is a sysctl with a value.
type setting struct {
	name  sysctl
	value int
}

// borrowed are the sysctls that release 7a5fce0 sets for its flow cache, with the kernel's defaults.
var borrowed = []setting{
	{unacknowledgedTimeout, defaultUnacknowledgedTimeout},
	{ignoreInvalidReset, 0},
	{beLiberal, 0},
}

// GiveBackSysctls undoes the settings with which release 7a5fce0 made conntrack lenient for the whole host,
// and returns the changes. Each sysctl gets the value that sysctl.d asks for, or else the kernel's default.
// The connections that are open keep the leniency, since conntrack may have seen them only in part.
//
// It must be called only after that release has stopped, and only once in a run of the agent, so that it
// does not fight an operator. It does nothing on a host that lacks any of the release's three settings.
// Otherwise it reads the whole conntrack table. A dry run only returns the changes.
func GiveBackSysctls(dryRun bool) ([]state.Change, error) {
	settings, err := settingsToRestore()
	if err != nil || len(settings) == 0 {
		return nil, err
	}
	if !dryRun {
		// A connection that opens from now on is seen whole, so there is no race with new entries.
		if err := loosenOpenConnections(); err != nil {
			return nil, err
		}
	}

	var changes []state.Change
	for _, s := range settings {
		if !dryRun {
			if err := s.name.write(s.value); err != nil {
				return changes, fmt.Errorf("give back a sysctl: %w", err)
			}
		}
		object := fmt.Sprintf("sysctl %s = %d", s.name, s.value)
		changes = append(changes, state.Change{Op: state.Update, Object: object})
	}
	return changes, nil
}

// settingsToRestore returns the borrowed sysctls that do not have the value that they would have without
// the release.
func settingsToRestore() ([]setting, error) {
	current, err := readSysctls(beLiberal, ignoreInvalidReset, unacknowledgedTimeout, establishedTimeout)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil // The module is not loaded, so nothing has been set.
	}
	if err != nil || !isLeftByRelease(current) {
		return nil, err
	}
	config, err := readSysctlConfig(os.DirFS("/"))
	if err != nil {
		return nil, err
	}

	var settings []setting
	for _, s := range borrowed {
		s.value = config.valueOr(s.name, s.value)
		if s.value != current[s.name] {
			settings = append(settings, s)
		}
	}
	return settings, nil
}

// isLeftByRelease recognises the release's work, which has no mark, by its three values together.
// Other programs and operators set the two switches too, but have no use for an unacknowledged
// timeout that is as long as the established one.
func isLeftByRelease(values map[sysctl]int) bool {
	unacknowledged := values[unacknowledgedTimeout]
	established := values[establishedTimeout]
	// The established timeout may have been lowered since the release copied it, as kube-proxy does.
	isCopy := unacknowledged == established || unacknowledged > max(established, defaultUnacknowledgedTimeout)
	return isCopy && values[beLiberal] == 1 && values[ignoreInvalidReset] == 1
}

// loosenOpenConnections gives each TCP entry that the release may have cached what the sysctls gave it.
// Nothing tells which entries have a stale window. One that has none gets MAXACK_SET back with its next segment.
func loosenOpenConnections() error {
	local, err := localAddresses()
	if err != nil {
		return err
	}
	table, err := Open()
	if err != nil {
		return err
	}
	defer table.Close()

	const batchSize = 1024
	batch := make([]flowcache.Correction, 0, batchSize)
	var correctErr error
	listErr := eachEntry(func(e entry) {
		if !mayHaveBeenCached(e, local) {
			return
		}
		batch = append(batch, flowcache.Correction{
			Zone: e.Zone, Protocol: e.Protocol, Src: e.Src, Dst: e.Dst,
			Loosen: true, ClearUnacknowledged: true, ClearMaxAck: true,
		})
		if len(batch) == batchSize {
			correctErr = cmp.Or(correctErr, table.Correct(batch))
			batch = batch[:0]
		}
	})
	return cmp.Or(listErr, correctErr, table.Correct(batch))
}

// mayHaveBeenCached reports whether an entry is that of a TCP connection that is past its handshake, has
// more segments to come, and is not one of the host's own.
func mayHaveBeenCached(e entry, local *netipx.IPSet) bool {
	isOpen := e.tcpState >= nl.TCP_CONNTRACK_ESTABLISHED && e.tcpState <= nl.TCP_CONNTRACK_LAST_ACK
	// In the zones of OVS, a tenant may use the same address as the host.
	isHosts := e.Zone == 0 && (local.Contains(e.Src.Addr()) || local.Contains(e.responder))
	return isOpen && !isHosts
}

// localAddresses returns the addresses at which the host itself takes packets. Those that it holds in
// a VRF, so that FRR announces them, are not among them.
func localAddresses() (*netipx.IPSet, error) {
	var local netipx.IPSetBuilder
	err := nlsock.EachRoute(unix.RT_TABLE_LOCAL, func(route nlsock.Route) {
		if route.Type == unix.RTN_LOCAL {
			local.AddPrefix(route.To)
		}
	})
	if err != nil {
		return nil, fmt.Errorf("list the host's addresses: %w", err)
	}
	return local.IPSet()
}
