/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Giving a packet new headers, and correcting its checksums for them. */
#pragma once

#include "headers.h"

/* What a change of headers adds to the ones' complement sums over a packet. */
struct deltas {
	__u16 addresses;
	__u16 ports;
	/*
	 * For the whole IPv6 header. It has no checksum that would make up for a change, so
	 * skb->csum must be corrected.
	 */
	__u16 ip6;
};

/* Returns to minus from, in ones' complement arithmetic. */
static __always_inline __u16 delta(__u64 from, __u64 to)
{
	return from == to ? 0 : fold((__u16)~fold(from) + to);
}

/* Returns the deltas for changing the headers in to the headers out. */
static __always_inline struct deltas deltas_of(enum family family, const union headers *in,
					       const union headers *out)
{
	const struct ports in_ports = ports_of(family, in);
	const struct ports out_ports = ports_of(family, out);
	const __u64 in_addresses = sum_addresses(family, in);
	const __u64 out_addresses = sum_addresses(family, out);
	struct deltas deltas;

	deltas.addresses = delta(in_addresses, out_addresses);
	deltas.ports = delta(in_ports.src + in_ports.dst, out_ports.src + out_ports.dst);
	deltas.ip6 = 0;
	if (family == V6)
		deltas.ip6 = delta(in_addresses + add_halves(in->words[2]),
				   out_addresses + add_halves(out->words[2]));
	return deltas;
}

/*
 * Gives a packet the headers *out, after it has put the packet's own length, ID and checksum into
 * them. If it returns false, the packet is unchanged.
 */
static __always_inline bool write_packet(struct __sk_buff *skb, enum family family,
					 const struct packet *pkt, union headers *out,
					 struct deltas deltas)
{
	const __u32 l4_offset = ETH_HLEN + ip_header_size(family);
	const bool udp = protocol_of(family, out) == PROTO_UDP;
	const __u32 csum_offset = l4_offset + (udp ? UDP_CHECKSUM_OFFSET : TCP_CHECKSUM_OFFSET);
	/* In UDP a checksum of zero means that there is none, and this flag keeps that meaning. */
	const __u32 flags = udp ? BPF_F_MARK_MANGLED_0 : 0;

	if (family == V4) {
		out->v4.ip.length = pkt->length;
		out->v4.ip.id = pkt->id;
		out->v4.ip.checksum = ~sum_ip4(out);
	} else {
		out->v6.ip.payload_length = pkt->length;
	}
	if (unlikely(bpf_skb_store_bytes(skb, 0, out->macs, l4_offset + sizeof(struct ports), 0)))
		return false;

	/* The packet's data is writable by now, so the calls below cannot fail. */
	if (deltas.addresses)
		bpf_l4_csum_replace(skb, csum_offset, 0, deltas.addresses,
				    flags | BPF_F_PSEUDO_HDR);
	if (unlikely(deltas.ports))
		bpf_l4_csum_replace(skb, csum_offset, 0, deltas.ports, flags);
	if (family == V6)
		bpf_csum_update(skb, deltas.ip6);

	if (unlikely(pkt->headers.vlan))
		bpf_skb_vlan_pop(skb);
	if (unlikely(out->vlan))
		bpf_skb_vlan_push(skb, bpf_htons(ETH_P_8021Q), out->vlan & ~VLAN_PRESENT);
	return true;
}
