/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Choosing a packet's next hop, rewriting the packet and redirecting it. A function here that
 * sends the packet returns CONTINUE if it has done so, and otherwise leaves the packet unchanged.
 *
 * Every write to a packet must go through bpf_skb_store_bytes(). With one direct write anywhere in
 * a program, the kernel would copy each cloned packet before it runs the program, also those of
 * other traffic, and would drop the packet when the copy fails.
 */
#pragma once

#include "packet.h"

/* For fib_lookup(): name no table, so that the kernel takes the main one. */
#define MAIN_TABLE 0

/* What a program knows about the packet that it is working on. */
struct context {
	struct __sk_buff *skb;
	struct packet *pkt;
	const struct device *in; /* The ingress device. For a tagged frame, the VLAN device. */
	const struct settings *settings;
	__u64 writes; /* The value of settings->writes before the first look-up. */
	__u64 now; /* By CLOCK_MONOTONIC_COARSE, in nanoseconds. */
};

/*
 * Notes how many writes the agent has made to the maps, so that rewrite() can tell whether they
 * have changed since. This must precede every look-up that a decision to forward rests on.
 */
static __always_inline enum verdict begin_lookups(struct context *ctx)
{
	ctx->settings = find_settings();
	if (!ctx->settings)
		return PASSED_STANDING_DOWN;
	ctx->writes = ctx->settings->writes;
	load_fence();
	return CONTINUE;
}

/* Computes the kernel's rt_tos2priority(). Two bits of the TOS choose one nibble of a table. */
static __always_inline __u32 tos_priority(__u8 tos)
{
	const int priorities = 0x4620;
	const int nibble = (tos >> 3) & 3;

	return (priorities >> (nibble * 4)) & 0xf;
}

/* Lowers the TTL or the hop limit in pkt->head, and returns the size of that copy of the header. */
static __always_inline __u32 lower_ttl(enum family family, struct packet *pkt)
{
	__u32 sum;

	if (family == V6) {
		pkt->head.v6.hop_limit--;
		return sizeof(pkt->head.v6);
	}

	/* This is the arithmetic of the kernel's ip_decrease_ttl(), which never yields 0xffff. */
	sum = pkt->head.v4.checksum + bpf_htons(0x0100);
	pkt->head.v4.checksum = sum + (sum >= 0xffff);
	pkt->head.v4.ttl--;
	return sizeof(pkt->head.v4);
}

/* Changes the skb's metadata as the VLAN device and the kernel's forwarding would have. */
static __always_inline void update_metadata(const struct context *ctx, enum family family)
{
	struct __sk_buff *skb = ctx->skb;

	/*
	 * skb->csum may be a sum over the whole packet. In IPv4 the header's checksum makes up for
	 * the lower TTL, so the sum stays right. IPv6 has no such checksum.
	 */
	if (family == V6)
		bpf_csum_update(skb, ~(__u32)bpf_htons(1));

	if (skb->vlan_present) {
		bpf_skb_vlan_pop(skb);
		skb->priority = 0;
	}
	if (family == V4 && (ctx->in->flags & DEVICE_TOS_PRIORITY))
		skb->priority = tos_priority(ctx->pkt->head.v4.tos);
}

/* Writes both MACs and the lowered TTL in one call, so that no packet is left half changed. */
static __always_inline enum verdict rewrite(const struct context *ctx, enum family family,
					    const __u8 *dst_mac, const __u8 *src_mac)
{
	struct {
		__u8 dst[ETH_ALEN];
		__u8 src[ETH_ALEN];
		__be16 type;
		__u16 ip[6];
	} frame;
	__u32 ip_size = lower_ttl(family, ctx->pkt);

	__builtin_memcpy(frame.dst, __builtin_assume_aligned(dst_mac, 2), ETH_ALEN);
	__builtin_memcpy(frame.src, __builtin_assume_aligned(src_mac, 2), ETH_ALEN);
	frame.type = bpf_htons(family == V4 ? ETH_P_IP : ETH_P_IPV6);
	__builtin_memcpy(frame.ip, &ctx->pkt->head, ip_size);

	/* The look-ups are over. They cannot be trusted if the agent has written meanwhile. */
	load_fence();
	if (unlikely(ctx->settings->writes != ctx->writes))
		return PASSED_MAPS_CHANGED;

	if (unlikely(bpf_skb_store_bytes(ctx->skb, 0, &frame, ETH_HLEN + ip_size, 0)))
		return PASSED_NO_MEMORY;
	update_metadata(ctx, family);
	return CONTINUE;
}

/* Sends the packet to a target of the kind TARGET_PERMANENT, which needs no FIB look-up. */
static __always_inline enum verdict send_permanent(const struct context *ctx, enum family family,
						   const struct target *target)
{
	const struct device *out = find_device(target->ifindex);
	enum verdict verdict;

	if (unlikely(!out))
		return PASSED_UNKNOWN_DEVICE;
	if (unlikely(ctx->pkt->wire_size > (family == V4 ? out->mtu4 : out->mtu6)))
		return PASSED_TOO_BIG;

	verdict = rewrite(ctx, family, target->mac, out->mac);
	if (!verdict)
		bpf_redirect(target->ifindex, 0);
	return verdict;
}

/*
 * Reports whether this CPU has already sent to the next hop in this tick of the coarse clock, and
 * records that it does so now.
 */
static __always_inline bool hop_used_this_tick(const struct context *ctx,
					       const struct bpf_fib_lookup *fib)
{
	/* Multiplying by is6 clears the words that an IPv4 address does not use. */
	const __u32 is6 = fib->family == AF_INET6;
	const __be32 addr[4] = {
		fib->dst[0],
		fib->dst[1] * is6,
		fib->dst[2] * is6,
		fib->dst[3] * is6,
	};
	/* Any cheap hash will do: a collision only sends more packets the slower way. */
	__u32 index = (bpf_ntohl(addr[0] ^ addr[3]) + fib->ifindex * 61) % RECENT_HOPS;
	struct recent_hop *hop = bpf_map_lookup_elem(&recent_hops, &index);

	if (!hop)
		return false;
	if (hop->used_at == ctx->now && hop->ifindex == fib->ifindex &&
	    same_address(V6, hop->addr, addr))
		return true;

	hop->used_at = ctx->now;
	hop->ifindex = fib->ifindex;
	__builtin_memcpy(hop->addr, addr, sizeof(addr));
	return false;
}

/*
 * Sends the packet to the next hop that fib_lookup() has found.
 *
 * The first packet of each tick goes through the kernel's neighbour layer, which keeps the timers
 * of the neighbour entry running. So a next hop that silently changes its MAC is probed and found
 * again. The other packets take the cheaper bpf_redirect().
 */
static __always_inline enum verdict send_resolved(const struct context *ctx, enum family family,
						  const struct bpf_fib_lookup *fib)
{
	enum verdict verdict = rewrite(ctx, family, fib->dmac, fib->smac);

	if (verdict)
		return verdict;

	if (unlikely(!hop_used_this_tick(ctx, fib))) {
		/* The look-up has put the next hop in dst. An IPv4 route may have an IPv6 one. */
		struct bpf_redir_neigh hop = { .family = fib->family };

		__builtin_memcpy(hop.addr, fib->dst, sizeof(hop.addr));
		bpf_redirect_neigh(fib->ifindex, &hop, sizeof(hop), 0);
	} else {
		bpf_redirect(fib->ifindex, 0);
	}
	return CONTINUE;
}

/*
 * Looks the packet's destination up in one routing table, skipping the ip rules. *fib must be
 * zeroed, and receives the next hop.
 */
static __always_inline enum verdict fib_lookup(const struct context *ctx, enum family family,
					       __u32 table, struct bpf_fib_lookup *fib)
{
	const struct packet *pkt = ctx->pkt;
	__u32 flags = BPF_FIB_LOOKUP_DIRECT;

	if (unlikely(pkt->wire_size > 0xffff)) /* tot_len has 16 bits. */
		return PASSED_TOO_BIG;

	fib->ifindex = ctx->in->ifindex;
	fib->l4_protocol = pkt->protocol;
	fib->sport = pkt->ports.src;
	fib->dport = pkt->ports.dst;
	fib->tot_len = pkt->wire_size;
	if (family == V4) {
		fib->family = AF_INET;
		fib->tos = pkt->head.v4.tos;
		fib->src[0] = pkt->src.addr[0];
		fib->dst[0] = pkt->dst.addr[0];
	} else {
		fib->family = AF_INET6;
		fib->flowinfo = pkt->head.v6.version_flowinfo & bpf_htonl(IP6_FLOWINFO_MASK);
		__builtin_memcpy(fib->src, pkt->src.addr, sizeof(fib->src));
		__builtin_memcpy(fib->dst, pkt->dst.addr, sizeof(fib->dst));
	}
	if (table != MAIN_TABLE) {
		fib->tbid = table;
		flags |= BPF_FIB_LOOKUP_TBID;
	}

	switch (bpf_fib_lookup(ctx->skb, fib, sizeof(*fib), flags)) {
	case BPF_FIB_LKUP_RET_SUCCESS:
		return CONTINUE;
	case BPF_FIB_LKUP_RET_NO_NEIGH:
		/* Only the kernel can answer "host unreachable" if the neighbour never replies. */
		return PASSED_NO_NEIGHBOUR;
	case BPF_FIB_LKUP_RET_FRAG_NEEDED:
		return PASSED_TOO_BIG;
	case BPF_FIB_LKUP_RET_FWD_DISABLED:
		return PASSED_FORWARDING_OFF;
	default:
		return PASSED_NO_ROUTE;
	}
}

/* Checks that a target is of a kind that the fast path forwards for. */
static __always_inline enum verdict check_exposed(const struct target *target)
{
	if (target->kind == TARGET_PERMANENT || target->kind == TARGET_RESOLVED)
		return CONTINUE;
	if (target->kind == TARGET_HOST)
		return PASSED_HOST_ADDRESS;
	return target->kind == TARGET_OVERLAP ? PASSED_OVERLAP : PASSED_UNMANAGED;
}

/* Sends the packet into a provider network, to a target that check_exposed() has accepted. */
static __always_inline enum verdict send_to_provider(const struct context *ctx, enum family family,
						     const struct target *target)
{
	struct bpf_fib_lookup fib;
	enum verdict verdict;

	if (unlikely(target->ifindex == ctx->in->ifindex))
		return PASSED_SAME_DEVICE;
	if (target->kind == TARGET_PERMANENT)
		return send_permanent(ctx, family, target);

	__builtin_memset(&fib, 0, sizeof(fib));
	verdict = fib_lookup(ctx, family, target->table, &fib);
	if (verdict)
		return verdict;
	if (unlikely(fib.ifindex != target->ifindex))
		return PASSED_UNMANAGED;
	return send_resolved(ctx, family, &fib);
}

/* Sends the packet out by the uplink that the main table chooses. */
static __always_inline enum verdict send_to_uplink(const struct context *ctx, enum family family)
{
	struct bpf_fib_lookup fib = {};
	const struct device *out;
	enum verdict verdict;

	/*
	 * The kernel's forwarding always honours a route's mtu, but bpf_fib_lookup() does so only
	 * if the mtu is locked.
	 */
	if (unlikely(ctx->pkt->wire_size > ctx->settings->least_route_mtu)) {
		const struct route *route = find_route(family, &ctx->pkt->dst);

		if (route && route->mtu && ctx->pkt->wire_size > route->mtu)
			return PASSED_TOO_BIG;
	}

	verdict = fib_lookup(ctx, family, MAIN_TABLE, &fib);
	if (verdict)
		return verdict;

	out = find_device(fib.ifindex);
	if (unlikely(!out || !(out->flags & DEVICE_UPLINK)))
		return fib.ifindex == ctx->in->ifindex ? PASSED_SAME_DEVICE : PASSED_NOT_UPLINK;
	return send_resolved(ctx, family, &fib);
}
