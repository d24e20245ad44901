package flowcache

import "ovn-bgp-agent/loader"

// Counters are the programs' counts since [Load].
type Counters struct {
	// Each packet that comes in by an attached device counts as one of these five.
	Hit     uint64
	Miss    uint64
	Refused uint64 // Its device is not cached.
	Unfit   uint64 // It is of a kind that is never cached.
	Forged  uint64 // It was dropped, since conntrack would have found it invalid.

	// The others tell more of the misses.
	Learned       uint64 // An entry was made or renewed.
	NoRoom        uint64 // No entry was made, because the flow's part of the table was full.
	Revoked       uint64 // There was an entry, but one of its causes had changed.
	NotRepeatable uint64 // The slow path did something that the cache cannot do.
}

// Counters reads the present counts.
func (p *Programs) Counters() Counters {
	return Counters{
		Hit:           p.readCounter(bpfCounterCOUNT_HIT),
		Miss:          p.readCounter(bpfCounterCOUNT_MISS),
		Refused:       p.readCounter(bpfCounterCOUNT_REFUSED),
		Unfit:         p.readCounter(bpfCounterCOUNT_UNFIT),
		Forged:        p.readCounter(bpfCounterCOUNT_FORGED),
		Learned:       p.readCounter(bpfCounterCOUNT_LEARNED),
		NoRoom:        p.readCounter(bpfCounterCOUNT_NO_ROOM),
		Revoked:       p.readCounter(bpfCounterCOUNT_REVOKED),
		NotRepeatable: p.readCounter(bpfCounterCOUNT_NOT_REPEATABLE),
	}
}

func (p *Programs) readCounter(counter bpfCounter) uint64 {
	sum, _ := loader.ReadCounter(p.objects.Maps[bpfMapCounts], uint32(counter)) // An array has every key.
	return sum
}
