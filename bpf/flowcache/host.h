/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What the agent tells the programs about the host, and what they count for it. All times are in
 * jiffies.
 */
#pragma once

#include "../fence.h"

/* The loader sets these before it loads the programs. */
const volatile __u32 second;
const volatile __u32 lifetime; /* How long an entry lasts. */
const volatile __u64 hash_seed;
const volatile bool without_ovs; /* The slow path is the kernel alone, and no probe watches it. */

/* Entries of any other epoch are invalid. The agent changes it after each change of the host. */
volatile __u32 epoch;

/* No entry is used from this time on. A change of the host ends the lease; see lease.h. */
volatile __u64 lease_ends_at;

/* See Policy in loader/flowcache. */
volatile struct policy {
	__u32 tunnel;
	bool wrap;
	bool unwrap;
	bool check_windows;
} policy;

/* A device that is left out has no role. See Role in loader/flowcache. */
enum role { ROLE_NONE, ROLE_TAP, ROLE_UPLINK, ROLE_TUNNEL, ROLE_BRIDGE };

#define ROLE_SLOTS 65536

/*
 * The role of each device. The index is the low bits of the ifindex, which spares each miss some
 * look-ups in a hash map. The value is the ifindex with the role in place of those bits, so that
 * another device with the same low bits is not mistaken for this one.
 */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, ROLE_SLOTS);
	__type(key, __u32);
	__type(value, enum role);
} roles SEC(".maps");

static __always_inline enum role role_of(__u32 ifindex)
{
	const __u32 index = ifindex % ROLE_SLOTS;
	const __u32 *value = bpf_map_lookup_elem(&roles, &index);
	/* The XOR clears the high bits only if they are those of this ifindex. */
	const __u32 role = value ? *value ^ (ifindex - index) : ROLE_NONE;

	return role < ROLE_SLOTS ? role : ROLE_NONE;
}

/* Reports whether cached packets may skip a device that lies between their two ends. */
static __always_inline bool may_be_skipped(enum role role)
{
	return role == ROLE_BRIDGE || role == ROLE_TUNNEL;
}

/* See Counters in loader/flowcache. */
enum counter {
	COUNT_HIT,
	COUNT_MISS,
	COUNT_REFUSED,
	COUNT_UNFIT,
	COUNT_FORGED,
	COUNT_LEARNED,
	COUNT_NO_ROOM,
	COUNT_REVOKED,
	COUNT_NOT_REPEATABLE,
	COUNT_RECORDED, /* This is also the position in the CPU's ring of misses. */
	COUNTERS
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, COUNTERS);
	__type(key, enum counter);
	__type(value, __u64);
} counts SEC(".maps");

/* Adds one to a counter of this CPU, and returns the new value. */
static __always_inline __u64 count(enum counter counter)
{
	__u64 *value = bpf_map_lookup_elem(&counts, &counter);

	if (!value)
		return 0;
	*value += 1;
	return *value;
}

#define MULTIPLIER 0xd6e8feb86659fd93ULL

/* Adds a word to a hash. The high half of the result is the better one. */
static __always_inline __u64 mix(__u64 hash, __u64 word)
{
	return ((hash >> 32) ^ hash ^ word) * MULTIPLIER;
}

/* Turns a hash into a number below size. */
static __always_inline __u32 index_below(__u64 hash, __u32 size)
{
	return (hash >> 32) * size >> 32;
}

/* Compares two sequence numbers, or two times of 32 bits, which may have wrapped around. */
static __always_inline bool is_after(__u32 a, __u32 b)
{
	return (__s32)(a - b) > 0;
}

/*
 * Takes a lock by making its counter odd, and returns false if it is odd already. No program waits
 * for a lock: one that finds it taken leaves the packet to the slow path.
 */
static __always_inline bool try_lock(__u32 *version)
{
	const __u32 even = *(volatile __u32 *)version & ~1;

	return __sync_val_compare_and_swap(version, even, even + 1) == even;
}

static __always_inline void unlock(__u32 *version)
{
	/* This is an atomic exchange, so other CPUs see the earlier writes first. */
	__sync_lock_test_and_set(version, *version + 1);
}
