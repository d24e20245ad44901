// Package schematest derives the schemas of older releases for tests.
package schematest

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Without copies a schema file, less some parts named "table" or "table.column",
// and returns the copy's path.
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
		table, column, ok := strings.Cut(part, ".")
		if columns, _ := schema.Tables[table]["columns"].(map[string]any); ok {
			delete(columns, column)
		} else {
			delete(schema.Tables, table)
		}
	}
	if data, err = json.Marshal(schema); err != nil {
		t.Fatal(err)
	}
	path = filepath.Join(t.TempDir(), "old.ovsschema")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
