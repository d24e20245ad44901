package fastpath

import (
	"context"
	"slices"

	"ovn-bgp-agent/pkg/task"
)

// TakeOver replaces the filters of an older fast path of this process, whose guard has
// stopped, and forwards for the same addresses. A reload uses it so as not to wait for
// a pass, which could take longer than the old lease. It does nothing if the old fast path
// was never synced. Its error is that of [FastPath.Sync].
func (f *FastPath) TakeOver(old *FastPath) error {
	old.mu.Lock()
	want := old.want
	want.Entries = slices.Clone(want.Entries)
	synced := old.synced
	old.mu.Unlock()
	if !synced {
		return nil
	}
	return f.Sync(want)
}

// DetachPredecessor removes a previous agent's filters, unless the first
// [FastPath.Sync] replaces them within one lease. It returns once either has
// happened, or when ctx ends.
//
// No guard watches the host for the previous agent's programs, and their lease may be much
// longer than ours. We cannot shorten it, since opening another process's maps takes CAP_SYS_ADMIN.
func (f *FastPath) DetachPredecessor(ctx context.Context) {
	for task.Sleep(ctx, f.opts.Lease) {
		err := f.detachUnlessSynced()
		if err == nil {
			return
		}
		f.opts.Log.Warn("Cannot remove the previous agent's fast path", "error", err)
	}
}

func (f *FastPath) detachUnlessSynced() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.synced {
		return nil
	}
	devices, err := Detach()
	if len(devices) > 0 {
		f.opts.Log.Info("Removed the previous agent's fast path; the kernel forwards until the first complete pass",
			"devices", devices)
	}
	return err
}
