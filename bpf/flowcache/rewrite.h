/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Doing to a packet what the slow path has done to another packet of its flow. */
#pragma once

#include "checksum.h"
#include "host.h"

#define IP4_DONT_FRAGMENT 0x4000

/* This value of skb->tc_index asks ovn_bgp_leave to set Geneve's critical flag. */
#define MARK_CRITICAL 0xffff

/* What the slow path did to a packet, but for its new headers. */
struct changes {
	__u32 shape; /* At the egress. */
	__u32 priority;
	__u32 mark;
	__u32 hash; /* The packet's flow hash, which chooses a queue or a bond's member. */
	/* What the new addresses and ports add to a ones' complement sum. */
	__u16 address_delta;
	__u16 port_delta;
	__u16 outer_sum; /* The sum for the outer UDP checksum, without the lengths. */
	__u16 unused;
};

/* Returns to minus from, in ones' complement arithmetic. */
static __always_inline __u16 delta(__u64 from, __u64 to)
{
	return from == to ? 0 : fold(minus(from) + to);
}

/* Returns changes.outer_sum for a wrapped packet. See read_outer() for why it is constant. */
static __always_inline __u16 outer_sum_of(enum family family, const struct packet *pkt)
{
	const union headers *inner = &pkt->headers;
	const union outer *outer = &pkt->outer;
	const enum family outer_family = family_of(&outer->headers);
	__u64 sum;

	sum = sum_addresses(outer_family, &outer->headers) + bpf_htons(PROTO_UDP);
	sum += both_ports(outer_family, &outer->headers);
	sum += add_halves(outer->words[OUTER_WORDS - 2]) + add_halves(outer->words[OUTER_WORDS - 1]);
	sum += add_halves(inner->words[0]) + minus(inner->vlan) + add_halves(inner->words[1]);

	/* An IPv4 header sums to zero, and a segment to minus its pseudo-header. */
	if (family == V4)
		sum += minus(sum_addresses(V4, inner));
	else
		sum += add_halves(inner->words[2]);
	return fold(sum + minus(bpf_htons(protocol_of(family, inner))));
}

/* Corrects the checksum of TCP or UDP at l4 for the new addresses and ports. */
static __always_inline void correct_checksum(void *l4, bool tcp, const struct changes *changes,
					     enum checksum_state state)
{
	__u16 *checksum = l4 + (tcp ? TCP_CHECKSUM_OFFSET : UDP_CHECKSUM_OFFSET);
	__u16 value;

	/* A device will finish the checksum, and the field holds only the pseudo-header's sum. */
	if (state == CHECKSUM_PARTIAL) {
		*checksum = fold(*checksum + changes->address_delta);
		return;
	}
	value = minus((__u16)~*checksum + changes->address_delta + changes->port_delta);
	/* In UDP a checksum of zero means that there is none. */
	*checksum = value || tcp ? value : 0xffff;
}

/* Writes a tunnel's headers into the room that make_room() has made. */
static __always_inline bool store_outer(struct __sk_buff *skb, enum family family,
					union outer *outer, struct varying inner, __u64 sum)
{
	const struct varying varying = { inner.length + outer_size(family), inner.id };
	const __be16 udp_length = bpf_htons(varying.length - ip_header_size(family));
	void *frame = linear_data(skb, outer_size(family));
	__u16 checksum = 0;
	void *udp;

	if (unlikely(!frame))
		return false;
	if (has_outer_checksum(outer))
		checksum = minus(sum + 2 * udp_length) ?: 0xffff;

	udp = frame + l4_offset_of(family);
	store_headers(family, frame, &outer->headers, varying);
	*(__be16 *)(udp + UDP_LENGTH_OFFSET) = udp_length;
	*(__u16 *)(udp + UDP_CHECKSUM_OFFSET) = checksum;
	*(__u64 *)(udp + UDP_HLEN) = outer->words[OUTER_WORDS - 2];
	*(__u64 *)(udp + UDP_HLEN + 8) = outer->words[OUTER_WORDS - 1];
	return true;
}

/*
 * Tells the Geneve device how to wrap a GSO packet. The programs cannot wrap it themselves, since
 * they cannot ask for an outer checksum in each of its segments. Returns zero on success.
 */
__noinline int describe_tunnel(struct __sk_buff *skb, union outer *outer)
{
	struct bpf_tunnel_key key = {};
	const union headers *h;
	__u64 flags;

	if (!outer)
		return -1;
	h = &outer->headers;
	key.tunnel_id = bpf_ntohl(outer->geneve.vni) >> 8;
	if (family_of(h) == V4) {
		flags = BPF_F_DONT_FRAGMENT;
		key.remote[0] = bpf_ntohl(h->v4.ip.dst);
		key.local[0] = bpf_ntohl(h->v4.ip.src);
		key.tos = h->v4.ip.tos;
		key.ttl = h->v4.ip.ttl;
	} else {
		flags = BPF_F_DONT_FRAGMENT | BPF_F_TUNINFO_IPV6;
		__builtin_memcpy(key.remote, h->v6.ip.dst, sizeof(key.remote));
		__builtin_memcpy(key.local, h->v6.ip.src, sizeof(key.local));
		key.tos = bpf_ntohl(h->v6.ip.version_flowinfo) >> 20;
		key.ttl = h->v6.ip.hop_limit;
		key.label = bpf_ntohl(h->v6.ip.version_flowinfo);
	}
	if (!has_outer_checksum(outer))
		flags |= BPF_F_ZERO_CSUM_TX;
	if (bpf_skb_set_tunnel_key(skb, &key, sizeof(key), flags) ||
	    bpf_skb_set_tunnel_opt(skb, outer->geneve.option, sizeof(outer->geneve.option)))
		return -1;

	/* No helper can ask the device for this flag. */
	if (outer->geneve.start & bpf_htonl(GENEVE_CRITICAL))
		skb->tc_index = MARK_CRITICAL;
	return 0;
}

/*
 * Brings a frame from the shape in to the length that it has in the shape out. Only a failure
 * leaves it fit for the slow path.
 */
static __always_inline bool make_room(struct __sk_buff *skb, enum family family, __u32 in,
				      __u32 out, __u32 ip_length)
{
	const __u64 wrap = BPF_F_ADJ_ROOM_ENCAP_L4_UDP | BPF_F_ADJ_ROOM_ENCAP_L2_ETH |
			   BPF_F_ADJ_ROOM_ENCAP_L2(ETH_HLEN) |
			   (out & SHAPE_IN_IP4 ? BPF_F_ADJ_ROOM_ENCAP_L3_IPV4 :
						 BPF_F_ADJ_ROOM_ENCAP_L3_IPV6);
	const __u64 unwrap = family == V4 ? BPF_F_ADJ_ROOM_DECAP_L3_IPV4 :
					    BPF_F_ADJ_ROOM_DECAP_L3_IPV6;

	if (in & SHAPE_WRAPPED)
		return !bpf_skb_adjust_room(skb, -inner_offset(in), BPF_ADJ_ROOM_MAC, unwrap);
	if (unlikely(in & ~out & SHAPE_PADDED) && bpf_skb_change_tail(skb, ETH_HLEN + ip_length, 0))
		return false;
	return !(out & SHAPE_WRAPPED) ||
	       !bpf_skb_adjust_room(skb, inner_offset(out), BPF_ADJ_ROOM_MAC, wrap);
}

/* Writes the new headers into a frame that make_room() has brought into shape. */
static __always_inline bool store_frame(struct __sk_buff *skb, enum family family,
					struct packet *pkt, const struct changes *changes,
					enum checksum_state state)
{
	const __u32 at = inner_offset(changes->shape);
	const bool translates = changes->address_delta || changes->port_delta;
	__u64 outer_sum;
	void *frame;

	frame = linear_data(skb, at + l4_offset_of(family) + UDP_HLEN);
	if (unlikely(!frame))
		return false;
	store_headers(family, frame + at, &pkt->headers, pkt->varying);

	if (translates && (pkt->shape & SHAPE_TCP)) {
		frame = linear_data(skb, at + l4_offset_of(family) + TCP_HLEN);
		if (unlikely(!frame))
			return false;
		correct_checksum(frame + at + l4_offset_of(family), true, changes, state);
	} else if (translates && !(pkt->shape & SHAPE_NO_CHECKSUM)) {
		correct_checksum(frame + at + l4_offset_of(family), false, changes, state);
	}
	if (!at)
		return true;

	/* IPv6 has this length in its header too, where it cancels that of the pseudo-header. */
	outer_sum = changes->outer_sum;
	if (family == V4)
		outer_sum += (__u16)~bpf_htons(pkt->varying.length - sizeof(struct ip4));
	if (changes->shape & SHAPE_IN_IP4)
		return store_outer(skb, V4, &pkt->outer, pkt->varying, outer_sum);
	return store_outer(skb, V6, &pkt->outer, pkt->varying, outer_sum);
}

/*
 * Rewrites a packet and redirects it. *pkt already has the headers for the egress, but still the
 * shape from the ingress. Returns the verdict, which is TC_ACT_UNSPEC if the packet is unchanged.
 */
static __always_inline int repeat(struct __sk_buff *skb, enum family family, struct packet *pkt,
				  struct changes *changes, enum checksum_state state)
{
	/* Nothing changes beyond this offset in the inner frame. */
	const __u32 rewritten = l4_offset_of(family) + (pkt->shape & SHAPE_TCP ? TCP_HLEN : UDP_HLEN);
	__u64 payload_sum = 0;

	if (state == CHECKSUM_COMPLETE)
		payload_sum = device_sum_from(skb, inner_offset(pkt->shape) + rewritten);

	if (unlikely((changes->shape & SHAPE_GSO) && (changes->shape & SHAPE_WRAPPED))) {
		if (describe_tunnel(skb, &pkt->outer))
			return TC_ACT_UNSPEC;
		changes->shape &= ~SHAPE_WRAPPED;
		pkt->headers.ifindex = policy.tunnel;
		pkt->headers.vlan = 0;
	}
	if (!make_room(skb, family, pkt->shape, changes->shape, pkt->varying.length))
		return TC_ACT_UNSPEC;
	/* The headers are in the linear data, so this does not fail. */
	if (unlikely(!store_frame(skb, family, pkt, changes, state)))
		return TC_ACT_SHOT;

	/* The device's sum must stay true, for a receiver that is in this kernel. */
	if (state == CHECKSUM_COMPLETE) {
		const __u64 now = device_sum_from(skb, inner_offset(changes->shape) + rewritten);

		bpf_csum_update(skb, delta(now, payload_sum));
	}

	if (unlikely(skb->vlan_present))
		bpf_skb_vlan_pop(skb);
	if (unlikely(pkt->headers.vlan))
		bpf_skb_vlan_push(skb, bpf_htons(ETH_P_8021Q), pkt->headers.vlan & ~VLAN_PRESENT);
	if (changes->hash)
		bpf_set_hash(skb, changes->hash);
	else if (skb->hash)
		bpf_set_hash_invalid(skb);
	skb->priority = changes->priority;
	skb->mark = changes->mark;
	return bpf_redirect(pkt->headers.ifindex, 0);
}
