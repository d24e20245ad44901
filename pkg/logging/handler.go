package logging

import (
	"context"
	"log/slog"
	"os"
	"slices"
)

// handler is the slog.Handler that turns records into entries. It flattens groups into keys
// such as "group.key".
//
// The methods work on a copy of the handler, which still shares the array behind fields. They
// clip that slice before they append, so that the original is not changed.
type handler struct {
	level  slog.Leveler
	emit   func(entry)
	module string
	// prefix holds the names of the open groups, each followed by a dot.
	prefix string
	// fields holds the attributes that WithAttrs has added.
	fields []field
}

func (h handler) Enabled(_ context.Context, level slog.Level) bool {
	return level >= h.level.Level()
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	h.fields = slices.Clip(h.fields)
	for _, a := range attrs {
		h.add(h.prefix, a)
	}
	return h
}

func (h handler) WithGroup(name string) slog.Handler {
	if name != "" {
		h.prefix += name + "."
	}
	return h
}

func (h handler) Handle(_ context.Context, r slog.Record) error {
	h.fields = slices.Clip(h.fields)
	for a := range r.Attrs {
		h.add(h.prefix, a)
	}
	h.emit(entry{
		time:    r.Time,
		pid:     os.Getpid(),
		level:   r.Level,
		module:  h.module,
		message: r.Message,
		fields:  h.fields,
	})
	return nil
}

// add records an attribute as a field, or as the module if its key is ModuleKey.
func (h *handler) add(prefix string, a slog.Attr) {
	value := a.Value.Resolve()
	switch {
	case value.Kind() == slog.KindGroup:
		if a.Key != "" {
			prefix += a.Key + "."
		}
		for _, member := range value.Group() {
			h.add(prefix, member)
		}
	case a.Key == "":
		// An attribute without a key is ignored.
	case prefix+a.Key == ModuleKey && !needsQuotes(value.String()):
		// The module column is never quoted, so only a plain word may go there.
		h.module = rootModule + "." + value.String()
	default:
		h.fields = append(h.fields, newField(prefix+a.Key, value))
	}
}
