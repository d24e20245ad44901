// Package schematest derives the schemas of older releases for tests.
package schematest

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Without writes a temporary copy of a schema file that lacks some parts, and returns
// the copy's path. Each part is named as "table" or "table.column".
func Without(t *testing.T, path string, parts ...string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var schema struct {
		Name    string                    `json:"name"`
		Version string                    `json:"version"`
		Tables  map[string]map[string]any `json:"tables"`
	}
	if err := json.Unmarshal(data, &schema); err != nil {
		t.Fatal(err)
	}

	schema.Version = "1.0.0"
	for _, part := range parts {
		table, column, isColumn := strings.Cut(part, ".")
		if isColumn {
			columns, _ := schema.Tables[table]["columns"].(map[string]any)
			delete(columns, column)
		} else {
			delete(schema.Tables, table)
		}
	}

	data, err = json.Marshal(schema)
	if err != nil {
		t.Fatal(err)
	}
	path = filepath.Join(t.TempDir(), "old.ovsschema")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
