// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * The flow cache repeats for a flow's packets what the slow path has done to one of them. The slow
 * path is everything between a VM's tap and an uplink: OVS, conntrack and the host's routing.
 *
 * Each tap and each uplink has both programs. When ovn_bgp_enter, at a device's ingress, finds no
 * entry for a packet, it records a miss and lets the packet go on. If the packet reaches another
 * device's egress, ovn_bgp_leave compares it with the record and makes an entry. For one lifetime,
 * ovn_bgp_enter then rewrites the flow's other packets in the same way, and redirects them.
 *
 * So the cache makes no decision of its own, and a packet that the slow path drops makes no entry.
 * See docs/flow-cache.md.
 */
#include "checksum.h"
#include "table.h"

char program_license[] SEC("license") = "Dual BSD/GPL";

/* A flow is cached only between a tap and an uplink. A device that is left out has no role. */
enum role { ROLE_NONE, ROLE_TAP, ROLE_UPLINK };

#define ROLE_SLOTS 65536

/*
 * The role of each device. The index is the low bits of the ifindex, which spares each miss two
 * look-ups in a hash map. The value is the ifindex with the role in place of those bits, so that
 * another device with the same low bits is not mistaken for this one.
 */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, ROLE_SLOTS);
	__type(key, __u32);
	__type(value, enum role);
} roles SEC(".maps");

static __always_inline enum role role_of(__u32 ifindex)
{
	const __u32 index = ifindex % ROLE_SLOTS;
	const __u32 *value = bpf_map_lookup_elem(&roles, &index);
	/* The XOR clears the high bits only if they are those of this ifindex. */
	const __u32 role = value ? *value ^ (ifindex - index) : ROLE_NONE;

	return role < ROLE_SLOTS ? role : ROLE_NONE;
}

enum counter {
	/* Each packet at an ingress counts as one of these four. */
	COUNT_HIT,
	COUNT_MISS,
	COUNT_REFUSED, /* Its device is left out, or it has the port of FTP or TFTP. */
	COUNT_UNFIT, /* It is of a kind that is never cached; see read_packet(). */

	/* These count at an egress. */
	COUNT_LEARNED, /* An entry was made or renewed. */
	COUNT_NO_ROOM, /* The flow's set was full. */

	COUNTERS
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, COUNTERS);
	__type(key, enum counter);
	__type(value, __u64);
} counts SEC(".maps");

/* Adds one to a counter of this CPU, and returns the new value. */
static __always_inline __u64 count(enum counter counter)
{
	__u64 *value = bpf_map_lookup_elem(&counts, &counter);

	if (!value)
		return 0;
	*value += 1;
	return *value;
}

/*
 * The record of a packet that has missed the cache, and is on its way through the slow path. The
 * packet carries the record's index plus one in skb->tc_index, which survives OVS and NAT.
 */
struct miss {
	__u32 lock;
	__u32 epoch;
	/*
	 * The address of the packet's sk_buff. The index alone does not identify the packet:
	 * records are reused, and a sender can make an old packet wait in a neighbour's queue until
	 * its record describes another. No sender can choose this address, and no two packets have
	 * it at once.
	 */
	__u64 skb_address;
	__u64 seen_at;
	__u64 hash;
	struct packet packet;
	enum role role; /* The role of the ingress device. */
};

#define MISSES 16384
#define MISSES_PER_CPU 256

/* The records of misses. Each CPU uses a range of them as a ring. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, MISSES);
	__type(key, __u32);
	__uint(value_size, sizeof(struct miss));
} misses SEC(".maps");

/* Reports whether a port is FTP's or TFTP's, whose conntrack helpers must see every packet. */
static __always_inline bool is_alg_port(__be16 port)
{
	return port == bpf_htons(21) || port == bpf_htons(69);
}

/* Records a packet for which there is no entry, unless its flow must not be cached. */
static __always_inline void record_miss(struct __sk_buff *skb, enum family family,
					const struct packet *pkt, __u64 hash, __u64 now)
{
	const struct ports ports = ports_of(family, &pkt->headers);
	/*
	 * The agent removes a role first, and then changes the epoch. Reading them in the opposite
	 * order ensures that no miss of the new epoch is recorded by the old role.
	 */
	const __u32 miss_epoch = epoch;
	enum role role;
	struct miss *miss;
	__u32 ring_start, index;

	load_fence();
	role = role_of(pkt->headers.ifindex);
	if (!role || is_alg_port(ports.src) || is_alg_port(ports.dst)) {
		count(COUNT_REFUSED);
		return;
	}

	/* The number of this CPU's misses is also the position in its ring. */
	ring_start = bpf_get_smp_processor_id() * MISSES_PER_CPU;
	index = (ring_start + count(COUNT_MISS) % MISSES_PER_CPU) % MISSES;
	miss = bpf_map_lookup_elem(&misses, &index);
	if (!miss || !try_lock(&miss->lock))
		return;

	miss->epoch = miss_epoch;
	miss->skb_address = (__u64)skb;
	miss->seen_at = now;
	miss->hash = hash;
	copy_headers(family, &miss->packet.headers, &pkt->headers);
	miss->packet.size = pkt->size;
	miss->packet.id = pkt->id;
	miss->role = role;
	unlock(&miss->lock);

	skb->tc_index = index + 1;
}

/* Redirects a packet of a cached flow, and leaves any other to the slow path. */
static __always_inline int handle_ingress(struct __sk_buff *skb, enum family family)
{
	struct outcome outcome;
	struct packet pkt;
	__u64 hash, now;

	if (!read_packet(skb, family, &pkt)) {
		count(COUNT_UNFIT);
		return TC_ACT_UNSPEC;
	}

	hash = hash_of(family, &pkt.headers);
	now = bpf_ktime_get_coarse_ns();
	switch (find_flow(family, &pkt, hash, now, &outcome)) {
	case ABSENT:
		record_miss(skb, family, &pkt, hash, now);
		return TC_ACT_UNSPEC;
	case FOUND:
		if (unlikely(!checksum_ok(skb, family, &pkt) ||
			     !write_packet(skb, family, &pkt, &outcome.out, outcome.deltas)))
			break;
		skb->priority = outcome.priority;
		skb->mark = outcome.mark;
		count(COUNT_HIT);
		return bpf_redirect(outcome.out.ifindex, 0);
	case NOT_READY:
		break;
	}
	count(COUNT_MISS);
	return TC_ACT_UNSPEC;
}

/*
 * Reports whether the slow path has done no more to a packet than change its headers. A tunnel,
 * for example, makes the packet longer.
 */
static __always_inline bool only_rewritten(enum family family, const struct packet *in,
					   const struct packet *out)
{
	return in->headers.type == out->headers.type &&
	       in->id == out->id &&
	       in->size.frame == out->size.frame &&
	       in->size.segment == out->size.segment &&
	       protocol_of(family, &in->headers) == protocol_of(family, &out->headers);
}

/*
 * Makes or renews the entry for a miss whose packet is leaving with the headers *out. Returns the
 * counter for what happened. The caller holds the set's lock.
 */
static __always_inline enum counter store_entry(struct __sk_buff *skb, enum family family,
						struct set *set, const struct miss *miss,
						const union headers *out)
{
	const __u32 tap = miss->role == ROLE_TAP ? miss->packet.headers.ifindex : out->ifindex;
	const __u64 now = bpf_ktime_get_coarse_ns();
	__u32 index = find_tag(set, miss->hash);
	struct entry *entry;
	bool unchanged;

	if (index >= SET_SIZE)
		index = choose_entry(set, tap, now);
	/* The verifier needs the next comparison, so the compiler must not optimise it away. */
	asm volatile("" : "+r"(index));
	if (index >= SET_SIZE)
		return COUNT_NO_ROOM;
	entry = &set->entries[index];

	/*
	 * An entry that says the same, and expired less than a lifetime ago, keeps its learned_at.
	 * So a busy flow does not wait for the agent's next check each time it is renewed.
	 */
	unchanged = entry->epoch == miss->epoch &&
		    now < entry->expires_at + lifetime &&
		    same_headers(family, &entry->in, &miss->packet.headers) &&
		    same_headers(family, &entry->outcome.out, out);

	if (unchanged && now < entry->expires_at) {
		/* The packet was larger than the earlier ones. That does not prolong the entry. */
		if (entry->largest.frame < miss->packet.size.frame)
			entry->largest.frame = miss->packet.size.frame;
		if (entry->largest.segment < miss->packet.size.segment)
			entry->largest.segment = miss->packet.size.segment;
		return COUNT_LEARNED;
	}

	if (!unchanged) {
		set->tags[index] = tag_of(miss->hash);
		copy_headers(family, &entry->in, &miss->packet.headers);
		copy_headers(family, &entry->outcome.out, out);
		entry->outcome.deltas = deltas_of(family, &miss->packet.headers, out);
		entry->learned_at = now;
		entry->epoch = miss->epoch;
		entry->tap = tap;
	}
	entry->outcome.priority = skb->priority;
	entry->outcome.mark = skb->mark;
	entry->largest = miss->packet.size;
	/* The lifetime counts from the ingress, so that a wait in a queue cannot stretch it. */
	entry->expires_at = miss->seen_at + lifetime;
	return COUNT_LEARNED;
}

/* Learns a flow from a missed packet that has reached an egress. The caller holds miss->lock. */
static __always_inline void learn_flow(struct __sk_buff *skb, enum family family,
				       const struct miss *miss)
{
	enum role role;
	struct packet pkt;
	struct set *set;

	if (!read_packet(skb, family, &pkt) || !only_rewritten(family, &miss->packet, &pkt))
		return;

	/* One of the two devices must be a tap, and the other an uplink. */
	role = role_of(pkt.headers.ifindex);
	if (!role || role == miss->role)
		return;

	set = set_of(miss->hash);
	if (set && try_lock(&set->version)) {
		const enum counter result = store_entry(skb, family, set, miss, &pkt.headers);

		unlock(&set->version);
		count(result);
	}
}

SEC("tcx/ingress")
int ovn_bgp_enter(struct __sk_buff *skb)
{
	/* A container could have set tc_index, to pass its packet off as a recorded miss. */
	skb->tc_index = 0;

	if (skb->protocol == bpf_htons(ETH_P_IP))
		return handle_ingress(skb, V4);
	if (skb->protocol == bpf_htons(ETH_P_IPV6))
		return handle_ingress(skb, V6);
	count(COUNT_UNFIT);
	return TC_ACT_UNSPEC;
}

SEC("tcx/egress")
int ovn_bgp_leave(struct __sk_buff *skb)
{
	const __u32 tc_index = skb->tc_index;
	__u32 index = tc_index - 1;
	struct miss *miss;

	if (!tc_index) /* The packet is no recorded miss. */
		return TC_ACT_UNSPEC;
	miss = bpf_map_lookup_elem(&misses, &index);
	if (!miss || !try_lock(&miss->lock))
		return TC_ACT_UNSPEC;

	if (miss->skb_address == (__u64)skb) {
		/* A record is used only once. */
		miss->skb_address = 0;
		skb->tc_index = 0;

		if (skb->protocol == bpf_htons(ETH_P_IP))
			learn_flow(skb, V4, miss);
		else if (skb->protocol == bpf_htons(ETH_P_IPV6))
			learn_flow(skb, V6, miss);
	}
	unlock(&miss->lock);
	return TC_ACT_UNSPEC;
}
