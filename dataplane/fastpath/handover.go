package fastpath

import (
	"context"

	"ovn-bgp-agent/pkg/task"
)

// TakeOver replaces the filters of a fast path of this process, whose guard has
// stopped, and forwards for the same addresses. That needs no pass, which could take
// longer than the old lease. It does nothing if the old one was never synced.
// An error is that of [FastPath.Sync].
func (f *FastPath) TakeOver(old *FastPath) error {
	old.mu.Lock()
	want, synced := old.want, old.synced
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
// Nothing guards those programs, and their own lease may be much longer than ours.
// It cannot be shortened, since opening another process's maps takes CAP_SYS_ADMIN.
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
		f.opts.Log.Info("Removed the previous agent's fast path; the kernel forwards until the first complete pass", "devices", devices)
	}
	return err
}
