package relay

import (
	"context"
	"net/url"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// snapshot implements source.Snapshot on a view of the copy.
type snapshot struct {
	relay *Relay
	view  store.MirrorView
}

func (s snapshot) Read(ctx context.Context, e source.Entity, keys []wire.Key, yield func([][]byte, bool) error) error {
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = key.String()
	}
	row := make([][]byte, len(e.Selected))
	return s.view.Records(ctx, e.Name, names, func(m *store.MirrorRow) error {
		reader, err := s.relay.readerOf(ctx, m.Schema, e.Schema)
		if err != nil {
			return err
		}
		values, err := reader.Values(m.Data)
		if err != nil {
			return err
		}
		clear(row)
		for i, v := range values {
			if v.Valid {
				row[i] = []byte(v.Text)
			}
		}
		for i, level := range strings.Split(string(m.Scope), "/") {
			text, err := url.PathUnescape(level)
			if err != nil || level == "_" || i >= len(e.Scope) { // "_" stands for NULL
				continue
			}
			row[len(values)+i] = []byte(text)
		}
		return yield(row, false)
	})
}

func (s snapshot) Keys(ctx context.Context, e source.Entity, after wire.Key, limit int) ([]wire.Key, error) {
	from := ""
	if after != nil {
		from = after.String()
	}
	names, err := s.view.Keys(ctx, e.Name, from, limit)
	if err != nil {
		return nil, err
	}
	keys := make([]wire.Key, len(names))
	for i, name := range names {
		keys[i], err = wire.ParseKey(name)
		if err != nil {
			return nil, err
		}
	}
	return keys, nil
}

// Lookup finds nothing, as a relayed entity watches no table.
func (snapshot) Lookup(context.Context, source.Entity, string, []source.Change, int) ([]wire.Key, error) {
	return nil, nil
}
