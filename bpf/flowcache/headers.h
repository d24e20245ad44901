/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The headers that identify a flow, and how they are read from a packet. */
#pragma once

#include "../wire.h"

#define TCP_PSH 0x08
#define TCP_ACK 0x10
#define TCP_ECN 0xc0 /* The flags ECE and CWR. */

/* The sizes of the headers without options, and the offsets of their fields. */
#define TCP_HLEN 20
#define UDP_HLEN 8
#define TCP_CHECKSUM_OFFSET 16
#define UDP_LENGTH_OFFSET 4
#define UDP_CHECKSUM_OFFSET 6

/* Tells a tag of all zeros from no tag. It takes the place of the tag's drop-eligible bit. */
#define VLAN_PRESENT 0x1000

/*
 * The headers of a frame up to its ports, with its VLAN tag and its device. This is the key of a
 * flow, so the fields that differ between a flow's packets are replaced: IPv4's ID and checksum
 * are zero, and the IP length holds the TCP flags other than PSH.
 */
union headers {
	/*
	 * Word 2 is the start of the IP header. IPv6's addresses are words 3 to 6. IPv4 does not
	 * use words 5 and 6, which stay uninitialised.
	 */
	__u64 words[8];
	struct {
		__u16 vlan; /* The tag with VLAN_PRESENT, or zero. */
		__u16 macs[6];
		__be16 type;
		union {
			struct {
				struct ip4 ip;
				struct ports ports;
			} v4;
			struct {
				struct ip6 ip;
				struct ports ports;
			} v6;
		};
		__u32 ifindex;
	};
};
_Static_assert(sizeof(union headers) == 64, "no padding");

/* A family uses this many words from the start, and LAST_WORD, which holds the ifindex. */
#define HEADER_WORDS(family) ((family) == V4 ? 5 : 7)
#define LAST_WORD 7

struct size {
	__u32 frame; /* The length of the frame, without padding. */
	__u32 segment; /* The length of the IP packet or, with GSO, of its longest segment. */
};

/* A copy of what the programs need of a packet. */
struct packet {
	union headers headers;
	struct size size;
	__be16 length; /* The IP header's own length field. */
	__be16 id; /* IPv4's ID, or zero. */
	__u16 checksum; /* The checksum of TCP or UDP. */
};

static __always_inline void copy_headers(enum family family, union headers *to,
					 const union headers *from)
{
#pragma unroll
	for (int i = 0; i < HEADER_WORDS(family); i++)
		to->words[i] = from->words[i];
	to->words[LAST_WORD] = from->words[LAST_WORD];
}

static __always_inline bool same_headers(enum family family, const union headers *a,
					 const union headers *b)
{
	__u64 difference = a->words[LAST_WORD] ^ b->words[LAST_WORD];

#pragma unroll
	for (int i = 0; i < HEADER_WORDS(family); i++)
		difference |= a->words[i] ^ b->words[i];
	return !difference;
}

static __always_inline __u8 protocol_of(enum family family, const union headers *h)
{
	return family == V4 ? h->v4.ip.protocol : h->v6.ip.next_header;
}

static __always_inline struct ports ports_of(enum family family, const union headers *h)
{
	return family == V4 ? h->v4.ports : h->v6.ports;
}

/* Adds the halves of a word, which keeps its ones' complement sum and leaves room for carries. */
static __always_inline __u64 add_halves(__u64 word)
{
	return (word >> 32) + (__u32)word;
}

/* Folds a ones' complement sum of up to 40 bits into 16 bits. */
static __always_inline __u16 fold(__u64 sum)
{
	sum = (sum >> 16) + (sum & 0xffff);
	sum = (sum >> 16) + (sum & 0xffff);
	return sum + (sum >> 16);
}

/* Returns the ones' complement sum of the IPv4 header, which is 0xffff if its checksum is right. */
static __always_inline __u16 sum_ip4(const union headers *h)
{
	return fold(add_halves(h->words[2]) + add_halves(h->words[3]) + h->v4.ip.dst);
}

/* Returns the sum of the source and the destination address, not yet folded. */
static __always_inline __u64 sum_addresses(enum family family, const union headers *h)
{
	if (family == V4)
		return (__u64)h->v4.ip.src + h->v4.ip.dst;
	return add_halves(h->words[3]) + add_halves(h->words[4]) +
	       add_halves(h->words[5]) + add_halves(h->words[6]);
}

/* Returns the start of the frame, or NULL unless size bytes of it are in the skb's linear data. */
static __always_inline void *linear_data(struct __sk_buff *skb, __u32 size)
{
	void *data, *end;

	read_bounds(skb, &data, &end);
	return data + size <= end ? data : NULL;
}

/* Is like linear_data(), but first pulls the bytes into the linear data if they are not there. */
static __always_inline void *pull_data(struct __sk_buff *skb, __u32 size)
{
	void *data = linear_data(skb, size);

	if (!unlikely(!data))
		return data;
	bpf_skb_pull_data(skb, size);
	return linear_data(skb, size);
}

/*
 * Reads a packet into *pkt. Returns false for a packet that the slow path must see: multicast,
 * anything but TCP and UDP, a fragment, a packet with IP options, one that opens or closes a
 * connection, and one that conntrack would find malformed.
 */
static __always_inline bool read_packet(struct __sk_buff *skb, enum family family,
					struct packet *pkt)
{
	const __u32 ip_size = ip_header_size(family);
	const __u32 l4_offset = ETH_HLEN + ip_size;
	union headers *h = &pkt->headers;
	__u32 ip_length;
	__u32 l4_size = UDP_HLEN;
	__u8 tcp_flags = 0;
	void *data = pull_data(skb, l4_offset + UDP_HLEN);

	/* The lowest bit of a MAC's first byte marks multicast. */
	if (unlikely(!data || (*(__u8 *)data & 1)))
		return false;

	h->vlan = 0;
	if (unlikely(skb->vlan_present)) {
		if (skb->vlan_proto != bpf_htons(ETH_P_8021Q) || (skb->vlan_tci & VLAN_PRESENT))
			return false;
		h->vlan = skb->vlan_tci | VLAN_PRESENT;
	}

	/* Copy the headers in whole words. In *h they begin two bytes in, after the VLAN tag. */
	h->macs[0] = *(__u16 *)data;
	*(__u32 *)&h->macs[1] = *(__u32 *)(data + 2);
#pragma unroll
	for (int i = 1; i < HEADER_WORDS(family); i++)
		h->words[i] = *(__u64 *)(data + 8 * i - 2);
	/* IPv6's ports share the last word with the ifindex, so IPv4 must clear them. */
	*(__u32 *)&h->v6.ports = family == V6 ? *(__u32 *)(data + l4_offset) : 0;
	h->ifindex = skb->ifindex;

	if (family == V4) {
		if (unlikely(h->v4.ip.version_ihl != IP4_NO_OPTIONS ||
			     (h->v4.ip.fragment & bpf_htons(IP4_FRAGMENT_MASK)) ||
			     sum_ip4(h) != 0xffff))
			return false;
		pkt->length = h->v4.ip.length;
		pkt->id = h->v4.ip.id;
		ip_length = bpf_ntohs(pkt->length);
	} else {
		pkt->length = h->v6.ip.payload_length;
		pkt->id = 0;
		ip_length = ip_size + bpf_ntohs(pkt->length);
	}

	/*
	 * The slow path may cut off whatever follows the IP packet, and the cache does not. So the
	 * only excess that it accepts is the padding of a short Ethernet frame, which is harmless.
	 */
	pkt->size.frame = ETH_HLEN + ip_length;
	if (unlikely(pkt->size.frame != skb->len)) {
		if (pkt->size.frame > skb->len || skb->len > ETH_PADDED_MAX)
			return false;
	}

	if (protocol_of(family, h) == PROTO_UDP) {
		const __be16 udp_length = *(__be16 *)(data + l4_offset + UDP_LENGTH_OFFSET);

		if (unlikely(ip_size + bpf_ntohs(udp_length) != ip_length))
			return false;
		pkt->checksum = *(__u16 *)(data + l4_offset + UDP_CHECKSUM_OFFSET);
	} else if (protocol_of(family, h) == PROTO_TCP) {
		const struct tcp_start *tcp;

		data = pull_data(skb, l4_offset + TCP_HLEN);
		if (unlikely(!data))
			return false;
		tcp = data + l4_offset;
		pkt->checksum = *(__u16 *)(data + l4_offset + TCP_CHECKSUM_OFFSET);
		l4_size = (tcp->data_offset >> 4) * 4;
		tcp_flags = tcp->flags & ~TCP_PSH;
		if (unlikely(l4_size < TCP_HLEN ||
			     (tcp->data_offset & 0x0f) || /* The reserved bits. */
			     (tcp_flags & ~TCP_ECN) != TCP_ACK))
			return false;
	} else {
		return false;
	}
	if (unlikely(ip_length < ip_size + l4_size))
		return false;
	pkt->size.segment = skb->gso_size ? ip_size + l4_size + skb->gso_size : ip_length;

	/* Replace the fields that differ between the packets of a flow. */
	if (family == V4) {
		h->v4.ip.length = tcp_flags;
		h->v4.ip.checksum = 0;
		h->v4.ip.id = 0;
	} else {
		h->v6.ip.payload_length = tcp_flags;
	}
	return true;
}
