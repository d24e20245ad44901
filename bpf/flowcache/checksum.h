/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The checksum of TCP or UDP, for which conntrack drops a packet. */
#pragma once

#include "headers.h"

#define MOST_WORDS 1152 /* A jumbo frame. */

/* Adds the frame's bytes from at to end to a sum. Zero if that cannot be done. */
static __always_inline __u16 sum_bytes(struct __sk_buff *skb, __u32 at, __u32 end, __u64 sum)
{
	const __u32 size = end - at;
	void *data, *limit;

	read_bounds(skb, &data, &limit);
	if (rarely(limit - data < end)) {
		bpf_skb_pull_data(skb, end);
		read_bounds(skb, &data, &limit);
	}
	data += at;
	for (__u32 word = 0; word < size / 8; word++, data += 8) {
		if (word == MOST_WORDS || data + 8 > limit)
			return 0;
		sum += add_halves(*(__u64 *)data);
	}
	if (size & 4) {
		if (data + 4 > limit)
			return 0;
		sum += *(__u32 *)data;
		data += 4;
	}
	if (size & 2) {
		if (data + 2 > limit)
			return 0;
		sum += *(__u16 *)data;
		data += 2;
	}
	if (size & 1) {
		if (data + 1 > limit)
			return 0;
		sum += bpf_htons(*(__u8 *)data << 8);
	}
	return fold(add_halves(sum));
}

/* Like conntrack, this reads the payload only if no device has done so, or is going to. */
static __always_inline bool checksum_ok(struct __sk_buff *skb, enum family family, const struct packet *p)
{
	const __u32 at = ETH_HLEN + ip_header_size(family);
	const __u8 protocol = protocol_of(family, &p->headers);
	__u16 pseudo_header;

	if (skb->gso_size)
		return true;
	pseudo_header = fold(sum_addresses(family, &p->headers) + bpf_htons(protocol) + bpf_htons(p->size.frame - at));
	/* That is what a sender writes who leaves the rest to a device. */
	if (p->checksum == pseudo_header)
		return true;
	if (!p->checksum && protocol == PROTO_UDP)
		return family == V4;
	return bpf_csum_level(skb, BPF_CSUM_LEVEL_QUERY) >= 0 || sum_bytes(skb, at, p->size.frame, pseudo_header) == 0xffff;
}
