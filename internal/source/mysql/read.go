package mysql

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/source"
)

// snapshot is a REPEATABLE READ transaction, which a failed statement leaves intact.
type snapshot struct {
	source   *Source
	tx       *sql.Tx
	verified map[string]*shape // by schema id
}

// shape is an entity's table, known to fit the published schema to the end of the snapshot.
type shape struct {
	*table
	key    []mysqldb.Column
	keysIn string // for a FROM clause
	unique bool   // a key has one row at most
}

func (sn *snapshot) shape(ctx context.Context, e source.Entity) (*shape, error) {
	if known := sn.verified[e.Schema.ID]; known != nil {
		return known, nil
	}
	name, err := sn.source.resolve(e.Table)
	if err != nil {
		return nil, err
	}
	if err := probe(ctx, sn.tx, e, &table{Table: name}); err != nil {
		return nil, err
	}
	t, err := sn.source.table(ctx, sn.tx, e.Table)
	if err != nil {
		return nil, err
	}
	available, err := t.available(ctx, sn.tx, e.Entity, e.Schema.Key)
	if err == nil {
		err = fits(e, available)
	}
	if err != nil {
		return nil, err
	}
	sh := &shape{table: t, keysIn: t.String(), unique: e.Query == "" && len(e.Key) == 0}
	if e.Computed {
		sh.keysIn = derived(e.Query)
		for _, c := range keyColumns(e) {
			own, _ := t.column(c.Name)
			sh.key = append(sh.key, mysqldb.Column{Column: c, Collation: own.Collation})
		}
	} else if sh.key, err = t.pick("key", e.Schema.Key); err != nil {
		return nil, err
	}
	sn.verified[e.Schema.ID] = sh
	return sh, nil
}

// fits tells whether the columns of today still read as the published ones.
func fits(e source.Entity, available []wire.Column) error {
	for _, was := range e.Selected {
		i := slices.IndexFunc(available, func(c wire.Column) bool { return strings.EqualFold(c.Name, was.Name) })
		if i < 0 {
			return source.Broken("column %q is gone; restore it, or mend the definition and run tidings apply", was.Name)
		}
		if now := available[i]; now.Kind != was.Kind || exact(now, "") != exact(was, "") || floatBits(now) != floatBits(was) {
			return source.Broken("column %q has changed from %s to %s; run tidings apply to publish the new shape", was.Name, was.Type, now.Type)
		}
	}
	return nil
}

// Read asks for some hundred keys at a time.
func (sn *snapshot) Read(ctx context.Context, e source.Entity, keys []wire.Key, yield func(row [][]byte, tooLarge bool) error) error {
	sh, err := sn.shape(ctx, e)
	if err != nil {
		return err
	}
	cells, places := newCells(e.Selected)
	var tooLarge bool
	var refused error // by yield, and so not the entity's fault
	places = append(places, &tooLarge)
	row, query := make([][]byte, len(cells)), "SELECT "+selection(e)+" FROM "+sh.from(e.Entity)+" WHERE "
	for _, condition := range matching(sh.key, keys) {
		records := newRuns(e)
		err := each(ctx, sn.tx, query+condition, places, func() error {
			for i := range cells {
				row[i] = cells[i].text
			}
			if sh.unique {
				refused = yield(row, tooLarge)
			} else {
				records.add(row, tooLarge)
			}
			return refused
		})
		if refused != nil {
			return refused
		}
		if err != nil {
			return blame(err)
		}
		if err := records.yield(yield); err != nil {
			return err
		}
	}
	return nil
}

// selection lists the entity's columns, and then whether the row is too large to fetch.
func selection(e source.Entity) string {
	var lengths []string
	for _, c := range e.Schema.Columns {
		if strings.HasPrefix(c.Type, "long") || c.Type == "mediumtext" || c.Type == "mediumblob" || c.Kind == wire.JSON {
			lengths = append(lengths, "COALESCE(LENGTH("+mysqldb.Quote(c.Name)+"), 0)")
		}
	}
	tooLarge := "FALSE"
	if len(lengths) > 0 {
		tooLarge = fmt.Sprintf("%s > %d", strings.Join(lengths, " + "), wire.MaxRecordBytes)
	}
	return list(e.Selected, ", ", func(c wire.Column) string {
		value := exact(c, mysqldb.Quote(c.Name))
		if len(lengths) == 0 || e.Locates(c.Name) || !slices.Contains([]wire.Kind{wire.Text, wire.Bytes, wire.JSON}, c.Kind) {
			return value
		}
		return "IF(" + tooLarge + ", NULL, " + value + ")"
	}) + ", " + tooLarge
}

// runs brings the rows of each record together. ORDER BY would mix keys that differ only in case,
// and fail on a row that is larger than the server's sort buffer.
type runs struct {
	keyAt   []int
	index   map[string]int
	records [][]heldRow
}

type heldRow struct {
	values   [][]byte
	tooLarge bool
}

func newRuns(e source.Entity) *runs {
	r := &runs{index: map[string]int{}}
	for _, name := range e.Schema.Key {
		r.keyAt = append(r.keyAt, e.Schema.Index(name))
	}
	return r
}

func (r *runs) add(row [][]byte, tooLarge bool) {
	held := heldRow{make([][]byte, len(row)), tooLarge}
	for i, value := range row {
		held.values[i] = bytes.Clone(value)
	}
	key := make(wire.Key, len(r.keyAt))
	for i, at := range r.keyAt {
		key[i] = string(row[at])
	}
	name := key.String()
	i, known := r.index[name]
	if !known {
		i = len(r.records)
		r.index[name], r.records = i, append(r.records, nil)
	}
	r.records[i] = append(r.records[i], held)
}

func (r *runs) yield(yield func(row [][]byte, tooLarge bool) error) error {
	for _, record := range r.records {
		for _, row := range record {
			if err := yield(row.values, row.tooLarge); err != nil {
				return err
			}
		}
	}
	return nil
}
