package hub

import (
	"cmp"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// appendDiff appends the entries that take a record from what was published to what was read, each
// a copy of base. A record that leaves one scope is sent again in every scope where it stays, or a
// consumer of both would take the removal for the last word.
func appendDiff(entries []store.Record, base store.Record, code int, now record, held []store.Held) []store.Record {
	slices.SortFunc(held, func(a, b store.Held) int { return cmp.Compare(a.Scope, b.Scope) })
	var left []store.Held
	op, removal := source.Insert, wire.Leave
	for _, h := range held {
		if h.Digest == nil {
			continue
		}
		i, stays := slices.BinarySearchFunc(now.Rows, h.Scope, func(r row, s wire.Scope) int { return cmp.Compare(r.Scope, s) })
		if !stays {
			left = append(left, h)
		}
		switch {
		case len(now.Rows) == 0:
			op, removal = source.Delete, wire.Delete
		case now.Critical || criticalDiffers(h.Digest, now.Rows[min(i, len(now.Rows)-1)].Digest):
			op = source.Critical
		default:
			op = max(op, source.Update)
		}
	}
	if base.Key, base.Type = now.Key, op.Type(code); op != source.Insert {
		base.Old = now.Old
	}

	for _, h := range left {
		e := base
		e.Op, e.Scope, e.Row = removal, h.Scope, h.Row
		entries = append(entries, e)
	}
	for _, r := range now.Rows {
		e := base
		e.Op, e.Scope, e.Data, e.Digest = wire.Insert, r.Scope, r.Data, r.Digest
		if i, found := slices.BinarySearchFunc(held, r.Scope, func(h store.Held, s wire.Scope) int { return cmp.Compare(h.Scope, s) }); found {
			if e.Row = held[i].Row; held[i].Digest != nil {
				if e.Op = wire.Update; len(left) == 0 && sameData(held[i].Digest, r.Digest) {
					continue
				}
			}
		}
		entries = append(entries, e)
	}
	return entries
}

// appendRetraction is appendDiff for a record that cannot be published. Its last published state stays,
// unless it has left a scope. It is then removed from every scope, since it cannot be sent again
// where it stays, and returns to those once it can be published.
func appendRetraction(entries []store.Record, base store.Record, code int, now record, held []store.Held) []store.Record {
	published := slices.DeleteFunc(slices.Clone(held), func(h store.Held) bool { return h.Digest == nil })
	hasLeft := func(h store.Held) bool {
		return !slices.ContainsFunc(now.Rows, func(r row) bool { return r.Scope == h.Scope })
	}
	if !slices.ContainsFunc(published, hasLeft) {
		return entries
	}
	base.Key, base.Op, base.Type = now.Key, wire.Leave, source.Update.Type(code)
	for _, h := range published {
		base.Scope, base.Row = h.Scope, h.Row
		entries = append(entries, base)
	}
	return entries
}
