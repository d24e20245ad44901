/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The table of flows: who may read an entry, and who may have one. */
#pragma once

#include "../fence.h"
#include "headers.h"

/* Set by the loader. Times are by CLOCK_MONOTONIC_COARSE, in nanoseconds. */
const volatile __u64 lifetime, hash_seed;
const volatile __u32 set_mask;

/* Written by the agent while the programs run. */
volatile __u32 epoch; /* Entries of any other are void. */
volatile __u64 vouched; /* It has seen all that had changed by then. */

/* What the slow path did to a packet. */
struct outcome {
	union headers out;
	struct deltas deltas;
	__u32 priority, mark;
};

struct entry {
	union headers in;
	struct outcome outcome;
	struct size largest; /* That has passed, which settles every MTU on the way. */
	__u64 since, until;
	__u32 epoch;
	__u32 tap; /* Whose share it counts to. */
};

#define WAYS 4

/* A flow may take any way of the set that it hashes to. */
struct set {
	__u32 version; /* Odd while the set is written. */
	__u32 tags[WAYS];
	struct entry ways[WAYS];
};

/* The loader sets max_entries. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__uint(value_size, sizeof(struct set));
} sets SEC(".maps");

/* Nobody waits for a lock: whoever finds it taken leaves the packet to the slow path. */
static __always_inline bool try_lock(__u32 *version)
{
	const __u32 even = *(volatile __u32 *)version & ~1;

	return __sync_val_compare_and_swap(version, even, even + 1) == even;
}

static __always_inline void unlock(__u32 *version)
{
	__sync_lock_test_and_set(version, *version + 1);
}

/* The seed is secret, so that no sender can aim at a set. */
static __always_inline __u64 hash_of(enum family family, const union headers *h)
{
	__u64 hash = hash_seed ^ h->words[7];

#pragma unroll
	for (int i = 0; i < HEADER_WORDS(family); i++) {
		hash = (hash ^ h->words[i]) * 0xd6e8feb86659fd93;
		hash ^= hash >> 32;
	}
	return hash * 0x9e3779b97f4a7c15;
}

static __always_inline struct set *set_of(__u64 hash)
{
	const __u32 index = hash >> 48 & set_mask;

	return bpf_map_lookup_elem(&sets, &index);
}

static __always_inline __u32 tag_of(__u64 hash)
{
	return hash >> 16;
}

/* Returns WAYS if no way has the tag. */
static __always_inline __u32 way_of(const struct set *set, __u64 hash)
{
#pragma unroll
	for (__u32 way = 0; way < WAYS; way++)
		if (set->tags[way] == tag_of(hash))
			return way;
	return WAYS;
}

static __always_inline bool is_alive(const struct entry *e, __u64 now)
{
	return now < e->until && e->epoch == epoch;
}

enum finding { FOUND, ABSENT, NOT_YET };

/*
 * An entry counts only once the agent has looked at the host after it was learned,
 * and only while the agent goes on looking.
 */
static __always_inline enum finding find(enum family family, const struct packet *p, __u64 hash, __u64 now,
					 struct outcome *to)
{
	const struct set *set = set_of(hash);
	const struct entry *e;
	__u32 version, way;
	__u64 seen;

	if (!set)
		return ABSENT;
	version = set->version;
	load_fence();
	way = way_of(set, hash);
	if (way >= WAYS)
		return ABSENT;
	e = &set->ways[way];
	if (rarely(!is_alive(e, now) || !same_headers(family, &e->in, &p->headers) ||
		   p->size.frame > e->largest.frame || p->size.segment > e->largest.segment))
		return ABSENT;
	seen = vouched;
	if (rarely(e->since >= seen || now >= seen + lifetime))
		return NOT_YET;
	copy_headers(family, &to->out, &e->outcome.out);
	to->deltas = e->outcome.deltas;
	to->priority = e->outcome.priority;
	to->mark = e->outcome.mark;
	load_fence();
	return rarely(version & 1 || version != set->version) ? NOT_YET : FOUND;
}

/*
 * Returns a way for a new flow of a tap, or WAYS. In a full set, a tap takes one from
 * another that would still have no fewer. So no flood can push a tap out of a set.
 */
static __always_inline __u32 make_room(const struct set *set, __u32 tap, __u64 now)
{
	__u32 own = 0;

#pragma unroll
	for (__u32 way = 0; way < WAYS; way++) {
		if (!is_alive(&set->ways[way], now))
			return way;
		own += set->ways[way].tap == tap;
	}
#pragma unroll
	for (__u32 way = 0; way < WAYS - 1; way++) {
		__u32 held = 1;

#pragma unroll
		for (__u32 later = way + 1; later < WAYS; later++)
			held += set->ways[later].tap == set->ways[way].tap;
		if (held >= own + 2)
			return way;
	}
	return WAYS;
}
