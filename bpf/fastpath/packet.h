/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Reading a packet's headers, and checking that the kernel would do no more than route it. */
#pragma once

#include "maps.h"

/* A copy of what the programs need of a packet. */
struct packet {
	/* read_ip_header() sets these three. */
	struct prefix src;
	struct prefix dst;
	union {
		__u32 words[3];
		struct {
			__u8 version_ihl;
			__u8 tos;
			__be16 length;
			__be16 id;
			__be16 fragment;
			__u8 ttl;
			__u8 protocol;
			__u16 checksum;
		} v4;
		struct {
			__be32 version_flowinfo;
			__be16 payload_length;
			__u8 next_header;
			__u8 hop_limit;
		} v6;
	} head; /* The IP header up to the addresses. */

	/* check_packet() sets the rest. */
	struct ports ports;
	__u32 wire_size; /* The length of the IP packet or, with GSO, of its longest segment. */
	__u8 protocol;
};

/* Returns the IP header, or NULL unless size bytes from its start are in the skb's linear data. */
static __always_inline void *ip_header(struct __sk_buff *skb, __u32 size)
{
	void *data, *end;

	read_bounds(skb, &data, &end);
	return data + ETH_HLEN + size <= end ? data + ETH_HLEN : NULL;
}

/* Copies the IP header, unchecked. Its addresses tell whether the packet is for the fast path. */
static __always_inline enum verdict read_ip_header(struct __sk_buff *skb, enum family family,
						   struct packet *pkt)
{
	const __u32 size = ip_header_size(family);
	void *ip = ip_header(skb, size);

	if (unlikely(!ip)) {
		/* Some drivers put only the Ethernet header in the linear data. */
		bpf_skb_pull_data(skb, ETH_HLEN + size);
		ip = ip_header(skb, size);
		if (!ip)
			return PASSED_BAD_LENGTH;
	}

	if (family == V4) {
		const struct ip4 *ip4 = ip;

		pkt->dst.bits = 32;
		pkt->src.bits = 32;
		pkt->src.addr[0] = ip4->src;
		pkt->dst.addr[0] = ip4->dst;
		__builtin_memcpy(pkt->head.words, ip4, sizeof(pkt->head.v4));
	} else {
		const struct ip6 *ip6 = ip;

		pkt->dst.bits = 128;
		pkt->src.bits = 128;
		__builtin_memcpy(pkt->src.addr, ip6->src, sizeof(ip6->src));
		__builtin_memcpy(pkt->dst.addr, ip6->dst, sizeof(ip6->dst));
		pkt->head.words[0] = ((const __u32 *)ip)[0];
		pkt->head.words[1] = ((const __u32 *)ip)[1];
	}
	return CONTINUE;
}

static __always_inline enum verdict check_address4(__be32 wire)
{
	__u32 addr = bpf_ntohl(wire);

	if (unlikely(addr >> 28 == 0xe || addr == 0xffffffff)) /* 224.0.0.0/4, or broadcast */
		return PASSED_MULTICAST;
	if (unlikely(addr >> 16 == 0xa9fe)) /* 169.254.0.0/16 */
		return PASSED_LINK_LOCAL;
	if (unlikely(addr >> 24 == 0 || addr >> 24 == 127)) /* 0.0.0.0/8 or 127.0.0.0/8 */
		return PASSED_MARTIAN;
	return CONTINUE;
}

static __always_inline enum verdict check_address6(__be32 first_word)
{
	__u32 top = bpf_ntohl(first_word);

	if (unlikely(top >> 24 == 0xff)) /* ff00::/8 */
		return PASSED_MULTICAST;
	if (unlikely(top >> 22 == 0xfe80 >> 6)) /* fe80::/10 */
		return PASSED_LINK_LOCAL;
	if (unlikely(top == 0)) /* ::/32 holds the unspecified, loopback and IPv4-mapped ones. */
		return PASSED_MARTIAN;
	return CONTINUE;
}

static __always_inline bool checksum4_ok(const struct packet *pkt)
{
	__u64 sum = (__u64)pkt->head.words[0] + pkt->head.words[1] + pkt->head.words[2] +
		    pkt->src.addr[0] + pkt->dst.addr[0];

	/* Fold the carries back in, until 16 bits are left. */
	sum = (sum & 0xffff) + (sum >> 16);
	sum = (sum & 0xffff) + (sum >> 16);
	sum = (sum & 0xffff) + (sum >> 16);
	return sum == 0xffff;
}

/* Checks an IPv4 header, and sets pkt->protocol and pkt->wire_size. */
static __always_inline enum verdict check_ip4(struct packet *pkt)
{
	__u8 version_ihl = pkt->head.v4.version_ihl;
	enum verdict verdict;

	if (unlikely(version_ihl != IP4_NO_OPTIONS)) {
		bool has_options = version_ihl > IP4_NO_OPTIONS && version_ihl <= IP4_MAX_OPTIONS;

		return has_options ? PASSED_IP_OPTIONS : PASSED_BAD_HEADER;
	}
	if (unlikely(!checksum4_ok(pkt)))
		return PASSED_BAD_CHECKSUM;
	if (unlikely(pkt->head.v4.fragment & bpf_htons(IP4_FRAGMENT_MASK)))
		return PASSED_FRAGMENT;
	if (unlikely(pkt->head.v4.ttl <= 1))
		return PASSED_TTL_EXPIRED;

	pkt->protocol = pkt->head.v4.protocol;
	pkt->wire_size = bpf_ntohs(pkt->head.v4.length);

	verdict = check_address4(pkt->dst.addr[0]);
	if (verdict)
		return verdict;
	return check_address4(pkt->src.addr[0]);
}

/* Checks an IPv6 header, and sets pkt->protocol and pkt->wire_size. */
static __always_inline enum verdict check_ip6(struct packet *pkt)
{
	__u8 next = pkt->head.v6.next_header;
	enum verdict verdict;

	if (unlikely(bpf_ntohl(pkt->head.v6.version_flowinfo) >> 28 != 6))
		return PASSED_BAD_HEADER;
	if (unlikely(next == PROTO_FRAGMENT))
		return PASSED_FRAGMENT;
	if (unlikely(next == PROTO_HOP_BY_HOP || next == PROTO_ROUTING ||
		     next == PROTO_DEST_OPTIONS))
		return PASSED_EXTENSION_HEADER;
	if (unlikely(pkt->head.v6.hop_limit <= 1))
		return PASSED_TTL_EXPIRED;

	pkt->protocol = next;
	pkt->wire_size = sizeof(struct ip6) + bpf_ntohs(pkt->head.v6.payload_length);

	verdict = check_address6(pkt->dst.addr[0]);
	if (verdict)
		return verdict;
	return check_address6(pkt->src.addr[0]);
}

/*
 * Checks the IP header's length against the frame's. The kernel cuts off whatever follows the IP
 * packet, and the fast path does not. So the only excess that it accepts is the padding of a short
 * Ethernet frame.
 */
static __always_inline enum verdict check_length(struct __sk_buff *skb, enum family family,
						 const struct packet *pkt)
{
	__u32 frame_size = ETH_HLEN + pkt->wire_size;

	if (unlikely(frame_size != skb->len)) {
		if (frame_size > skb->len || skb->len > ETH_PADDED_MAX)
			return PASSED_BAD_LENGTH;
		if (pkt->wire_size < ip_header_size(family))
			return PASSED_BAD_LENGTH;
	}
	return CONTINUE;
}

/* Copies the start of the transport header, from linear data or not. Returns zero on success. */
static __always_inline long read_transport(struct __sk_buff *skb, enum family family, void *to,
					   __u32 size)
{
	const __u32 offset = ip_header_size(family);
	const __u16 *ip = ip_header(skb, offset + size);

	if (unlikely(!ip))
		return bpf_skb_load_bytes(skb, ETH_HLEN + offset, to, size);
	__builtin_memcpy(__builtin_assume_aligned(to, 2), ip + offset / 2, size);
	return 0;
}

static __always_inline bool has_ports(__u8 protocol)
{
	return protocol == PROTO_TCP || protocol == PROTO_UDP || protocol == PROTO_SCTP ||
	       protocol == PROTO_DCCP || protocol == PROTO_UDPLITE;
}

/*
 * Checks the transport header, and sets pkt->ports, by which the FIB may choose among equal next
 * hops. For a GSO packet it also sets pkt->wire_size to the length of a segment.
 */
static __always_inline enum verdict check_transport(struct __sk_buff *skb, enum family family,
						    struct packet *pkt)
{
	if (skb->gso_size) {
		struct tcp_start tcp __attribute__((aligned(2)));
		__u32 tcp_size;

		if (pkt->protocol != PROTO_TCP)
			return PASSED_OTHER_GSO;
		if (read_transport(skb, family, &tcp, sizeof(tcp)))
			return PASSED_BAD_LENGTH;
		pkt->ports = tcp.ports;
		tcp_size = (tcp.data_offset >> 4) * 4;
		pkt->wire_size = ip_header_size(family) + tcp_size + skb->gso_size;
		return CONTINUE;
	}

	pkt->ports = (struct ports){};
	if (has_ports(pkt->protocol)) {
		long err = read_transport(skb, family, &pkt->ports, sizeof(pkt->ports));

		return err ? PASSED_BAD_LENGTH : CONTINUE;
	}

	if (family == V6 && pkt->protocol == PROTO_ICMPV6) {
		__u8 type_code[2] __attribute__((aligned(2)));

		if (read_transport(skb, family, type_code, sizeof(type_code)))
			return PASSED_BAD_LENGTH;
		/* A unicast solicitation may be for an address that the host proxies. */
		if (type_code[0] >= ND_ROUTER_SOLICIT && type_code[0] <= ND_REDIRECT)
			return PASSED_NEIGHBOUR_DISCOVERY;
	}
	return CONTINUE;
}

/* Checks that the kernel would simply route a packet that has come in by the device in. */
static __always_inline enum verdict check_packet(struct __sk_buff *skb, enum family family,
						 struct packet *pkt, const struct device *in)
{
	const enum device_flag forwards = family == V4 ? DEVICE_FORWARDS4 : DEVICE_FORWARDS6;
	enum verdict verdict;

	if (unlikely(!(in->flags & forwards)))
		return PASSED_FORWARDING_OFF;

	verdict = family == V4 ? check_ip4(pkt) : check_ip6(pkt);
	if (verdict)
		return verdict;

	verdict = check_length(skb, family, pkt);
	if (verdict)
		return verdict;

	return check_transport(skb, family, pkt);
}
