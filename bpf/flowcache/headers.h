/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Reading the headers that make a flow, and writing them back. */
#pragma once

#include "../wire.h"

#define TCP_PSH 0x08
#define TCP_ACK 0x10
#define TCP_ECN 0xc0
#define TCP_HLEN 20
#define UDP_HLEN 8
#define TCP_CHECKSUM 16
#define UDP_CHECKSUM 6
#define VLAN_PRESENT 0x1000 /* In place of the tag's drop-eligible bit. */

/*
 * A frame up to its ports, with its VLAN tag and its device. What differs between
 * the packets of a flow is left out: the TCP flags stand in the length's place.
 */
union headers {
	__u64 words[8];
	struct {
		__u16 vlan;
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

/* The words before the one that holds ifindex. */
#define HEADER_WORDS(family) ((family) == V4 ? 5 : 7)

struct size {
	__u32 frame;
	__u32 segment; /* The longest IP packet that the frame becomes. */
};

struct packet {
	union headers headers;
	struct size size;
	__be16 length, id; /* As the IP header has them. */
	__u16 checksum; /* Of TCP or UDP. */
};

static __always_inline void copy_headers(enum family family, union headers *to, const union headers *from)
{
#pragma unroll
	for (int i = 0; i < HEADER_WORDS(family); i++)
		to->words[i] = from->words[i];
	to->words[7] = from->words[7];
}

static __always_inline bool same_headers(enum family family, const union headers *a, const union headers *b)
{
	__u64 difference = a->words[7] ^ b->words[7];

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

static __always_inline __u64 add_halves(__u64 word)
{
	return (word >> 32) + (__u32)word;
}

/* Makes a ones' complement sum of 16 bits from one of up to 40. */
static __always_inline __u16 fold(__u64 sum)
{
	sum = (sum >> 16) + (sum & 0xffff);
	sum = (sum >> 16) + (sum & 0xffff);
	return sum + (sum >> 16);
}

static __always_inline __u16 sum_ip4(const union headers *h)
{
	return fold(add_halves(h->words[2]) + add_halves(h->words[3]) + h->v4.ip.dst);
}

/* The start of the frame, if so many bytes are in linear data. */
static __always_inline void *linear(struct __sk_buff *skb, __u32 size)
{
	void *data, *end;

	read_bounds(skb, &data, &end);
	return data + size <= end ? data : NULL;
}

static __always_inline void *pull(struct __sk_buff *skb, __u32 size)
{
	void *data = linear(skb, size);

	if (!rarely(!data))
		return data;
	bpf_skb_pull_data(skb, size);
	return linear(skb, size);
}

/*
 * Reads a packet, unless it is one that the slow path must see: a fragment, one with
 * options, one that opens or closes a connection, or one that conntrack finds malformed.
 */
static __always_inline bool read_packet(struct __sk_buff *skb, enum family family, struct packet *p)
{
	const __u32 ip_size = ip_header_size(family), at = ETH_HLEN + ip_size;
	union headers *h = &p->headers;
	__u32 total, header = UDP_HLEN;
	__u8 flags = 0;
	void *data = pull(skb, at + UDP_HLEN);

	if (rarely(!data || *(__u8 *)data & 1))
		return false;
	h->vlan = 0;
	if (rarely(skb->vlan_present)) {
		if (skb->vlan_proto != bpf_htons(ETH_P_8021Q) || skb->vlan_tci & VLAN_PRESENT)
			return false;
		h->vlan = skb->vlan_tci | VLAN_PRESENT;
	}
	h->macs[0] = *(__u16 *)data;
	*(__u32 *)&h->macs[1] = *(__u32 *)(data + 2);
#pragma unroll
	for (int i = 1; i < HEADER_WORDS(family); i++)
		h->words[i] = *(__u64 *)(data + 8 * i - 2);
	*(__u32 *)&h->v6.ports = family == V6 ? *(__u32 *)(data + at) : 0;
	h->ifindex = skb->ifindex;

	if (family == V4) {
		if (rarely(h->v4.ip.version_ihl != IP4_PLAIN || h->v4.ip.fragment & bpf_htons(IP4_FRAGMENT_MASK) ||
			   sum_ip4(h) != 0xffff))
			return false;
		p->length = h->v4.ip.length;
		p->id = h->v4.ip.id;
		total = bpf_ntohs(p->length);
	} else {
		p->length = h->v6.ip.payload_length;
		p->id = 0;
		total = ip_size + bpf_ntohs(p->length);
	}
	/* The slow path may cut off padding. It is harmless within the least frame. */
	p->size.frame = ETH_HLEN + total;
	if (rarely(p->size.frame != skb->len) && (p->size.frame > skb->len || skb->len > ETH_PADDED_MAX))
		return false;

	if (protocol_of(family, h) == PROTO_UDP) {
		if (rarely(ip_size + bpf_ntohs(*(__be16 *)(data + at + 4)) != total))
			return false;
		p->checksum = *(__u16 *)(data + at + UDP_CHECKSUM);
	} else if (protocol_of(family, h) == PROTO_TCP) {
		const struct tcp_start *tcp;

		data = pull(skb, at + TCP_HLEN);
		if (rarely(!data))
			return false;
		tcp = data + at;
		p->checksum = *(__u16 *)(data + at + TCP_CHECKSUM);
		header = (tcp->words >> 4) * 4;
		flags = tcp->flags & ~TCP_PSH;
		if (rarely(header < TCP_HLEN || tcp->words & 0x0f || (flags & ~TCP_ECN) != TCP_ACK))
			return false;
	} else {
		return false;
	}
	if (rarely(total < ip_size + header))
		return false;
	p->size.segment = skb->gso_size ? ip_size + header + skb->gso_size : total;

	if (family == V4) {
		h->v4.ip.length = flags;
		h->v4.ip.id = h->v4.ip.checksum = 0;
	} else {
		h->v6.ip.payload_length = flags;
	}
	return true;
}

/* What a rewrite adds to the sums over a packet. */
struct deltas {
	__u16 addresses, ports;
	__u16 ip6; /* Over IPv6's whole header, for which no checksum makes up. */
};

static __always_inline __u16 delta(__u64 from, __u64 to)
{
	return from == to ? 0 : fold((__u16)~fold(from) + to);
}

static __always_inline __u64 sum_addresses(enum family family, const union headers *h)
{
	if (family == V4)
		return (__u64)h->v4.ip.src + h->v4.ip.dst;
	return add_halves(h->words[3]) + add_halves(h->words[4]) + add_halves(h->words[5]) + add_halves(h->words[6]);
}

static __always_inline struct deltas deltas_of(enum family family, const union headers *in, const union headers *out)
{
	const struct ports a = ports_of(family, in), b = ports_of(family, out);
	const __u64 from = sum_addresses(family, in), to = sum_addresses(family, out);

	return (struct deltas){
		.addresses = delta(from, to),
		.ports = delta(a.src + a.dst, b.src + b.dst),
		.ip6 = family == V6 ? delta(from + add_halves(in->words[2]), to + add_halves(out->words[2])) : 0,
	};
}

/* Gives a packet the headers out, which it uses up. On failure the packet is unchanged. */
static __always_inline bool write_packet(struct __sk_buff *skb, enum family family, const struct packet *p,
					 union headers *out, struct deltas d)
{
	const __u32 at = ETH_HLEN + ip_header_size(family);
	const bool udp = protocol_of(family, out) == PROTO_UDP;
	const __u32 checksum = at + (udp ? UDP_CHECKSUM : TCP_CHECKSUM), flags = udp ? BPF_F_MARK_MANGLED_0 : 0;

	if (family == V4) {
		out->v4.ip.length = p->length;
		out->v4.ip.id = p->id;
		out->v4.ip.checksum = ~sum_ip4(out);
	} else {
		out->v6.ip.payload_length = p->length;
	}
	if (rarely(bpf_skb_store_bytes(skb, 0, out->macs, at + sizeof(struct ports), 0)))
		return false;
	/* The data is writable by now, so these cannot fail. */
	if (d.addresses)
		bpf_l4_csum_replace(skb, checksum, 0, d.addresses, flags | BPF_F_PSEUDO_HDR);
	if (rarely(d.ports))
		bpf_l4_csum_replace(skb, checksum, 0, d.ports, flags);
	if (family == V6)
		bpf_csum_update(skb, d.ip6);
	if (rarely(p->headers.vlan))
		bpf_skb_vlan_pop(skb);
	if (rarely(out->vlan))
		bpf_skb_vlan_push(skb, bpf_htons(ETH_P_8021Q), out->vlan & ~VLAN_PRESENT);
	return true;
}
