/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The programs cannot tell what a change of the host does to a flow. So each change ends the lease
 * at once, inside the kernel, and no entry is used until the agent has looked at the host again.
 */
#pragma once

#include "causes.h"

/* How many changes there have been. See Changes in loader/flowcache. */
struct change_counts {
	__u64 notified;
	__u64 unnotified;
	__u64 neighbours;
} changes_seen;

/* Its records say nothing. They only wake the agent. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1); /* The loader sets this. */
} wake_ups SEC(".maps");

#define KEEP_MESSAGE (-1)

/* Counts a change. The exchange orders the count before the end of the lease; see ovn_bgp_renew. */
static __always_inline void end_lease(__u64 *count)
{
	__sync_fetch_and_add(count, 1);
	__sync_lock_test_and_set(&lease_ends_at, 0);
}

/*
 * Tenants can make neighbours change at will, and must not be able to stop the cache. So the agent
 * gets some milliseconds to revoke the entries that such a change concerns.
 */
static __always_inline void shorten_lease(void)
{
	const __u64 soon = bpf_jiffies64() + second / 100;
	const __u64 end = lease_ends_at;

	if (soon < end)
		__sync_val_compare_and_swap(&lease_ends_at, end, soon);
}

/* A filter for the agent's netlink sockets. The kernel runs it as it sends a notification. */
SEC("socket")
int ovn_bgp_host(void)
{
	end_lease(&changes_seen.notified);
	return KEEP_MESSAGE;
}

SEC("socket")
int ovn_bgp_neigh(void)
{
	__sync_fetch_and_add(&changes_seen.neighbours, 1);
	shorten_lease();
	return KEEP_MESSAGE;
}

static __always_inline __u32 current_namespace(void)
{
	/* A task and a namespace are too large for kernel_memory(). */
	const __u64 *member = kernel_memory(bpf_get_current_task() + offset_of(struct task_struct, nsproxy));
	const struct nsproxy *namespaces = kernel_memory(*member);

	return *(const __u32 *)kernel_memory((__u64)namespaces->net_ns + offset_of(struct net, ns.inum));
}

/*
 * Runs when a function returns that changes the host without a notification. If the function acts
 * on its caller's network namespace, the cookie is the inode of the agent's. Otherwise it is zero.
 */
SEC("kretprobe.multi")
int ovn_bgp_silent(void *registers)
{
	const __u64 namespace = bpf_get_attach_cookie(registers);
	__u64 nothing = 0;

	if (namespace && namespace != current_namespace())
		return 0;
	end_lease(&changes_seen.unnotified);
	bpf_ringbuf_output(&wake_ups, &nothing, sizeof(nothing), 0);
	return 0;
}

static __always_inline bool host_has_changed(const struct change_counts *checked)
{
	const volatile struct change_counts *now = &changes_seen;

	return now->notified != checked->notified || now->unnotified != checked->unnotified;
}

/* The agent runs this for a new lease. It returns 1 unless there are changes beyond those checked. */
SEC("syscall")
int ovn_bgp_renew(const struct change_counts *checked)
{
	if (host_has_changed(checked))
		return 0;
	__sync_lock_test_and_set(&lease_ends_at, bpf_jiffies64() + second);

	/* The line above may have undone the end of the lease. */
	if (host_has_changed(checked)) {
		lease_ends_at = 0;
		return 0;
	}
	if (*(volatile __u64 *)&changes_seen.neighbours != checked->neighbours) {
		shorten_lease();
		return 0;
	}
	return 1;
}

/* The agent runs this for a MAC that a neighbour no longer has. */
SEC("syscall")
int ovn_bgp_forget(const __u16 *mac)
{
	revoke(stamp_of_mac(mac));
	return 0;
}
