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
	__u32 epoch;
	__u64 expires_at;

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

/* Where in the table a packet's entry belongs. */
struct place {
	__u32 set;
	__u32 tag;
};

/*
 * The set depends only on the addresses and ports, so that a reset finds the entries of its
 * connection whatever its other headers are. The seed is secret, so that no sender can aim at a
 * certain set.
 */
static __always_inline struct place place_of(enum family family, const struct packet *pkt)
{
	const union headers *h = &pkt->headers;
	__u64 hash = mix(hash_seed, h->words[4]);
	__u64 rest = h->words[0] + h->words[1] + h->words[2] + h->words[LAST_WORD] + pkt->shape;

	if (family == V4) {
		hash = mix(hash, h->v4.ip.src);
		rest += h->words[3];
	} else {
		hash = mix(mix(mix(hash, h->words[3]), h->words[5]), h->words[6]);
		hash = mix(hash, both_ports(V6, h));
	}
	return (struct place){ index_below(hash, set_count), mix(hash, rest) >> 32 };
}

static __always_inline struct set *set_at(__u32 index)
{
	return bpf_map_lookup_elem(&sets, &index);
}

/* Returns the index of the entry that has a tag, or SET_SIZE if there is none. */
static __always_inline __u32 find_tag(const struct set *set, __u32 tag)
{
#pragma unroll
	for (__u32 i = 0; i < SET_SIZE; i++)
		if (set->tags[i] == tag)
			return i;
	return SET_SIZE;
}

/* Returns NULL for the index SET_SIZE. */
static __always_inline struct entry *entry_at(struct set *set, __u64 index)
{
	/* The verifier needs the next comparison, so the compiler must not optimise it away. */
	asm volatile("" : "+r"(index));
	return index < SET_SIZE ? &set->entries[index] : NULL;
}

static __always_inline bool has_key(enum family family, const struct entry *entry,
				    const struct packet *pkt)
{
	if (unlikely(entry->shape != pkt->shape || !same_headers(family, &entry->in, &pkt->headers)))
		return false;
	if (!(pkt->shape & SHAPE_TUNNELLED))
		return true;
#pragma unroll
	for (int i = 0; i < OUTER_WORDS; i++)
		if (unlikely(entry->outer.words[i] != pkt->outer.words[i]))
			return false;
	return true;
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
	__u32 chosen, own = 0, oldest = 0;

	if (!set)
		return SET_SIZE;
	chosen = find_tag(set, tag);
	if (chosen < SET_SIZE)
		return chosen;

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
