package hub

import (
	"cmp"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// appendDiff appends the entries that take a record from what was published to what was read, each
// a copy of base. A record that leaves one scope is sent again in every scope where it stays. Otherwise a
// consumer of both scopes would see only the removal, and delete the record.
func appendDiff(entries []store.Record, base store.Record, code int, now record, stored []store.RecordState) []store.Record {
	slices.SortFunc(stored, func(a, b store.RecordState) int { return cmp.Compare(a.Scope, b.Scope) })
	op, left := classify(now, stored)
	base.Key = now.Key
	base.Type = op.Type(code)
	if op != source.Insert {
		base.Old = now.Old
	}

	removal := wire.Leave
	if op == source.Delete {
		removal = wire.Delete
	}
	for _, state := range left {
		e := base
		e.Op = removal
		e.Scope = state.Scope
		e.Replaces = state.Address
		entries = append(entries, e)
	}
	for _, r := range now.Rows {
		var before store.RecordState
		i, found := slices.BinarySearchFunc(stored, r.Scope, func(state store.RecordState, s wire.Scope) int {
			return cmp.Compare(state.Scope, s)
		})
		if found {
			before = stored[i]
		}
		published := before.Digest != nil
		if published && len(left) == 0 && sameData(before.Digest, r.Digest) {
			continue
		}
		e := base
		e.Op = wire.Insert
		if published {
			e.Op = wire.Update
		}
		e.Scope = r.Scope
		e.Data = r.Data
		e.Digest = r.Digest
		e.Replaces = before.Address
		entries = append(entries, e)
	}
	return entries
}

// classify returns the kind of change that a record has had as a whole, and its states in the scopes that it has left.
func classify(now record, stored []store.RecordState) (op source.Op, left []store.RecordState) {
	op = source.Insert
	for _, state := range stored {
		if state.Digest == nil { // a tombstone
			continue
		}
		i, stays := slices.BinarySearchFunc(now.Rows, state.Scope, func(r row, s wire.Scope) int { return cmp.Compare(r.Scope, s) })
		if !stays {
			left = append(left, state)
		}
		switch {
		case len(now.Rows) == 0:
			op = source.Delete
		case now.Critical || criticalDiffers(state.Digest, now.Rows[min(i, len(now.Rows)-1)].Digest):
			op = source.Critical
		default:
			op = max(op, source.Update)
		}
	}
	return op, left
}

// appendRetraction is appendDiff for a record that cannot be published. Its last published state stays,
// unless it has left a scope. It is then removed from every scope, since it cannot be sent again
// where it stays, and returns to those once it can be published.
func appendRetraction(entries []store.Record, base store.Record, code int, now record, stored []store.RecordState) []store.Record {
	published := slices.DeleteFunc(slices.Clone(stored), func(state store.RecordState) bool { return state.Digest == nil })
	hasLeft := func(state store.RecordState) bool {
		return !slices.ContainsFunc(now.Rows, func(r row) bool { return r.Scope == state.Scope })
	}
	if !slices.ContainsFunc(published, hasLeft) {
		return entries
	}
	base.Key = now.Key
	base.Op = wire.Leave
	base.Type = source.Update.Type(code)
	for _, state := range published {
		base.Scope = state.Scope
		base.Replaces = state.Address
		entries = append(entries, base)
	}
	return entries
}
