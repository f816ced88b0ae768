package redis

import (
	"context"
	"fmt"
	"net/url"
	"strconv"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

// extraNames is the parameter of a page's cursor that carries the names beyond the limit. Checkpoints store it.
const extraNames = "held"

// page makes one of the SCAN commands keep to a limit, which Redis takes only as a hint. The names beyond the
// limit travel in the next page's cursor, since a SCAN cursor need not give the same names twice.
func page(from string, limit int, scan func(cursor uint64) ([]string, uint64, error)) ([]string, string, error) {
	cursor, names, err := parseCursor(from)
	if err != nil {
		return nil, "", fmt.Errorf("not a cursor of a scan: %w", err)
	}
	more := from == "" || cursor != 0
	for more && len(names) == 0 {
		names, cursor, err = scan(cursor)
		if err != nil {
			return nil, "", err
		}
		more = cursor != 0
	}
	if cursor == 0 && len(names) <= limit {
		return names, "", nil
	}
	n := min(limit, len(names))
	return names[:n], url.Values{"cursor": {strconv.FormatUint(cursor, 10)}, extraNames: names[n:]}.Encode(), nil
}

func parseCursor(from string) (scanCursor uint64, names []string, err error) {
	if from == "" {
		return 0, nil, nil
	}
	values, err := url.ParseQuery(from)
	if err != nil {
		return 0, nil, err
	}
	scanCursor, err = strconv.ParseUint(values.Get("cursor"), 10, 64)
	return scanCursor, values[extraNames], err
}

// LedgerEntries pages through a namespace.
func (t *Target) LedgerEntries(ctx context.Context, subscriber, namespace, from string, limit int) ([]target.LedgerEntry, string, error) {
	keys, next, err := page(from, limit, func(cursor uint64) ([]string, uint64, error) {
		pairs, cursor, err := t.client.HScan(ctx, namespaceKey(subscriber, namespace), cursor, "", int64(limit)).Result()
		keys := make([]string, len(pairs)/2)
		for i := range keys {
			keys[i] = pairs[2*i]
		}
		return keys, cursor, err
	})
	if err != nil {
		return nil, "", t.wrapErr(err)
	}
	values, err := t.entries(ctx, subscriber, namespace, keys)
	var entries []target.LedgerEntry
	for i, value := range values {
		if value != nil {
			entries = append(entries, target.LedgerEntry{Namespace: namespace, Key: keys[i], Value: value})
		}
	}
	return entries, next, err
}

func (t *Target) entries(ctx context.Context, subscriber, namespace string, keys []string) ([][]byte, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	found, err := t.client.HMGet(ctx, namespaceKey(subscriber, namespace), keys...).Result()
	values := make([][]byte, len(found))
	for i, value := range found {
		if text, ok := value.(string); ok {
			values[i] = []byte(text)
		}
	}
	return values, t.wrapErr(err)
}

// Keys pages through the hashes whose names start with the table's. Redis finds them by walking
// the whole database.
func (t *Target) Keys(ctx context.Context, table target.Table, from string, limit int) ([]wire.Key, string, error) {
	names, next, err := page(from, limit, func(cursor uint64) ([]string, uint64, error) {
		return t.client.ScanType(ctx, cursor, globEscaper.Replace(table.Name)+":*", int64(limit), "hash").Result()
	})
	var keys []wire.Key
	for _, name := range names {
		if isRowOf(table, name) {
			keys = append(keys, parseKey(table.Name, name))
		}
	}
	return keys, next, t.wrapErr(err)
}
