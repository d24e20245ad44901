/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Reading a packet, and deciding whether it is an ordinary one. */
#pragma once

#include "maps.h"

struct packet {
	struct prefix src;
	struct prefix dst;
	union {
		__u32 words[3];
		struct {
			__u8 version_ihl, tos;
			__be16 length, id, fragment;
			__u8 ttl, protocol;
			__u16 checksum;
		} v4;
		struct {
			__be32 version_flowinfo;
			__be16 payload_length;
			__u8 next_header, hop_limit;
		} v6;
	} head; /* The IP header up to the addresses. */
	/* The rest is set by inspect(). */
	struct ports ports;
	__u32 wire_size; /* The longest IP packet that this one becomes. */
	__u8 protocol;
};

/* The IP header, if it and what follows of the given size are in linear data. */
static __always_inline void *ip_header(struct __sk_buff *skb, __u32 size)
{
	void *data, *end;

	read_bounds(skb, &data, &end);
	return data + ETH_HLEN + size <= end ? data + ETH_HLEN : NULL;
}

/* Reads no more than tells whether the packet is ours. */
static __always_inline enum verdict read_addresses(struct __sk_buff *skb, enum family family, struct packet *pkt)
{
	const __u32 size = ip_header_size(family);
	void *ip = ip_header(skb, size);

	if (rarely(!ip)) {
		/* Some drivers leave all but the Ethernet header in pages. */
		bpf_skb_pull_data(skb, ETH_HLEN + size);
		ip = ip_header(skb, size);
		if (!ip)
			return PASSED_BAD_LENGTH;
	}
	if (family == V4) {
		const struct ip4 *ip4 = ip;

		pkt->src.bits = pkt->dst.bits = 32;
		pkt->src.addr[0] = ip4->src;
		pkt->dst.addr[0] = ip4->dst;
		__builtin_memcpy(pkt->head.words, ip4, sizeof(pkt->head.v4));
	} else {
		const struct ip6 *ip6 = ip;

		pkt->src.bits = pkt->dst.bits = 128;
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

	if (rarely(addr >> 28 == 0xe || addr == 0xffffffff))
		return PASSED_MULTICAST;
	if (rarely(addr >> 16 == 0xa9fe))
		return PASSED_LINK_LOCAL;
	if (rarely(addr >> 24 == 0 || addr >> 24 == 127))
		return PASSED_MARTIAN;
	return CONTINUE;
}

static __always_inline enum verdict check_address6(__be32 first_word)
{
	__u32 top = bpf_ntohl(first_word);

	if (rarely(top >> 24 == 0xff))
		return PASSED_MULTICAST;
	if (rarely(top >> 22 == 0xfe80 >> 6))
		return PASSED_LINK_LOCAL;
	if (rarely(top == 0)) /* Unspecified, loopback, and embedded IPv4. */
		return PASSED_MARTIAN;
	return CONTINUE;
}

static __always_inline bool checksum4_ok(const struct packet *pkt)
{
	__u64 sum = (__u64)pkt->head.words[0] + pkt->head.words[1] + pkt->head.words[2] + pkt->src.addr[0] +
		    pkt->dst.addr[0];

	sum = (sum & 0xffff) + (sum >> 16);
	sum = (sum & 0xffff) + (sum >> 16);
	sum = (sum & 0xffff) + (sum >> 16);
	return sum == 0xffff;
}

static __always_inline enum verdict inspect4(struct packet *pkt)
{
	__u8 version_ihl = pkt->head.v4.version_ihl;

	if (rarely(version_ihl != IP4_PLAIN))
		return version_ihl > IP4_PLAIN && version_ihl <= 0x4f ? PASSED_IP_OPTIONS : PASSED_BAD_HEADER;
	if (rarely(!checksum4_ok(pkt)))
		return PASSED_BAD_CHECKSUM;
	if (rarely(pkt->head.v4.fragment & bpf_htons(IP4_FRAGMENT_MASK)))
		return PASSED_FRAGMENT;
	if (rarely(pkt->head.v4.ttl <= 1))
		return PASSED_TTL_EXPIRED;
	pkt->protocol = pkt->head.v4.protocol;
	pkt->wire_size = bpf_ntohs(pkt->head.v4.length);
	return check_address4(pkt->dst.addr[0]) ?: check_address4(pkt->src.addr[0]);
}

static __always_inline enum verdict inspect6(struct packet *pkt)
{
	__u8 next = pkt->head.v6.next_header;

	if (rarely(bpf_ntohl(pkt->head.v6.version_flowinfo) >> 28 != 6))
		return PASSED_BAD_HEADER;
	if (rarely(next == PROTO_FRAGMENT))
		return PASSED_FRAGMENT;
	if (rarely(next == PROTO_HOP_BY_HOP || next == PROTO_ROUTING || next == PROTO_DEST_OPTIONS))
		return PASSED_EXTENSION_HEADER;
	if (rarely(pkt->head.v6.hop_limit <= 1))
		return PASSED_TTL_EXPIRED;
	pkt->protocol = next;
	pkt->wire_size = sizeof(struct ip6) + bpf_ntohs(pkt->head.v6.payload_length);
	return check_address6(pkt->dst.addr[0]) ?: check_address6(pkt->src.addr[0]);
}

/* The kernel cuts off what follows the IP packet. We keep Ethernet's padding only. */
static __always_inline enum verdict check_length(struct __sk_buff *skb, enum family family, const struct packet *pkt)
{
	__u32 frame = ETH_HLEN + pkt->wire_size;

	if (rarely(frame != skb->len) &&
	    (frame > skb->len || skb->len > ETH_PADDED_MAX || pkt->wire_size < ip_header_size(family)))
		return PASSED_BAD_LENGTH;
	return CONTINUE;
}

/* Copies the start of the transport header, wherever it is. Zero on success. */
static __always_inline long read_transport(struct __sk_buff *skb, enum family family, void *to, __u32 size)
{
	const __u32 offset = ip_header_size(family);
	const __u16 *ip = ip_header(skb, offset + size);

	if (rarely(!ip))
		return bpf_skb_load_bytes(skb, ETH_HLEN + offset, to, size);
	__builtin_memcpy(__builtin_assume_aligned(to, 2), ip + offset / 2, size);
	return 0;
}

static __always_inline bool has_ports(__u8 protocol)
{
	return protocol == PROTO_TCP || protocol == PROTO_UDP || protocol == PROTO_SCTP || protocol == PROTO_DCCP ||
	       protocol == PROTO_UDPLITE;
}

static __always_inline enum verdict inspect_transport(struct __sk_buff *skb, enum family family, struct packet *pkt)
{
	if (skb->gso_size) {
		struct tcp_start tcp __attribute__((aligned(2)));

		if (pkt->protocol != PROTO_TCP)
			return PASSED_OTHER_GSO;
		if (read_transport(skb, family, &tcp, sizeof(tcp)))
			return PASSED_BAD_LENGTH;
		pkt->ports = tcp.ports;
		pkt->wire_size = ip_header_size(family) + (tcp.words >> 4) * 4 + skb->gso_size;
		return CONTINUE;
	}
	pkt->ports = (struct ports){};
	if (has_ports(pkt->protocol))
		return read_transport(skb, family, &pkt->ports, sizeof(pkt->ports)) ? PASSED_BAD_LENGTH : CONTINUE;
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

/* Objects to a packet that the kernel would do more with than route it. */
static __always_inline enum verdict inspect(struct __sk_buff *skb, enum family family, struct packet *pkt,
					    const struct device *in)
{
	if (rarely(!(in->flags & (family == V4 ? DEVICE_FORWARDS4 : DEVICE_FORWARDS6))))
		return PASSED_FORWARDING_OFF;
	return (family == V4 ? inspect4(pkt) : inspect6(pkt))
		       ?: check_length(skb, family, pkt) ?: inspect_transport(skb, family, pkt);
}
