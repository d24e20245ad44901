/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Doing to a packet what the slow path has done to another packet of its flow. */
#pragma once

#include "checksum.h"
#include "host.h"

#define IP4_DONT_FRAGMENT 0x4000

/* This value of skb->tc_index asks ovn_bgp_leave to set Geneve's critical flag. */
#define MARK_CRITICAL 0xffff

/* What is to be done to a packet besides writing its headers. Most packets need none of it. */
enum step {
	STEP_TRANSLATE = 1 << 0, /* Correct the checksum of TCP or UDP. */
	STEP_SET_HASH = 1 << 1,
	STEP_WRAP_IP4 = 1 << 2,
	STEP_WRAP_IP6 = 1 << 3,
	STEP_DESCRIBE_TUNNEL = 1 << 4, /* Have the Geneve device wrap it. */
	STEP_TRIM = 1 << 5, /* Cut off the padding. */
	STEP_POP_VLAN = 1 << 6,
	STEP_PUSH_VLAN = 1 << 7,
	STEP_MARK = 1 << 8, /* Set the mark and the priority. */
};

#define STEP_WRAP (STEP_WRAP_IP4 | STEP_WRAP_IP6)

/* What the slow path did to a packet, but for its new headers. */
struct changes {
	__u16 steps;
	__u16 ip_sum; /* sum_ip4() of the new headers. */
	/* What the new addresses and ports add to a ones' complement sum. */
	__u16 address_delta;
	__u16 port_delta;
	__u16 outer_ip_sum; /* sum_ip4() of the outer headers, at either end. */
	__u16 outer_sum; /* The sum for the outer UDP checksum, without the lengths. */
	__u32 hash; /* The packet's flow hash, which chooses a queue or a bond's member. */
	__u32 priority;
	__u32 mark;
} __attribute__((aligned(8)));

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
		*checksum = fold32(*checksum + changes->address_delta);
		return;
	}
	value = ~fold32((__u16)~*checksum + changes->address_delta + changes->port_delta);
	/* In UDP a checksum of zero means that there is none. */
	*checksum = value || tcp ? value : 0xffff;
}

/* Makes room for a tunnel's headers before the frame, and writes them. */
static __always_inline bool wrap(struct __sk_buff *skb, enum family family,
				 enum family inner_family, const struct packet *pkt,
				 const struct changes *changes)
{
	const __u64 flags = BPF_F_ADJ_ROOM_ENCAP_L4_UDP | BPF_F_ADJ_ROOM_ENCAP_L2_ETH |
			    BPF_F_ADJ_ROOM_ENCAP_L2(ETH_HLEN) |
			    (family == V4 ? BPF_F_ADJ_ROOM_ENCAP_L3_IPV4 : BPF_F_ADJ_ROOM_ENCAP_L3_IPV6);
	const union outer *outer = &pkt->outer;
	__u32 length, udp_length, sum;
	void *frame, *udp;

	if (unlikely(bpf_skb_adjust_room(skb, outer_size(family), BPF_ADJ_ROOM_MAC, flags)))
		return false;
	frame = linear_data(skb, outer_size(family));
	if (unlikely(!frame))
		return true; /* This cannot happen, and store_inner() would notice it too. */

	length = pkt->varying.length + outer_size(family);
	udp_length = bpf_htons(length - ip_header_size(family));
	sum = changes->outer_sum + 2 * udp_length;
	/* IPv6 has this length in its header too, where it cancels that of the pseudo-header. */
	if (inner_family == V4)
		sum += (__u16)~bpf_htons(pkt->varying.length - sizeof(struct ip4));

	udp = frame + l4_offset_of(family);
	store_headers(family, frame, &outer->headers, length, pkt->varying.id, changes->outer_ip_sum);
	*(__be16 *)(udp + UDP_LENGTH_OFFSET) = udp_length;
	*(__u16 *)(udp + UDP_CHECKSUM_OFFSET) =
		has_outer_checksum(outer) ? (__u16)~fold32(sum) ?: 0xffff : 0;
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

/* Writes the new headers into the frame at an offset. */
static __always_inline bool store_inner(struct __sk_buff *skb, enum family family, __u32 at,
					const struct packet *pkt, const struct changes *changes,
					enum checksum_state state)
{
	const __u32 l4_offset = at + l4_offset_of(family);
	void *frame = linear_data(skb, l4_offset + UDP_HLEN);

	if (unlikely(!frame))
		return false;
	store_headers(family, frame + at, &pkt->headers, pkt->varying.length, pkt->varying.id,
		      changes->ip_sum);
	if (!(changes->steps & STEP_TRANSLATE))
		return true;

	if (!(pkt->shape & SHAPE_TCP)) {
		correct_checksum(frame + l4_offset, false, changes, state);
		return true;
	}
	frame = linear_data(skb, l4_offset + TCP_HLEN);
	if (unlikely(!frame))
		return false;
	correct_checksum(frame + l4_offset, true, changes, state);
	return true;
}

/* Sets what goes with a packet, but is not in its data. */
static __always_inline void store_metadata(struct __sk_buff *skb, const struct packet *pkt,
					   const struct changes *changes)
{
	if (changes->steps & STEP_SET_HASH)
		bpf_set_hash(skb, changes->hash);
	if (!unlikely(changes->steps & (STEP_POP_VLAN | STEP_PUSH_VLAN | STEP_MARK)))
		return;
	if (changes->steps & STEP_POP_VLAN)
		bpf_skb_vlan_pop(skb);
	if (changes->steps & STEP_PUSH_VLAN)
		bpf_skb_vlan_push(skb, bpf_htons(ETH_P_8021Q), pkt->headers.vlan & ~VLAN_PRESENT);
	skb->priority = changes->priority;
	skb->mark = changes->mark;
}

/* Returns the offset in a packet's inner frame beyond which nothing is rewritten. */
static __always_inline __u32 payload_offset(enum family family, const struct packet *pkt)
{
	return l4_offset_of(family) + (pkt->shape & SHAPE_TCP ? TCP_HLEN : UDP_HLEN);
}

/*
 * Rewrites the frame whose inner headers are at an offset. *pkt has the headers for the egress by
 * now. Returns TC_ACT_REDIRECT, or TC_ACT_UNSPEC if the packet is still fit for the slow path.
 */
static __always_inline int repeat(struct __sk_buff *skb, enum family family, __u32 at,
				  struct packet *pkt, const struct changes *changes,
				  enum checksum_state state)
{
	const __u64 unwrapping = family == V4 ? BPF_F_ADJ_ROOM_DECAP_L3_IPV4 :
						BPF_F_ADJ_ROOM_DECAP_L3_IPV6;
	__u32 payload_sum = 0;
	__u32 out_at = 0;

	if (unlikely(state == CHECKSUM_COMPLETE))
		payload_sum = device_sum_from(skb, at + payload_offset(family, pkt));

	if (at) {
		if (unlikely(bpf_skb_adjust_room(skb, -at, BPF_ADJ_ROOM_MAC, unwrapping)))
			return TC_ACT_UNSPEC;
	} else if (changes->steps & (STEP_WRAP | STEP_DESCRIBE_TUNNEL | STEP_TRIM)) {
		bool done = true;

		if (unlikely(changes->steps & STEP_TRIM) &&
		    bpf_skb_change_tail(skb, ETH_HLEN + pkt->varying.length, 0))
			return TC_ACT_UNSPEC;
		if (changes->steps & STEP_WRAP_IP4) {
			done = wrap(skb, V4, family, pkt, changes);
			out_at = outer_size(V4);
		} else if (changes->steps & STEP_WRAP_IP6) {
			done = wrap(skb, V6, family, pkt, changes);
			out_at = outer_size(V6);
		} else if (changes->steps & STEP_DESCRIBE_TUNNEL) {
			done = !describe_tunnel(skb, &pkt->outer);
		}
		if (unlikely(!done))
			return TC_ACT_UNSPEC;
	}
	/* The headers are in the linear data, so this does not fail. */
	if (unlikely(!store_inner(skb, family, out_at, pkt, changes, state)))
		return TC_ACT_SHOT;

	/* The device's sum must stay true, for a receiver that is in this kernel. */
	if (unlikely(state == CHECKSUM_COMPLETE))
		bpf_csum_update(skb, delta(device_sum_from(skb, out_at + payload_offset(family, pkt)),
					   payload_sum));

	store_metadata(skb, pkt, changes);
	return bpf_redirect(pkt->headers.ifindex, 0);
}
