package ovsdb

import (
	"bytes"
	"encoding/json"
	"io"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"
)

// The scanner must agree with encoding/json on valid text, however it arrives,
// and end on any other.
func FuzzScanner(f *testing.F) {
	for _, seed := range []string{
		`{"a":[1,-2.5e+3,true,null,{}],"":"\"\\\/\b\f\n\r\t\u00e9é"}`, `"\ud83d\ude00"`,
		` [ "set" , [ ] ] `, `{"a"`, `["\x"]`, `["\ud83d"]`, `[}`, strings.Repeat("[", 1000),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		s := newScanner(iotest.OneByteReader(io.MultiReader(bytes.NewReader(text), strings.NewReader(" "))))
		copied := s.raw()
		var want, got any
		beyondUs := len(text) > maxLiteral || bytes.Contains(bytes.ToLower(text), []byte(`\ud`))
		if json.Unmarshal(text, &want) != nil || !utf8.Valid(text) || beyondUs && s.err != nil {
			return
		}
		if err := json.Unmarshal(copied, &got); s.err != nil || err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s became %s: %v, %v", text, copied, s.err, err)
		}
	})
}

func TestPlaceholderDoesNotDependOnHowAValueArrives(t *testing.T) {
	const limit = 1000
	read := func(r io.Reader) string { return string(newScanner(r).text(nil, limit)) }
	for _, n := range []int{limit, limit + 1, 3 * scanBufferSize} {
		value := "start" + strings.Repeat("x", n-len("start\nend")) + "\nend"
		quoted, _ := json.Marshal(value)
		whole, pieces := read(bytes.NewReader(quoted)), read(iotest.OneByteReader(bytes.NewReader(quoted)))
		if whole != pieces || OriginalLength(whole) != n || (whole == value) != (n <= limit) {
			t.Errorf("%d bytes became %q and %q", n, whole, pieces)
		}
		if !strings.HasPrefix(whole, "start") || !strings.HasSuffix(whole, "\nend") {
			t.Errorf("%d bytes lost their ends: %q", n, whole)
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = 'x'
	}
	return len(p), nil
}

func TestAHugeValueTakesLittleMemory(t *testing.T) {
	const size = 64 << 20
	s := newScanner(io.MultiReader(strings.NewReader(`"`), io.LimitReader(endless{}, size), strings.NewReader(`"`)))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	value := string(s.text(nil, MaxValue))
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; s.err != nil || OriginalLength(value) != size || used > 1<<20 {
		t.Errorf("read a length of %d with %d bytes of memory: %v", OriginalLength(value), used, s.err)
	}
}
