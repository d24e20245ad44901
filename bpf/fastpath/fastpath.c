// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * The fast path routes the packets of exposed addresses between the provider bridges and the
 * uplinks. It has two tc ingress programs: ovn_bgp_bridge and ovn_bgp_uplink.
 *
 * Each program first decides with one look-up whether the packet belongs to an exposed address, so
 * that other traffic pays for nothing more. Then it makes every check, and only then changes the
 * packet. Whatever it does not forward is left to the kernel. See docs/fast-path.md.
 */
#include "forward.h"

char program_license[] SEC("license") = "Dual BSD/GPL";

/* Reports whether the frame came in by the bridge and the VLAN on which its source is exposed. */
static __always_inline bool came_from_network_of(struct __sk_buff *skb, const struct target *source)
{
	if (source->bridge != skb->ifindex)
		return false;
	if (!skb->vlan_present)
		return !source->vlan;
	return source->vlan &&
	       source->vlan == (skb->vlan_tci & VLAN_VID_MASK) &&
	       skb->vlan_proto == bpf_htons(ETH_P_8021Q);
}

/*
 * Routes a packet from a provider network, to an uplink or to another provider network. Its source
 * is exposed on the device that it came in by, which satisfies rp_filter in any mode.
 */
static __always_inline enum verdict route_from_provider(const struct context *ctx,
							enum family family)
{
	enum verdict verdict = check_packet(ctx->skb, family, ctx->pkt, ctx->in);
	struct target destination;

	if (verdict)
		return verdict;

	if (!find_target(family, &ctx->pkt->dst, &destination)) {
		verdict = send_to_uplink(ctx, family);
		return verdict ? verdict : FORWARDED_OUTBOUND;
	}

	verdict = check_exposed(&destination);
	if (verdict)
		return verdict;

	verdict = send_to_provider(ctx, family, &destination);
	return verdict ? verdict : FORWARDED_LOCAL;
}

/* Handles a packet that OVS has handed to the host through a provider bridge's own port. */
static __always_inline enum verdict from_bridge(struct __sk_buff *skb, enum family family)
{
	const struct device *bridge;
	enum verdict verdict;
	struct target source;
	struct packet pkt;
	struct context ctx = { .skb = skb, .pkt = &pkt };
	bool foreign_mac;

	verdict = read_ip_header(skb, family, &pkt);
	if (verdict)
		return verdict;
	verdict = begin_lookups(&ctx);
	if (verdict)
		return verdict;

	if (!find_target(family, &pkt.src, &source))
		return PASSED_NOT_EXPOSED;
	if (!came_from_network_of(skb, &source))
		return source.kind == TARGET_HOST ? PASSED_LOCAL_SOURCE : PASSED_NOT_EXPOSED;

	ctx.now = bpf_ktime_get_coarse_ns();
	verdict = check_lease(ctx.settings, ctx.now);
	if (verdict)
		return verdict;

	bridge = find_device(skb->ifindex);
	if (unlikely(!bridge))
		return PASSED_UNKNOWN_DEVICE;

	foreign_mac = skb->pkt_type != PACKET_HOST;
	if (foreign_mac && skb->pkt_type != PACKET_OTHERHOST)
		return PASSED_MULTICAST;
	/* If the bridge has a port besides OVN's, the frame may be for a station behind it. */
	if (foreign_mac && !(bridge->flags & DEVICE_ONLY_PATCH_PORTS))
		return PASSED_FOREIGN_MAC;

	ctx.in = source.vlan ? find_device(source.ifindex) : bridge;
	if (unlikely(!ctx.in)) {
		verdict = PASSED_UNKNOWN_DEVICE;
	} else {
		verdict = check_exposed(&source);
		if (!verdict)
			verdict = route_from_provider(&ctx, family);
	}

	/*
	 * The kernel routes only frames that are addressed to it. So a frame that is left to the
	 * kernel gets the bridge's MAC, as the agent's OVS flows would give it.
	 */
	if (foreign_mac && !is_forwarded(verdict)) {
		long err = bpf_skb_store_bytes(skb, 0, bridge->mac, ETH_ALEN, 0);

		if (!err)
			bpf_skb_change_type(skb, PACKET_HOST);
	}
	return verdict;
}

/* Checks the source of a packet from an uplink. It must not be local, and must pass rp_filter. */
static __always_inline enum verdict check_uplink_source(const struct context *ctx,
							enum family family)
{
	const struct route *route;
	struct target source;

	if (unlikely(find_target(family, &ctx->pkt->src, &source)))
		return PASSED_LOCAL_SOURCE;
	if (family == V6 || !(ctx->in->flags & (DEVICE_RP_STRICT | DEVICE_RP_LOOSE)))
		return CONTINUE;

	/*
	 * bpf_fib_lookup() cannot make this check. It returns one next hop of the route back to the
	 * source, and the kernel accepts the packet from the device of any of them.
	 */
	route = find_route(family, &ctx->pkt->src);
	if (!route)
		return PASSED_RP_FILTER;
	if (ctx->in->flags & DEVICE_RP_LOOSE) {
		if (route->unicast)
			return CONTINUE;
	} else if (route->uplinks & ctx->in->uplink_bit) {
		return CONTINUE;
	}
	return PASSED_RP_FILTER;
}

/* Handles a packet that has come in by an uplink. */
static __always_inline enum verdict from_uplink(struct __sk_buff *skb, enum family family)
{
	enum verdict verdict;
	struct target destination;
	struct packet pkt;
	struct context ctx = { .skb = skb, .pkt = &pkt };

	if (skb->vlan_present)
		return PASSED_TAGGED;
	if (skb->pkt_type != PACKET_HOST)
		return skb->pkt_type == PACKET_OTHERHOST ? PASSED_FOREIGN_MAC : PASSED_MULTICAST;

	verdict = read_ip_header(skb, family, &pkt);
	if (verdict)
		return verdict;
	verdict = begin_lookups(&ctx);
	if (verdict)
		return verdict;

	if (!find_target(family, &pkt.dst, &destination))
		return PASSED_NOT_EXPOSED;
	verdict = check_exposed(&destination);
	if (verdict)
		return verdict;

	ctx.now = bpf_ktime_get_coarse_ns();
	verdict = check_lease(ctx.settings, ctx.now);
	if (verdict)
		return verdict;

	ctx.in = find_device(skb->ifindex);
	if (unlikely(!ctx.in || !(ctx.in->flags & DEVICE_UPLINK)))
		return PASSED_UNKNOWN_DEVICE;

	verdict = check_packet(skb, family, &pkt, ctx.in);
	if (verdict)
		return verdict;
	verdict = check_uplink_source(&ctx, family);
	if (verdict)
		return verdict;

	verdict = send_to_provider(&ctx, family, &destination);
	return verdict ? verdict : FORWARDED_INBOUND;
}

SEC("tc")
int ovn_bgp_bridge(struct __sk_buff *skb)
{
	if (skb->protocol == bpf_htons(ETH_P_IP))
		return count_verdict(from_bridge(skb, V4));
	if (skb->protocol == bpf_htons(ETH_P_IPV6))
		return count_verdict(from_bridge(skb, V6));
	return count_verdict(PASSED_NOT_IP);
}

SEC("tc")
int ovn_bgp_uplink(struct __sk_buff *skb)
{
	if (skb->protocol == bpf_htons(ETH_P_IP))
		return count_verdict(from_uplink(skb, V4));
	if (skb->protocol == bpf_htons(ETH_P_IPV6))
		return count_verdict(from_uplink(skb, V6));
	return count_verdict(PASSED_NOT_IP);
}
