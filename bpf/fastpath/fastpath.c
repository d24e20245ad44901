// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * The two ingress programs. Each first decides, with one look-up, whether the
 * packet is ours at all, so that other traffic pays for nothing else. Then it
 * checks everything, and only then writes.
 */
#include "forward.h"

char program_license[] SEC("license") = "Dual BSD/GPL";

/* Whether the frame came in where its source address is exposed. */
static __always_inline bool arrived_at(struct __sk_buff *skb, const struct target *source)
{
	if (source->bridge != skb->ifindex)
		return false;
	if (!skb->vlan_present)
		return !source->vlan;
	return source->vlan && source->vlan == (skb->vlan_tci & VLAN_VID_MASK) &&
	       skb->vlan_proto == bpf_htons(ETH_P_8021Q);
}

/*
 * Routes a packet from a provider network. Its source is exposed on the device
 * it came in by, which satisfies rp_filter in any mode.
 */
static __always_inline enum verdict route_from_provider(const struct transit *t, enum family family)
{
	enum verdict verdict = inspect(t->skb, family, t->pkt, t->in);
	struct target to;

	if (verdict)
		return verdict;
	if (!find_target(family, &t->pkt->dst, &to))
		return to_uplink(t, family) ?: FORWARDED_OUTBOUND;
	return check_exposed(&to) ?: to_provider(t, family, &to) ?: FORWARDED_LOCAL;
}

static __always_inline enum verdict from_bridge(struct __sk_buff *skb, enum family family)
{
	const struct device *bridge;
	enum verdict verdict;
	struct target source;
	struct packet pkt;
	struct transit t = { .skb = skb, .pkt = &pkt };
	bool foreign;

	verdict = read_addresses(skb, family, &pkt) ?: begin(&t);
	if (verdict)
		return verdict;
	if (!find_target(family, &pkt.src, &source))
		return PASSED_NOT_EXPOSED;
	if (!arrived_at(skb, &source))
		return source.kind == TARGET_HOST ? PASSED_LOCAL_SOURCE : PASSED_NOT_EXPOSED;

	t.now = bpf_ktime_get_coarse_ns();
	verdict = check_lease(t.settings, t.now);
	if (verdict)
		return verdict;
	bridge = find_device(skb->ifindex);
	if (rarely(!bridge))
		return PASSED_UNKNOWN_DEVICE;

	foreign = skb->pkt_type != PACKET_HOST;
	if (foreign && skb->pkt_type != PACKET_OTHERHOST)
		return PASSED_MULTICAST;
	/* With another port on the bridge, the frame may be for a station behind it. */
	if (foreign && !(bridge->flags & DEVICE_ONLY_PATCH_PORTS))
		return PASSED_FOREIGN_MAC;

	t.in = source.vlan ? find_device(source.ifindex) : bridge;
	if (rarely(!t.in))
		verdict = PASSED_UNKNOWN_DEVICE;
	else
		verdict = check_exposed(&source) ?: route_from_provider(&t, family);

	/* The job of the OVS flows: the kernel routes only what is addressed to it. */
	if (foreign && !is_forwarded(verdict) && !bpf_skb_store_bytes(skb, 0, bridge->mac, ETH_ALEN, 0))
		bpf_skb_change_type(skb, PACKET_HOST);
	return verdict;
}

static __always_inline enum verdict check_outside_source(const struct transit *t, enum family family)
{
	const struct route *route;
	struct target source;

	if (rarely(find_target(family, &t->pkt->src, &source)))
		return PASSED_LOCAL_SOURCE;
	if (family == V6 || !(t->in->flags & (DEVICE_RP_STRICT | DEVICE_RP_LOOSE)))
		return CONTINUE;
	/* The FIB helper names one next hop, and the kernel accepts from any. */
	route = find_route(family, &t->pkt->src);
	if (route && (t->in->flags & DEVICE_RP_LOOSE ? route->unicast : route->uplinks & t->in->uplink_bit))
		return CONTINUE;
	return PASSED_RP_FILTER;
}

static __always_inline enum verdict from_uplink(struct __sk_buff *skb, enum family family)
{
	enum verdict verdict;
	struct target to;
	struct packet pkt;
	struct transit t = { .skb = skb, .pkt = &pkt };

	if (skb->vlan_present)
		return PASSED_TAGGED;
	if (skb->pkt_type != PACKET_HOST)
		return skb->pkt_type == PACKET_OTHERHOST ? PASSED_FOREIGN_MAC : PASSED_MULTICAST;
	verdict = read_addresses(skb, family, &pkt) ?: begin(&t);
	if (verdict)
		return verdict;
	if (!find_target(family, &pkt.dst, &to))
		return PASSED_NOT_EXPOSED;
	verdict = check_exposed(&to);
	if (verdict)
		return verdict;

	t.now = bpf_ktime_get_coarse_ns();
	verdict = check_lease(t.settings, t.now);
	if (verdict)
		return verdict;
	t.in = find_device(skb->ifindex);
	if (rarely(!t.in || !(t.in->flags & DEVICE_UPLINK)))
		return PASSED_UNKNOWN_DEVICE;
	return inspect(skb, family, &pkt, t.in)
		       ?: check_outside_source(&t, family) ?: to_provider(&t, family, &to) ?: FORWARDED_INBOUND;
}

SEC("tc")
int ovn_bgp_bridge(struct __sk_buff *skb)
{
	if (skb->protocol == bpf_htons(ETH_P_IP))
		return conclude(from_bridge(skb, V4));
	if (skb->protocol == bpf_htons(ETH_P_IPV6))
		return conclude(from_bridge(skb, V6));
	return conclude(PASSED_NOT_IP);
}

SEC("tc")
int ovn_bgp_uplink(struct __sk_buff *skb)
{
	if (skb->protocol == bpf_htons(ETH_P_IP))
		return conclude(from_uplink(skb, V4));
	if (skb->protocol == bpf_htons(ETH_P_IPV6))
		return conclude(from_uplink(skb, V6));
	return conclude(PASSED_NOT_IP);
}
