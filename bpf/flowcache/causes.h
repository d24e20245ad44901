/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The causes of an entry are all that decided what the slow path did to its packet: the flows of
 * OVS's datapath, the connections, the connections that were looked for in vain, and the MACs that
 * the host took from its neighbour table. The entry is valid for as long as none of them changes.
 */
#pragma once

#include "shadow.h"

/*
 * A cause other than a connection hashes to a stamp, which holds the time of its last change. If
 * causes share a stamp, some entries are revoked without need. Connections appear much more often
 * than the rest changes, so they have stamps of their own.
 */
#define STAMPS (1 << 18)
#define FLOW_STAMPS (1 << 16)

__u32 stamps[STAMPS];

/* A flow of the datapath is known by the address of its actions, which a change replaces. */
static __always_inline __u32 stamp_of_flow(__u64 actions)
{
	return index_below(mix(0, actions), FLOW_STAMPS);
}

static __always_inline __u32 stamp_of_mac(const __u16 *mac)
{
	return index_below(mix(mix(hash_seed, mac[0]), (__u32)mac[1] << 16 | mac[2]), FLOW_STAMPS);
}

static __always_inline __u32 stamp_of_tuple(__u64 connection, enum direction direction)
{
	const __u64 hash = (__u64)hash_tuple(connection, direction) << 32;

	return FLOW_STAMPS + index_below(hash, STAMPS - FLOW_STAMPS);
}

/* Revokes the entries that have a cause. The extra jiffy covers a change that is still under way. */
static __always_inline void revoke(__u32 stamp)
{
	/* The verifier needs the modulo, so the compiler must not optimise it away. */
	asm volatile("" : "+r"(stamp));
	stamps[stamp % STAMPS] = bpf_jiffies64() + 1;
}

#define MAX_STAMPS 13
#define MAX_CONNECTIONS 4

struct causes {
	__u32 epoch; /* This stands for the host. */
	__u32 since; /* When the packet came in. */
	__u16 stamp_count;
	__u16 connection_count;
	struct connection_cause {
		__u32 shadow; /* Twice the shadow's index, plus the packet's direction. */
		__u32 digest; /* The digest of the connection's state, plus the shadow's serial. */
	} connections[MAX_CONNECTIONS];
	__u32 stamps[MAX_STAMPS];
} __attribute__((aligned(8)));

/* Returns false if there is no room for the stamp. */
static __always_inline bool add_stamp(struct causes *causes, __u32 stamp)
{
	__u64 index = causes->stamp_count;

	/* The verifier needs the next comparison to be made on the register that is then used. */
	asm volatile("" : "+r"(index));
	if (index >= MAX_STAMPS)
		return false;
	causes->stamps[index] = stamp;
	causes->stamp_count = index + 1;
	return true;
}

/*
 * Returns the shadow of a cause, or NULL if the connection has changed or has got another shadow.
 * *timeout is then the connection's.
 */
static __always_inline struct shadow *unchanged_shadow(const struct connection_cause *cause,
						       bool tcp, __u32 *timeout)
{
	struct shadow *shadow = shadow_at(cause->shadow / 2);
	struct connection_state state;
	const struct nf_conn *ct;

	if (unlikely(!shadow))
		return NULL;
	ct = connection_at(shadow->connection);
	*timeout = ct->timeout;
	state = state_of(ct, shadow->labels, tcp);
	return digest_of(&state) + shadow->serial == cause->digest ? shadow : NULL;
}

/* No packet hits in a connection's last seconds, which leaves the agent time to prolong it. */
#define EXPIRY_MARGIN (2 * second)

enum judgement { CAUSES_HOLD, CAUSE_CHANGED, SEGMENT_FORGED };

static __always_inline enum judgement check_connections(const struct causes *causes,
							const struct segment *segment, __u32 now)
{
	const __u32 earliest_timeout = now + EXPIRY_MARGIN;

#pragma unroll
	for (__u32 i = 0; i < MAX_CONNECTIONS; i++) {
		const struct connection_cause *cause = &causes->connections[i];
		struct shadow *shadow;
		__u32 timeout;

		if (i == *(const volatile __u16 *)&causes->connection_count)
			break;
		shadow = unchanged_shadow(cause, segment, &timeout);
		if (unlikely(!shadow || !is_after(timeout, earliest_timeout)))
			return CAUSE_CHANGED;
		if (unlikely(!track(shadow, cause->shadow / 2, cause->shadow % 2, segment, timeout, now)))
			return SEGMENT_FORGED;
	}
	return CAUSES_HOLD;
}

/* Checks the causes for a packet that is about to hit, and records it in their shadows. */
static __always_inline enum judgement check_causes(const struct causes *causes,
						   const struct packet *pkt, __u32 now)
{
	const __u32 since = causes->since;
	/* Another CPU may be a jiffy ahead by now, and revoke() adds one. */
	const __u32 age = now + 2 - since;
	__u64 count = causes->stamp_count;

#pragma unroll
	for (__u32 i = 0; i < MAX_STAMPS; i++) {
		/* Without this, the compiler cannot unroll the loop. */
		asm volatile("" : "+r"(count));
		if (i == count)
			break;
		if (unlikely(stamps[causes->stamps[i] % STAMPS] - since <= age))
			return CAUSE_CHANGED;
	}

	if (pkt->shape & SHAPE_TCP)
		return check_connections(causes, &pkt->segment, now);
	return check_connections(causes, NULL, now);
}
