/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Reading an entry of conntrack, which is called a connection here and is known by its address. */
#pragma once

#include "host.h"
#include "internals.h"

/* The bits of a connection's status; see include/uapi/linux/netfilter/nf_conntrack_common.h. */
#define IPS_EXPECTED (1 << 0)
#define IPS_SEEN_REPLY (1 << 1)
#define IPS_ASSURED (1 << 2)
#define IPS_CONFIRMED (1 << 3)
#define IPS_SEQ_ADJUST (1 << 6)
#define IPS_DYING (1 << 9)
#define IPS_FIXED_TIMEOUT (1 << 10)
#define IPS_NAT_CLASH (1 << 12)
#define IPS_OFFLOAD (1 << 14)

/* The low bits of skb->_nfct say how the packet relates to its connection. */
#define NFCT_INFO_MASK 7ULL
#define IP_CT_NEW 2
#define IP_CT_IS_REPLY 3

/* See include/uapi/linux/netfilter/nf_conntrack_tcp.h. */
#define TCP_CONNTRACK_SYN_SENT 1
#define TCP_CONNTRACK_ESTABLISHED 3
#define IP_CT_TCP_FLAG_BE_LIBERAL 0x08
#define IP_CT_TCP_FLAG_DATA_UNACKNOWLEDGED 0x10
#define IP_CT_TCP_FLAG_MAXACK_SET 0x20
#define TCP_RST_SET 4 /* A value of last_index. */

enum direction { ORIGINAL, REPLY };

static __always_inline const struct nf_conn *connection_at(__u64 address)
{
	return kernel_memory(address);
}

/* Returns what conntrack knows of the TCP segments in one direction. */
static __always_inline const struct ip_ct_tcp_state *tcp_seen(__u64 connection,
							      enum direction direction)
{
	return kernel_memory(connection + offset_of(struct nf_conn, proto.tcp.seen[0]) +
			     direction * member_info(struct nf_conn, proto.tcp.seen[0], MEMBER_SIZE));
}

/* Where a connection's extensions are. Each has its offset in one byte, which is zero if it is absent. */
struct extensions {
	__u64 address;
	const __u8 *offsets;
};

static __always_inline struct extensions extensions_of(const struct nf_conn *ct)
{
	const __u64 address = (__u64)ct->ext;

	return (struct extensions){ address, kernel_memory(address + offset_of(struct nf_ct_ext, offset)) };
}

#define extension_offset(extensions, id) ((extensions).offsets[enum_value(enum nf_ct_ext_id, id)])

/* Returns the address of a connection's labels, or zero if it has none. */
static __always_inline __u64 labels_of(struct extensions extensions)
{
	const __u8 offset = extension_offset(extensions, NF_CT_EXT_LABELS);

	return offset ? extensions.address + offset : 0;
}

/* Reports whether something other than conntrack's usual rules acts on a connection's packets. */
static __always_inline bool is_special(struct extensions extensions, __u64 status)
{
	if (status & (IPS_EXPECTED | IPS_SEQ_ADJUST | IPS_DYING | IPS_FIXED_TIMEOUT |
		      IPS_NAT_CLASH | IPS_OFFLOAD))
		return true;
	return extension_offset(extensions, NF_CT_EXT_HELPER) ||
	       (enum_exists(enum nf_ct_ext_id, NF_CT_EXT_TIMEOUT) &&
		extension_offset(extensions, NF_CT_EXT_TIMEOUT));
}

/* All that a rule of OVS or of the firewall can see of a connection, and that can change. */
struct connection_state {
	__u64 labels[2];
	__u64 status;
	__u64 mark;
	__u64 tcp_state;
};

/* Reads a connection's state. labels_address is the result of labels_of(). */
static __always_inline struct connection_state state_of(const struct nf_conn *ct,
							__u64 labels_address, bool tcp)
{
	struct connection_state state = { .status = ct->status, .mark = ct->mark };

	if (tcp)
		state.tcp_state = ct->proto.tcp.state;
	if (labels_address) {
		const __u64 *labels = kernel_memory(labels_address);

		state.labels[0] = labels[0];
		state.labels[1] = labels[1];
	}
	return state;
}

static __always_inline __u32 digest_of(const struct connection_state *state)
{
	/* The status has less than 24 bits. */
	const __u64 word = (state->mark << 8 | state->tcp_state) << 24 | state->status;

	return ((word * MULTIPLIER + state->labels[0]) * MULTIPLIER + state->labels[1]) * MULTIPLIER >> 32;
}

/* A copy of struct nf_conntrack_tuple. An IPv4 address is followed by zeros. */
struct tuple {
	__u8 src[16];
	__u8 src_port[2];
	__u16 family;
	__u8 dst[16];
	__u8 dst_port[2];
	__u8 protocol;
	__u8 direction;
};

union tuple_words {
	struct tuple tuple;
	__u64 words[5];
};

static __always_inline void read_tuple(__u64 connection, enum direction direction,
				       union tuple_words *to)
{
	const __u64 *words = kernel_memory(
		connection + offset_of(struct nf_conn, tuplehash[0].tuple) +
		direction * member_info(struct nf_conn, tuplehash[0], MEMBER_SIZE));

#pragma unroll
	for (int i = 0; i < 5; i++)
		to->words[i] = words[i];
	to->tuple.direction = 0;
}

/* Hashes that by which conntrack finds a connection for a packet: the zone and one tuple. */
static __always_inline __u32 hash_tuple(__u64 connection, enum direction direction)
{
	__u64 hash = hash_seed + connection_at(connection)->zone.id;
	union tuple_words tuple;

	read_tuple(connection, direction, &tuple);
#pragma unroll
	for (int i = 0; i < 5; i++)
		hash = mix(hash, tuple.words[i]);
	return hash >> 32;
}
