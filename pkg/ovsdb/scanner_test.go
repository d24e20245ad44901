package ovsdb

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"
)

// copyValue reads one value byte by byte, and reports whether nothing but space follows it.
func copyValue(text []byte) (copied []byte, whole bool, err error) {
	s := newScanner(iotest.OneByteReader(io.MultiReader(bytes.NewReader(text), strings.NewReader(" "))))
	copied = s.raw()
	err = s.err
	s.peek()
	return copied, errors.Is(s.err, io.EOF), err
}

// decodeExactly keeps every digit of a number.
func decodeExactly(text []byte) (value any, err error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	err = decoder.Decode(&value)
	return value, err
}

var (
	longNumber = "1" + strings.Repeat("0", maxLiteral)
	// beyondLimits is JSON that the scanner must refuse, and notJSON is none.
	beyondLimits = []string{
		longNumber, "[" + longNumber + "]", `{"a":-0.` + longNumber + `}`, `["\ud83d"]`, `"\ude00\ud83d"`, `"\ud83d\u0041"`,
		strings.Repeat("[", maxDepth+1) + strings.Repeat("]", maxDepth+1),
	}
	notJSON = []string{
		`{"a"`, `["\x"]`, `[}`, `{]`, `[1}`, `]`, `[1 2]`, `[1,]`, `[,1]`, `[1,,2]`, `[1:2]`, `,1`, `["a""b"]`, `[[][]]`,
		`{"a"}`, `{"a":}`, `{"a" 1}`, `{"a",1}`, `{"a"::1}`, `{"a":1:2}`, `{"a":1,}`, `{1:2}`, `{[]:2}`, `{"a":1,null:2}`,
		`nul`, `nullx`, `[1X]`, `01`, `+1`, `-`, `1.`, `.5`, `1e`, `0x10`, "\"a\nb\"", "\"\x00\"", "[\x00]", `"\u+123"`,
	}
)

func TestScannerRefusesWhatItCannotReadExactly(t *testing.T) {
	for _, text := range slices.Concat(beyondLimits, notJSON) {
		if copied, _, err := copyValue([]byte(text)); err == nil {
			t.Errorf("%q became %q", text, copied)
		}
	}
	for _, text := range []string{longNumber[:maxLiteral], strings.Repeat("[", maxDepth) + strings.Repeat("]", maxDepth)} {
		if copied, _, err := copyValue([]byte(text)); err != nil || string(copied) != text {
			t.Errorf("%s, which is just within the limit, became %s: %v", text, copied, err)
		}
	}

	s := newScanner(strings.NewReader(`"` + strings.Repeat("x", maxName+1) + `"`))
	if name := s.name(); s.err == nil {
		t.Errorf("a long name became %q", name)
	}
}

func TestPlainLengthFindsEachByteInEachPlace(t *testing.T) {
	for _, filler := range []byte{' ', '!', '#', ']', 0x7f, 0x80, 0xa2, 0xdc, 0xff} {
		for place := range 20 {
			for c := range 256 {
				text := bytes.Repeat([]byte{filler}, 20)
				text[place] = byte(c)
				want := len(text)
				if c < ' ' || c == '"' || c == '\\' {
					want = place
				}
				if got := plainLength(text); got != want {
					t.Fatalf("plainLength(%q) = %d, want %d", text, got, want)
				}
			}
		}
	}
}

// The scanner must agree with encoding/json on what is JSON and on what it means, however it arrives.
func FuzzScanner(f *testing.F) {
	for _, seed := range slices.Concat(beyondLimits, notJSON, []string{
		`{"a":[1,-2.5e+3,true,null,{}],"":"\"\\\/\b\f\n\r\t\u00e9é"}`, `"\ud83d\ude00"`, ` [ "set" , [ ] ] `,
	}) {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		copied, whole, err := copyValue(text)
		if !json.Valid(text) {
			if err == nil && whole {
				t.Errorf("%q is no JSON, and became %q", text, copied)
			}
			return
		}

		mayBeBeyondLimits := len(text) > maxLiteral || bytes.Contains(bytes.ToLower(text), []byte(`\ud`))
		if !utf8.Valid(text) || len(text) > MaxValue || mayBeBeyondLimits && err != nil {
			return
		}
		want, _ := decodeExactly(text)
		if got, decodeErr := decodeExactly(copied); err != nil || decodeErr != nil || !whole || !reflect.DeepEqual(got, want) {
			t.Errorf("%s became %s: %v, %v", text, copied, err, decodeErr)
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
