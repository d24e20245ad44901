/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The headers that identify a flow, and how they are copied, compared and summed. */
#pragma once

#include "../wire.h"

#define TCP_FIN 0x01
#define TCP_SYN 0x02
#define TCP_RST 0x04
#define TCP_PSH 0x08
#define TCP_ACK 0x10
#define TCP_ECN 0xc0 /* The flags ECE and CWR. */

/* The sizes of the headers without options, and the offsets of their fields. */
#define TCP_HLEN 20
#define UDP_HLEN 8
#define TCP_SEQ_OFFSET 4
#define TCP_ACK_OFFSET 8
#define TCP_CHECKSUM_OFFSET 16
#define UDP_LENGTH_OFFSET 4
#define UDP_CHECKSUM_OFFSET 6

/* Tells a tag of all zeros from no tag. It takes the place of the tag's drop-eligible bit. */
#define VLAN_PRESENT 0x1000

/*
 * The headers of a frame up to its ports, with its VLAN tag and its device. The fields that differ
 * between a flow's packets are zero: the IP length, and IPv4's ID and checksum.
 */
union headers {
	/* Word 2 is the start of the IP header. IPv6's addresses are words 3 to 6. */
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

/* A family uses this many words from the start, and LAST_WORD. The words between are zero. */
#define HEADER_WORDS(family) ((family) == V4 ? 5 : 7)
#define LAST_WORD 7

static __always_inline enum family family_of(const union headers *h)
{
	return h->type == bpf_htons(ETH_P_IP) ? V4 : V6;
}

static __always_inline __u32 l4_offset_of(enum family family)
{
	return ETH_HLEN + ip_header_size(family);
}

static __always_inline __u8 protocol_of(enum family family, const union headers *h)
{
	return family == V4 ? h->v4.ip.protocol : h->v6.ip.next_header;
}

static __always_inline struct ports ports_of(enum family family, const union headers *h)
{
	return family == V4 ? h->v4.ports : h->v6.ports;
}

/* Returns both ports as one number. */
static __always_inline __u32 both_ports(enum family family, const union headers *h)
{
	return family == V4 ? *(const __u32 *)&h->v4.ports : *(const __u32 *)&h->v6.ports;
}

/* Copies headers from a frame, in whole words. In *h they begin two bytes in, after the tag. */
static __always_inline void load_headers(enum family family, union headers *h, const void *frame)
{
	h->vlan = 0;
	h->macs[0] = *(const __u16 *)frame;
	*(__u32 *)&h->macs[1] = *(const __u32 *)(frame + 2);
#pragma unroll
	for (int i = 1; i < LAST_WORD; i++)
		h->words[i] = i < HEADER_WORDS(family) ? *(const __u64 *)(frame + 8 * i - 2) : 0;
	h->words[LAST_WORD] = 0;
	if (family == V6)
		*(__u32 *)&h->v6.ports = *(const __u32 *)(frame + l4_offset_of(V6));
}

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
#pragma unroll
	for (int i = 0; i < HEADER_WORDS(family); i++)
		if (unlikely(a->words[i] != b->words[i]))
			return false;
	return a->words[LAST_WORD] == b->words[LAST_WORD];
}

/* Reports whether two headers have the same family, protocol, addresses and ports. */
static __always_inline bool same_tuple(const union headers *a, const union headers *b)
{
	if (a->type != b->type || a->words[4] != b->words[4])
		return false;
	if (family_of(a) == V4)
		return a->v4.ip.protocol == b->v4.ip.protocol && a->v4.ip.src == b->v4.ip.src;
	return a->v6.ip.next_header == b->v6.ip.next_header &&
	       a->words[3] == b->words[3] &&
	       a->words[5] == b->words[5] &&
	       a->words[6] == b->words[6] &&
	       both_ports(V6, a) == both_ports(V6, b);
}

/* Adds the halves of a word, which keeps its ones' complement sum and leaves room for carries. */
static __always_inline __u64 add_halves(__u64 word)
{
	return (word >> 32) + (__u32)word;
}

/* Folds a ones' complement sum of 32 bits into 16. The product adds the halves, and their carry. */
static __always_inline __u16 fold32(__u32 sum)
{
	return sum * 0x0001000100010001ULL >> 48;
}

/* Folds a ones' complement sum of up to 47 bits into 16 bits. */
static __always_inline __u16 fold(__u64 sum)
{
	return fold32((sum >> 16) + (sum & 0xffff));
}

/* Returns what must be added to a ones' complement sum in order to take another away from it. */
static __always_inline __u16 minus(__u64 sum)
{
	return ~fold(sum);
}

/* Returns the sum of the fields of an IPv4 header that do not vary. For IPv6 it means nothing. */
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

/* Returns the sum of the pseudo-header of TCP or UDP without the length, not yet folded. */
static __always_inline __u64 sum_pseudo_header(enum family family, const union headers *h)
{
	return sum_addresses(family, h) + bpf_htons(protocol_of(family, h));
}

/* The fields of an IP header that differ between the packets of a flow. */
struct varying {
	__u32 length; /* Of the whole IP packet. */
	__u32 id; /* IPv4's ID in the network's byte order, or zero. */
	__u32 sum; /* The sum of IPv4's length, ID and checksum. */
};

/*
 * Moves the varying fields out of headers that have just been loaded from a frame. Returns false for
 * a fragment, and for an IPv4 header with options.
 */
static __always_inline bool take_varying(enum family family, const void *frame, union headers *h,
					 struct varying *v)
{
	const union headers fixed4 = {
		.v4.ip = { .version_ihl = 0xff, .tos = 0xff, .fragment = 0xffff, .ttl = 0xff,
			   .protocol = 0xff, .src = 0xffffffff },
	};
	const union headers checked4 = {
		.v4.ip = { .version_ihl = 0xff, .fragment = bpf_htons(IP4_FRAGMENT_MASK) },
	};
	const union headers plain4 = { .v4.ip.version_ihl = IP4_NO_OPTIONS };
	const union headers length6 = { .v6.ip.payload_length = 0xffff };
	const struct ip4 *ip4 = frame + ETH_HLEN;
	const struct ip6 *ip6 = frame + ETH_HLEN;

	if (family == V6) {
		v->length = sizeof(struct ip6) + bpf_ntohs(ip6->payload_length);
		v->id = 0;
		h->words[2] &= ~length6.words[2];
		return true;
	}
	v->length = bpf_ntohs(ip4->length);
	v->id = ip4->id;
	v->sum = ip4->length + ip4->id + ip4->checksum;
	h->words[2] &= fixed4.words[2];
	h->words[3] &= fixed4.words[3];
	return (h->words[2] & checked4.words[2]) == plain4.words[2];
}

/* Reports whether an IP header's checksum is right. fixed_sum is the result of sum_ip4(). */
static __always_inline bool ip_checksum_ok(enum family family, const struct varying *v,
					   __u32 fixed_sum)
{
	return family == V6 || fold32(fixed_sum + v->sum) == 0xffff;
}

/* Writes headers into a frame, with the varying fields. fixed_sum is the result of sum_ip4(). */
static __always_inline void store_headers(enum family family, void *frame, const union headers *h,
					  __u32 length, __u32 id, __u32 fixed_sum)
{
	struct ip4 *ip4 = frame + ETH_HLEN;
	struct ip6 *ip6 = frame + ETH_HLEN;

	*(__u16 *)frame = h->macs[0];
	*(__u32 *)(frame + 2) = *(const __u32 *)&h->macs[1];
#pragma unroll
	for (int i = 1; i < HEADER_WORDS(family); i++)
		*(__u64 *)(frame + 8 * i - 2) = h->words[i];
	/* The compiler takes the stores above and below for ones to different places. */
	barrier();

	if (family == V4) {
		ip4->length = bpf_htons(length);
		ip4->id = id;
		ip4->checksum = ~fold32(fixed_sum + bpf_htons(length) + id);
	} else {
		ip6->payload_length = bpf_htons(length - sizeof(struct ip6));
		*(__u32 *)(frame + l4_offset_of(V6)) = both_ports(V6, h);
	}
}
