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
 * Returns the folded sum of some whole blocks of the frame from an offset on. Returns zero if they
 * are too many or cannot be read.
 *
 * This function is not static, so the verifier checks it once, and not at each call. The same holds
 * for the others that are marked __noinline. The verifier then takes their pointers to be possibly
 * NULL.
 */
__noinline int sum_blocks(struct __sk_buff *skb, __u32 start, __u32 blocks)
{
	void *data, *end;
	__u64 sum = 0;

	read_bounds(skb, &data, &end);
	data += start & 0xff;
	for (__u32 block = 0; block < blocks; block++) {
		if (block == MAX_BLOCKS || data + BLOCK_SIZE > end)
			return 0;
		sum += sum_block(data, BLOCK_SIZE);
		data += BLOCK_SIZE;
	}
	return fold(sum);
}

/*
 * Returns the sum of size bytes of the frame from an offset on, not yet folded. If they cannot be
 * read, the sum is wrong.
 */
static __always_inline __u64 sum_bytes(struct __sk_buff *skb, __u32 start, __u32 size)
{
	void *data, *end;
	__u64 sum = 0;

	read_bounds(skb, &data, &end);
	if (unlikely(end - data < start + size)) {
		bpf_skb_pull_data(skb, start + size);
		read_bounds(skb, &data, &end);
	}
	if (unlikely(size >= BLOCK_SIZE)) {
		sum = (__u16)sum_blocks(skb, start, size / BLOCK_SIZE);
		start += size & 0x3fff & -BLOCK_SIZE;
		read_bounds(skb, &data, &end);
	}

	data += start;
#pragma unroll
	for (__u32 part = BLOCK_SIZE / 2; part > 0; part /= 2) {
		if (size & part) {
			if (unlikely(data + part > end))
				break;
			sum += sum_block(data, part);
			data += part;
		}
	}
	return sum;
}

/*
 * With CHECKSUM_COMPLETE, a device has summed all that follows the Ethernet header. This returns
 * the part of that sum from an offset on.
 */
__noinline int device_sum_from(struct __sk_buff *skb, __u32 offset)
{
	const __u16 before = minus(sum_bytes(skb, ETH_HLEN, offset - ETH_HLEN));

	return fold((__u64)(__u32)bpf_csum_update(skb, 0) + before);
}

/* Returns what the kernel knows of the checksum of the frame at an offset. */
static __always_inline enum checksum_state checksum_state_of(struct __sk_buff *skb, __u32 at)
{
	const enum checksum_state state = skb_bits(skb, ip_summed);
	const struct sk_buff *internal;

	if (!at || state != CHECKSUM_PARTIAL)
		return state;
	/* From a virtual device, it may be the tunnel's own checksum that is not yet computed. */
	internal = kernel_memory((__u64)skb);
	return internal->head + internal->csum_start < internal->data + at ? CHECKSUM_NONE :
									     CHECKSUM_PARTIAL;
}

/*
 * Reports whether the slow path would accept the checksum of TCP or UDP in the frame at an offset.
 * Like conntrack, this reads the payload only if no device has summed it, and none is going to.
 */
static __always_inline bool checksum_ok(struct __sk_buff *skb, enum family family, __u32 at,
					const struct packet *pkt, enum checksum_state state,
					__u32 pseudo_header_sum)
{
	const __u32 l4_offset = at + l4_offset_of(family);
	const __u32 l4_length = pkt->varying.length - ip_header_size(family);
	__u64 sum;

	if (state == CHECKSUM_PARTIAL || (pkt->shape & (SHAPE_GSO | SHAPE_NO_CHECKSUM)))
		return true;
	/* The device counts a tunnel's checksum as verified even if there is none. */
	if (state == CHECKSUM_UNNECESSARY &&
	    (!at || has_outer_checksum(&pkt->outer) || bpf_csum_level(skb, BPF_CSUM_LEVEL_QUERY) > 0))
		return true;

	if (state == CHECKSUM_COMPLETE && !(pkt->shape & SHAPE_PADDED))
		sum = (__u16)device_sum_from(skb, l4_offset);
	else
		sum = sum_bytes(skb, l4_offset, l4_length);
	return fold(sum + pseudo_header_sum + bpf_htons(l4_length)) == 0xffff;
}
