/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The program at the ingress of taps, uplinks and the Geneve device. */
#pragma once

#include "miss.h"

/* This value of skb->tc_index tells the Geneve device that the uplink has dealt with a frame. */
#define MARK_SEEN 0xfffe

/*
 * Wrapped frames of these shapes are looked up at the Geneve device. A GSO packet would keep its
 * tunnel's type, and the outer checksum cannot be verified without an inner one.
 */
#define LEFT_TO_DEVICE (SHAPE_GSO | SHAPE_NO_CHECKSUM)

/* Counts a packet that takes the slow path, and returns the verdict for that. */
static __always_inline int count_slow(enum counter counter)
{
	count(counter);
	return TC_ACT_UNSPEC;
}

/* Judges a reset by the shadow of one cause. Returns false if it must be dropped. */
__noinline int admit_reset(const struct connection_cause *cause, __u32 seq)
{
	struct shadow *shadow;
	__u32 timeout;

	if (!cause)
		return true;
	shadow = unchanged_shadow(cause, true, &timeout);
	return !shadow || (shadow->flags & UNREPLIED) ||
	       judge_reset(shadow, cause->shadow / 2, cause->shadow % 2, seq);
}

/* Is admit_reset() for any other segment that takes the slow path. */
__noinline int admit_other(const struct connection_cause *cause, const struct segment *segment)
{
	struct shadow *shadow;
	__u32 timeout;

	if (!cause || !segment)
		return true;
	shadow = unchanged_shadow(cause, true, &timeout);
	return !shadow || (shadow->flags & UNREPLIED) ||
	       judge_window(shadow, cause->shadow / 2, cause->shadow % 2, segment, timeout);
}

static __always_inline bool judge_segment(const struct causes *causes, const struct packet *pkt)
{
#pragma nounroll
	for (__u32 i = 0; i < MAX_CONNECTIONS && i < causes->connection_count; i++) {
		const struct connection_cause *cause = &causes->connections[i];

		if (pkt->shape & TCP_RST ? !admit_reset(cause, pkt->segment.seq) :
					   !admit_other(cause, &pkt->segment))
			return false;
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

#pragma nounroll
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
static __always_inline void record_miss(struct __sk_buff *skb, const struct packet *pkt, __u64 hash,
					__u32 owner, __u32 miss_epoch, __u64 now)
{
	const __u32 ring_start = bpf_get_smp_processor_id() * MISSES_PER_CPU;
	const __u32 index = (ring_start + count(COUNT_RECORDED) % MISSES_PER_CPU) & (miss_count - 1);
	struct miss *miss = bpf_map_lookup_elem(&misses, &index);

	if (!miss || !try_lock(&miss->lock))
		return;
	miss->skb_address = (__u64)skb;
	/* The lifetime counts from the ingress, so that a wait in a queue cannot stretch it. */
	miss->expires_at = now + lifetime;
	miss->hash = hash;
	miss->tag = tag_of(pkt, hash);
	miss->owner = owner;
	miss->longest = MAX_BLOCKS * BLOCK_SIZE;
	miss->refused = false;
	miss->met_ovs = false;
	miss->recirculates = false;
	miss->looked_up = false;
	miss->half_open = false;
	miss->causes.epoch = miss_epoch;
	miss->causes.since = now;
	miss->causes.checked = ~now;
	miss->causes.stamp_count = 0;
	miss->causes.absence_count = 0;
	miss->causes.connection_count = 0;
	__builtin_memcpy(&miss->packet, pkt, offsetof(struct packet, outer));
	if (pkt->shape & SHAPE_TUNNELLED)
		miss->packet.outer = pkt->outer;
	unlock(&miss->lock);

	skb->tc_index = index + 1;
}

/* Reports whether conntrack would take note of a reset. It ignores one with a wrong checksum. */
__noinline int is_intact(struct __sk_buff *skb, const struct packet *pkt)
{
	enum checksum_state state;
	enum family family;
	__u32 at;

	if (!pkt)
		return false;
	family = family_of(&pkt->headers);
	at = inner_offset(pkt->shape);
	state = checksum_state_of(skb, at);
	/* A reset is short, and using the device's sum would take more stack than there is. */
	return checksum_ok(skb, family, at, pkt, state == CHECKSUM_COMPLETE ? CHECKSUM_NONE : state,
			   fold(sum_pseudo_header(family, &pkt->headers)));
}

/*
 * Leaves a packet to the slow path, and records it if an entry should be learned from it. renews
 * says that its flow has just had one.
 */
__noinline int take_slow_path(struct __sk_buff *skb, const struct packet *pkt, __u64 hash,
			      __u32 renews)
{
	/*
	 * The agent removes a role first, and then changes the epoch. Reading them in the opposite
	 * order ensures that no miss of the new epoch is recorded by the old role.
	 */
	const __u32 miss_epoch = epoch;
	const __u64 now = bpf_jiffies64();
	bool recurrent, judged;
	enum role role;
	struct set *set;
	__u32 owner;

	load_fence();
	role = role_of(skb->ifindex);
	if (!pkt || !role || ((pkt->shape & SHAPE_WRAPPED) && role != ROLE_UPLINK))
		return count_slow(COUNT_REFUSED);
	if (pkt->shape & SHAPE_WRAPPED)
		skb->tc_index = MARK_SEEN;

	if (pkt->shape & TCP_SYN) {
		sight(hash, now);
		return count_slow(COUNT_UNFIT);
	}
	recurrent = !is_tcp_control(pkt) && (sight(hash, now) || renews);
	judged = is_tcp_control(pkt) || ((pkt->shape & SHAPE_TCP) && policy.check_windows);
	if (!recurrent && !judged)
		return count_slow(COUNT_MISS);

	set = set_of(hash);
	owner = owner_of(pkt, role);
	if (!set || ((pkt->shape & TCP_RST) && !is_intact(skb, pkt)))
		return count_slow(COUNT_UNFIT);
	if (judged && !admit_segment(set, pkt, owner, now)) {
		count(COUNT_FORGED);
		return TC_ACT_SHOT;
	}
	/* The slow path could act on a mark or a priority, which are no part of the key. */
	if (is_tcp_control(pkt) || skb->mark || skb->priority)
		return count_slow(COUNT_UNFIT);

	if (recurrent && choose_entry(set, tag_of(pkt, hash), owner, now) == SET_SIZE)
		count(COUNT_NO_ROOM);
	else if (recurrent)
		record_miss(skb, pkt, hash, owner, miss_epoch, now);
	return count_slow(COUNT_MISS);
}

/* Reports whether an entry is in force, but for its causes. */
static __always_inline bool is_current(const struct entry *entry, __u64 now)
{
	return now < entry->expires_at && now < lease_ends_at && entry->causes.epoch == epoch;
}

/*
 * Redirects a packet of a cached flow, and leaves any other to the slow path. at is the offset of
 * the inner frame.
 */
static __always_inline int look_up(struct __sk_buff *skb, enum family family, __u32 at,
				   struct packet *pkt)
{
	const __u64 hash = hash_flow(family, &pkt->headers);
	struct set *set = set_of(hash);
	enum checksum_state checksum_state;
	struct entry *entry;
	struct changes changes;
	__u32 version;
	int verdict;
	__u64 now;

	if (unlikely(!set))
		return TC_ACT_UNSPEC;
	version = set->version;
	load_fence();

	entry = find_entry(set, tag_of(pkt, hash));
	if (unlikely(!entry))
		return take_slow_path(skb, pkt, hash, false);
	/* Without this, the compiler computes the pointer anew for each member. */
	asm volatile("" : "+r"(entry));
	now = bpf_jiffies64();
	if (unlikely(!is_current(entry, now) || pkt->size > entry->longest ||
		     (skb->mark | skb->priority) ||
		     !has_key(family, at, entry, pkt)))
		return take_slow_path(skb, pkt, hash, now < entry->used_at + RECURRENCE);
	entry->used_at = now;

	checksum_state = checksum_state_of(skb, at);
	if (unlikely(!ip_checksum_ok(family, &pkt->varying, entry->ip_sum) ||
		     (at == outer_size(V4) &&
		      !ip_checksum_ok(V4, &pkt->outer_varying, entry->changes.outer_ip_sum)) ||
		     !checksum_ok(skb, family, at, pkt, checksum_state, entry->pseudo_header_sum)))
		return count_slow(COUNT_UNFIT);

	verdict = check_causes(&entry->causes, pkt, now);
	if (unlikely(verdict != CAUSES_HOLD)) {
		/* A forged segment is judged once more, and dropped. */
		if (verdict == CAUSE_CHANGED)
			count(COUNT_REVOKED);
		return take_slow_path(skb, pkt, hash, true);
	}

	copy_headers(family, &pkt->headers, &entry->out);
	changes = entry->changes;
	if (!at && (changes.steps & (STEP_WRAP | STEP_DESCRIBE_TUNNEL)))
		pkt->outer = entry->outer;

	/* What was read is good only if no other CPU has written to the set meanwhile. */
	load_fence();
	if (unlikely((version & ~1) != set->version))
		return count_slow(COUNT_MISS);
	verdict = repeat(skb, family, at, pkt, &changes, checksum_state);
	count(unlikely(verdict != TC_ACT_REDIRECT) ? COUNT_MISS : COUNT_HIT);
	return verdict;
}

/* Reads the frame of a type at an offset, and looks it up. Each call has code of its own. */
static __always_inline int enter(struct __sk_buff *skb, __be16 type, __u32 at, struct packet *pkt)
{
	if (type == bpf_htons(ETH_P_IP) && read_inner(skb, V4, at, pkt)) {
		if (at && unlikely(pkt->shape & LEFT_TO_DEVICE))
			return TC_ACT_UNSPEC;
		return look_up(skb, V4, at, pkt);
	}
	if (type == bpf_htons(ETH_P_IPV6) && read_inner(skb, V6, at, pkt)) {
		if (at && unlikely(pkt->shape & LEFT_TO_DEVICE))
			return TC_ACT_UNSPEC;
		return look_up(skb, V6, at, pkt);
	}
	if (at)
		skb->tc_index = MARK_SEEN;
	return count_slow(COUNT_UNFIT);
}

SEC("tcx/ingress")
int ovn_bgp_enter(struct __sk_buff *skb)
{
	struct packet pkt;
	__be16 type;

	if (unlikely(skb->ifindex == policy.tunnel)) {
		/* GRO may have joined frames since the uplink, and then this is another packet. */
		if (skb->tc_index && !skb->gso_size)
			return TC_ACT_UNSPEC;
		pkt.shape = SHAPE_UNWRAPPED;
		type = read_tunnel_key(skb, &pkt.outer) ? skb->protocol : 0;
	} else {
		type = unwrap(skb, &pkt);
	}
	/* A container could have set tc_index, to pass its packet off as a recorded miss. */
	skb->tc_index = 0;

	if (!(pkt.shape & SHAPE_WRAPPED))
		return enter(skb, type, 0, &pkt);
	if (unlikely(!policy.unwrap))
		return TC_ACT_UNSPEC;
	if (pkt.shape & SHAPE_IN_IP4)
		return enter(skb, type, outer_size(V4), &pkt);
	return enter(skb, type, outer_size(V6), &pkt);
}
