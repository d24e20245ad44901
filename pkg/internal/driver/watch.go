package driver

import (
	"net/netip"
	"reflect"
	"slices"

	"ovn-bgp-agent/pkg/internal/intent"
)

const (
	// maxDirty is the most rows in an amendment, and maxChanged the most
	// addresses. With more, it saves little.
	maxDirty   = 64
	maxChanged = 256
	// maxAmended bounds what is remembered of rows that have come and gone.
	maxAmended = 4096
)

// Watch remembers the look-ups that the latest Intent was derived from, those
// that found nothing included. An update that touches none of them cannot change
// the Intent, and one that touches only those of a part changes only that part.
// So no driver needs rules of its own about which updates matter.
type Watch struct {
	indexes int
	// builder made the latest Intent. It is nil if that must be derived anew.
	builder *Builder
	// readers holds the part that alone has made a look-up, or else nil.
	readers map[lookup]*part
	loops   map[lookup]*loop
	dirty   []*part
	amended int
	// claimed counts the claims on each IP, from the first amendment on.
	claimed map[netip.Addr]int

	recording bool
	deciding  *part
}

type lookup struct {
	index int
	key   string
}

// loop is a call of Index.Each.
type loop struct {
	// decide does nothing for a row that no longer has the key.
	decide func(row string)
	parts  map[string]*part
}

// part is what one row of a loop has added to the Intent.
type part struct {
	loop   *loop
	row    string
	claims []intent.Address
	faults []intent.Fault
	dirty  bool
}

func (w *Watch) newIndex() int {
	w.indexes++
	return w.indexes
}

// record forgets the earlier Intent, and follows the making of the next.
func (w *Watch) record(b *Builder) (stop func()) {
	if w.readers == nil {
		w.readers = map[lookup]*part{}
	}
	clear(w.readers)
	*w = Watch{indexes: w.indexes, builder: b, readers: w.readers, loops: map[lookup]*loop{}, recording: true}
	return func() { w.recording = false }
}

func (w *Watch) read(index int, key string) {
	if !w.recording {
		return
	}
	at := lookup{index, key}
	if reader, seen := w.readers[at]; !seen {
		w.readers[at] = w.deciding
	} else if reader != w.deciding {
		w.readers[at] = nil
	}
}

// loop returns nil for one that is not followed row by row.
func (w *Watch) loop(index int, key string, rows int, decide func(row string)) *loop {
	at := lookup{index, key}
	if !w.recording || w.deciding != nil || w.loops[at] != nil {
		w.read(index, key)
		return nil
	}
	w.loops[at] = &loop{decide: decide, parts: make(map[string]*part, rows)}
	return w.loops[at]
}

func (l *loop) part(row string) *part {
	p := l.parts[row]
	if p == nil {
		p = &part{loop: l, row: row}
		l.parts[row] = p
	}
	return p
}

// decidePart notes what decide reads and adds, as the part of a row.
func (w *Watch) decidePart(l *loop, row string, decide func()) {
	if l == nil {
		decide()
		return
	}
	p, b := l.part(row), w.builder
	claims, faults := len(b.claims), len(b.faults)
	w.deciding = p
	decide()
	w.deciding = nil
	// The Builder only appends to its claims, but sorts its faults.
	p.claims, p.faults, p.dirty = b.claims[claims:], slices.Clone(b.faults[faults:]), false
}

func (w *Watch) wrote(index int, key string) {
	if reader, seen := w.readers[lookup{index, key}]; reader != nil {
		w.soil(reader)
	} else if seen {
		w.builder = nil
	}
}

// moved is wrote for a row that has gained or lost a key.
func (w *Watch) moved(index int, key, row string) {
	w.wrote(index, key)
	if l := w.loops[lookup{index, key}]; l != nil && w.builder != nil {
		w.soil(l.part(row))
	}
}

func (w *Watch) soil(p *part) {
	if !p.dirty {
		p.dirty, w.dirty = true, append(w.dirty, p)
	}
	if len(w.dirty) > maxDirty {
		w.builder = nil
	}
}

// outdated reports whether the latest Intent may no longer hold.
func (w *Watch) outdated() bool { return w.builder == nil || len(w.dirty) > 0 }

// amend decides on the dirty parts again.
func (w *Watch) amend() (change intent.Amendment, ok bool) {
	if w.amended += len(w.dirty); w.builder == nil || w.amended > maxAmended {
		return change, false
	}
	b := w.builder
	if w.claimed == nil {
		w.claimed = make(map[netip.Addr]int, len(b.claims))
		for i := range b.claims {
			w.claimed[b.claims[i].IP]++
		}
	}
	w.recording, ok = true, true
	for _, p := range w.dirty {
		was := *p
		b.claims, b.faults, b.misses = nil, nil, nil
		w.decidePart(p.loop, p.row, func() { p.loop.decide(p.row) })
		ok = ok && slices.Equal(was.faults, p.faults)
		if !reflect.DeepEqual(was.claims, p.claims) {
			change.Old, change.New = append(change.Old, was.claims...), append(change.New, p.claims...)
		}
	}
	w.recording, w.dirty = false, nil
	if ok = ok && len(change.Old)+len(change.New) <= maxChanged && w.recount(change); !ok {
		w.builder = nil
	}
	return change, ok
}

// recount fails if another row claims one of the addresses: only a whole
// derivation knows which of them wins.
func (w *Watch) recount(change intent.Amendment) bool {
	for _, a := range change.Old {
		if w.claimed[a.IP] != 1 {
			return false
		}
		delete(w.claimed, a.IP)
	}
	for _, a := range change.New {
		if w.claimed[a.IP]++; w.claimed[a.IP] != 1 {
			return false
		}
	}
	return true
}
