/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Reading a frame, which may be wrapped in Geneve, into a struct packet. */
#pragma once

#include "headers.h"
#include "internals.h"

#define GENEVE_PORT 6081
/* The first word of OVN's Geneve header: two words of options, and Ethernet inside. */
#define GENEVE_START 0x02006558
#define GENEVE_CRITICAL 0x00400000
#define OVN_OPTION 0x01028001

/* A Geneve header with OVN's one option, whose value names the logical ports. */
struct geneve {
	__be32 start;
	__be32 vni; /* In the upper 24 bits. */
	__be32 option[2];
};

#define OUTER_WORDS 10

/* What a tunnel puts around a frame. */
union outer {
	__u64 words[OUTER_WORDS];
	struct {
		union headers headers; /* Its ifindex is unused, but see read_outer(). */
		struct geneve geneve;
	};
	/* At the Geneve device, the kernel has already turned the headers into this. */
	struct bpf_tunnel_key key;
};

/* Returns how much longer a frame is inside a tunnel of a family. */
static __always_inline __u32 outer_size(enum family family)
{
	return l4_offset_of(family) + UDP_HLEN + sizeof(struct geneve);
}

/*
 * What else, besides its headers, can make the slow path treat a packet differently. The low byte
 * holds the TCP flags other than PSH.
 */
enum shape {
	SHAPE_GSO = 1 << 8,
	SHAPE_PADDED = 1 << 9,
	SHAPE_IN_IP4 = 1 << 10, /* The frame is wrapped in Geneve over IPv4. */
	SHAPE_IN_IP6 = 1 << 11,
	SHAPE_UNWRAPPED = 1 << 12, /* The Geneve device has unwrapped it. */
	SHAPE_NO_CHECKSUM = 1 << 13, /* It is UDP with a checksum of zero. */
	SHAPE_TCP = 1 << 14,
};

#define SHAPE_WRAPPED (SHAPE_IN_IP4 | SHAPE_IN_IP6)
#define SHAPE_TUNNELLED (SHAPE_WRAPPED | SHAPE_UNWRAPPED)

/* Returns the offset of the inner frame, or zero if the frame is not wrapped. */
static __always_inline __u32 inner_offset(__u32 shape)
{
	if (!(shape & SHAPE_WRAPPED))
		return 0;
	return shape & SHAPE_IN_IP4 ? outer_size(V4) : outer_size(V6);
}

/* The sequence numbers of a TCP segment. */
struct segment {
	__u32 seq;
	__u32 end; /* The number after its last byte. */
	__u32 ack;
};

/* A copy of what the programs need of a packet. */
struct packet {
	union headers headers; /* The inner ones. The tag and the device are those of the frame. */
	__u32 shape;
	__u32 size; /* The length of the IP packet or, with GSO, of its longest segment. */
	struct varying varying;
	struct segment segment; /* Only with SHAPE_TCP. */
	union outer outer; /* Only with SHAPE_TUNNELLED. */
	struct varying outer_varying; /* Only with SHAPE_WRAPPED. */
};

/* Returns the start of the frame, or NULL unless size bytes of it are in the skb's linear data. */
static __always_inline void *linear_data(struct __sk_buff *skb, __u32 size)
{
	void *data, *end;

	read_bounds(skb, &data, &end);
	if (unlikely(data + size > end))
		return NULL;
	/* This spares the caller's test for NULL. */
	__builtin_assume(data != NULL);
	return data;
}

/* Is like linear_data(), but first pulls the bytes into the linear data if they are not there. */
static __always_inline void *pull_data(struct __sk_buff *skb, __u32 size)
{
	void *data, *end;

	read_bounds(skb, &data, &end);
	if (unlikely(data + size > end)) {
		bpf_skb_pull_data(skb, size);
		return linear_data(skb, size);
	}
	__builtin_assume(data != NULL);
	return data;
}

/* Reads what follows the ports of TCP, and returns the header's size, or zero if it is malformed. */
static __always_inline __u32 read_tcp(struct __sk_buff *skb, enum family family, __u32 at,
				      struct packet *pkt)
{
	const void *data = pull_data(skb, at + l4_offset_of(family) + TCP_HLEN);
	const struct tcp_start *tcp;
	__u32 size;

	if (unlikely(!data))
		return 0;
	tcp = data + at + l4_offset_of(family);
	size = (tcp->data_offset >> 4) * 4;
	/* The low bits beside the offset are reserved. */
	if (unlikely(size < TCP_HLEN || (tcp->data_offset & 0x0f)))
		return 0;

	pkt->shape |= SHAPE_TCP | (tcp->flags & ~TCP_PSH);
	pkt->segment.seq = bpf_ntohl(*(const __be32 *)((const void *)tcp + TCP_SEQ_OFFSET));
	pkt->segment.ack = bpf_ntohl(*(const __be32 *)((const void *)tcp + TCP_ACK_OFFSET));
	pkt->segment.end = pkt->segment.seq + pkt->varying.length - ip_header_size(family) - size;
	return size;
}

/* Is read_tcp() for the UDP header at udp. */
static __always_inline __u32 read_udp(struct __sk_buff *skb, enum family family, const void *udp,
				      struct packet *pkt)
{
	const __be16 length = *(const __be16 *)(udp + UDP_LENGTH_OFFSET);

	if (unlikely(ip_header_size(family) + bpf_ntohs(length) != pkt->varying.length ||
		     ports_of(family, &pkt->headers).dst == bpf_htons(GENEVE_PORT)))
		return 0;
	if (unlikely(!*(const __u16 *)(udp + UDP_CHECKSUM_OFFSET)))
		pkt->shape |= SHAPE_NO_CHECKSUM;

	/* If a VM's own tunnel is inside, the segments have more headers than are read here. */
	if (unlikely(skb->gso_size) && !(pkt->shape & SHAPE_WRAPPED) && skb_bits(skb, encapsulation))
		return 0;
	return UDP_HLEN;
}

/*
 * Reads the frame that begins at an offset. Returns false for one that is never cached: multicast,
 * anything but TCP and UDP, a fragment, one with IP options, and one that conntrack would find
 * malformed.
 */
static __always_inline bool read_inner(struct __sk_buff *skb, enum family family, __u32 at,
				       struct packet *pkt)
{
	union headers *h = &pkt->headers;
	const void *frame = pull_data(skb, at + l4_offset_of(family) + UDP_HLEN);
	__u32 l4_size = 0;
	__u32 end;

	if (unlikely(!frame))
		return false;
	frame += at;
	/* The lowest bit of a MAC's first byte marks multicast. */
	if (unlikely(*(const __u8 *)frame & 1))
		return false;
	load_headers(family, h, frame);
	if (unlikely(!take_varying(family, frame, h, &pkt->varying)))
		return false;

	if (protocol_of(family, h) == PROTO_TCP)
		l4_size = read_tcp(skb, family, at, pkt);
	else if (protocol_of(family, h) == PROTO_UDP)
		l4_size = read_udp(skb, family, frame + l4_offset_of(family), pkt);
	if (unlikely(!l4_size || pkt->varying.length < ip_header_size(family) + l4_size))
		return false;

	/* Only the padding of a short Ethernet frame may follow the IP packet. */
	end = at + ETH_HLEN + pkt->varying.length;
	if (unlikely(end != skb->len)) {
		if (end > skb->len || skb->len > ETH_PADDED_MAX)
			return false;
		pkt->shape |= SHAPE_PADDED;
	}

	pkt->size = pkt->varying.length;
	if (skb->gso_size) {
		pkt->shape |= SHAPE_GSO;
		pkt->size = ip_header_size(family) + l4_size + skb->gso_size;
	}

	h->ifindex = skb->ifindex;
	if (unlikely(skb->vlan_present)) {
		if (skb->vlan_proto != bpf_htons(ETH_P_8021Q) || (skb->vlan_tci & VLAN_PRESENT))
			return false;
		h->vlan = skb->vlan_tci | VLAN_PRESENT;
	}
	return true;
}

static __always_inline bool is_geneve(struct __sk_buff *skb, enum family family)
{
	const void *frame = pull_data(skb, l4_offset_of(family) + UDP_HLEN);
	const __u32 protocol_at = family == V4 ? offsetof(struct ip4, protocol) :
						 offsetof(struct ip6, next_header);

	return frame && *(const __u8 *)(frame + ETH_HLEN + protocol_at) == PROTO_UDP &&
	       ((const struct ports *)(frame + l4_offset_of(family)))->dst == bpf_htons(GENEVE_PORT);
}

/*
 * Reads the outer headers of a Geneve frame. Returns the inner frame's Ethernet type, or zero
 * unless the headers are as OVN writes them.
 *
 * A right TCP or UDP checksum makes the sum over the inner frame depend only on its headers and its
 * length. So the outer checksum, with the lengths taken out, is the same for all packets of a flow.
 * That value is kept in place of the ifindex. Where it matches, each of the two checksums is right
 * if the other is.
 */
static __always_inline __be16 read_outer(struct __sk_buff *skb, enum family family,
					 struct packet *pkt)
{
	const void *frame = pull_data(skb, outer_size(family) + ETH_HLEN);
	union outer *outer = &pkt->outer;
	const void *udp;
	__be16 length, type;
	__u16 checksum;

	if (unlikely(!frame))
		return 0;
	udp = frame + l4_offset_of(family);
	length = *(const __be16 *)(udp + UDP_LENGTH_OFFSET);
	checksum = *(const __u16 *)(udp + UDP_CHECKSUM_OFFSET);
	type = *(const __be16 *)(frame + outer_size(family) + 2 * ETH_ALEN);
	load_headers(family, &outer->headers, frame);
	outer->words[OUTER_WORDS - 2] = *(const __u64 *)(udp + UDP_HLEN);
	outer->words[OUTER_WORDS - 1] = *(const __u64 *)(udp + UDP_HLEN + 8);

	if (unlikely(!take_varying(family, frame, &outer->headers, &pkt->outer_varying) ||
		     ETH_HLEN + pkt->outer_varying.length != skb->len ||
		     l4_offset_of(family) + bpf_ntohs(length) != skb->len ||
		     (outer->geneve.start & ~bpf_htonl(GENEVE_CRITICAL)) != bpf_htonl(GENEVE_START) ||
		     outer->geneve.option[0] != bpf_htonl(OVN_OPTION)))
		return 0;

	/* The length is in the sum twice. An inner IPv4 packet takes it out once. */
	if (checksum)
		outer->headers.ifindex =
			fold32(checksum + length + (type == bpf_htons(ETH_P_IP) ? 0 : length));
	pkt->shape = family == V4 ? SHAPE_IN_IP4 : SHAPE_IN_IP6;
	return type;
}

static __always_inline bool has_outer_checksum(const union outer *outer)
{
	return outer->headers.ifindex != 0;
}

/*
 * Reads the outer headers of a frame, if it is wrapped, and sets pkt->shape. Returns the Ethernet
 * type for read_inner(), or zero if the frame is never cached.
 */
static __always_inline __be16 unwrap(struct __sk_buff *skb, struct packet *pkt)
{
	const __u32 type = skb->protocol;

	pkt->shape = 0;
	if (type == bpf_htons(ETH_P_IP))
		return is_geneve(skb, V4) ? read_outer(skb, V4, pkt) : type;
	return type == bpf_htons(ETH_P_IPV6) && is_geneve(skb, V6) ? read_outer(skb, V6, pkt) : type;
}

/* Reads a whole frame into *pkt, and returns false if it is never cached. */
static __always_inline bool read_packet(struct __sk_buff *skb, struct packet *pkt)
{
	const __be16 type = unwrap(skb, pkt);
	const __u32 at = inner_offset(pkt->shape);

	if (type == bpf_htons(ETH_P_IP))
		return read_inner(skb, V4, at, pkt);
	return type == bpf_htons(ETH_P_IPV6) && read_inner(skb, V6, at, pkt);
}

/* Reads what the Geneve device says of the outer headers that it has taken off. */
static __always_inline bool read_tunnel_key(struct __sk_buff *skb, union outer *outer)
{
	struct geneve *geneve = &outer->geneve;

	*outer = (union outer){};
	if (bpf_skb_get_tunnel_key(skb, &outer->key, sizeof(outer->key), BPF_F_TUNINFO_FLAGS) &&
	    bpf_skb_get_tunnel_key(skb, &outer->key, sizeof(outer->key),
				   BPF_F_TUNINFO_FLAGS | BPF_F_TUNINFO_IPV6))
		return false;
	geneve->vni = bpf_htonl(outer->key.tunnel_id << 8);
	return bpf_skb_get_tunnel_opt(skb, geneve->option, sizeof(geneve->option)) ==
		       sizeof(geneve->option) &&
	       geneve->option[0] == bpf_htonl(OVN_OPTION);
}

/* Reports whether a packet is a TCP segment that only the slow path forwards, such as a SYN. */
static __always_inline bool is_tcp_control(const struct packet *pkt)
{
	return (pkt->shape & SHAPE_TCP) && (pkt->shape & 0xff & ~TCP_ECN) != TCP_ACK;
}
