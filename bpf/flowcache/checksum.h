/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Verifying the checksum of TCP or UDP. Conntrack finds a packet with a wrong one invalid, so the
 * cache must not deliver it.
 */
#pragma once

#include "headers.h"

/* The verifier needs a bound on each loop. This many words of 8 bytes are a jumbo frame. */
#define MAX_WORDS 1152

/*
 * Adds the frame's bytes from the offset start to the offset end to sum, and returns the folded
 * result. Returns zero if the bytes are too many or cannot be read.
 */
static __always_inline __u16 sum_bytes(struct __sk_buff *skb, __u32 start, __u32 end, __u64 sum)
{
	const __u32 size = end - start;
	void *data, *data_end;

	read_bounds(skb, &data, &data_end);
	if (unlikely(data_end - data < end)) {
		bpf_skb_pull_data(skb, end);
		read_bounds(skb, &data, &data_end);
	}
	data += start;

	for (__u32 word = 0; word < size / 8; word++, data += 8) {
		if (word == MAX_WORDS || data + 8 > data_end)
			return 0;
		sum += add_halves(*(__u64 *)data);
	}

	/* Up to seven bytes are left. */
	if (size & 4) {
		if (data + 4 > data_end)
			return 0;
		sum += *(__u32 *)data;
		data += 4;
	}
	if (size & 2) {
		if (data + 2 > data_end)
			return 0;
		sum += *(__u16 *)data;
		data += 2;
	}
	if (size & 1) {
		if (data + 1 > data_end)
			return 0;
		sum += bpf_htons(*(__u8 *)data << 8);
	}
	return fold(add_halves(sum));
}

/*
 * Reports whether conntrack would accept the packet's checksum. Like conntrack, this reads the
 * payload only if no device has verified the checksum, and none is going to compute it.
 */
static __always_inline bool checksum_ok(struct __sk_buff *skb, enum family family,
					const struct packet *pkt)
{
	const __u32 l4_offset = ETH_HLEN + ip_header_size(family);
	const __u8 protocol = protocol_of(family, &pkt->headers);
	__u16 pseudo_header;

	/* The checksums of a GSO packet are computed when it is cut into segments. */
	if (skb->gso_size)
		return true;

	/* A sender that offloads the checksum writes only the sum of the pseudo-header. */
	pseudo_header = fold(sum_addresses(family, &pkt->headers) +
			     bpf_htons(protocol) +
			     bpf_htons(pkt->size.frame - l4_offset));
	if (pkt->checksum == pseudo_header)
		return true;

	/* UDP may go without a checksum, but only over IPv4. */
	if (!pkt->checksum && protocol == PROTO_UDP)
		return family == V4;

	/* The query fails unless a device has verified the checksum. */
	return bpf_csum_level(skb, BPF_CSUM_LEVEL_QUERY) >= 0 ||
	       sum_bytes(skb, l4_offset, pkt->size.frame, pseudo_header) == 0xffff;
}
