package writer

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

// Leftover is data that earlier rules wrote, and that the current ones neither update nor remove.
type Leftover struct {
	Subscriber, Entity, Table string
	Columns                   []string // empty if whole rows are left

	isNew  bool // the rules that the target has still write it
	filled filledTable
}

// Command returns the command that removes the data.
func (l Leftover) Command() string {
	return "tidings prune " + shellWords(slices.Concat([]string{l.Subscriber, l.Table}, l.Columns))
}

// ColumnList returns the columns for a message.
func (l Leftover) ColumnList() string { return strings.Join(l.Columns, ", ") }

// NewLeftovers returns the data that will stay behind in the target when it moves to the engine's rules.
func (e *Engine) NewLeftovers(ctx context.Context, hub wire.Hub) ([]Leftover, error) {
	if s, err := e.State(ctx); err != nil || s.Step == 0 || !s.Outdated {
		return nil, nil //nolint:nilerr // a target without a ledger has no leftovers, and Plan reports an outage
	}
	p, tables, err := e.compile(ctx, hub)
	if err != nil {
		return nil, err
	}
	all, err := e.leftovers(ctx, p, tables.memory)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(all, func(l Leftover) bool { return !l.isNew }), nil
}

func (e *Engine) leftovers(ctx context.Context, p *plan, m memory) (found []Leftover, err error) {
	if !e.keepsRows() || len(m.shapes) == 0 {
		return nil, nil
	}
	loaded, err := e.savedRules(ctx, m.state)
	if err != nil {
		return nil, err
	}
	for _, entity := range slices.Sorted(maps.Keys(m.shapes)) {
		saved := m.shapes[entity]
		if _, stalled := p.stalls[entity]; stalled {
			continue
		}
		now := p.shapeOf(p.schemaOf(entity), saved)
		for name, t := range saved.everyTable() {
			_, wasWritten := saved.Tables[name]
			wasWritten = wasWritten && !slices.Contains(loaded.Former, entity)
			left := Leftover{Subscriber: e.Def.Name, Entity: entity, Table: name, isNew: wasWritten, filled: t}
			if _, isWritten := now.Tables[name]; isWritten || p.tables[t.ID] != nil {
				found = append(found, left.columnsIn(p, m)...)
				continue
			}
			_, err := e.target.Describe(ctx, name)
			if errors.Is(err, target.ErrNoTable) {
				continue
			}
			if err != nil {
				return nil, err
			}
			found = append(found, left)
		}
	}
	return found, nil
}

// everyTable yields the tables that an entity writes or has left, by name.
func (s shape) everyTable() iter.Seq2[string, filledTable] {
	all := map[string]filledTable{}
	maps.Copy(all, s.Left)
	maps.Copy(all, s.Tables)
	return func(yield func(string, filledTable) bool) {
		for _, name := range slices.Sorted(maps.Keys(all)) {
			if !yield(name, all[name]) {
				return
			}
		}
	}
}

// columnsIn narrows a leftover in a table that is still written to the columns that nobody fills: first those
// that are newly left, then the others. Withheld columns are erased without being asked.
func (l Leftover) columnsIn(p *plan, m memory) []Leftover {
	t := p.tables[l.filled.ID]
	if t == nil { // its key columns have changed
		return nil
	}
	filled := slices.Concat(t.key, m.writtenByOthers(t.id, false))
	for _, s := range t.shares {
		filled = append(filled, sqltarget.Names(s.columns)...)
	}
	fresh, earlier := l, l
	earlier.isNew = false
	for _, c := range l.filled.Columns[l.filled.KeyLen:] {
		now, exists := c.in(t.Table)
		switch {
		case !exists || slices.Contains(filled, now.Name) || c.isWithheld(p.schemaOf(l.Entity)):
		case c.Left:
			earlier.Columns = append(earlier.Columns, now.Name)
		default:
			fresh.Columns = append(fresh.Columns, now.Name)
		}
	}
	return slices.DeleteFunc([]Leftover{fresh, earlier}, func(l Leftover) bool { return len(l.Columns) == 0 })
}

// leftRows returns a record's rows in the tables that its entity's rules no longer write. The record keeps them,
// so that they are removed if those rules come back or the table is pruned.
func (p *plan) leftRows(rec *record) (left []rowRef) {
	for _, o := range rec.stored.ownedRows {
		if t := p.tables[o.table]; t == nil || t.shares[rec.entity] == nil {
			left = append(left, o)
		}
	}
	return left
}
