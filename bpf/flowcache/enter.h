/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The program at the ingress of taps, uplinks and the Geneve device. */
#pragma once

#include "miss.h"

/* This value of skb->tc_index tells the Geneve device that the uplink has dealt with a frame. */
#define MARK_SEEN 0xfffe

/*
 * Judges a TCP segment that takes the slow path, by the shadows of one entry. Returns false if it
 * must be dropped.
 */
__noinline int judge_segment(const struct causes *causes, const struct packet *pkt)
{
	if (!causes || !pkt)
		return true;
	for (__u32 i = 0; i < MAX_CONNECTIONS && i < causes->connection_count; i++) {
		const struct connection_cause *cause = &causes->connections[i];
		const enum direction direction = cause->shadow % 2;
		__u32 timeout;
		struct shadow *shadow = unchanged_shadow(cause, true, &timeout);

		if (!shadow || (shadow->flags & UNREPLIED))
			continue;
		if (pkt->shape & TCP_RST) {
			if (!judge_reset(shadow, cause->shadow / 2, direction, pkt->segment.seq))
				return false;
		} else if (!judge_window(shadow, cause->shadow / 2, direction, &pkt->segment, timeout)) {
			return false;
		}
	}
	return true;
}

/*
 * Finds the entries of a TCP segment's connection, even expired ones, and judges the segment by
 * them. Returns false if it must be dropped. A segment that ends the connection frees them.
 */
static __always_inline bool admit_segment(struct set *set, const struct packet *pkt, __u32 owner,
					  __u32 now)
{
	const bool judged = (pkt->shape & TCP_RST) || policy.check_windows;

	for (__u32 i = 0; i < SET_SIZE; i++) {
		const struct entry *entry = &set->entries[i];

		if (set->owners[i] != owner || !same_tuple(&entry->in, &pkt->headers))
			continue;
		if (judged && !judge_segment(&entry->causes, pkt))
			return false;
		if (pkt->shape & (TCP_FIN | TCP_RST))
			set->free_at[i] = now - lifetime;
	}
	return true;
}

/* Fills the next record of this CPU's ring, and gives the packet its index. */
static __always_inline void record_miss(struct __sk_buff *skb, const struct packet *pkt,
					struct place place, __u32 owner, __u32 miss_epoch,
					__u64 number, __u64 now)
{
	const __u32 ring_start = bpf_get_smp_processor_id() * MISSES_PER_CPU;
	const __u32 index = (ring_start + number % MISSES_PER_CPU) % miss_count;
	struct miss *miss = bpf_map_lookup_elem(&misses, &index);

	if (!miss || !try_lock(&miss->lock))
		return;
	miss->epoch = miss_epoch;
	miss->skb_address = (__u64)skb;
	/* The lifetime counts from the ingress, so that a wait in a queue cannot stretch it. */
	miss->expires_at = now + lifetime;
	miss->place = place;
	miss->owner = owner;
	miss->longest = 0xffff;
	miss->refused = false;
	miss->met_ovs = false;
	miss->recirculates = false;
	miss->looked_up = false;
	miss->half_open = false;
	miss->causes.since = now;
	miss->causes.stamp_count = 0;
	miss->causes.connection_count = 0;
	__builtin_memcpy(&miss->packet, pkt, offsetof(struct packet, outer));
	if (pkt->shape & SHAPE_TUNNELLED)
		miss->packet.outer = pkt->outer;
	unlock(&miss->lock);

	skb->tc_index = index + 1;
}

/* Leaves a packet to the slow path, and records it if an entry could be learned from it. */
__noinline int take_slow_path(struct __sk_buff *skb, const struct packet *pkt, __u32 set_index,
			      __u32 tag)
{
	/*
	 * The agent removes a role first, and then changes the epoch. Reading them in the opposite
	 * order ensures that no miss of the new epoch is recorded by the old role.
	 */
	const __u32 miss_epoch = epoch;
	const __u64 now = bpf_jiffies64();
	struct set *set = set_at(set_index);
	enum role role;
	__u64 number;
	__u32 owner;

	load_fence();
	role = role_of(skb->ifindex);
	if (!pkt || !set || !role || ((pkt->shape & SHAPE_WRAPPED) && role != ROLE_UPLINK)) {
		count(COUNT_REFUSED);
		return TC_ACT_UNSPEC;
	}
	if (pkt->shape & SHAPE_WRAPPED)
		skb->tc_index = MARK_SEEN;

	/* Conntrack ignores a reset with a wrong checksum, and so must the shadows. */
	if (unlikely(pkt->shape & TCP_RST) &&
	    !checksum_ok(skb, family_of(&pkt->headers), pkt, checksum_state_of(skb, pkt))) {
		count(COUNT_UNFIT);
		return TC_ACT_UNSPEC;
	}

	owner = owner_of(pkt, role);
	if (is_tcp_control(pkt) || ((pkt->shape & SHAPE_TCP) && policy.check_windows)) {
		if (!admit_segment(set, pkt, owner, now)) {
			count(COUNT_FORGED);
			return TC_ACT_SHOT;
		}
	}
	/* The slow path could act on a mark or a priority, which are no part of the key. */
	if (is_tcp_control(pkt) || skb->mark || skb->priority) {
		count(COUNT_UNFIT);
		return TC_ACT_UNSPEC;
	}

	/* The number of this CPU's misses is also the position in its ring. */
	number = count(COUNT_MISS);
	if (choose_entry(set, tag, owner, now) == SET_SIZE)
		count(COUNT_NO_ROOM);
	else
		record_miss(skb, pkt, (struct place){ set_index, tag }, owner, miss_epoch, number, now);
	return TC_ACT_UNSPEC;
}

/* Redirects a packet of a cached flow, and leaves any other to the slow path. */
static __always_inline int look_up(struct __sk_buff *skb, enum family family, struct packet *pkt)
{
	const struct place place = place_of(family, pkt);
	struct set *set = set_at(place.set);
	const __u64 now = bpf_jiffies64();
	enum checksum_state checksum_state;
	const struct entry *entry;
	struct changes changes;
	__u32 version;
	int verdict;

	if (unlikely(!set))
		return TC_ACT_UNSPEC;
	version = set->version;
	load_fence();

	entry = entry_at(set, find_tag(set, place.tag));
	if (unlikely(!entry || now >= entry->expires_at || now >= lease_ends_at ||
		     entry->epoch != epoch || pkt->size > entry->longest ||
		     skb->mark || skb->priority || !has_key(family, entry, pkt)))
		return take_slow_path(skb, pkt, place.set, place.tag);

	checksum_state = checksum_state_of(skb, pkt);
	if (unlikely(!checksum_ok(skb, family, pkt, checksum_state))) {
		count(COUNT_UNFIT);
		return TC_ACT_UNSPEC;
	}

	verdict = check_causes(&entry->causes, pkt, now);
	if (unlikely(verdict != CAUSES_HOLD)) {
		/* The slow path judges a forged segment once more, and drops it. */
		if (verdict == CAUSE_CHANGED)
			count(COUNT_REVOKED);
		return take_slow_path(skb, pkt, place.set, place.tag);
	}

	copy_headers(family, &pkt->headers, &entry->out);
	changes = entry->changes;
	if (changes.shape & SHAPE_WRAPPED)
		pkt->outer = entry->outer;

	/* What was read is good only if no other CPU has written to the set meanwhile. */
	load_fence();
	verdict = TC_ACT_UNSPEC;
	if (!unlikely((version & 1) || version != set->version))
		verdict = repeat(skb, family, pkt, &changes, checksum_state);
	count(verdict == TC_ACT_REDIRECT ? COUNT_HIT : COUNT_MISS);
	return verdict;
}

SEC("tcx/ingress")
int ovn_bgp_enter(struct __sk_buff *skb)
{
	struct packet pkt;
	bool fit = true;

	pkt.shape = 0;
	if (unlikely(skb->ifindex == policy.tunnel)) {
		/* GRO may have joined frames since the uplink, and then this is another packet. */
		if (skb->tc_index && !skb->gso_size)
			return TC_ACT_UNSPEC;
		pkt.shape = SHAPE_UNWRAPPED;
		fit = read_tunnel_key(skb, &pkt.outer);
	}
	/* A container could have set tc_index, to pass its packet off as a recorded miss. */
	skb->tc_index = 0;

	if (unlikely(!fit || !read_packet(skb, &pkt))) {
		if (pkt.shape & SHAPE_WRAPPED)
			skb->tc_index = MARK_SEEN;
		count(COUNT_UNFIT);
		return TC_ACT_UNSPEC;
	}
	/* These frames are dealt with at the Geneve device. A GSO frame would keep its tunnel's type. */
	if ((pkt.shape & SHAPE_WRAPPED) &&
	    unlikely(!policy.unwrap || (pkt.shape & (SHAPE_GSO | SHAPE_NO_CHECKSUM))))
		return TC_ACT_UNSPEC;

	if (family_of(&pkt.headers) == V4)
		return look_up(skb, V4, &pkt);
	return look_up(skb, V6, &pkt);
}
