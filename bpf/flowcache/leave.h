/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The program at the egress of taps and uplinks, which makes the entries. */
#pragma once

#include "miss.h"

/*
 * A packet of this size fits every MTU, even in a tunnel: no device with a role has an MTU below
 * 576, and the kernel accepts no path MTU below 552.
 */
#define ALWAYS_FITS (552 - outer_size(V4))

/* When a shadow last saw a packet of the slow path. No hit comes more than a lifetime later. */
__u32 shadows_used_at;

/* Starts a shadow anew if a segment of the slow path shows that it no longer suits its connection. */
static __always_inline void follow_restart(struct shadow *shadow, __u32 index,
					   enum direction direction, const struct segment *segment)
{
	const __u8 unreplied = unreplied_flags(connection_at(shadow->connection));
	const struct ip_ct_tcp_state *seen = tcp_seen(shadow->connection, direction);
	const __u32 end = shadow->sides[direction].end;
	bool differs;

	/*
	 * If conntrack has followed this segment, its numbers are right. They differ from the
	 * shadow's when the same ports have been used for a new connection.
	 */
	differs = !unreplied && seen->td_end == segment->end && seen->td_maxack == segment->ack &&
		  ((shadow->flags & WAS_RESET) || !is_near(shadow, segment->end, end) ||
		   is_after(end, segment->end));
	if (differs || unreplied != (shadow->flags & UNREPLIED))
		restart_tcp(shadow, index);
}

/*
 * Records a packet of the slow path in the shadow of one of its connections, and completes that
 * cause. Returns COUNT_LEARNED if the connection can do without the flow's next packets.
 */
__noinline int shadow_connection(__u64 nfct, struct connection_cause *cause,
				 const struct packet *pkt, __u32 now)
{
	const __u64 connection = nfct & ~NFCT_INFO_MASK;
	const enum direction direction = (nfct & NFCT_INFO_MASK) >= IP_CT_IS_REPLY ? REPLY : ORIGINAL;
	const __u32 timeout = connection_at(connection)->timeout;
	int index = find_shadow(connection);
	struct shadow *shadow;

	if (!cause || !pkt)
		return COUNT_NOT_REPEATABLE;
	if (index == NO_SHADOW)
		index = add_shadow(connection, pkt->shape & SHAPE_TCP, now);
	shadow = shadow_at(index);
	if (!shadow)
		return COUNT_NO_ROOM;
	cause->shadow = 2 * index + direction;

	if (pkt->shape & SHAPE_TCP)
		follow_restart(shadow, index, direction, &pkt->segment);
	cause->digest += shadow->serial;
	if (!(pkt->shape & SHAPE_TCP)) {
		track(shadow, index, direction, NULL, timeout, now);
		return COUNT_LEARNED;
	}
	track(shadow, index, direction, &pkt->segment, timeout, now);

	/* A strict connection would find every segment after a gap invalid; see review.h. */
	if (!(tcp_seen(connection, direction)->flags & IP_CT_TCP_FLAG_BE_LIBERAL) &&
	    !(shadow->flags & IS_HALF_OPEN))
		return COUNT_NOT_REPEATABLE;
	return shadow->flags & WAS_RESET ? COUNT_NOT_REPEATABLE : COUNT_LEARNED;
}

/* Reports whether the way from the last device that has received a packet may be skipped. */
static __always_inline bool came_by_known_way(struct __sk_buff *skb, const struct miss *miss,
					      const struct packet *out, enum role role)
{
	const union headers *outer = &out->outer.headers;

	if (!(out->shape & SHAPE_WRAPPED))
		return skb->ingress_ifindex == miss->packet.headers.ifindex ||
		       may_be_skipped(role_of(skb->ingress_ifindex));

	/*
	 * The outer checksum follows from the inner one. The outer ID is copied from the inner one,
	 * which is good only for a packet that is never fragmented.
	 */
	return policy.wrap && role == ROLE_UPLINK &&
	       !(miss->packet.shape & SHAPE_TUNNELLED) &&
	       !((out->shape & SHAPE_NO_CHECKSUM) && has_outer_checksum(&out->outer)) &&
	       (family_of(outer) == V6 || (outer->v4.ip.fragment & bpf_htons(IP4_DONT_FRAGMENT)));
}

/* Reports whether the slow path has done no more to a packet than the cache can repeat. */
static __always_inline bool only_rewritten(const struct packet *in, const struct packet *out)
{
	/* Padding may be cut off, but not added. */
	const __u32 may_differ = SHAPE_TUNNELLED | (in->shape & SHAPE_PADDED);

	return in->headers.type == out->headers.type &&
	       in->varying.length == out->varying.length &&
	       in->varying.id == out->varying.id &&
	       in->size == out->size &&
	       !((in->shape ^ out->shape) & ~may_differ) &&
	       (!(in->shape & SHAPE_TCP) ||
		(in->segment.seq == out->segment.seq && in->segment.ack == out->segment.ack));
}

/* Returns the steps by which a packet gets from *in to *out. */
__noinline int steps_between(const struct packet *in, const struct packet *out)
{
	__u32 steps = 0;
	bool by_device;

	if (!in || !out)
		return 0;
	by_device = (out->shape & SHAPE_WRAPPED) && (out->shape & SHAPE_GSO);
	if (by_device)
		steps |= STEP_DESCRIBE_TUNNEL;
	else if (out->shape & SHAPE_WRAPPED)
		steps |= out->shape & SHAPE_IN_IP4 ? STEP_WRAP_IP4 : STEP_WRAP_IP6;
	if (in->shape & ~out->shape & SHAPE_PADDED)
		steps |= STEP_TRIM;
	if (in->headers.vlan)
		steps |= STEP_POP_VLAN;
	if (out->headers.vlan && !by_device)
		steps |= STEP_PUSH_VLAN;
	return steps;
}

/* Fills in what an entry does to a packet, and the sums that spare each hit some work. */
static __always_inline void fill_changes(struct __sk_buff *skb, enum family family,
					 struct entry *entry, const struct packet *in,
					 const struct packet *out, enum role role)
{
	struct changes *changes = &entry->changes;
	__u32 steps = steps_between(in, out);

	changes->priority = skb->priority;
	changes->mark = skb->mark;
	changes->hash = skb->hash;
	if (changes->priority | changes->mark)
		steps |= STEP_MARK;
	if (changes->hash && role == ROLE_UPLINK)
		steps |= STEP_SET_HASH;

	entry->ip_sum = sum_ip4(&in->headers);
	entry->pseudo_header_sum = fold(sum_pseudo_header(family, &in->headers));
	changes->ip_sum = sum_ip4(&out->headers);
	changes->address_delta = delta(sum_addresses(family, &in->headers),
				       sum_addresses(family, &out->headers));
	changes->port_delta = delta(both_ports(family, &in->headers),
				    both_ports(family, &out->headers));
	if ((changes->address_delta || changes->port_delta) && !(in->shape & SHAPE_NO_CHECKSUM))
		steps |= STEP_TRANSLATE;
	if ((in->shape | out->shape) & SHAPE_WRAPPED)
		changes->outer_ip_sum = sum_ip4(&entry->outer.headers);
	if (steps & STEP_WRAP)
		changes->outer_sum = outer_sum_of(family, out);
	if (steps & STEP_DESCRIBE_TUNNEL)
		entry->out.ifindex = policy.tunnel;
	changes->steps = steps;
}

/*
 * Returns until when an entry is kept from other flows. If conntrack no longer checks a connection's
 * resets, only the entry leads them to the shadow, so it is kept while the connection is idle.
 */
static __always_inline __u32 held_until(const struct miss *miss)
{
	const __u64 connection = miss->connections[0] & ~NFCT_INFO_MASK;
	const bool guards_resets = (miss->packet.shape & SHAPE_TCP) && miss->causes.connection_count &&
				   !checks_resets(connection, miss->causes.connections[0].shadow % 2) &&
				   !unreplied_flags(connection_at(connection));

	return miss->causes.since + (guards_resets ? LONGEST_HOLD : lifetime);
}

/* Makes the entry for a miss whose packet is leaving as *out. Returns what has happened. */
__noinline int store_entry(struct __sk_buff *skb, const struct miss *miss, const struct packet *out,
			   enum role role)
{
	const struct packet *in;
	struct entry *entry;
	struct set *set;
	__u32 longest;
	__u64 index;

	if (!miss || !out)
		return COUNT_NOT_REPEATABLE;
	in = &miss->packet;
	set = set_of(miss->hash);
	if (!set || !try_lock(&set->version))
		return COUNT_NO_ROOM;

	index = (__u32)choose_entry(set, miss->tag, miss->owner, miss->causes.since);
	asm volatile("" : "+r"(index));
	if (index >= SET_SIZE) {
		unlock(&set->version);
		return COUNT_NO_ROOM;
	}
	set->tags[index] = miss->tag;
	set->owners[index] = miss->owner;
	set->epochs[index] = miss->causes.epoch;
	set->free_at[index] = held_until(miss);

	longest = in->size > ALWAYS_FITS ? in->size : ALWAYS_FITS;
	entry = &set->entries[index];
	entry->in = in->headers;
	entry->shape = in->shape;
	entry->longest = longest < miss->longest ? longest : miss->longest;
	entry->expires_at = miss->expires_at;
	entry->used_at = bpf_jiffies64();
	entry->out = out->headers;
	entry->causes = miss->causes;
	if (in->shape & SHAPE_TUNNELLED)
		entry->outer = in->outer;
	else if (out->shape & SHAPE_WRAPPED)
		entry->outer = out->outer;
	if (family_of(&in->headers) == V4)
		fill_changes(skb, V4, entry, in, out, role);
	else
		fill_changes(skb, V6, entry, in, out, role);

	unlock(&set->version);
	return COUNT_LEARNED;
}

/* Learns a flow from a missed packet that is leaving as *out. Returns what has happened. */
static __always_inline enum counter learn(struct __sk_buff *skb, struct miss *miss,
					  const struct packet *out)
{
	const enum role role = role_of(skb->ifindex);
	const __u64 nfct = internal_skb(skb)->_nfct;
	const __u32 now = bpf_jiffies64();
	enum counter result = COUNT_LEARNED;
	const union headers *outermost;

	if (miss->refused || !(miss->met_ovs || without_ovs))
		return COUNT_NOT_REPEATABLE;
	if (!role || !came_by_known_way(skb, miss, out, role) || !only_rewritten(&miss->packet, out))
		return COUNT_NOT_REPEATABLE;

	/* This is the host's connection, if it has routed the packet. A tunnel's own is not watched. */
	if (nfct > NFCT_INFO_MASK && !(out->shape & SHAPE_WRAPPED) && !note_connection(miss, nfct, 0))
		return COUNT_NOT_REPEATABLE;
	outermost = out->shape & SHAPE_WRAPPED ? &out->outer.headers : &out->headers;
	if (role == ROLE_UPLINK && !add_stamp(&miss->causes, stamp_of_mac(outermost->macs)))
		return COUNT_NOT_REPEATABLE;

	if (shadows_used_at != now)
		shadows_used_at = now;
#pragma nounroll
	for (__u32 i = 0; i < MAX_CONNECTIONS && i < miss->causes.connection_count; i++) {
		const enum counter shadowed = shadow_connection(
			miss->connections[i], &miss->causes.connections[i], &miss->packet, now);

		if (shadowed != COUNT_LEARNED)
			result = shadowed;
	}
	return result == COUNT_LEARNED ? store_entry(skb, miss, out, role) : result;
}

/* Sets the critical flag in a GSO packet from the Geneve device. Its checksums are computed later. */
static __always_inline void set_critical_flag(struct __sk_buff *skb)
{
	const enum family family = skb->protocol == bpf_htons(ETH_P_IP) ? V4 : V6;
	const __be32 start = bpf_htonl(GENEVE_START | GENEVE_CRITICAL);

	if (skb->gso_size && (family == V4 ? is_geneve(skb, V4) : is_geneve(skb, V6)))
		bpf_skb_store_bytes(skb, l4_offset_of(family) + UDP_HLEN, &start, sizeof(start), 0);
}

/* Deals with a packet that has a value in skb->tc_index. */
static __noinline void finish_miss(struct __sk_buff *skb)
{
	const __u32 tc_index = skb->tc_index;
	struct packet out;
	struct miss *miss;

	skb->tc_index = 0;
	if (tc_index == MARK_CRITICAL) {
		set_critical_flag(skb);
		return;
	}
	miss = lock_miss((__u64)skb, tc_index);
	if (!miss)
		return;

	/* A record is used only once. */
	miss->skb_address = 0;
	count(read_packet(skb, &out) ? learn(skb, miss, &out) : COUNT_NOT_REPEATABLE);
	unlock(&miss->lock);
}

SEC("tcx/egress")
int ovn_bgp_leave(struct __sk_buff *skb)
{
	if (unlikely(skb->tc_index))
		finish_miss(skb);
	return TC_ACT_UNSPEC;
}
