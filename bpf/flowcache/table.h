/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The table of cached flows. It is set-associative: a flow hashes to one set, and may take any of
 * that set's entries. All times are by CLOCK_MONOTONIC_COARSE, in nanoseconds.
 */
#pragma once

#include "../fence.h"
#include "rewrite.h"

/* The loader sets these before it loads the programs. */
const volatile __u64 lifetime; /* How long an entry lasts. */
const volatile __u64 hash_seed;
const volatile __u32 set_mask; /* The number of sets, minus one. */

/* The agent writes these while the programs run. */
volatile __u32 epoch; /* Entries of any other epoch are invalid. */
volatile __u64 host_checked_at; /* The agent has seen every change to the host before this time. */

/* What the slow path did to a packet. */
struct outcome {
	union headers out; /* The headers at the egress, with the egress device. */
	struct deltas deltas;
	__u32 priority;
	__u32 mark;
};

/* One direction of a flow. */
struct entry {
	union headers in; /* The key: the headers at the ingress, with the ingress device. */
	struct outcome outcome;
	/* The largest packet that the slow path has passed, and so fits every MTU on the way. */
	struct size largest;
	__u64 learned_at;
	__u64 expires_at;
	__u32 epoch;
	__u32 tap; /* The ifindex of the flow's tap, by which choose_entry() shares out a set. */
};

#define SET_SIZE 4

struct set {
	__u32 version; /* A seqlock: odd while the set is written. */
	__u32 tags[SET_SIZE]; /* A part of each entry's hash, which is quicker to compare. */
	struct entry entries[SET_SIZE];
};

/* The loader sets max_entries. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__uint(value_size, sizeof(struct set));
} sets SEC(".maps");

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

/* Hashes a flow's headers. The seed is secret, so that no sender can aim at a certain set. */
static __always_inline __u64 hash_of(enum family family, const union headers *h)
{
	__u64 hash = hash_seed ^ h->words[LAST_WORD];

#pragma unroll
	for (int i = 0; i < HEADER_WORDS(family); i++) {
		hash = (hash ^ h->words[i]) * 0xd6e8feb86659fd93;
		hash ^= hash >> 32;
	}
	return hash * 0x9e3779b97f4a7c15;
}

/* The top 16 bits of a hash choose the set. */
static __always_inline struct set *set_of(__u64 hash)
{
	const __u32 index = (hash >> 48) & set_mask;

	return bpf_map_lookup_elem(&sets, &index);
}

/* The next 32 bits of a hash are the tag. */
static __always_inline __u32 tag_of(__u64 hash)
{
	return hash >> 16;
}

/* Returns the index of the entry that has the hash's tag, or SET_SIZE if there is none. */
static __always_inline __u32 find_tag(const struct set *set, __u64 hash)
{
#pragma unroll
	for (__u32 i = 0; i < SET_SIZE; i++)
		if (set->tags[i] == tag_of(hash))
			return i;
	return SET_SIZE;
}

static __always_inline bool is_valid(const struct entry *entry, __u64 now)
{
	return now < entry->expires_at && entry->epoch == epoch;
}

enum lookup_result {
	FOUND,
	ABSENT, /* No entry covers the packet, so one should be learned from it. */
	NOT_READY, /* There is an entry, but it cannot be used at the moment. */
};

/* Looks for the entry of a packet's flow. If the result is FOUND, *outcome is the entry's. */
static __always_inline enum lookup_result find_flow(enum family family, const struct packet *pkt,
						    __u64 hash, __u64 now, struct outcome *outcome)
{
	const struct set *set = set_of(hash);
	const struct entry *entry;
	__u32 version, index;
	__u64 checked_at;

	if (!set)
		return ABSENT;
	version = set->version;
	load_fence();

	index = find_tag(set, hash);
	if (index >= SET_SIZE)
		return ABSENT;
	entry = &set->entries[index];
	if (unlikely(!is_valid(entry, now) ||
		     !same_headers(family, &entry->in, &pkt->headers) ||
		     pkt->size.frame > entry->largest.frame ||
		     pkt->size.segment > entry->largest.segment))
		return ABSENT;

	/*
	 * The programs cannot see whether the slow path has also metered or logged the packet. So
	 * an entry is used only once the agent has checked the host after the entry was learned,
	 * and only for one lifetime after the agent's last check.
	 */
	checked_at = host_checked_at;
	if (unlikely(entry->learned_at >= checked_at || now >= checked_at + lifetime))
		return NOT_READY;

	copy_headers(family, &outcome->out, &entry->outcome.out);
	outcome->deltas = entry->outcome.deltas;
	outcome->priority = entry->outcome.priority;
	outcome->mark = entry->outcome.mark;

	/* The copy is good only if no other CPU has written to the set meanwhile. */
	load_fence();
	return unlikely((version & 1) || version != set->version) ? NOT_READY : FOUND;
}

/*
 * Returns the index of the entry that a tap's new flow may take, or SET_SIZE if there is none.
 *
 * In a full set, the tap takes an entry from another tap that has at least two more. That tap
 * still has no fewer afterwards, so one VM's flood cannot push another VM out of a set.
 */
static __always_inline __u32 choose_entry(const struct set *set, __u32 tap, __u64 now)
{
	__u32 own = 0;

#pragma unroll
	for (__u32 i = 0; i < SET_SIZE; i++) {
		if (!is_valid(&set->entries[i], now))
			return i;
		own += set->entries[i].tap == tap;
	}

#pragma unroll
	for (__u32 i = 0; i < SET_SIZE - 1; i++) {
		/* Count the entries of this entry's tap. */
		__u32 theirs = 1;

#pragma unroll
		for (__u32 later = i + 1; later < SET_SIZE; later++)
			theirs += set->entries[later].tap == set->entries[i].tap;
		if (theirs >= own + 2)
			return i;
	}
	return SET_SIZE;
}
