package ovsdb

import (
	"bytes"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"
)

type everyType struct {
	UUID  string            `ovsdb:"_uuid"`
	Text  string            `ovsdb:"text"`
	Flag  *bool             `ovsdb:"flag"`
	Count int               `ovsdb:"count"`
	Set   []string          `ovsdb:"set"`
	Map   map[string]string `ovsdb:"map"`
	Keyed map[string]string `ovsdb:"keyed"`
}

const (
	serverReply = `{"id":0,"result":[{"rows":[{"model":"standalone","connected":true}]}]}`
	emptyReply  = `{"id":0,"result":{}}`
	// greeting answers all requests before that for the schema.
	greeting    = serverReply + emptyReply + emptyReply
	schemaReply = `{"id":0,"result":{"name":"db","version":"1.0.0","tables":{"T":{"columns":{"text":{"type":"string"},"count":{"type":"integer"},
		"flag":{"type":{"key":"boolean","min":0}},"set":{"type":{"key":"string","min":0,"max":"unlimited"}},
		"map":{"type":{"key":"string","value":"string","min":0,"max":"unlimited"}},
		"keyed":{"type":{"key":"string","value":"string","min":0,"max":"unlimited"}}}}}}}`
	download = `{"id":0,"result":[false,"` + zeroUUID + `",{"T":{"a":{"initial":{"text":"x","flag":true,"count":1,"set":["set",["p","q"]],
		"map":["map",[["k","v"]]],"keyed":["map",[["wanted","1"],["other","2"]]]}}}}]}` + serverReply
)

// script is a server that says its text whatever it is asked, and then hangs up.
type script struct {
	net.Conn
	text io.Reader
}

func (s script) Read(p []byte) (int, error) { return s.text.Read(p) }
func (script) Write(p []byte) (int, error)  { return len(p), nil }
func (script) SetDeadline(time.Time) error  { return nil }

// counter is a Store of everyType.
type counter struct {
	NoNeeds
	changes int
}

func (*counter) Database() Database {
	return Database{Name: "db", Tables: []Table{{Name: "T", Model: &everyType{}, Keys: map[string][]string{"keyed": {"wanted"}}}}}
}
func (c *counter) Load() Loader         { return c }
func (c *counter) Add(Change)           { c.changes++ }
func (c *counter) Commit()              {}
func (c *counter) Apply(batch []Change) { c.changes += len(batch) }

func play(text io.Reader) (changes int, err error) {
	_, changes, err = playSession(text)
	return changes, err
}

func playSession(text io.Reader) (_ *session, changes int, err error) {
	store := new(counter)
	s := newSession(script{text: text}, store.Database(), Options{Timeout: time.Minute, SilenceTimeout: time.Minute, PruneInterval: time.Minute}, new(clusterHistory))
	if _, err = s.start(store, nil); err == nil {
		err = s.follow(store)
	}
	return s, store.changes, err
}

func modify(columns string) string {
	return `{"method":"update3","params":["values","` + zeroUUID + `",{"T":{"a":{"modify":{` + columns + `}}}}]}` + serverReply
}

// misshapen holds values that no column can have.
var misshapen = []string{
	`"text":[]`, `"flag":[]`, `"set":[]`, `"map":[]`, `"keyed":[]`, `"set":["set"]`, `"set":["set",[[]]]`, `"count":{}`,
	`"keyed":"x"`, `"keyed":["set",["x"]]`, `"keyed":["uuid","x"]`, `"map":["map",[[]]]`, `"text":["map",[]]`, `"unknown":1`,
	`"text":1`, `"text":true`, `"text":null`, `"text":["set",["x","y"]]`, `"text":["other","x"]`, `"text":["uuid",["uuid","x"]]`,
	`"flag":1`, `"flag":"true"`, `"flag":null`, `"flag":truest`, `"flag":["uuid",true]`, `"flag":["set",[true,false]]`,
	`"count":"1"`, `"count":1.5`, `"count":1e3`, `"count":01`, `"count":+1`, `"count":9223372036854775808`,
	`"count":1` + strings.Repeat("0", maxLiteral), `"set":["set",[1` + strings.Repeat("0", maxLiteral) + `]]`,
	`"set":["set",["r","r"]]`, `"set":["set",["r" "s"]]`, `"set":["set",[["other","x"]]]`, `"map":["map",[["k",1]]]`,
}

func TestAMisshapenValueEndsTheSessionAndChangesNothing(t *testing.T) {
	const start = greeting + schemaReply + download
	if changes, err := play(strings.NewReader(start + modify(`"set":"p"`))); changes != 2 || !errors.Is(err, errClosed) {
		t.Fatalf("a good server gave %d changes and %v", changes, err)
	}
	for _, value := range misshapen {
		if changes, err := play(strings.NewReader(start + modify(value))); changes != 1 || !strings.Contains(err.Error(), "malformed") {
			t.Errorf("%s gave %d changes and %v", value, changes, err)
		}
	}
}

// letters is a string's content without an end.
type letters struct{ read int }

func (l *letters) Read(p []byte) (int, error) {
	l.read += len(p)
	return copy(p, bytes.Repeat([]byte("a"), len(p))), nil
}

func TestAHugeReplyIsRefusedEarly(t *testing.T) {
	for _, start := range []string{
		`{"`, `{"error":"`, `{"id":"`, `{"method":"echo","params":["`, `{"result":[{"rows":[{"model":"`,
		greeting + `{"result":{"name":"`, greeting + `{"result":{"tables":{"T":{"columns":{"`,
	} {
		huge := new(letters)
		_, err := play(io.MultiReader(strings.NewReader(start), io.LimitReader(huge, 300e6)))
		if !strings.Contains(err.Error(), "limit") || len(err.Error()) > 500 || huge.read > 2*maxReply {
			t.Errorf("after %s it read %d bytes, and gave %.600v", start, huge.read, err)
		}
	}
}

// Whatever a server says, the session ends with an error and does not panic.
func FuzzSession(f *testing.F) {
	for _, value := range append(misshapen, `"map":["map",[["k","v"],["l",""]]],"keyed":["map",[["wanted",""]]],"flag":["set",[]]`) {
		f.Add([]byte(greeting + schemaReply + download + modify(value)))
	}
	for _, column := range []string{`{}`, `{"type":{}}`, `{"type":[]}`, `{"type":{"key":{"type":"string","enum":[]}}}`, `null`} {
		f.Add([]byte(greeting + strings.Replace(schemaReply, `{"type":"string"}`, column, 1) + download))
	}
	f.Add([]byte(greeting + `{"params":["values","",{"T":{"a":{"delete":null}}}]}`))
	for _, message := range slices.Concat(notification("monitor_canceled", `["values"]`), bothOrders(`"echo"`, "echo", `[1]`)) {
		f.Add([]byte(loaded + message + serverReply))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if _, err := play(bytes.NewReader(text)); err == nil {
			t.Error("the session ended without an error")
		}
	})
}
