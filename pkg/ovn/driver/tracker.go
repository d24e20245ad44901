package driver

// Tracker remembers the look-ups from which the latest Intent was derived, including those that
// found nothing. An update that touches none of them cannot change the Intent. So no driver needs
// rules of its own about which updates matter.
type Tracker struct {
	// lookups holds, for each index ID, the keys that were looked up.
	lookups []map[string]struct{}
	// recording is set while an Intent is being derived. Other readers, such as Explain, are
	// not tracked.
	recording bool
	// upToDate is set as long as no update has touched any of the lookups.
	upToDate bool
}

func newTracker() *Tracker { return &Tracker{} }

// newIndexID returns the number under which an index reports its reads and writes.
func (t *Tracker) newIndexID() int {
	t.lookups = append(t.lookups, map[string]struct{}{})
	return len(t.lookups) - 1
}

// startRecording forgets the look-ups of the previous Intent, and records those of the next.
func (t *Tracker) startRecording() {
	for _, keys := range t.lookups {
		clear(keys)
	}
	t.recording = true
	t.upToDate = true
}

func (t *Tracker) stopRecording() { t.recording = false }

// read notes that a key of an index was looked up.
func (t *Tracker) read(index int, key string) {
	if t.recording {
		t.lookups[index][key] = struct{}{}
	}
}

// wrote notes that a look-up of a key of an index would now give another result.
func (t *Tracker) wrote(index int, key string) {
	if _, wasRead := t.lookups[index][key]; wasRead {
		t.upToDate = false
	}
}
