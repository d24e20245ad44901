/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The table of cached flows. It is set-associative: a flow hashes to one set, and may take any of
 * that set's entries.
 */
#pragma once

#include "causes.h"
#include "rewrite.h"

/* One direction of a flow. */
struct entry {
	/* The key is in and shape, and for a packet from a tunnel also outer. */
	union headers in;
	__u16 shape;
	__u16 longest; /* The size of the longest packet that is known to fit every MTU on the way. */
	__u16 ip_sum; /* sum_ip4() of in. */
	__u16 pseudo_header_sum; /* Of in. */
	__u64 expires_at;
	__u64 used_at;

	union headers out;
	struct changes changes;
	struct causes causes;
	union outer outer; /* At most one end of a flow is a tunnel. */
};

#define SET_SIZE 4

/* A miss reads only the members before the entries, which are one cache line. */
struct set {
	__u32 version; /* A seqlock: odd while the set is written. */
	__u32 tags[SET_SIZE]; /* A hash of each entry's key, which is quicker to compare. */
	__u32 owners[SET_SIZE]; /* See owner_of(). Zero for an entry that was never used. */
	__u32 free_at[SET_SIZE]; /* From this time on, any flow may take the entry. */
	__u16 epochs[SET_SIZE]; /* The low bits of each entry's epoch. */
	__u32 unused;
	struct entry entries[SET_SIZE];
};

const volatile __u32 set_count; /* The loader sets this, and max_entries. */

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__uint(value_size, sizeof(struct set));
} sets SEC(".maps");

/*
 * Hashes a packet's addresses and ports. They alone choose the set, so that a reset finds the entries
 * of its connection whatever its other headers are. The seed is secret, so that no sender can aim at
 * a certain set.
 */
static __always_inline __u64 hash_flow(enum family family, const union headers *h)
{
	const __u64 hash = (hash_seed ^ h->words[4]) * MULTIPLIER;

	if (family == V4)
		return mix(hash, h->v4.ip.src);
	return mix(mix(mix(mix(hash, h->words[3]), h->words[5]), h->words[6]), both_ports(V6, h));
}

/* Returns the tag for a packet's key. hash is the result of hash_flow(). */
static __always_inline __u32 tag_of(const struct packet *pkt, __u64 hash)
{
	const union headers *h = &pkt->headers;

	hash += h->words[0] + h->words[1] + h->words[2] + h->words[3] + h->words[LAST_WORD] + pkt->shape;
	return hash * MULTIPLIER >> 32;
}

static __always_inline struct set *set_of(__u64 hash)
{
	const __u32 index = index_below(hash, set_count);

	return bpf_map_lookup_elem(&sets, &index);
}

/* Returns the entry that has a tag, or NULL. */
static __always_inline struct entry *find_entry(struct set *set, __u32 tag)
{
#pragma unroll
	for (__u32 i = 0; i < SET_SIZE; i++)
		if (set->tags[i] == tag)
			return &set->entries[i];
	return NULL;
}

/* Compares a packet with an entry's key. at is the offset of its inner frame. */
static __always_inline bool has_key(enum family family, __u32 at, const struct entry *entry,
				    const struct packet *pkt)
{
	const union outer *own = &entry->outer, *other = &pkt->outer;

	if (unlikely(entry->shape != pkt->shape || !same_headers(family, &entry->in, &pkt->headers)))
		return false;
	if (!at && !(pkt->shape & SHAPE_UNWRAPPED))
		return true;
	/* The Geneve device's key is no longer than the headers of IPv6. */
	return same_headers(at == outer_size(V4) ? V4 : V6, &own->headers, &other->headers) &&
	       own->words[OUTER_WORDS - 2] == other->words[OUTER_WORDS - 2] &&
	       own->words[OUTER_WORDS - 1] == other->words[OUTER_WORDS - 1];
}

/*
 * Returns whose flow a packet is, for the sharing of a set. That is the tap from which it comes, the
 * logical network from which a tunnel brings it, or the address for which an uplink does.
 */
static __always_inline __u32 owner_of(const struct packet *pkt, enum role role)
{
	const union headers *h = &pkt->headers;

	if (role == ROLE_TAP)
		return h->ifindex;
	if (pkt->shape & SHAPE_TUNNELLED)
		return ~pkt->outer.geneve.vni;
	return family_of(h) == V4 ? h->v4.ip.dst : mix(h->words[5], h->words[6]) >> 32;
}

/* No entry is held for longer than this. So an old value of free_at is not taken for the future. */
#define LONGEST_HOLD (3600 * second)

/*
 * Returns the index of the entry that an owner's flow may take, or SET_SIZE if there is none.
 *
 * Of the free entries it takes the oldest, since resets are still judged by the others. In a full
 * set, the owner takes an entry from another that has at least two more. That one still has no
 * fewer afterwards, so one VM's flood cannot push another VM out of a set.
 */
__noinline int choose_entry(const struct set *set, __u32 tag, __u32 owner, __u32 now)
{
	const __u16 low_epoch = epoch;
	__u32 chosen = SET_SIZE, own = 0, oldest = 0;

	if (!set)
		return SET_SIZE;
#pragma unroll
	for (__u32 i = 0; i < SET_SIZE; i++)
		if (set->tags[i] == tag)
			return i;

#pragma unroll
	for (__u32 i = 0; i < SET_SIZE; i++) {
		/* An entry of an old epoch need not wait for its lifetime to end. */
		const __u32 free_for = now - set->free_at[i] + (set->epochs[i] == low_epoch ? 0 : lifetime);

		if (!set->owners[i])
			return i;
		if (free_for < -LONGEST_HOLD && free_for >= oldest) {
			chosen = i;
			oldest = free_for;
		}
	}
	if (chosen < SET_SIZE)
		return chosen;

#pragma unroll
	for (__u32 i = 0; i < SET_SIZE; i++)
		own += set->owners[i] == owner;
#pragma unroll
	for (__u32 i = 0; i < SET_SIZE - 1; i++) {
		/* Count the entries of this entry's owner. */
		__u32 theirs = 1;

#pragma unroll
		for (__u32 later = i + 1; later < SET_SIZE; later++)
			theirs += set->owners[later] == set->owners[i];
		if (theirs >= own + 2)
			return i;
	}
	return SET_SIZE;
}

/*
 * Learning costs more than a hit saves on a flow that sends nothing more. So a flow is learned only
 * if a packet of it was sighted a short while ago, and for TCP that can be the SYN. Each byte holds
 * the time of the last sighting of the flows that hash to it.
 */
#define SIGHTINGS (1 << 19)
#define RECURRENCE (2 * second)
#define SIGHTING_SHIFT 8 /* The unit of time is 2 to this power of jiffies. */

__u8 sightings[SIGHTINGS];

/* Notes a packet that has missed, and returns whether its flow is worth an entry. */
static __always_inline bool sight(__u64 hash, __u32 now)
{
	__u8 *last = &sightings[(hash >> 24) % SIGHTINGS];
	const __u8 time = now >> SIGHTING_SHIFT;
	const __u8 age = time - *last;

	*last = time;
	return age <= (RECURRENCE >> SIGHTING_SHIFT) + 1;
}
