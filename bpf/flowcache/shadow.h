/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Conntrack does not see the packets that hit the cache. So each connection that the cache serves
 * has a shadow, which records what conntrack would have: when the last packet came, and how far the
 * sequence numbers have got. The programs judge resets by it, and review.h corrects conntrack by it.
 *
 * A shadow has no lock. Each direction writes its own numbers, and a lost write only leaves them
 * one packet behind.
 */
#pragma once

#include "connection.h"
#include "packet.h"

struct shadow {
	__u64 connection; /* Zero if the shadow is free. */
	__u64 labels; /* The address of the connection's labels, or zero. */
	__u32 serial; /* A new value revokes the entries that depend on the shadow. */
	__u32 used_at; /* When the last packet came. */
	__u32 reviewed_use; /* The value of used_at for which conntrack's timeout is right. */
	__u32 timeout; /* Conntrack's timeout as of the last packet; see has_seen_all(). */
	__u32 corrected; /* The timeout that the agent was last told to set, which it does a little later. */
	__u16 identity; /* A hash of the connection's original tuple. */

	/* The other members are for TCP. */
	__u16 stray_end; /* The upper half of the end of the last segment outside the window. */
	__u32 window; /* No true segment lies further than this from the one before. */
	struct {
		__u32 end; /* The highest sequence number that this side has sent. */
		__u32 ack; /* Its highest acknowledgement. */
	} sides[2];
	__u8 stray_direction;
	__u8 last_direction;
	bool unacknowledged; /* The last segment carried data. */
	__u8 flags;
};
_Static_assert(sizeof(struct shadow) == 64, "one cache line");

enum shadow_flag {
	/* Conntrack checked the window, as it does for the host. It no longer can. */
	WAS_STRICT = 1 << 0,
	/* A true reset has passed, which conntrack may not have taken for one. */
	WAS_RESET = 1 << 1,
	/*
	 * The replies of this TCP connection do not pass its zone, as with OVN's zone for SNAT on
	 * the way to a floating IP. So its sequence numbers are not followed.
	 */
	IS_ONE_WAY = 1 << 2,
	/* The same, if conntrack has seen the SYN. It then finds every other segment invalid. */
	IS_HALF_OPEN = 1 << 3,
};

#define UNREPLIED (IS_ONE_WAY | IS_HALF_OPEN)

/* Returns those flags of UNREPLIED that suit a TCP connection. */
static __always_inline __u8 unreplied_flags(const struct nf_conn *ct)
{
	if (ct->status & IPS_SEEN_REPLY)
		return 0;
	return ct->proto.tcp.state == TCP_CONNTRACK_SYN_SENT ? IS_HALF_OPEN : IS_ONE_WAY;
}

/* A connection's shadow is one of this many in a row. */
#define SHADOW_CHOICES 4
#define NO_SHADOW (-1)

const volatile __u32 shadow_count; /* The loader sets this, and max_entries. */

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__uint(value_size, sizeof(struct shadow));
} shadows SEC(".maps");

/* The shadows that should not wait for their turn to be reviewed. A full queue only delays them. */
struct {
	__uint(type, BPF_MAP_TYPE_QUEUE);
	__uint(max_entries, 8192);
	__type(value, __u32);
} urgent SEC(".maps");

static __always_inline struct shadow *shadow_at(__u32 index)
{
	return bpf_map_lookup_elem(&shadows, &index);
}

static __always_inline void review_soon(__u32 index)
{
	bpf_map_push_elem(&urgent, &index, 0);
}

static __always_inline __u32 first_choice(__u64 connection)
{
	return index_below(mix(mix(0, connection), 0), shadow_count - SHADOW_CHOICES + 1);
}

/* Returns the index of a connection's shadow, or NO_SHADOW. */
static __always_inline int find_shadow(__u64 connection)
{
	const __u32 first = first_choice(connection);

#pragma unroll
	for (__u32 i = 0; i < SHADOW_CHOICES; i++) {
		const struct shadow *shadow = shadow_at(first + i);

		if (shadow && shadow->connection == connection)
			return first + i;
	}
	return NO_SHADOW;
}

/* Frees a shadow, unless another connection has taken it. */
static __always_inline void free_shadow(struct shadow *shadow, __u64 connection)
{
	__sync_val_compare_and_swap(&shadow->connection, connection, 0);
}

/* Reports whether conntrack still checks the resets that come from a direction. */
static __always_inline bool checks_resets(__u64 connection, enum direction direction)
{
	return tcp_seen(connection, !direction)->flags & IP_CT_TCP_FLAG_MAXACK_SET;
}

/* Conntrack may not know the window scale of a connection that is liberal. This one is usual. */
#define USUAL_SCALE 8
#define MAX_SCALE 14

/* Takes conntrack's own window and sequence numbers, for a time at which they are right. */
static __always_inline void start_tcp(struct shadow *shadow, __u32 index)
{
	const __u64 connection = shadow->connection;
	const bool strict = !(tcp_seen(connection, ORIGINAL)->flags & IP_CT_TCP_FLAG_BE_LIBERAL);
	__u32 scale;

	shadow->flags |= unreplied_flags(connection_at(connection));
	if (strict && !(shadow->flags & UNREPLIED)) {
		shadow->flags |= WAS_STRICT;
		review_soon(index);
	}
	scale = shadow->flags & WAS_STRICT ? 0 : USUAL_SCALE;

#pragma unroll
	for (int direction = ORIGINAL; direction <= REPLY; direction++) {
		const struct ip_ct_tcp_state *seen = tcp_seen(connection, direction);

		shadow->sides[direction].end = seen->td_end;
		shadow->sides[direction].ack = seen->td_maxack;
		if (seen->td_scale > scale && seen->td_scale <= MAX_SCALE)
			scale = seen->td_scale;
	}
	shadow->window = 0x10000 << scale;
	shadow->stray_end = 0;
}

/*
 * Starts a shadow anew, as for another connection with the same ports. That one is strict again, so
 * the old one's entries must not carry it.
 */
static __always_inline void restart_tcp(struct shadow *shadow, __u32 index)
{
	shadow->serial++;
	shadow->flags &= ~(WAS_RESET | UNREPLIED);
	start_tcp(shadow, index);
}

/*
 * Gives a connection a shadow, and returns its index or NO_SHADOW. It takes a free one, or else the
 * one that has been idle for longest, if conntrack needs no more correction from that.
 */
__noinline int add_shadow(__u64 connection, bool tcp, __u32 now)
{
	const __u32 first = first_choice(connection);
	__u32 longest_idle = lifetime;
	int index = NO_SHADOW;
	struct shadow *shadow;
	__u64 previous = 0;

	for (__u32 i = 0; i < SHADOW_CHOICES; i++) {
		shadow = shadow_at(first + i);
		if (!shadow)
			return NO_SHADOW;
		if (!shadow->connection) {
			index = first + i;
			previous = 0;
			break;
		}
		if (now - shadow->used_at > longest_idle && shadow->used_at == shadow->reviewed_use) {
			index = first + i;
			previous = shadow->connection;
			longest_idle = now - shadow->used_at;
		}
	}

	shadow = shadow_at(index);
	if (!shadow)
		return NO_SHADOW;
	/* The old entries are revoked first. Of two CPUs that want the shadow, only one gets it. */
	__sync_fetch_and_add(&shadow->serial, 1);
	shadow->used_at = now;
	if (__sync_val_compare_and_swap(&shadow->connection, previous, connection) != previous)
		return NO_SHADOW;

	shadow->labels = labels_of(extensions_of(connection_at(connection)));
	shadow->identity = hash_tuple(connection, ORIGINAL);
	shadow->reviewed_use = now - 1;
	shadow->corrected = now;
	shadow->flags = 0;
	if (tcp)
		start_tcp(shadow, index);
	return index;
}

/*
 * Reports whether the shadow knows of every packet that conntrack has seen. It misses those that go
 * by way of ovs-vswitchd, for example. Each of them leaves conntrack with a later timeout.
 */
static __always_inline bool has_seen_all(const struct shadow *shadow, const struct nf_conn *ct)
{
	const __u32 timeout = ct->timeout;

	return timeout == shadow->timeout || timeout - shadow->corrected <= second;
}

static __always_inline bool is_near(const struct shadow *shadow, __u32 a, __u32 b)
{
	return a - b + shadow->window <= 2 * shadow->window;
}

static __always_inline bool is_in_window(const struct shadow *shadow, enum direction direction,
					 const struct segment *segment)
{
	return is_near(shadow, segment->end, shadow->sides[direction].end) &&
	       is_near(shadow, segment->ack, shadow->sides[direction].ack);
}

/*
 * Reports whether to drop a segment outside the window, in place of the host's firewall. A shadow
 * that has missed packets may be wrong, and would then stop all of a connection's packets.
 */
static __always_inline bool drops_strays(const struct shadow *shadow)
{
	return policy.check_windows && (shadow->flags & WAS_STRICT) &&
	       has_seen_all(shadow, connection_at(shadow->connection));
}

/*
 * Takes note of a segment outside the window. It is either forged, or the shadow has missed a part
 * of the connection. The second is the case if it answers such a segment from the other side, and
 * then the shadow catches up. Returns whether it has.
 */
static __always_inline bool follow_stray(struct shadow *shadow, enum direction direction,
					 const struct segment *segment)
{
	const bool answers = shadow->stray_direction != direction &&
			     shadow->stray_end &&
			     is_near(shadow, segment->ack, (__u32)shadow->stray_end << 16);

	shadow->stray_direction = direction;
	shadow->stray_end = answers ? 0 : segment->end >> 16;
	if (!answers)
		return false;
	shadow->sides[direction].end = segment->end;
	shadow->sides[direction].ack = segment->ack;
	shadow->sides[!direction].end = segment->ack;
	shadow->sides[!direction].ack = segment->seq;
	return true;
}

/* A shadow is reviewed soon each time that one side has acknowledged 2 to this power of bytes. */
#define REVIEW_BYTES_SHIFT 28

/* Records a segment that is in the window. timeout is the connection's. */
static __always_inline void advance(struct shadow *shadow, __u32 index, enum direction direction,
				    const struct segment *segment, __u32 timeout)
{
	const __u32 last_ack = shadow->sides[direction].ack;

	shadow->last_direction = direction;
	shadow->unacknowledged = segment->end != segment->seq;
	if (is_after(segment->end, shadow->sides[direction].end))
		shadow->sides[direction].end = segment->end;
	if (!is_after(segment->ack, last_ack))
		return;

	/*
	 * Unknown data was either never sent, or has passed conntrack unseen by the shadow. Within
	 * one jiffy the two look the same, so the segment passes, though conntrack might drop it.
	 */
	if (unlikely(is_after(segment->ack, shadow->sides[!direction].end))) {
		if (timeout == shadow->timeout)
			return;
		shadow->sides[!direction].end = segment->ack;
	}
	shadow->sides[direction].ack = segment->ack;
	if (unlikely((segment->ack ^ last_ack) >> REVIEW_BYTES_SHIFT))
		review_soon(index);
}

/*
 * Judges a segment that is about to take the slow path, and returns false if it must be dropped. The
 * shadow follows it, because the segment may not get as far as track().
 */
static __always_inline bool judge_window(struct shadow *shadow, __u32 index, enum direction direction,
					 const struct segment *segment, __u32 timeout)
{
	if (!is_in_window(shadow, direction, segment) && !follow_stray(shadow, direction, segment))
		return !drops_strays(shadow);
	advance(shadow, index, direction, segment, timeout);
	return true;
}

/*
 * Records a packet. segment is NULL for UDP, and timeout is the connection's. Returns false for a
 * segment that strict conntrack would have had dropped.
 */
static __always_inline bool track(struct shadow *shadow, __u32 index, enum direction direction,
				  const struct segment *segment, __u32 timeout, __u32 now)
{
	if (segment && unlikely(shadow->flags & UNREPLIED)) {
		/* An invalid segment does not prolong its connection. */
		if (shadow->flags & IS_HALF_OPEN)
			return true;
	} else if (segment) {
		if (unlikely(!is_in_window(shadow, direction, segment)) &&
		    !follow_stray(shadow, direction, segment)) {
			if (drops_strays(shadow))
				return false;
			shadow->used_at = now;
			return true;
		}
		advance(shadow, index, direction, segment, timeout);
	}
	shadow->used_at = now;
	shadow->timeout = timeout;
	return true;
}

/*
 * Judges a reset as conntrack would if it had seen every segment, and returns false if it must be
 * dropped. Conntrack closes the connection for an exact reset, finds an older one invalid, and lets
 * a newer one pass.
 */
static __always_inline bool judge_reset(struct shadow *shadow, __u32 index,
					enum direction direction, __u32 seq)
{
	const __u64 connection = shadow->connection;
	const __u32 acknowledged = shadow->sides[!direction].ack;
	const __u32 sent = shadow->sides[direction].end;
	const bool checked = checks_resets(connection, direction);

	if (seq == acknowledged || (seq == sent && (shadow->last_direction == direction || !checked))) {
		shadow->flags |= WAS_RESET;
		shadow->used_at = bpf_jiffies64();
		shadow->serial++;
		review_soon(index);
		return true;
	}

	if (!has_seen_all(shadow, connection_at(connection)))
		return true;
	if (shadow->flags & WAS_STRICT) {
		if (!policy.check_windows)
			return true;
		if (!is_near(shadow, seq, sent))
			return false;
	}
	/* Conntrack would close the connection for any reset. */
	if (!checked)
		return false;
	/* Conntrack finds this one invalid by itself. */
	if (is_after(tcp_seen(connection, !direction)->td_maxack, seq))
		return true;
	return !is_after(acknowledged, seq);
}
