// Package compare holds a node under this agent against the same node under
// OpenStack's Python agent.
package compare

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"ovn-bgp-agent/test/lab"
)

// Original is the Python agent. Its debug log is all that tells of its progress.
type Original struct {
	*lab.Process
	t *testing.T
}

// StartOriginal returns once it has started.
func StartOriginal(t *testing.T, node *lab.Node, spec lab.AgentSpec) Original {
	t.Helper()
	spec.Config = lab.NoTimers + "debug = true\n" + spec.Config
	o := Original{node.StartOriginal(spec), t}
	o.wait("its start", func() bool { return strings.Contains(o.Log(), "Service 'BGPAgent' started") })
	return o
}

// OriginalVersion is that of the lab's Debian suite, such as 4.0.0.
func OriginalVersion() string {
	found, _ := filepath.Glob("/usr/lib/python3/dist-packages/ovn_bgp_agent-*.egg-info") // The pattern is good.
	_, version, _ := strings.Cut(filepath.Base(strings.Join(found, "")), "-")
	return strings.TrimSuffix(version, ".egg-info")
}

// wait has more patience than the lab, which Python needs on a busy machine.
func (o Original) wait(what string, cond func() bool) {
	o.t.Helper()
	for deadline := time.Now().Add(lab.Scale(3 * time.Minute)); !cond(); time.Sleep(lab.Scale(50 * time.Millisecond)) {
		if !o.Running() || time.Now().After(deadline) {
			o.t.Fatalf("%v: gave up waiting for %s", o, what)
		}
	}
}

// Stop does not ask politely, since the original heeds SIGTERM only when one of
// its timers is next due. It does nothing on its way out.
func (o Original) Stop() { o.Kill() }

var syncEnded = regexp.MustCompile(`"released" by "\S+Driver\.sync"`)

// WaitSync waits until its first full sync has ended.
func (o Original) WaitSync() {
	o.t.Helper()
	o.wait("a sync", func() bool { return o.syncs() > 0 })
}

// WaitSyncAfter waits until an action has been followed by another full sync.
func (o Original) WaitSyncAfter(action func()) {
	o.t.Helper()
	before := o.syncs()
	action()
	o.wait("another sync", func() bool { return o.syncs() > before })
}

func (o Original) syncs() int { return len(syncEnded.FindAllString(o.Log(), -1)) }

var lockWanted, lockReleased = regexp.MustCompile(`Acquiring lock "((nb)?bgp|evpn)"`), regexp.MustCompile(`Lock "((nb)?bgp|evpn)" "released"`)

// WaitIdle waits until nothing in it holds or wants the lock that all its work takes.
func (o Original) WaitIdle() {
	o.t.Helper()
	var last string
	o.wait("the end of its work", func() bool {
		log := o.Log()
		same := log == last
		last = log
		return same && len(lockWanted.FindAllString(log, -1)) == len(lockReleased.FindAllString(log, -1))
	})
}
