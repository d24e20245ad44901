/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Choosing the next hop and rewriting the packet.
 *
 * Writes go through bpf_skb_store_bytes(). One direct write anywhere would make
 * the kernel copy every cloned packet on entry, ours or not, and drop it when
 * the copy fails.
 */
#pragma once

#include "packet.h"

#define MAIN_TABLE 0

/* A packet that has passed inspection, and where it came in. */
struct transit {
	struct __sk_buff *skb;
	struct packet *pkt;
	const struct device *in; /* The VLAN device, for a tagged frame. */
	const struct settings *settings;
	__u64 writes; /* As the settings had it before the first look-up. */
	__u64 now; /* By the coarse clock. */
};

/* Must precede every look-up that a decision to forward rests on. */
static __always_inline enum verdict begin(struct transit *t)
{
	t->settings = find_settings();
	if (!t->settings)
		return PASSED_STANDING_DOWN;
	t->writes = t->settings->writes;
	load_fence();
	return CONTINUE;
}

/* The kernel's rt_tos2priority(), as a table of four nibbles. */
static __always_inline __u32 tos_priority(__u8 tos)
{
	return 0x4620 >> (tos >> 3 & 3) * 4 & 0xf;
}

/* Lowers the TTL in our copy of the header, and returns the size of the copy. */
static __always_inline __u32 lower_ttl(enum family family, struct packet *pkt)
{
	__u32 sum;

	if (family == V6) {
		pkt->head.v6.hop_limit--;
		return sizeof(pkt->head.v6);
	}
	/* The same arithmetic as ip_decrease_ttl(), which never yields 0xffff. */
	sum = pkt->head.v4.checksum + bpf_htons(0x0100);
	pkt->head.v4.checksum = sum + (sum >= 0xffff);
	pkt->head.v4.ttl--;
	return sizeof(pkt->head.v4);
}

/* Does to the metadata what the VLAN device and forwarding would have done. */
static __always_inline void finish(const struct transit *t, enum family family)
{
	struct __sk_buff *skb = t->skb;

	/* IPv4's header checksum makes up for its TTL. IPv6 has none. */
	if (family == V6)
		bpf_csum_update(skb, ~(__u32)bpf_htons(1));
	if (skb->vlan_present) {
		bpf_skb_vlan_pop(skb);
		skb->priority = 0;
	}
	if (family == V4 && t->in->flags & DEVICE_TOS_PRIORITY)
		skb->priority = tos_priority(t->pkt->head.v4.tos);
}

/* Writes both MACs and the lowered TTL at once. */
static __always_inline enum verdict rewrite(const struct transit *t, enum family family, const __u8 *dst, const __u8 *src)
{
	struct {
		__u8 dst[ETH_ALEN], src[ETH_ALEN];
		__be16 type;
		__u16 ip[6];
	} frame;
	__u32 size = lower_ttl(family, t->pkt);

	__builtin_memcpy(frame.dst, __builtin_assume_aligned(dst, 2), ETH_ALEN);
	__builtin_memcpy(frame.src, __builtin_assume_aligned(src, 2), ETH_ALEN);
	frame.type = bpf_htons(family == V4 ? ETH_P_IP : ETH_P_IPV6);
	__builtin_memcpy(frame.ip, &t->pkt->head, size);
	load_fence();
	if (rarely(t->settings->writes != t->writes))
		return PASSED_MAPS_CHANGED;
	if (rarely(bpf_skb_store_bytes(t->skb, 0, &frame, ETH_HLEN + size, 0)))
		return PASSED_NO_MEMORY;
	finish(t, family);
	return CONTINUE;
}

static __always_inline enum verdict send_pinned(const struct transit *t, enum family family, const struct target *to)
{
	const struct device *out = find_device(to->ifindex);
	enum verdict verdict;

	if (rarely(!out))
		return PASSED_UNKNOWN_DEVICE;
	if (rarely(t->pkt->wire_size > (family == V4 ? out->mtu4 : out->mtu6)))
		return PASSED_TOO_BIG;
	verdict = rewrite(t, family, to->mac, out->mac);
	if (!verdict)
		bpf_redirect(to->ifindex, 0);
	return verdict;
}

/* Whether this CPU has already sent to the next hop in this tick of the coarse clock. */
static __always_inline bool used_just_now(const struct transit *t, const struct bpf_fib_lookup *fib)
{
	const __u32 is6 = fib->family == AF_INET6;
	const __be32 addr[4] = { fib->dst[0], fib->dst[1] * is6, fib->dst[2] * is6, fib->dst[3] * is6 };
	__u32 index = (bpf_ntohl(addr[0] ^ addr[3]) + fib->ifindex * 61) % RECENT_HOPS;
	struct recent_hop *hop = bpf_map_lookup_elem(&recent_hops, &index);

	if (!hop)
		return false;
	if (hop->at == t->now && hop->ifindex == fib->ifindex && same_address(V6, hop->addr, addr))
		return true;
	hop->at = t->now;
	hop->ifindex = fib->ifindex;
	__builtin_memcpy(hop->addr, addr, sizeof(addr));
	return false;
}

/*
 * The first packet of each tick goes through the neighbour layer, which keeps
 * the entry's timers running: a next hop that silently changes its MAC is
 * probed and found again. The FIB helper has left the next hop's address in
 * dst, which for IPv4 may be IPv6.
 */
static __always_inline enum verdict send_resolved(const struct transit *t, enum family family,
						  const struct bpf_fib_lookup *fib)
{
	enum verdict verdict = rewrite(t, family, fib->dmac, fib->smac);

	if (verdict)
		return verdict;
	if (rarely(!used_just_now(t, fib))) {
		struct bpf_redir_neigh hop = { .family = fib->family };

		__builtin_memcpy(hop.addr, fib->dst, sizeof(hop.addr));
		bpf_redirect_neigh(fib->ifindex, &hop, sizeof(hop), 0);
	} else {
		bpf_redirect(fib->ifindex, 0);
	}
	return CONTINUE;
}

/*
 * Looks in one table, skipping the rules. An unresolved neighbour is left to
 * the kernel, which alone can answer "host unreachable" if it stays so.
 */
static __always_inline enum verdict look_up(const struct transit *t, enum family family, __u32 table,
					    struct bpf_fib_lookup *fib)
{
	const struct packet *pkt = t->pkt;
	__u32 flags = BPF_FIB_LOOKUP_DIRECT;

	if (rarely(pkt->wire_size > 0xffff))
		return PASSED_TOO_BIG;
	fib->ifindex = t->in->ifindex;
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

	switch (bpf_fib_lookup(t->skb, fib, sizeof(*fib), flags)) {
	case BPF_FIB_LKUP_RET_SUCCESS:
		return CONTINUE;
	case BPF_FIB_LKUP_RET_NO_NEIGH:
		return PASSED_NO_NEIGHBOUR;
	case BPF_FIB_LKUP_RET_FRAG_NEEDED:
		return PASSED_TOO_BIG;
	case BPF_FIB_LKUP_RET_FWD_DISABLED:
		return PASSED_FORWARDING_OFF;
	default:
		return PASSED_NO_ROUTE;
	}
}

static __always_inline enum verdict check_exposed(const struct target *target)
{
	if (target->kind == TARGET_PINNED || target->kind == TARGET_RESOLVED)
		return CONTINUE;
	if (target->kind == TARGET_HOST)
		return PASSED_HOST_ADDRESS;
	return target->kind == TARGET_OVERLAP ? PASSED_OVERLAP : PASSED_UNMANAGED;
}

/* Forwards to an address that check_exposed() has accepted. */
static __always_inline enum verdict to_provider(const struct transit *t, enum family family, const struct target *to)
{
	struct bpf_fib_lookup fib;
	enum verdict verdict;

	if (rarely(to->ifindex == t->in->ifindex))
		return PASSED_SAME_DEVICE;
	if (to->kind == TARGET_PINNED)
		return send_pinned(t, family, to);

	__builtin_memset(&fib, 0, sizeof(fib));
	verdict = look_up(t, family, to->table, &fib);
	if (verdict)
		return verdict;
	if (rarely(fib.ifindex != to->ifindex))
		return PASSED_UNMANAGED;
	return send_resolved(t, family, &fib);
}

static __always_inline enum verdict to_uplink(const struct transit *t, enum family family)
{
	struct bpf_fib_lookup fib = {};
	const struct device *out;
	enum verdict verdict;

	/* The helper honours a route's mtu only when it is locked; forwarding always does. */
	if (rarely(t->pkt->wire_size > t->settings->least_route_mtu)) {
		const struct route *route = find_route(family, &t->pkt->dst);

		if (route && route->mtu && t->pkt->wire_size > route->mtu)
			return PASSED_TOO_BIG;
	}
	verdict = look_up(t, family, MAIN_TABLE, &fib);
	if (verdict)
		return verdict;
	out = find_device(fib.ifindex);
	if (rarely(!out || !(out->flags & DEVICE_UPLINK)))
		return fib.ifindex == t->in->ifindex ? PASSED_SAME_DEVICE : PASSED_NOT_UPLINK;
	return send_resolved(t, family, &fib);
}
