// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * The flow cache decides nothing. At a device's ingress it notes a packet as a
 * question, at another's egress it sees what the slow path has made of it, and for
 * one lifetime it does the same to the flow's other packets. A dropped packet
 * teaches nothing.
 */
#include "checksum.h"
#include "table.h"

char program_license[] SEC("license") = "Dual BSD/GPL";

/* A flow is cached only between a tap and an uplink. */
enum role { ROLE_NONE, ROLE_TAP, ROLE_UPLINK };

#define SEATS 65536

/*
 * A device's seat is the low bits of its ifindex, which spares each miss two hashes.
 * A taken seat holds the role in those bits, under the rest of the ifindex.
 */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, SEATS);
	__type(key, __u32);
	__type(value, enum role);
} seats SEC(".maps");

static __always_inline enum role role_of(__u32 ifindex)
{
	const __u32 index = ifindex % SEATS;
	const __u32 *seat = bpf_map_lookup_elem(&seats, &index);
	const __u32 role = seat ? *seat ^ (ifindex - index) : ROLE_NONE;

	return role < SEATS ? role : ROLE_NONE;
}

/* Each packet at an ingress counts as one of the first four. */
enum count { COUNT_HIT, COUNT_MISS, COUNT_REFUSED, COUNT_UNFIT, COUNT_LEARNED, COUNT_NO_ROOM, COUNTS };

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, COUNTS);
	__type(key, enum count);
	__type(value, __u64);
} counts SEC(".maps");

/* Returns the count of this CPU. */
static __always_inline __u64 count(enum count what)
{
	__u64 *n = bpf_map_lookup_elem(&counts, &what);

	return n ? ++*n : 0;
}

/*
 * The packet carries its question's number in tc_index, which survives OVS and NAT.
 * Numbers are reused, and a sender can have an old packet wait in a neighbour's
 * queue. So the question also holds the address of the packet's sk_buff: no sender
 * can choose that, and no two packets have it at once.
 */
struct question {
	__u32 lock;
	__u32 epoch;
	__u64 asker;
	__u64 at, hash;
	struct packet packet;
	enum role role;
};

#define QUESTIONS 16384
#define QUESTIONS_PER_CPU 256

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, QUESTIONS);
	__type(key, __u32);
	__uint(value_size, sizeof(struct question));
} questions SEC(".maps");

/* Conntrack's helpers for FTP and TFTP read every packet of these ports. */
static __always_inline bool is_helped(__be16 port)
{
	return port == bpf_htons(21) || port == bpf_htons(69);
}

static __always_inline void ask(struct __sk_buff *skb, enum family family, const struct packet *p, __u64 hash, __u64 now)
{
	const struct ports ports = ports_of(family, &p->headers);
	const __u32 asked_in = epoch; /* The agent changes a role first, and then the epoch. */
	enum role role;
	struct question *q;
	__u32 number;

	load_fence();
	role = role_of(p->headers.ifindex);
	if (!role || is_helped(ports.src) || is_helped(ports.dst)) {
		count(COUNT_REFUSED);
		return;
	}
	number = (bpf_get_smp_processor_id() * QUESTIONS_PER_CPU + count(COUNT_MISS) % QUESTIONS_PER_CPU) % QUESTIONS;
	q = bpf_map_lookup_elem(&questions, &number);
	if (!q || !try_lock(&q->lock))
		return;
	q->epoch = asked_in;
	q->asker = (__u64)skb;
	q->at = now;
	q->hash = hash;
	copy_headers(family, &q->packet.headers, &p->headers);
	q->packet.size = p->size;
	q->packet.id = p->id;
	q->role = role;
	unlock(&q->lock);
	skb->tc_index = number + 1;
}

static __always_inline int enter(struct __sk_buff *skb, enum family family)
{
	struct outcome o;
	struct packet p;
	__u64 hash, now;

	if (!read_packet(skb, family, &p)) {
		count(COUNT_UNFIT);
		return TC_ACT_UNSPEC;
	}
	hash = hash_of(family, &p.headers);
	now = bpf_ktime_get_coarse_ns();
	switch (find(family, &p, hash, now, &o)) {
	case ABSENT:
		ask(skb, family, &p, hash, now);
		return TC_ACT_UNSPEC;
	case FOUND:
		if (rarely(!checksum_ok(skb, family, &p) || !write_packet(skb, family, &p, &o.out, o.deltas)))
			break;
		skb->priority = o.priority;
		skb->mark = o.mark;
		count(COUNT_HIT);
		return bpf_redirect(o.out.ifindex, 0);
	case NOT_YET:
		break;
	}
	count(COUNT_MISS);
	return TC_ACT_UNSPEC;
}

/* Whether new headers are all that has happened. A tunnel, for one, makes a packet longer. */
static __always_inline bool only_rewritten(enum family family, const struct packet *in, const struct packet *out)
{
	return in->headers.type == out->headers.type && in->id == out->id && in->size.frame == out->size.frame &&
	       in->size.segment == out->size.segment &&
	       protocol_of(family, &in->headers) == protocol_of(family, &out->headers);
}

/* The set is locked. */
static __always_inline enum count learn(struct __sk_buff *skb, enum family family, struct set *set,
					const struct question *q, const union headers *out)
{
	const __u32 tap = q->role == ROLE_TAP ? q->packet.headers.ifindex : out->ifindex;
	const __u64 now = bpf_ktime_get_coarse_ns();
	__u32 way = way_of(set, q->hash);
	struct entry *e;
	bool known;

	if (way >= WAYS)
		way = make_room(set, tap, now);
	asm volatile("" : "+r"(way)); /* The verifier must see the next comparison. */
	if (way >= WAYS)
		return COUNT_NO_ROOM;
	e = &set->ways[way];
	known = e->epoch == q->epoch && now < e->until + lifetime && same_headers(family, &e->in, &q->packet.headers) &&
		same_headers(family, &e->outcome.out, out);
	if (known && now < e->until) {
		/* A larger packet has passed. That does not prolong what the others have shown. */
		if (e->largest.frame < q->packet.size.frame)
			e->largest.frame = q->packet.size.frame;
		if (e->largest.segment < q->packet.size.segment)
			e->largest.segment = q->packet.size.segment;
		return COUNT_LEARNED;
	}
	if (!known) {
		set->tags[way] = tag_of(q->hash);
		copy_headers(family, &e->in, &q->packet.headers);
		copy_headers(family, &e->outcome.out, out);
		e->outcome.deltas = deltas_of(family, &q->packet.headers, out);
		e->since = now;
		e->epoch = q->epoch;
		e->tap = tap;
	}
	e->outcome.priority = skb->priority;
	e->outcome.mark = skb->mark;
	e->largest = q->packet.size;
	e->until = q->at + lifetime; /* From the question, so that no queue can stretch it. */
	return COUNT_LEARNED;
}

/* The question is locked. */
static __always_inline void answer(struct __sk_buff *skb, enum family family, const struct question *q)
{
	enum role role;
	struct packet p;
	struct set *set;

	if (!read_packet(skb, family, &p) || !only_rewritten(family, &q->packet, &p))
		return;
	role = role_of(p.headers.ifindex);
	if (!role || role == q->role)
		return;
	set = set_of(q->hash);
	if (set && try_lock(&set->version)) {
		const enum count result = learn(skb, family, set, q, &p.headers);

		unlock(&set->version);
		count(result);
	}
}

SEC("tcx/ingress")
int ovn_bgp_enter(struct __sk_buff *skb)
{
	skb->tc_index = 0; /* A container could have set it. */
	if (skb->protocol == bpf_htons(ETH_P_IP))
		return enter(skb, V4);
	if (skb->protocol == bpf_htons(ETH_P_IPV6))
		return enter(skb, V6);
	count(COUNT_UNFIT);
	return TC_ACT_UNSPEC;
}

SEC("tcx/egress")
int ovn_bgp_leave(struct __sk_buff *skb)
{
	__u32 number = skb->tc_index;
	struct question *q;

	if (!number--)
		return TC_ACT_UNSPEC;
	q = bpf_map_lookup_elem(&questions, &number);
	if (!q || !try_lock(&q->lock))
		return TC_ACT_UNSPEC;
	if (q->asker == (__u64)skb) {
		q->asker = 0;
		skb->tc_index = 0;
		if (skb->protocol == bpf_htons(ETH_P_IP))
			answer(skb, V4, q);
		else if (skb->protocol == bpf_htons(ETH_P_IPV6))
			answer(skb, V6, q);
	}
	unlock(&q->lock);
	return TC_ACT_UNSPEC;
}
