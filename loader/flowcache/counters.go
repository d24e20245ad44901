package flowcache

import "ovn-bgp-agent/loader"

// Counters are the programs' counts since [Load].
type Counters struct {
	// Each packet that comes in by an attached device counts as one of these four.
	Hit     uint64
	Miss    uint64
	Refused uint64 // Its device is not cached, or it has the port of FTP or TFTP.
	Unfit   uint64 // It is of a kind that is never cached.

	Learned uint64 // An entry was made or renewed.
	NoRoom  uint64 // No entry was made, because the flow's set was full.
}

// Counters reads the present counts.
func (p *Programs) Counters() Counters {
	return Counters{
		Hit:     p.readCounter(bpfCounterCOUNT_HIT),
		Miss:    p.readCounter(bpfCounterCOUNT_MISS),
		Refused: p.readCounter(bpfCounterCOUNT_REFUSED),
		Unfit:   p.readCounter(bpfCounterCOUNT_UNFIT),
		Learned: p.readCounter(bpfCounterCOUNT_LEARNED),
		NoRoom:  p.readCounter(bpfCounterCOUNT_NO_ROOM),
	}
}

func (p *Programs) readCounter(counter bpfCounter) uint64 {
	sum, _ := loader.ReadCounter(p.objects.Counts, uint32(counter)) // An array has every key.
	return sum
}
