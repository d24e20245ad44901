/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The review compares connections with their shadows. The programs cannot write to conntrack, so
 * the review lists what the agent must correct by netlink.
 */
#pragma once

#include "leave.h"

/* See Correction in loader/flowcache. */
struct correction {
	struct tuple tuple;
	__u32 seconds;
	__u16 zone;
	bool loosen;
	bool clear_unacknowledged;
	bool clear_max_ack;
	bool close;
	__u8 unused[6];
};

#define MAX_CORRECTIONS 256

struct correction corrections[MAX_CORRECTIONS];

/* The states of a connection that is closing, from FIN_WAIT to CLOSE. */
#define TCP_CONNTRACK_FIN_WAIT 4
#define CLOSING_STATES 5

struct review {
	/* The range of shadows that is left to do. */
	__u32 next;
	__u32 end;
	__u32 found; /* The number of corrections. */
	__u32 final; /* The cache has stopped, so nothing can be left for a later review. */
	/* Conntrack's timeouts, in seconds. */
	__u32 established;
	__u32 unacknowledged;
	__u32 closing[CLOSING_STATES];
	__u32 udp;
	__u32 udp_stream;
};
const volatile struct review exported_review; /* Only here so that Go gets the type. */

/* Conntrack compares sequence numbers modulo 4 GiB, and goes wrong once it has missed 2 GiB. */
#define TOO_FAR_BEHIND (1U << 30)
/* Conntrack never catches up. So at the last review, it counts that a bulk transfer will go on. */
#define BULK_TRANSFER (1U << 26)

/* Returns the seconds until a time, rounded up, since it is worse to forget a connection too soon. */
static __always_inline __u32 seconds_until(__u32 time, __u32 now)
{
	return is_after(time, now) ? (time - now + second - 1) / second : 1;
}

/* Returns the timeout in seconds that a connection's last packet would have started. */
static __always_inline __u32 true_timeout(const struct review *review, const struct shadow *shadow,
					  bool tcp, bool settled)
{
	const struct nf_conn *ct = connection_at(shadow->connection);

	if (!tcp)
		return ct->status & IPS_ASSURED ? review->udp_stream : review->udp;
	if (shadow->flags & IS_ONE_WAY)
		return review->unacknowledged < review->established ? review->unacknowledged :
								      review->established;
	/* Until the connection is idle, the acknowledgement may still come. */
	if (settled && shadow->unacknowledged && has_seen_all(shadow, ct) &&
	    review->unacknowledged < review->established)
		return review->unacknowledged;
	return review->established;
}

/* Conntrack may forget a connection this much too soon or too late. Netlink sets whole seconds. */
#define SOONEST (second / 10)
#define LATEST (second * 3 / 2)

/*
 * Finds out whether conntrack would forget a connection at the wrong time. Each hit makes its
 * timeout a little wrong. That is corrected only when the flow has ended, or when time is short.
 */
static __always_inline void review_timeout(const struct review *review, struct shadow *shadow,
					   bool tcp, __u32 now, struct correction *correction)
{
	const struct nf_conn *ct = connection_at(shadow->connection);
	const __u32 used_at = shadow->used_at;
	const bool settled = is_after(now, used_at + lifetime);
	const __u32 timeout = ct->timeout;
	const bool seen_all = has_seen_all(shadow, ct);
	const __u32 due = used_at + true_timeout(review, shadow, tcp, settled) * second;
	const __s32 too_soon_by = due - timeout;
	const bool flagged = tcp && ((ct->proto.tcp.seen[ORIGINAL].flags | ct->proto.tcp.seen[REPLY].flags) &
				     IP_CT_TCP_FLAG_DATA_UNACKNOWLEDGED);
	const bool pressing = review->final || too_soon_by > (__s32)(lifetime + second) ||
			      !is_after(timeout, now + EXPIRY_MARGIN);

	/* A later packet has set the timeout right, unless a hit has left the flag behind. */
	if (seen_all || (flagged && ct->proto.tcp.last_index != TCP_RST_SET)) {
		/* Conntrack would not see the acknowledgement that clears its flag. */
		correction->clear_unacknowledged = flagged && (settled || pressing);
		if ((too_soon_by > (__s32)SOONEST && (settled || pressing)) ||
		    (-too_soon_by > (__s32)LATEST && settled))
			correction->seconds = seconds_until(due, now);
	}

	/* A corrected connection is reviewed once more; see review_closing(). */
	if (settled && !correction->seconds)
		shadow->reviewed_use = used_at;
	if (seen_all && correction->seconds) {
		/* The present timeout stays until the agent acts. It may be that of an earlier correction. */
		shadow->timeout = timeout;
		shadow->corrected = now + correction->seconds * second;
	}
}

/*
 * The agent applies a correction a moment after the review. If the connection has begun to close in
 * between, it has got the long timeout of an open one. This takes that back.
 */
static __always_inline void review_closing(const struct review *review, const struct nf_conn *ct,
					   __u32 now, struct correction *correction)
{
	__u64 stage = ct->proto.tcp.state - TCP_CONNTRACK_FIN_WAIT;

	/* The verifier needs the next comparison to be made on the register that is then used. */
	asm volatile("" : "+r"(stage));
	if (stage < CLOSING_STATES && is_after(ct->timeout, now + review->closing[stage] * second + LATEST))
		correction->seconds = review->closing[stage];
}

static __always_inline void review_tcp(const struct review *review, const struct shadow *shadow,
				       struct correction *correction)
{
	const __u32 too_far = review->final ? BULK_TRANSFER : TOO_FAR_BEHIND;

#pragma unroll
	for (int direction = ORIGINAL; direction <= REPLY; direction++) {
		const struct ip_ct_tcp_state *seen = tcp_seen(shadow->connection, direction);
		const __u32 missed = shadow->sides[direction].ack - seen->td_maxack;

		if (!(seen->flags & IP_CT_TCP_FLAG_BE_LIBERAL))
			correction->loosen = true;
		/* Conntrack may be a little ahead, by packets that the shadow has not seen. */
		if ((seen->flags & IP_CT_TCP_FLAG_MAXACK_SET) && missed >= too_far &&
		    missed < -shadow->window)
			correction->clear_max_ack = true;
	}
}

/* Reviews one shadow, and frees it if its connection has ended. */
__noinline int review_shadow(struct review *review, __u32 index)
{
	struct shadow *shadow = shadow_at(index);
	const __u32 now = bpf_jiffies64();
	struct correction correction = {};
	union tuple_words tuple;
	const struct nf_conn *ct;
	__u64 connection, found;
	__u16 identity;
	bool tcp;

	if (!review || !shadow)
		return 0;
	connection = shadow->connection;
	ct = connection_at(connection);
	tcp = ct->tuplehash[ORIGINAL].tuple.dst.protonum == PROTO_TCP;
	identity = shadow->identity;
	if ((ct->status & (IPS_CONFIRMED | IPS_DYING)) != IPS_CONFIRMED) {
		free_shadow(shadow, connection);
		return 0;
	}

	if (shadow->flags & IS_HALF_OPEN) {
		shadow->reviewed_use = shadow->used_at;
	} else if (tcp && ct->proto.tcp.state != TCP_CONNTRACK_ESTABLISHED) {
		review_closing(review, ct, now, &correction);
		free_shadow(shadow, connection);
	} else if (shadow->flags & WAS_RESET) {
		correction.close = true;
		correction.seconds =
			seconds_until(shadow->used_at + review->closing[CLOSING_STATES - 1] * second, now);
	} else {
		review_timeout(review, shadow, tcp, now, &correction);
		if (tcp && !(shadow->flags & IS_ONE_WAY))
			review_tcp(review, shadow, &correction);
	}
	if (!correction.seconds && !correction.loosen && !correction.clear_unacknowledged &&
	    !correction.clear_max_ack)
		return 0;

	/* The memory may belong to another connection by now. */
	if ((__u16)hash_tuple(connection, ORIGINAL) != identity) {
		free_shadow(shadow, connection);
		return 0;
	}
	found = review->found;
	if (found >= MAX_CORRECTIONS)
		return 0;
	read_tuple(connection, ORIGINAL, &tuple);
	correction.tuple = tuple.tuple;
	correction.zone = ct->zone.id;
	corrections[found] = correction;
	review->found = found + 1;
	return 0;
}

/* Reviews the next urgent shadow, for bpf_loop(). */
static long review_urgent(__u32 turn __attribute__((unused)), struct review *review)
{
	__u32 index;

	if (review->found >= MAX_CORRECTIONS || bpf_map_pop_elem(&urgent, &index))
		return 1;
	review_shadow(review, index);
	return 0;
}

/* Reviews the next shadow of the range, for bpf_loop(). */
static long review_next(__u32 turn __attribute__((unused)), struct review *review)
{
	const struct shadow *shadow = shadow_at(review->next);

	if (!shadow || review->found >= MAX_CORRECTIONS)
		return 1;
	if (shadow->connection && shadow->used_at != shadow->reviewed_use)
		review_shadow(review, review->next);
	review->next++;
	return 0;
}

/* After this long without a new entry, every shadow has been reviewed since its last packet. */
#define ALL_SETTLED (2 * lifetime + 5 * second)

/* The agent runs this until it finds less than MAX_CORRECTIONS. */
SEC("syscall")
int ovn_bgp_review(struct review *request)
{
	struct review review = {
		.next = request->next,
		.end = request->end,
		.final = request->final,
		.established = request->established,
		.unacknowledged = request->unacknowledged,
		.closing = { request->closing[0], request->closing[1], request->closing[2],
			     request->closing[3], request->closing[4] },
		.udp = request->udp,
		.udp_stream = request->udp_stream,
	};

	bpf_loop(shadow_count, review_urgent, &review, 0);
	if ((__u32)bpf_jiffies64() - shadows_used_at < ALL_SETTLED || review.final)
		bpf_loop(review.end - review.next, review_next, &review, 0);
	request->next = review.next;
	request->found = review.found;
	return 0;
}
