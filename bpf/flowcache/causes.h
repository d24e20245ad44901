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
 * causes share a stamp, some entries are revoked without need.
 */
#define STAMPS (1 << 16)
#define TUPLE_STAMPS (1 << 18)

/* These are for the flows of the datapath and for MACs, which seldom change. */
__u32 stamps[STAMPS];
volatile __u32 stamp_changes;

/* These tell when a connection with a tuple last appeared, which some do all the time. */
__u32 tuple_stamps[TUPLE_STAMPS];

/* A flow of the datapath is known by the address of its actions, which a change replaces. */
static __always_inline __u16 stamp_of_flow(__u64 actions)
{
	return mix(0, actions) >> 48;
}

static __always_inline __u16 stamp_of_mac(const __u16 *mac)
{
	return mix(mix(hash_seed, mac[0]), (__u32)mac[1] << 16 | mac[2]) >> 48;
}

/* Returns the time for a stamp. The extra jiffy covers a change that is still under way. */
static __always_inline __u32 time_of_change(void)
{
	return bpf_jiffies64() + 1;
}

/* Revokes the entries that have a stamp. The atomic addition orders the count after the stamp. */
static __always_inline void revoke(__u16 stamp)
{
	__u32 before;

	stamps[stamp] = time_of_change();
	before = __sync_fetch_and_add(&stamp_changes, 1);
	/* The addition is ordered only if its result is used. */
	asm volatile("" : : "r"(before));
}

/* Revokes the entries whose packets have looked in vain for a connection that now appears. */
static __always_inline void revoke_absence(__u64 connection, enum direction direction)
{
	tuple_stamps[hash_tuple(connection, direction) % TUPLE_STAMPS] = time_of_change();
}

#define MAX_STAMPS 14
#define MAX_ABSENCES 4
#define MAX_CONNECTIONS 4

struct causes {
	__u64 checked; /* See check_causes(). */
	__u32 epoch; /* This stands for the host. */
	__u32 since; /* When the packet came in. */
	__u8 stamp_count;
	__u8 absence_count;
	__u16 connection_count;
	struct connection_cause {
		__u32 shadow; /* Twice the shadow's index, plus the packet's direction. */
		__u32 digest; /* The digest of the connection's state, plus the shadow's serial. */
	} connections[MAX_CONNECTIONS];
	__u32 absences[MAX_ABSENCES]; /* The hashes of the tuples. */
	__u16 stamps[MAX_STAMPS];
} __attribute__((aligned(8)));

/* Returns false if there is no room for the stamp. */
static __always_inline bool add_stamp(struct causes *causes, __u16 stamp)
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

/* Is add_stamp() for a connection that is not in conntrack's table. */
static __always_inline bool add_absence(struct causes *causes, __u64 connection)
{
	const __u32 hash = hash_tuple(connection, ORIGINAL);
	__u64 index = causes->absence_count;

	asm volatile("" : "+r"(index));
	if (index >= MAX_ABSENCES)
		return false;
	causes->absences[index] = hash;
	causes->absence_count = index + 1;
	return true;
}

/* Reports whether the time in a stamp lies between causes->since and now. */
static __always_inline bool is_since(__u32 stamp, const struct causes *causes, __u32 now)
{
	/* Another CPU may be a jiffy ahead by now, and time_of_change() adds one. */
	return stamp - causes->since <= now + 2 - causes->since;
}

__noinline int stamps_hold(const struct causes *causes, __u32 now)
{
	if (!causes)
		return false;
	for (__u32 i = 0; i < MAX_STAMPS && i < causes->stamp_count; i++)
		if (is_since(stamps[causes->stamps[i]], causes, now))
			return false;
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

/*
 * Checks the causes for a packet that is about to hit, and records it in their shadows.
 *
 * The stamps are read only if some stamp has changed since they last were. causes->checked remembers
 * that. It also names the causes, by their time, because another CPU may be replacing them.
 */
__noinline int check_causes(struct causes *causes, const struct packet *pkt, __u32 now)
{
	__u64 current;

	if (unlikely(!causes || !pkt))
		return CAUSE_CHANGED;
	current = (__u64)stamp_changes << 32 | causes->since;
	if (unlikely(causes->checked != current)) {
		load_fence();
		if (!stamps_hold(causes, now))
			return CAUSE_CHANGED;
		causes->checked = current;
	}

#pragma unroll
	for (__u32 i = 0; i < MAX_ABSENCES; i++) {
		if (i == *(const volatile __u8 *)&causes->absence_count)
			break;
		if (unlikely(is_since(tuple_stamps[causes->absences[i] % TUPLE_STAMPS], causes, now)))
			return CAUSE_CHANGED;
	}

	if (pkt->shape & SHAPE_TCP)
		return check_connections(causes, &pkt->segment, now);
	return check_connections(causes, NULL, now);
}
