package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

var _ target.Alterer = (*Target)(nil)

// alterSettings bounds the wait for a lock, since the table's readers queue behind it.
const alterSettings = `SET LOCAL lock_timeout = '1s'; SET LOCAL statement_timeout = 0;
	SET LOCAL idle_in_transaction_session_timeout = '12s'; SET CONSTRAINTS ALL IMMEDIATE`

// AlterScript implements target.Alterer.
func (t *Target) AlterScript(ctx context.Context, a target.Alteration) ([]string, error) {
	statements, err := alterScript(ctx, t.pool, a)
	return statements, t.wrapErr(err)
}

// AlterTable takes one transaction. Readers wait only from its first DDL on, which comes after columns are emptied.
func (t *Target) AlterTable(ctx context.Context, a target.Alteration) error {
	err := pgx.BeginTxFunc(ctx, t.pool, pgx.TxOptions{BeginQuery: pgdb.BeginWrite + "; " + alterSettings}, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "LOCK TABLE "+a.From.Name+" IN SHARE ROW EXCLUSIVE MODE"); err != nil {
			return err
		}
		now, err := t.layout(ctx, tx, a.From.Name)
		if err != nil {
			return err
		}
		if err := sqltarget.CheckAlterable(t, a, now); err != nil {
			return err
		}
		statements, err := alterScript(ctx, tx, a)
		if err != nil {
			return err
		}
		return runKeepingStamp(ctx, tx, a.From.Name, statements)
	})
	return t.wrapErr(alterError(a, err))
}

// runKeepingStamp notes in the table's comment where the statements have moved its rows.
func runKeepingStamp(ctx context.Context, tx pgx.Tx, table string, statements []string) error {
	query := `SELECT c.oid || '/' || ` + pgdb.StorageOf("c") + `, coalesce(obj_description(c.oid, 'pg_class'), '')
		FROM pg_class c WHERE c.oid = $1::text::regclass`
	var before, after, comment string
	if err := tx.QueryRow(ctx, query, table).Scan(&before, &comment); err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, strings.Join(statements, ";\n")+";"); err != nil {
		return err
	}
	if err := tx.QueryRow(ctx, query, table).Scan(&after, nil); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, commentOnTable(table, markedComment(comment, after, shownStorage(before, comment))))
	return err
}

func alterError(a target.Alteration, err error) error {
	const lockNotAvailable, deadlock = "55P03", "40P01"
	switch code := pgdb.Code(err); {
	case code == lockNotAvailable, code == deadlock:
		return fmt.Errorf("altering table %s: %w", a.From.Name, target.ErrBusy)
	case code == undefinedTable:
		return target.ErrAltered
	case code != "" && slices.Contains([]string{"0A", "22", "23", "2B", "42", "54", "P0"}, code[:2]):
		return sqltarget.Refused(a, err)
	}
	return err
}

// annotations is what an alteration needs to know of a table besides its layout.
type annotations struct {
	Comment  string
	KeyName  string            // of the primary key's constraint
	Comments map[string]string // by column
}

func alterScript(ctx context.Context, q pgdb.Querier, a target.Alteration) ([]string, error) {
	edits, err := sqltarget.Edits(a)
	if err != nil {
		return nil, err
	}
	table := a.From.Name
	rows, _ := q.Query(ctx, `SELECT coalesce(obj_description(id, 'pg_class'), ''),
			coalesce((SELECT conname::text FROM pg_constraint WHERE conrelid = id AND contype = 'p'), ''),
			(SELECT json_object_agg(attname, coalesce(col_description(id, attnum), '')) FROM pg_attribute WHERE attrelid = id)
		FROM (SELECT $1::text::regclass::oid) t(id)`, table)
	notes, err := pgx.CollectOneRow(rows, pgx.RowToStructByPos[annotations])
	if err != nil {
		return nil, err
	}
	key := storeNames(a, edits)
	var statements, actions, afterwards, additions, marks []string
	if key != nil && notes.KeyName != "" {
		statements = append(statements, "ALTER TABLE "+table+" DROP CONSTRAINT "+quote(notes.KeyName))
	}
	for _, e := range edits {
		actions = append(actions, columnActions(a.Engine, e)...)
		switch {
		case e.Adds():
			additions = append(additions, "ADD COLUMN "+quote(e.To.Name)+" "+typeFor(a.Engine, e.To))
		case e.Empty && e.Relax:
			afterwards = append(afterwards, sqltarget.EmptyColumn(table, quote(e.From)))
		case e.Empty:
			statements = slices.Insert(statements, 0, sqltarget.EmptyColumn(table, quote(e.From)))
		}
		if e.To.ID != "" {
			marks = append(marks, commentOnColumn(table, quote(e.To.Name), sqltarget.WithMark(notes.Comments[e.From], e.To.ID)))
		}
	}
	if key != nil {
		additions = append(additions, "ADD PRIMARY KEY "+sqltarget.QuoteAll(key, quote))
	}
	if a.From.Made && !strings.Contains(notes.Comment, sqltarget.MadeMark) {
		marks = append(marks, commentOnTable(table, sqltarget.MadeMark))
	}
	renames := sqltarget.Renames(table, edits, quote)
	return slices.Concat(statements, alterWith(table, actions), afterwards, renames, alterWith(table, additions), marks), nil
}

func alterWith(table string, actions []string) []string {
	if len(actions) == 0 {
		return nil
	}
	return []string{"ALTER TABLE " + table + " " + strings.Join(actions, ", ")}
}

// storeNames gives the edits the names that PostgreSQL can keep apart, as createTable does. It returns the new key under them.
func storeNames(a target.Alteration, edits []sqltarget.Edit) (key []string) {
	uses := map[string]int{}
	for _, c := range a.From.Columns {
		uses[c.Name]++
	}
	for _, e := range edits {
		uses[e.From]--
		uses[target.CutName(e.To.Name)]++
	}
	key = slices.Clone(a.Key)
	for i, e := range edits {
		stored := target.CutName(e.To.Name)
		if uses[stored] > 1 {
			stored = target.HashedName(e.To.Name)
		}
		if at := slices.Index(key, e.To.Name); at >= 0 {
			key[at] = stored
		}
		edits[i].To.Name = stored
	}
	return key
}

// columnActions returns the parts of an ALTER TABLE that change a column under its old name.
func columnActions(engine string, e sqltarget.Edit) (actions []string) {
	column := quote(e.From)
	if e.Drop {
		return []string{"DROP COLUMN " + column}
	}
	if e.Relax {
		actions = append(actions, "ALTER COLUMN "+column+" DROP NOT NULL")
	}
	fit, typ := judge(e.Old, engine, e.To)
	if !e.Retype || fit == target.Fits {
		return actions
	}
	value := column
	hasCast := []wire.Kind{wire.Bool, wire.Int, wire.BigInt, wire.Decimal, wire.Float}
	switch {
	case e.Empty:
		value = "NULL"
	case fit == target.Lossy && e.Old.Kind != wire.Text && (!slices.Contains(hasCast, e.Old.Kind) || !slices.Contains(hasCast, e.To.Kind)):
		value += "::text"
	}
	return append(actions, "ALTER COLUMN "+column+" TYPE "+typ+" USING "+value+"::"+typ)
}
