package writer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/subscriber/rule"
	"github.com/tidings/tidings/internal/target"
)

func (d *design) find(match func(*slot) bool) *slot {
	if i := slices.IndexFunc(d.slots, match); i >= 0 {
		return d.slots[i]
	}
	return nil
}

func (w *want) take(s *slot) {
	if s == nil || w.slot != nil {
		return
	}
	w.slot = s
	s.users = append(s.users, w.entity)
	s.pinned = s.pinned || !w.plain
}

// match finds the columns that the table has for the wants, by the surest sign first.
func (d *design) match(wants []*want) {
	hasName := func(w *want, s *slot) bool { return s.was.Name == rule.StoredName(d.layout.Table, w.Name) }
	isFree := func(w *want, s *slot) bool { return !slices.Contains(s.users, w.entity) }
	signs := []func(*want, *slot) bool{
		func(w *want, s *slot) bool { return hasName(w, s) && (!w.plain || s.was.ID == w.Identity()) },
		// A key column cannot be left behind, so it serves the column that has replaced its source.
		func(w *want, s *slot) bool {
			was, _ := w.filled.copyOf(w.Identity())
			replaces := hasName(w, s) && !s.isStillCopied(wants)
			return w.inKey && slices.Contains(d.layout.Key, s.was.Name) && isFree(w, s) && (replaces || was.Name == s.was.Name)
		},
		func(w *want, s *slot) bool {
			return w.plain && (s.was.ID == w.Identity() || s.was.ID == "" && s.was.Name == w.Identity() && isFree(w, s))
		},
		// A source without an ID has never had a namesake, so the table's column is not an earlier one's.
		func(w *want, s *slot) bool {
			return hasName(w, s) && isFree(w, s) && (w.ID == "" || s.was.ID == "" || slices.Contains(d.foreign, s.was.Name))
		},
	}
	for _, sign := range signs {
		for _, w := range wants {
			if w.slot == nil {
				w.take(d.find(func(s *slot) bool { return sign(w, s) }))
			}
		}
	}
	for _, w := range wants {
		if w.slot == nil || !w.plain || len(w.slot.users) > 1 || slices.Contains(d.foreign, w.slot.was.Name) {
			continue
		}
		replacedKey := w.slot.was.ID != "" && slices.Contains(d.layout.Key, w.slot.was.Name)
		if w.slot.was.Identity() != w.Identity() && !replacedKey {
			w.slot.change.To.ID = w.Identity()
		}
	}
}

// rename gives each copy its source's name, unless another rule or another hub needs the one that it has.
func (d *design) rename(wants []*want) {
	moves := map[*slot]string{}
	for _, w := range wants {
		if w.slot == nil || w.slot.pinned || w.slot.was.Name == rule.StoredName(d.layout.Table, w.Name) {
			continue
		}
		was, known := w.remembered()
		renamedHere := known && was.From[was.Copy] != w.Name || !known && w.ID != ""
		if renamedHere || len(d.foreign) == 0 && len(w.slot.users) == 1 {
			moves[w.slot] = w.Name
		}
	}
	for blocked := true; blocked; {
		blocked = false
		for _, s := range d.slots {
			name, moving := moves[s]
			if !moving {
				continue
			}
			holder := d.find(func(other *slot) bool {
				return other != s && (moves[other] == name || moves[other] == "" && other.was.Name == name && d.isNeeded(other))
			})
			if holder != nil {
				delete(moves, s)
				blocked = true
			}
		}
	}
	for _, s := range d.slots {
		if name, moving := moves[s]; moving {
			s.change.To.Name = name
			s.change.To.ID = cmp.Or(s.change.To.ID, s.was.Identity())
		}
	}
	for _, s := range d.slots {
		if name, moving := moves[s]; moving {
			d.vacate(name)
		}
	}
}

func (d *design) isNeeded(s *slot) bool {
	return len(s.users) > 0 || slices.Contains(d.foreign, s.was.Name)
}

// holds reports whether a column's name keeps another from having this one. Only PostgreSQL tells names apart by case.
func (d *design) holds(s *slot, name string) bool {
	if d.layout.Engine == "postgres" {
		return target.CutName(s.change.To.Name) == target.CutName(name)
	}
	return strings.EqualFold(s.change.To.Name, name)
}

// vacate renames the column that holds a name and that no rule fills. It keeps its values until it is pruned.
func (d *design) vacate(name string) {
	s := d.find(func(s *slot) bool { return d.holds(s, name) && !d.isNeeded(s) })
	if s == nil {
		return
	}
	const longestStem = 48 // in bytes, which leaves room for the suffix on every engine
	stem := strings.ToValidUTF8(name[:min(len(name), longestStem)], "") + "_dropped"
	aside := stem
	for n := 2; d.find(func(s *slot) bool { return d.holds(s, aside) }) != nil; n++ {
		aside = fmt.Sprint(stem, n)
	}
	s.change.To.Name = aside
	s.change.To.ID = s.was.Identity()
}

// add gives a want a new column, or the one of its name that another entity fills.
func (d *design) add(w *want) {
	d.vacate(w.Name)
	column := w.Column
	column.Nullable = true
	holder := d.find(func(s *slot) bool { return d.holds(s, w.Name) })
	if holder != nil && (!w.plain || !slices.Contains(holder.users, w.entity) || holder.change.To == column) {
		w.take(holder)
		return
	}
	for n := 2; d.find(func(s *slot) bool { return d.holds(s, column.Name) }) != nil; n++ {
		column.Name = target.HashedName(fmt.Sprint(w.Name, "_", n))
		column.ID = w.Identity()
	}
	if d.layout.Engine == "postgres" && column.Name != target.CutName(column.Name) {
		column.ID = w.Identity()
		column.Name = target.CutName(column.Name)
	}
	_, wasCopied := w.filled.copyOf(w.Identity())
	_, wasFilled := w.filled.named(w.Name)
	if w.plain && wasCopied || !w.plain && wasFilled { // somebody has dropped it from the target
		d.refill = append(d.refill, w.entity)
	}
	s := &slot{change: target.ColumnChange{To: column}}
	d.slots = append(d.slots, s)
	w.take(s)
}
