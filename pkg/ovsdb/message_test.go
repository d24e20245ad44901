package ovsdb

import (
	"encoding/json"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	loaded      = greeting + schemaReply + download
	changedRows = `{"T":{"a":{"modify":{"count":2}}}}`
	someUUID    = "11111111-2222-3333-4444-555555555555"
)

// bothOrders returns a request or a notification twice, since a server writes its members in the order of
// their hashes.
func bothOrders(id, method, params string) []string {
	members := []string{`"id":` + id, `"method":"` + method + `"`, `"params":` + params}
	forwards := strings.Join(members, ",")
	slices.Reverse(members)
	return []string{"{" + forwards + "}", "{" + strings.Join(members, ",") + "}"}
}

func notification(method, params string) []string { return bothOrders("null", method, params) }

func TestMessagesThatLeaveASessionAlone(t *testing.T) {
	for _, message := range slices.Concat(
		notification("locked", `["values"]`),
		notification("stolen", `["values"]`),
		notification("monitor_canceled", `["bookmark"]`),
		notification("monitor_canceled", `[["monid","values"]]`),
		notification("update", `["other",`+changedRows+`]`),
		notification("update2", `[null,`+changedRows+`]`),
		notification("update3", `["other","`+someUUID+`",`+changedRows+`]`),
		notification("novelty", `[]`),
		notification("novelty", `["values",{"a":[1]},2]`),
		bothOrders(`"echo"`, "echo", `[]`),
		bothOrders(`7`, "novelty", `["values"]`),
	) {
		// It may come at any time: before the first reply, and in the midst of a batch.
		changes, err := play(strings.NewReader(message + loaded + message + modify(`"count":3`)))
		if changes != 2 || !errors.Is(err, errClosed) {
			t.Errorf("%s gave %d changes and %v", message, changes, err)
		}
	}
}

func TestAnUpdateIsReadInAnyOrder(t *testing.T) {
	for _, update := range notification("update3", `["values","`+someUUID+`",`+changedRows+`]`) {
		s, changes, _ := playSession(strings.NewReader(loaded + update + serverReply))
		if changes != 2 || s.sub.appliedTransaction != someUUID {
			t.Errorf("%s gave %d changes, and the transaction %s", update, changes, s.sub.appliedTransaction)
		}
	}
}

func TestMessagesThatEndASession(t *testing.T) {
	update := func(transaction, rows string) []string {
		return notification("update3", `["values","`+transaction+`",`+rows+`]`)
	}
	serverSays := func(row string) []string { return []string{`{"id":0,"result":[{"rows":[` + row + `]}]}`} }
	for _, tt := range []struct {
		want     string
		messages []string
	}{
		{"replaced or removed", notification("monitor_canceled", `["values"]`)},
		{"replaced or removed", notification("monitor_canceled", `["`+sentinelID+`"]`)},
		{"does not fit the monitor", notification("update", `["values",`+changedRows+`]`)},
		{"does not fit the monitor", notification("update2", `["values",`+changedRows+`]`)},
		{"does not fit the monitor", notification("update3", `["values",`+changedRows+`]`)},
		{"ID of a transaction", update("yesterday", changedRows)},
		{"table that was not asked for", update(someUUID, `{"U":{}}`)},
		{"operation on a row", update(someUUID, `{"T":{"b":{"upsert":{}}}}`)},
		{"deleted row with a value", update(someUUID, `{"T":{"a":{"delete":true}}}`)},
		{"lost an update", update(someUUID, `{"T":{"b":{"delete":null}}}`)},
		{"lost an update", update(someUUID, `{"T":{"a":{"insert":{}}}}`)},
		{"canceled", []string{`{"id":0,"result":null,"error":"canceled"}`}},
		{"unknown database", []string{`{"error":{"error":"unknown database","details":"..."},"id":0,"result":null}`}},
		{"resources exhausted", []string{`{"id":0,"result":[{"error":"resources exhausted"}]}`}},
		{"which was not made", []string{strings.Replace(serverReply, `"id":0`, `"id":1`, 1)}},
		{"which was not made", []string{strings.Replace(serverReply, `"id":0,`, ``, 1)}},
		{"malformed", []string{
			`{}`, `[]`, `{"id":0,"result":null,"error":null}`, `{"id":0,"result":[{}]}`, `{"id":0,"result":[]}`,
			`{"params":["values","` + someUUID + `",` + changedRows + `],"method":"novelty"}`,
		}},
		{"has no database", serverSays(``)},
		{"clustered server is cut off", serverSays(`{"model":"clustered","connected":false}`)},
		{"relay server is cut off", serverSays(`{"model":"relay","connected":false}`)},
		{"more than 64 characters", serverSays(`{"model":"clustered","connected":true,"index":` + longNumber + `}`)},
	} {
		for _, message := range tt.messages {
			// The update before it belongs to the same batch, which must not reach the store.
			text := loaded + update(someUUID, changedRows)[0] + message + serverReply
			s, changes, err := playSession(strings.NewReader(text))
			if changes != 1 || s.sub.isResumable() || !strings.Contains(err.Error(), tt.want) {
				t.Errorf("%s gave %d changes and %v, want %q", message, changes, err, tt.want)
			}
		}
	}
}

// The server may replace its database between any two requests, even before it has sent a row.
func TestACancelledMonitorEndsADownloadAndForbidsToResume(t *testing.T) {
	cancelled := notification("monitor_canceled", `["`+sentinelID+`"]`)[0]
	for _, text := range []string{greeting + cancelled + schemaReply + download, greeting + schemaReply + cancelled + download} {
		if changes, err := play(strings.NewReader(text)); changes != 0 || !errors.Is(err, errReplaced) {
			t.Errorf("got %d changes and %v", changes, err)
		}
	}

	resumable := strings.Replace(loaded, zeroUUID, someUUID, 1)
	for text, want := range map[string]bool{resumable: true, resumable + cancelled: false} {
		if s, _, err := playSession(strings.NewReader(text)); s.sub.isResumable() != want {
			t.Errorf("after %v, resumable = %v", err, !want)
		}
	}
}

func TestAServerThatIsCutOffWasRightOnlyUpToItsLastTransaction(t *testing.T) {
	const cutOff = `{"id":0,"result":[{"rows":[{"model":"relay","connected":false}]}]}`
	s, _, err := playSession(strings.NewReader(loaded + serverReply + serverReply + cutOff))
	s.confirm()
	s.advancedAfter = s.advancedAfter.Add(-time.Minute)
	if ago := time.Since(s.currentUntil(err)); ago < time.Minute || ago > maxUnawareTime {
		t.Errorf("after %v, the rows count as right until %v ago", err, ago)
	}
}

// converse runs one call of a session against a server that the test plays. A pipe has no buffer, so each
// write waits for the other end to read.
func converse(t *testing.T, server func(conn net.Conn, in *json.Decoder)) {
	t.Helper()
	ours, theirs := net.Pipe()
	var running sync.WaitGroup
	defer running.Wait()
	defer ours.Close()
	running.Go(func() {
		defer theirs.Close()
		server(theirs, json.NewDecoder(theirs))
		_, _ = io.WriteString(theirs, emptyReply) // The call fails if this does.
	})

	s := newSession(ours, Database{}, Options{}, nil)
	if err := errors.Join(s.setTimeout(10*time.Second), s.call("list_dbs", []any{}, s.discardResult)); err != nil {
		t.Error(err)
	}
}

func TestRequestsOfTheServerAreAnswered(t *testing.T) {
	for want, requests := range map[string][]string{
		`{"error":null,"id":"echo","result":[]}`:          bothOrders(`"echo"`, "echo", `[]`),
		`{"error":null,"id":[1],"result":["a","b",{}]}`:   bothOrders(`[1]`, "echo", `["a","b",{}]`),
		`{"error":"unknown method","id":0,"result":null}`: bothOrders(`0`, "novelty", `[]`),
	} {
		for _, request := range requests {
			converse(t, func(conn net.Conn, in *json.Decoder) {
				var got json.RawMessage
				err := in.Decode(&got)
				_, writeErr := io.WriteString(conn, request)
				if err = errors.Join(err, writeErr, in.Decode(&got)); err != nil || string(got) != want {
					t.Errorf("%s was answered with %s: %v", request, got, err)
				}
			})
		}
	}
}

// A real server reads no request until the client has taken all of its output.
func TestASessionReadsWhileItsRequestWaits(t *testing.T) {
	converse(t, func(conn net.Conn, in *json.Decoder) {
		_, err := io.WriteString(conn, notification("locked", `["a"]`)[0])
		if err = errors.Join(err, in.Decode(new(any))); err != nil {
			t.Error(err)
		}
	})
}
