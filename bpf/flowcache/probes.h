/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The probes on functions of OVS and conntrack. One notes the causes of a missed packet, and the
 * others revoke the entries whose causes change. loader/flowcache/probes.go names the functions.
 */
#pragma once

#include "actions.h"

/* Each probed function has one of these as its cookie. */
enum probe {
	PROBE_FLOW_MATCHED,
	PROBE_FLOW_REPLACED,
	PROBE_FLOW_FREED,
	PROBE_CONNECTION_CONFIRMED,
	PROBE_CONNECTION_INSERTED,
	PROBE_MALFORMED,
	PROBE_OUT_OF_PLACE,
	PROBES
};

/* Which probes have run. By this the agent proves at its start that they work on this kernel. */
bool probe_has_run[PROBES];
const volatile enum probe exported_probe; /* Only here so that Go gets the type. */

static __always_inline void note_run(enum probe probe)
{
	if (unlikely(!probe_has_run[probe]))
		probe_has_run[probe] = true;
}

const volatile bool on_arm64; /* Otherwise on x86-64. The loader sets this. */

/* Returns one of the probed function's first three arguments. registers is a struct pt_regs. */
static __always_inline __u64 argument(const __u64 *registers, int number)
{
	const int rdi = 14; /* rsi and rdx come before it. */

	/* The barriers keep the compiler from computing the offset, which the verifier refuses. */
	if (on_arm64) {
		const __u64 value = registers[number];

		asm volatile("" : : "r"(value));
		return value;
	}
	barrier();
	return registers[rdi - number];
}

/* Notes how a packet has come from its ingress to OVS. Returns false if that may not be skipped. */
static __always_inline bool note_way_in(struct miss *miss, const struct sk_buff *skb)
{
	const __u32 ingress = miss->packet.headers.ifindex;
	const __u32 port = follow(skb->dev)->ifindex;
	const __u32 previous = skb->skb_iif;
	enum role role;

	if (port == ingress)
		return true;
	role = role_of(port);
	if (role == ROLE_TUNNEL)
		return miss->packet.shape & SHAPE_WRAPPED;

	/* The host has routed the packet, and may have tracked it. */
	if (role != ROLE_BRIDGE || (previous != ingress && !may_be_skipped(role_of(previous))))
		return false;
	return add_stamp(&miss->causes, stamp_of_mac((const __u16 *)follow(skb->data)));
}

/* Adds a flow of the datapath to a packet's causes. Returns false if it cannot be repeated. */
static __always_inline bool note_flow(struct miss *miss, const struct sk_buff *skb,
				      __u64 flow_address)
{
	const struct sw_flow *flow = kernel_memory(flow_address);
	const __u64 actions = (__u64)flow->sf_acts;
	const __u64 first_action = actions + offset_of(struct sw_flow_actions, actions);
	const bool entering = !miss->recirculates;
	const __u64 nfct = skb->_nfct;
	__u32 zone = NO_ZONE;

	if (entering && !note_way_in(miss, skb))
		return false;
	miss->met_ovs = true;

	/* PSH is no part of the key. */
	if ((miss->packet.shape & SHAPE_TCP) && (follow(flow->mask)->key.tp.flags & bpf_htons(TCP_PSH)))
		return false;

	if (nfct > NFCT_INFO_MASK) {
		if ((entering || miss->looked_up) &&
		    !note_connection(miss, nfct, entering ? 0 : flow_address))
			return false;
		zone = connection_at(nfct & ~NFCT_INFO_MASK)->zone.id;
	} else if (!entering && miss->looked_up && !miss->half_open) {
		/* Conntrack has found the packet invalid, or an action has taken its connection away. */
		return false;
	}
	miss->half_open = false;

	return add_stamp(&miss->causes, stamp_of_flow(actions)) &&
	       note_actions(miss, first_action,
			    first_action + follow((struct sw_flow_actions *)actions)->actions_len, zone);
}

static __noinline void watch_miss(const __u64 *registers, __u32 tc_index)
{
	const __u64 skb_address = argument(registers, 2);
	struct miss *miss = lock_miss(skb_address, tc_index);

	if (!miss)
		return;
	if (!miss->refused && !note_flow(miss, kernel_memory(skb_address), argument(registers, 0)))
		miss->refused = true;
	unlock(&miss->lock);
}

/* Runs for each flow of the datapath that a packet matches, just before its actions. */
SEC("kprobe.multi")
int ovn_bgp_matched(const __u64 *registers)
{
	const struct sk_buff *skb = kernel_memory(argument(registers, 2));
	const __u32 tc_index = skb->tc_index;

	note_run(PROBE_FLOW_MATCHED);
	if (tc_index - 1 < miss_count)
		watch_miss(registers, tc_index);
	return 0;
}

/* Runs when a flow of the datapath has got other actions, or has been deleted. */
SEC("kprobe.multi")
int ovn_bgp_changed(__u64 *registers)
{
	const __u64 first = argument(registers, 0);
	const bool was_in_table = (__u8)argument(registers, 1);

	if (bpf_get_attach_cookie(registers) == PROBE_FLOW_REPLACED) {
		note_run(PROBE_FLOW_REPLACED);
		revoke(stamp_of_flow(first));
	} else if (was_in_table) {
		note_run(PROBE_FLOW_FREED);
		revoke(stamp_of_flow((__u64)follow((struct sw_flow *)first)->sf_acts));
	}
	return 0;
}

/* Returns the record of the packet at an address, locked, or NULL if it has none. */
static __always_inline struct miss *lock_miss_of(__u64 skb_address)
{
	return lock_miss(skb_address, follow((struct sk_buff *)skb_address)->tc_index);
}

/* Runs when a connection is about to enter conntrack's table. */
SEC("kprobe.multi")
int ovn_bgp_tracked(__u64 *registers)
{
	const __u64 first = argument(registers, 0);
	__u64 connection = first;
	struct shadow *shadow;

	if (bpf_get_attach_cookie(registers) == PROBE_CONNECTION_CONFIRMED) {
		struct miss *miss = lock_miss_of(first);

		/* A connection's first packet is unlike the others. Only it meets the rules for NAT. */
		if (miss) {
			miss->refused = true;
			unlock(&miss->lock);
		}
		note_run(PROBE_CONNECTION_CONFIRMED);
		connection = follow((struct sk_buff *)first)->_nfct & ~NFCT_INFO_MASK;
	} else {
		note_run(PROBE_CONNECTION_INSERTED);
	}
	revoke_absence(connection, ORIGINAL);
	revoke_absence(connection, REPLY);

	/* A shadow with this address is that of a dead connection, whose memory is being reused. */
	shadow = shadow_at(find_shadow(connection));
	if (shadow)
		free_shadow(shadow, connection);
	return 0;
}

/*
 * Notes a connection in which conntrack has found a packet out of place, and returns whether it will
 * find the flow's next packets so too. That holds for one of OVS of which it has seen only the SYN.
 */
static __always_inline bool note_half_open(struct miss *miss, __u64 connection)
{
	const struct nf_conn *ct = connection_at(connection);
	const struct connection_state state = state_of(ct, labels_of(extensions_of(ct)), true);

	miss->half_open = true;
	return (miss->packet.shape & SHAPE_TCP) && miss->recirculates &&
	       state.tcp_state == TCP_CONNTRACK_SYN_SENT &&
	       (state.status & (IPS_CONFIRMED | IPS_DYING | IPS_SEEN_REPLY)) == IPS_CONFIRMED &&
	       add_connection(miss, connection, &state);
}

/* Runs when conntrack finds a packet invalid or ignores it. The packet may pass all the same. */
SEC("kprobe.multi")
int ovn_bgp_invalid(__u64 *registers)
{
	const bool has_connection = bpf_get_attach_cookie(registers) == PROBE_OUT_OF_PLACE;
	struct miss *miss = lock_miss_of(argument(registers, 0));

	note_run(has_connection ? PROBE_OUT_OF_PLACE : PROBE_MALFORMED);
	if (!miss)
		return 0;
	if (!has_connection || !note_half_open(miss, argument(registers, 1)))
		miss->refused = true;
	unlock(&miss->lock);
	return 0;
}
