package driver

// Watch remembers the look-ups that the latest Intent was derived from, those
// that found nothing included. An update that touches none of them cannot change
// the Intent, so no driver needs rules of its own about which updates matter.
type Watch struct {
	indexes   int
	lookups   map[lookup]struct{}
	recording bool
	// current is set while no update has touched a look-up.
	current bool
}

type lookup struct {
	index int
	key   string
}

func newWatch() *Watch { return &Watch{lookups: map[lookup]struct{}{}} }

func (w *Watch) newIndex() int {
	w.indexes++
	return w.indexes
}

// record forgets the earlier Intent, and follows the making of the next.
func (w *Watch) record() (stop func()) {
	clear(w.lookups)
	w.recording, w.current = true, true
	return func() { w.recording = false }
}

func (w *Watch) read(index int, key string) {
	if w.recording {
		w.lookups[lookup{index, key}] = struct{}{}
	}
}

func (w *Watch) wrote(index int, key string) {
	if _, wasRead := w.lookups[lookup{index, key}]; wasRead {
		w.current = false
	}
}
