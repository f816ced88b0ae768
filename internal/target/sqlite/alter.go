package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	driver "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

var _ target.Alterer = (*Target)(nil)

// AlterScript implements target.Alterer. A script that rebuilds the table has its own transaction.
func (t *Target) AlterScript(ctx context.Context, a target.Alteration) (statements []string, err error) {
	err = t.WithConn(ctx, func(conn *sql.Conn) error {
		_, text, err := t.dialect.layout(ctx, conn, a.From.Name)
		if err != nil {
			return err
		}
		s, err := newScript(a, text)
		if err != nil {
			return err
		}
		statements = s.native
		if s.edited {
			statements = slices.Concat([]string{"PRAGMA foreign_keys = off", "BEGIN"}, s.rebuild, s.native, []string{"COMMIT"})
		}
		return nil
	})
	return statements, err
}

// AlterTable takes one transaction. It rebuilds the table only for another type or key.
func (t *Target) AlterTable(ctx context.Context, a target.Alteration) error {
	return t.changeSchema(ctx, a.From.Name, func(conn *sql.Conn) error {
		now, text, err := t.dialect.layout(ctx, conn, a.From.Name)
		if errors.Is(err, target.ErrNoTable) {
			return target.ErrAltered
		}
		if err != nil {
			return err
		}
		if err := sqltarget.CheckAlterable(t, a, now); err != nil {
			return err
		}
		s, err := newScript(a, text)
		if err != nil {
			return err
		}
		return refusal(a, s.run(ctx, conn))
	})
}

// changeSchema changes one table in a transaction, and records that for the stamps.
func (t *Target) changeSchema(ctx context.Context, table string, change func(*sql.Conn) error) error {
	err := t.WithOwnConn(ctx, func(conn *sql.Conn) error {
		// Without secure_delete, the values of an emptied column would stay in the file's free pages.
		const begin = "PRAGMA foreign_keys = off; PRAGMA secure_delete = on; PRAGMA busy_timeout = 2000; BEGIN IMMEDIATE"
		if _, err := conn.ExecContext(ctx, begin); err != nil {
			return err
		}
		if err := t.dialect.keepingStamp(ctx, conn, table, change); err != nil {
			return err
		}
		_, err := conn.ExecContext(ctx, "COMMIT")
		return err
	})
	if primaryCode(err) == codes.SQLITE_BUSY {
		return fmt.Errorf("altering table %s: %w", table, target.ErrBusy)
	}
	return err
}

func primaryCode(err error) int {
	if e, ok := errors.AsType[*driver.Error](err); ok {
		return e.Code() & 0xff
	}
	return 0
}

func refusal(a target.Alteration, err error) error {
	refusals := []int{codes.SQLITE_ERROR, codes.SQLITE_CONSTRAINT, codes.SQLITE_MISMATCH}
	if errors.Is(err, errNullKey) || slices.Contains(refusals, primaryCode(err)) {
		return sqltarget.Refused(a, err)
	}
	return err
}

var errNullKey = errors.New("its rows have no value for the new primary key")

// script is an alteration in two parts: an edit of the definition, under the old names, and then what ALTER TABLE can do.
type script struct {
	text      *definition
	edited    bool
	movesRows bool     // the edit changes how rows are stored
	key       []string // the new key, by the old names
	rebuild   []string
	native    []string
}

func newScript(a target.Alteration, text *definition) (script, error) {
	edits, err := sqltarget.Edits(a)
	if err != nil {
		return script{}, err
	}
	s := script{text: text, movesRows: a.Key != nil, key: slices.Clone(a.Key)}
	original := text.String()
	table := a.From.Name
	var additions []string
	for _, e := range edits {
		at := slices.Index(a.Key, e.To.Name)
		switch {
		case e.Adds() && at >= 0:
			return script{}, sqltarget.Refused(a, errNullKey)
		case e.Adds():
			additions = append(additions, "ALTER TABLE "+table+" ADD COLUMN "+columnLine(e.To, e.To.ID))
		case e.Drop:
			s.native = append(s.native, "ALTER TABLE "+table+" DROP COLUMN "+quote(e.From))
		case e.Empty:
			s.native = append(s.native, sqltarget.EmptyColumn(table, quote(e.From)))
		case at >= 0:
			s.key[at] = e.From
		}
		s.editColumn(e)
	}
	if s.key != nil {
		text.setKey(a.From.Key, s.key)
	}
	s.edited = text.String() != original
	s.native = slices.Concat(s.native, sqltarget.Renames(table, edits, quote), additions)
	columns := sqltarget.Names(a.From.Columns)
	values := make([]string, len(columns))
	for i, name := range columns {
		values[i] = quote(name)
	}
	s.rebuild = text.rebuild(columns, values)
	return s, nil
}

func (s *script) editColumn(e sqltarget.Edit) {
	c, found := s.text.column(e.From)
	if !found || e.Adds() {
		return
	}
	if e.Retype && judge(e.Old, e.To) != target.Fits {
		c.retype(e.Old.Type, typeFor(e.To))
		s.movesRows = true
	}
	if e.Relax {
		c.remove(notNull)
	}
	if e.To.ID != "" {
		c.mark(e.To.ID)
	}
	s.text.set(c)
}

func (s *script) run(ctx context.Context, conn *sql.Conn) error {
	if err := s.checkKey(ctx, conn); err != nil {
		return err
	}
	if s.movesRows {
		return sqltarget.ExecAll(ctx, conn, slices.Concat(s.rebuild, s.native))
	}
	if s.edited {
		if err := s.replaceDefinition(ctx, conn); err != nil {
			return err
		}
	}
	return sqltarget.ExecAll(ctx, conn, s.native)
}

// checkKey looks for NULLs itself, since SQLite would make up a number for one in an INTEGER key.
func (s *script) checkKey(ctx context.Context, conn *sql.Conn) error {
	if s.key == nil {
		return nil
	}
	conditions := make([]string, len(s.key))
	for i, name := range s.key {
		conditions[i] = quote(name) + " IS NULL"
	}
	var hasNull bool
	query := "SELECT EXISTS (SELECT 1 FROM " + quote(s.text.name) + " WHERE " + strings.Join(conditions, " OR ") + ")"
	if err := conn.QueryRowContext(ctx, query).Scan(&hasNull); err != nil {
		return err
	}
	if hasNull {
		return errNullKey
	}
	return nil
}

// replaceDefinition is SQLite's own procedure for a change that leaves the stored rows as they are. The new version of
// the schema makes every connection read it again.
func (s *script) replaceDefinition(ctx context.Context, conn *sql.Conn) error {
	var version int
	if err := conn.QueryRowContext(ctx, "PRAGMA schema_version").Scan(&version); err != nil {
		return err
	}
	if _, err := conn.ExecContext(ctx, "PRAGMA writable_schema = on"); err != nil {
		return err
	}
	const update = "UPDATE sqlite_schema SET sql = ? WHERE type = 'table' AND name = ?"
	if _, err := conn.ExecContext(ctx, update, s.text.String(), s.text.name); err != nil {
		return err
	}
	// The query fails, and the transaction with it, unless SQLite can parse the new text.
	return sqltarget.ExecAll(ctx, conn, []string{
		fmt.Sprintf("PRAGMA schema_version = %d", version+1),
		"PRAGMA writable_schema = reset",
		"SELECT 1 FROM " + quote(s.text.name) + " LIMIT 0",
	})
}
