package writer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

// Prune removes what earlier rules have left in a table. Columns are dropped if tidings made them, and otherwise emptied in
// the rows that it wrote. Without columns, those rows are deleted.
func (e *Engine) Prune(ctx context.Context, table string, columns []string) error {
	if err := e.adoptRules(ctx); err != nil {
		return err
	}
	hub, err := e.Feed.Hub(ctx)
	if err != nil {
		return err
	}
	p, tables, err := e.compileAltered(ctx, hub, e.compileFitting)
	if err != nil {
		return err
	}
	left, err := e.leftovers(ctx, p, tables.memory)
	if err != nil {
		return err
	}
	left = slices.DeleteFunc(left, func(l Leftover) bool { return l.Table != table || len(l.Columns) == 0 != (len(columns) == 0) })
	if len(columns) == 0 {
		return e.pruneRows(ctx, tables.memory, table, left)
	}
	drop := target.Alteration{From: tables.layouts[table]}
	var empty []string
	for _, column := range slices.Compact(slices.Sorted(slices.Values(columns))) {
		switch {
		case slices.Contains(tables.leftover[table], column):
			drop.Columns = append(drop.Columns, target.ColumnChange{From: column, Drop: true})
		case slices.ContainsFunc(left, func(l Leftover) bool { return slices.Contains(l.Columns, column) }):
			empty = append(empty, column)
		default:
			return fmt.Errorf("%s is not a column of %s that tidings has filled and no longer fills; check the names", column, table)
		}
	}
	for _, l := range left {
		if err := e.emptyColumns(ctx, tables.memory, l, empty); err != nil {
			return err
		}
	}
	if len(drop.Columns) > 0 {
		if err := e.target.(target.Alterer).AlterTable(ctx, drop); err != nil {
			return err
		}
	}
	return e.fenceAllPlans(ctx, nil)
}

// adoptRules moves the ledger to the engine's rules, after which no process can write under earlier ones.
func (e *Engine) adoptRules(ctx context.Context) error {
	for {
		s, err := e.State(ctx)
		if err != nil || !s.Outdated {
			return err
		}
		if err := e.Reload(ctx, s); err != nil && !errors.Is(err, target.ErrStale) {
			return err
		}
		current, err := e.Current(ctx)
		if err != nil {
			return err
		}
		if current != e {
			return errors.New("the hub's entities have changed meanwhile; try again")
		}
	}
}

// emptyColumns sets those of a leftover's columns that are among the wanted ones to NULL.
func (e *Engine) emptyColumns(ctx context.Context, m memory, l Leftover, wanted []string) (err error) {
	if !slices.ContainsFunc(l.Columns, func(name string) bool { return slices.Contains(wanted, name) }) {
		return nil
	}
	t := staleTable{name: l.Table, filled: l.filled}
	t.layout, err = describe(ctx, e.target, l.Table)
	if err != nil {
		return err
	}
	for _, c := range l.filled.Columns {
		if now, _ := c.in(t.layout.Table); slices.Contains(l.Columns, now.Name) && slices.Contains(wanted, now.Name) {
			t.columns = append(t.columns, c)
		}
	}
	refused, err := e.eraseColumns(ctx, m, l.Entity, t)
	if err != nil || !refused {
		return err
	}
	return fmt.Errorf("table %s keeps some values in %s, since it refuses NULL there or has rows that outlast their records; "+
		"remove those yourself", l.Table, l.ColumnList())
}

func (e *Engine) pruneRows(ctx context.Context, m memory, table string, left []Leftover) error {
	if len(left) == 0 {
		return fmt.Errorf("no rule has left rows in table %s; if a rule still writes it, name the columns to remove", table)
	}
	for _, l := range left {
		described, err := e.target.Describe(ctx, table)
		if err != nil {
			return err
		}
		for from, more := "", true; more; more = from != "" {
			var entries []target.LedgerEntry
			entries, from, err = e.target.LedgerEntries(ctx, m.state.ledger, recordNamespace(l.Entity), from, sweepPage)
			if err != nil {
				return err
			}
			if err := e.deleteLeftRows(ctx, m, l, described, entries); err != nil {
				return err
			}
		}
	}
	return nil
}

// deleteLeftRows deletes the rows that a page of records has left in a table, except those that a sibling owns too.
func (e *Engine) deleteLeftRows(ctx context.Context, m memory, l Leftover, table target.Table, page []target.LedgerEntry) error {
	records := make([]*record, len(page))
	for i, entry := range page {
		records[i] = &record{entity: l.Entity, keyText: entry.Key}
	}
	me := writer{Ledger: m.state.ledger, Epoch: m.state.epoch()}
	me.Tables = map[uint32]writtenTable{l.filled.ID: {Namespace: table.SchemaName}}
	siblings := siblingsOf(me, m.others)
	var shares siblingShares
	if len(siblings) > 0 {
		release, err := e.acquireLease(ctx, me.Ledger)
		if err != nil {
			return err
		}
		defer release()
		err = e.amend(ctx, me.Ledger, func(tx target.Tx, _ State) error { return readRecordStates(ctx, tx, records) })
		if err != nil {
			return err
		}
		shares, err = e.readShares(ctx, me, siblings, rowsIn(l.filled.ID, records))
		if err != nil {
			return err
		}
	}
	return e.amend(ctx, me.Ledger, func(tx target.Tx, s State) error {
		if s.Outdated {
			return errors.New("the rules have changed meanwhile; look at the latest revision, and try again")
		}
		if err := readRecordStates(ctx, tx, records); err != nil {
			return err
		}
		w := l.filled.deletion(table)
		for row := range rowsIn(l.filled.ID, records) {
			if key, err := wire.ParseKey(row.key); err == nil && len(key) == w.KeyLen && len(shares[row]) == 0 {
				w.Rows = append(w.Rows, valuesOf(key))
			}
		}
		if err := writeAll(ctx, tx, w); err != nil {
			return err
		}
		return commit(ctx, tx, releasedFrom(l.filled.ID, records), s)
	})
}

// rowsIn returns the rows that some records own in a table, by their fullRef.
func rowsIn(table uint32, records []*record) map[rowRef]*record {
	rows := map[rowRef]*record{}
	for _, rec := range records {
		for _, o := range rec.stored.ownedRows {
			if o.table == table {
				rows[rec.fullRef(o)] = rec
			}
		}
	}
	return rows
}

// releasedFrom returns the ledger's entries by which some records give up their rows in a table.
func releasedFrom(table uint32, records []*record) (entries []target.LedgerEntry) {
	for _, rec := range records {
		state := rec.stored
		state.ownedRows = slices.DeleteFunc(slices.Clone(state.ownedRows), func(o rowRef) bool { return o.table == table })
		if len(state.ownedRows) < len(rec.stored.ownedRows) {
			entries = append(entries, target.LedgerEntry{Namespace: recordNamespace(rec.entity), Key: rec.keyText, Value: state.encode()})
		}
	}
	return entries
}

// deletion returns a write without rows that deletes by the key that the entity has used.
func (t filledTable) deletion(table target.Table) target.Write {
	w := target.Write{Table: table, Action: target.Delete, KeyLen: t.KeyLen}
	for _, c := range t.Columns[:t.KeyLen] {
		now, _ := c.in(table)
		w.Columns = append(w.Columns, wire.Column{Name: now.Name, Kind: c.Kind, Type: c.Type})
	}
	if len(table.Columns) == 0 {
		w.Table.Key = sqltarget.Names(w.Columns)
	}
	return w
}

// writeAll fails if the target refuses a row.
func writeAll(ctx context.Context, tx target.Tx, w target.Write) error {
	if len(w.Rows) == 0 {
		return nil
	}
	refusals, err := tx.Write(ctx, []target.Write{w})
	if err != nil || len(refusals) == 0 {
		return err
	}
	return fmt.Errorf("table %s refuses to lose %d rows: %s; prune first the tables that refer to it", w.Table.Name, len(refusals),
		refusals[0].Reason)
}
