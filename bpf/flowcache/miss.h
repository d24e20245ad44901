/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The record of a packet that has missed the cache, and is on its way through the slow path. The
 * packet carries the record's index plus one in skb->tc_index, which survives OVS and NAT.
 */
#pragma once

#include "table.h"

struct miss {
	__u32 lock;
	__u32 owner;
	/*
	 * The address of the packet's sk_buff. The index alone does not identify the packet:
	 * records are reused, and a sender can make an old packet wait in a neighbour's queue until
	 * its record describes another. No sender can choose this address, and no two packets have
	 * it at once.
	 */
	__u64 skb_address;
	__u64 expires_at;
	__u64 hash;
	__u32 tag;
	__u32 longest; /* A longer packet would take another way through OVS, or cannot be summed. */

	bool refused; /* The slow path has done something that the cache cannot repeat. */
	bool met_ovs;
	bool recirculates; /* The last flow of the datapath has handed the packet to another. */
	bool looked_up; /* That flow has sent it through conntrack, so it should have a connection. */
	bool half_open; /* It has none, since conntrack has seen only the connection's SYN. */

	/* The values of skb->_nfct for the connections in causes, which have no shadows there yet. */
	__u64 connections[MAX_CONNECTIONS];
	struct causes causes;
	struct packet packet;
};

#define MISSES_PER_CPU 256

const volatile __u32 miss_count; /* The loader sets this, and max_entries. It is a power of two. */

/* Each CPU uses a range of the records as a ring. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__uint(value_size, sizeof(struct miss));
} misses SEC(".maps");

/* Returns a packet's record, locked, or NULL if it has none. */
static __always_inline struct miss *lock_miss(__u64 skb_address, __u32 tc_index)
{
	const __u32 index = tc_index - 1;
	struct miss *miss = bpf_map_lookup_elem(&misses, &index);

	/* No other packet may take the lock even for a moment, or this one would skip a cause. */
	if (!miss || miss->skb_address != skb_address || !try_lock(&miss->lock))
		return NULL;
	if (miss->skb_address == skb_address)
		return miss;
	unlock(&miss->lock);
	return NULL;
}

/* Reports whether a flow of the datapath matches a connection in its present state. */
static __always_inline bool flow_matches(__u64 address, const struct connection_state *state)
{
	const struct sw_flow *flow = kernel_memory(address);
	const struct sw_flow_key *mask = &follow(flow->mask)->key;
	const __u64 *labels = (const __u64 *)&flow->key.ct.labels;
	const __u64 *label_mask = (const __u64 *)&mask->ct.labels;

	if ((state->mark ^ flow->key.ct.mark) & mask->ct.mark)
		return false;
#pragma unroll
	for (int i = 0; i < 2; i++)
		if (label_mask[i] && ((state->labels[i] ^ labels[i]) & label_mask[i]))
			return false;
	return true;
}

/* Returns false if the causes have no room for another connection. */
static __always_inline bool add_connection(struct miss *miss, __u64 nfct,
					   const struct connection_state *state)
{
	__u64 count = miss->causes.connection_count;

	asm volatile("" : "+r"(count));
	if (count >= MAX_CONNECTIONS)
		return false;
	miss->connections[count] = nfct;
	miss->causes.connections[count].digest = digest_of(state);
	miss->causes.connection_count = count + 1;
	return true;
}

/*
 * Adds the connection that a packet has to its causes, and returns false if the packet cannot be
 * repeated. nfct is skb->_nfct. flow is the flow of the datapath that was chosen by the connection's
 * state, or zero for a connection of the host.
 */
static __always_inline bool note_connection(struct miss *miss, __u64 nfct, __u64 flow)
{
	const __u64 connection = nfct & ~NFCT_INFO_MASK;
	const bool tcp = miss->packet.shape & SHAPE_TCP;
	const __u32 count = miss->causes.connection_count;
	struct connection_state state;
	struct extensions extensions;
	const struct nf_conn *ct;

#pragma unroll
	for (__u32 i = 0; i < MAX_CONNECTIONS; i++)
		if (i < count && miss->connections[i] == nfct)
			return true;

	/* Conntrack has found nothing, and has made up a connection that only this packet has. */
	ct = connection_at(connection);
	if (!(ct->status & IPS_CONFIRMED))
		return add_absence(&miss->causes, connection);

	extensions = extensions_of(ct);
	state = state_of(ct, labels_of(extensions), tcp);
	if (is_special(extensions, state.status))
		return false;
	if (tcp && state.tcp_state != TCP_CONNTRACK_ESTABLISHED)
		return false;
	/* The firewall's rules are judged for established TCP. OVS's zones may also see one way only. */
	if (tcp && !(state.status & IPS_ASSURED) && (!flow || (state.status & IPS_SEEN_REPLY)))
		return false;

	/* Another CPU may have changed the connection since this packet was judged by it. */
	if ((nfct & NFCT_INFO_MASK) == IP_CT_NEW && (state.status & IPS_SEEN_REPLY))
		return false;
	if (flow && !flow_matches(flow, &state))
		return false;

	/* Conntrack must see the packet that makes a UDP flow old enough to be a stream. */
	if (!tcp && (state.status & (IPS_SEEN_REPLY | IPS_ASSURED)) == IPS_SEEN_REPLY &&
	    ct->proto.udp.stream_ts < miss->expires_at)
		miss->expires_at = ct->proto.udp.stream_ts + 1;

	return add_connection(miss, nfct, &state);
}
