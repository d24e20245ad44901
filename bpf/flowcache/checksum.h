/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Verifying the checksum of TCP or UDP. Conntrack finds a packet with a wrong one invalid, so the
 * cache must not deliver it.
 */
#pragma once

#include "packet.h"

#define BLOCK_SIZE 64
/* The verifier needs a bound on each loop. This many blocks are a jumbo frame. */
#define MAX_BLOCKS 144

/* Returns the sum of size bytes, which is a constant power of two, not yet folded. */
static __always_inline __u64 sum_block(const void *data, __u32 size)
{
	__u64 sum = 0;

	if (size == 1)
		return bpf_htons(*(const __u8 *)data << 8);
	if (size == 2)
		return *(const __u16 *)data;
#pragma unroll
	for (__u32 at = 0; at < size; at += 4)
		sum += *(const __u32 *)(data + at);
	return sum;
}

/*
 * Returns the folded sum of the frame's bytes from the offset start to the offset end. Returns zero
 * if the bytes are too many or cannot be read.
 *
 * This function is not static, so the verifier checks it once, and not at each call. The same holds
 * for the others that are marked __noinline. The verifier then takes their pointers to be possibly
 * NULL.
 */
__noinline int sum_bytes(struct __sk_buff *skb, __u32 start, __u32 end)
{
	const __u32 size = end - start;
	void *data, *data_end;
	__u64 sum = 0;

	read_bounds(skb, &data, &data_end);
	if (unlikely(data_end - data < end)) {
		bpf_skb_pull_data(skb, end);
		read_bounds(skb, &data, &data_end);
	}
	data += start & 0xff;

	for (__u32 block = 0; block < size / BLOCK_SIZE; block++) {
		if (block == MAX_BLOCKS || data + BLOCK_SIZE > data_end)
			return 0;
		sum += sum_block(data, BLOCK_SIZE);
		data += BLOCK_SIZE;
	}

	/*
	 * The rest is less than a block. Its place is computed anew, so that the verifier need not
	 * follow it for each number of blocks.
	 */
	start = end - size % BLOCK_SIZE;
	asm volatile("" : "+r"(start));
	read_bounds(skb, &data, &data_end);
	data += start & 0x3fff;
#pragma unroll
	for (__u32 part = BLOCK_SIZE / 2; part > 0; part /= 2) {
		if (size & part) {
			if (data + part > data_end)
				return 0;
			sum += sum_block(data, part);
			data += part;
		}
	}
	return fold(add_halves(sum));
}

/*
 * With CHECKSUM_COMPLETE, a device has summed all that follows the Ethernet header. This returns
 * the part of that sum from an offset on, not yet folded.
 */
static __always_inline __u64 device_sum_from(struct __sk_buff *skb, __u32 offset)
{
	return (__u64)(__u32)bpf_csum_update(skb, 0) + minus(sum_bytes(skb, ETH_HLEN, offset));
}

/* Returns what the kernel knows of the inner packet's checksum. */
static __always_inline enum checksum_state checksum_state_of(struct __sk_buff *skb,
							     const struct packet *pkt)
{
	const enum checksum_state state = skb_bits(skb, ip_summed);
	const struct sk_buff *internal;

	if (state != CHECKSUM_PARTIAL || !(pkt->shape & SHAPE_WRAPPED))
		return state;
	/* From a virtual device, it may be the tunnel's own checksum that is not yet computed. */
	internal = kernel_memory((__u64)skb);
	return internal->head + internal->csum_start < internal->data + inner_offset(pkt->shape) ?
		       CHECKSUM_NONE : CHECKSUM_PARTIAL;
}

/*
 * Reports whether the slow path would accept the packet's checksums. Like conntrack, this reads the
 * payload only if no device has summed it, and none is going to.
 */
static __always_inline bool checksum_ok(struct __sk_buff *skb, enum family family,
					const struct packet *pkt, enum checksum_state state)
{
	const __u32 l4_offset = inner_offset(pkt->shape) + l4_offset_of(family);
	const __u32 l4_length = pkt->varying.length - ip_header_size(family);
	__u64 sum;

	if (state == CHECKSUM_PARTIAL || (pkt->shape & (SHAPE_GSO | SHAPE_NO_CHECKSUM)))
		return true;
	if (state == CHECKSUM_UNNECESSARY) {
		/* The device counts a tunnel's checksum as verified even if there is none. */
		if (!(pkt->shape & SHAPE_WRAPPED) || has_outer_checksum(&pkt->outer) ||
		    bpf_csum_level(skb, BPF_CSUM_LEVEL_QUERY) > 0)
			return true;
	}

	if (state == CHECKSUM_COMPLETE && !(pkt->shape & SHAPE_PADDED))
		sum = device_sum_from(skb, l4_offset);
	else
		sum = (__u16)sum_bytes(skb, l4_offset, l4_offset + l4_length);
	sum += sum_addresses(family, &pkt->headers) +
	       bpf_htons(protocol_of(family, &pkt->headers)) +
	       bpf_htons(l4_length);
	return fold(sum) == 0xffff;
}
