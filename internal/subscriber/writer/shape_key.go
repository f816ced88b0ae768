package writer

import (
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

// reuseKey lets a key column whose source was dropped serve the column that has replaced it in a plain copy's key.
// The table's rows may have no values for that column yet, so it could not become the key. The hub sends every record again,
// and removes each old key that is not a new one too, so the rows end up right whether or not the values are the same.
func (d *design) reuseKey(wants []*want, schema wire.Schema) {
	if len(schema.Key) != len(d.layout.Key) || len(d.foreign) > 0 || wants[0].filled.KeepsRows {
		return
	}
	heirs := map[*want]*slot{}
	for i, name := range d.layout.Key {
		w := wants[i]
		old := d.find(func(s *slot) bool { return s.was.Name == name })
		if w.slot == old {
			continue
		}
		hasValues := w.slot != nil && !w.slot.was.Nullable
		if hasValues || old == nil || len(old.users) > 0 || schema.Withholds(old.was.Identity()) {
			return
		}
		if d.alterer.Judge(d.layout, name, d.engine, w.Column) == target.Lossy {
			return
		}
		heirs[w] = old
	}
	for w, old := range heirs {
		if w.slot != nil {
			w.slot.users = nil
			w.slot = nil
		}
		w.take(old)
	}
}

// isStillCopied reports whether a column's own source is among the wants, under any name.
func (s *slot) isStillCopied(wants []*want) bool {
	return slices.ContainsFunc(wants, func(w *want) bool { return w.plain && w.Identity() == s.was.ID })
}
