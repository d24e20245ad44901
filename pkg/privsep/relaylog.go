package privsep

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strings"
)

// plainTextLimit is roughly how much plain text relayLog keeps for an error message.
const plainTextLimit = 400

// relayLog reads the helper's standard error to its end, and writes each log record to the
// agent's log. It returns the beginning of the text that was not log records, which is where
// sudo explains why it has refused.
func relayLog(stderr io.Reader, log *slog.Logger) string {
	var plainText strings.Builder
	lines := bufio.NewScanner(stderr)
	for lines.Scan() {
		record, level, err := parseRecord(lines.Bytes())
		if err == nil {
			relayRecord(log, level, record)
			continue
		}
		log.Debug("the helper wrote", "text", lines.Text())
		if plainText.Len() < plainTextLimit {
			fmt.Fprintf(&plainText, "%.*s ", plainTextLimit, lines.Text())
		}
	}

	// The scanner gives up at a line that is too long. The helper must not block on a full pipe then.
	_, _ = io.Copy(io.Discard, stderr)
	return strings.TrimSpace(plainText.String())
}

// parseRecord decodes a line that slog's JSON handler has written.
func parseRecord(line []byte) (record map[string]any, level slog.Level, err error) {
	if err := json.Unmarshal(line, &record); err != nil {
		return nil, 0, err
	}
	levelName := fmt.Sprint(record[slog.LevelKey])
	err = level.UnmarshalText([]byte(levelName))
	return record, level, err
}

// relayRecord logs a record again, with its attributes in the order of their keys.
func relayRecord(log *slog.Logger, level slog.Level, record map[string]any) {
	for _, key := range slices.Sorted(maps.Keys(record)) {
		isBuiltIn := key == slog.TimeKey || key == slog.LevelKey || key == slog.MessageKey
		if !isBuiltIn {
			log = log.With(key, record[key])
		}
	}
	log.Log(context.Background(), level, fmt.Sprint(record[slog.MessageKey]))
}
