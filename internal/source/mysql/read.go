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
	source         *Source
	tx             *sql.Tx
	verifiedTables map[string]*verifiedTable // by schema id
	visible        *visibleLog               // measured before it was taken, or nil
	measured       bool                      // the measure is a recent one, or has been repeated for later snapshots
}

// verifiedTable is an entity's table, checked against the published schema. The check stays valid until the snapshot ends.
type verifiedTable struct {
	*table
	key       []mysqldb.Column
	keySource string // the table or query that has the key columns, for a FROM clause
	unique    bool   // a key has one row at most
}

// verifiedTable checks an entity's table once in each snapshot. The probe comes first, since it locks the table's definition.
func (sn *snapshot) verifiedTable(ctx context.Context, e source.Entity) (*verifiedTable, error) {
	if known := sn.verifiedTables[e.Schema.ID]; known != nil {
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
	if err != nil {
		return nil, err
	}
	if err := checkCompatible(e, available); err != nil {
		return nil, err
	}
	verified := &verifiedTable{table: t, keySource: t.String(), unique: e.Query == "" && len(e.Key) == 0}
	if e.Computed {
		verified.keySource = derived(e.Query)
		for _, c := range keyColumns(e) {
			own, _ := t.column(c.Name)
			verified.key = append(verified.key, mysqldb.Column{Column: c, Collation: own.Collation})
		}
	} else {
		verified.key, err = t.pick("key", e.Schema.Key)
		if err != nil {
			return nil, err
		}
	}
	sn.verifiedTables[e.Schema.ID] = verified
	return verified, nil
}

// checkCompatible returns a BrokenError unless the current columns can still be read as the published ones.
func checkCompatible(e source.Entity, available []wire.Column) error {
	for _, was := range e.Selected {
		i := slices.IndexFunc(available, func(c wire.Column) bool { return strings.EqualFold(c.Name, was.Name) })
		if i < 0 {
			return source.Broken("column %q is gone; restore it, or correct the definition and run tidings apply", was.Name)
		}
		now := available[i]
		awaitsShape := e.Evolve && now.Type != was.Type // targets would refuse a wider value under this shape
		if awaitsShape || now.Kind != was.Kind || exact(now, "") != exact(was, "") || floatBits(now) != floatBits(was) {
			return source.Broken("column %q has changed from %s to %s; run tidings apply to publish the new shape",
				was.Name, was.Type, now.Type)
		}
	}
	return e.CheckNames(layoutOf(available))
}

// Read implements source.Snapshot. It asks for a few hundred keys in each statement.
func (sn *snapshot) Read(ctx context.Context, e source.Entity, keys []wire.Key, yield func(row [][]byte, tooLarge bool) error) error {
	verified, err := sn.verifiedTable(ctx, e)
	if err != nil {
		return err
	}
	cells, destinations := newCells(e.Selected)
	var tooLarge bool
	var yieldErr error // not the entity's fault, so it is returned as it is
	destinations = append(destinations, &tooLarge)
	row := make([][]byte, len(cells))
	query := "SELECT " + selection(e) + " FROM " + verified.from(e.Entity) + " WHERE "
	// A key with another number of parts is from before the entity's key changed, and names no row.
	keys = slices.DeleteFunc(slices.Clone(keys), func(k wire.Key) bool { return len(k) != len(verified.key) })
	for _, condition := range keyConditions(verified.key, keys) {
		records := newRecordGroups(e)
		err := forEachRow(ctx, sn.tx, query+condition, destinations, func() error {
			for i := range cells {
				row[i] = cells[i].text
			}
			if verified.unique {
				yieldErr = yield(row, tooLarge)
			} else {
				records.add(row, tooLarge)
			}
			return yieldErr
		})
		if yieldErr != nil {
			return yieldErr
		}
		if err != nil {
			return classifyError(err)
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
	return joinEach(e.Selected, ", ", func(c wire.Column) string {
		value := exact(c, mysqldb.Quote(c.Name))
		if len(lengths) == 0 || e.Locates(c.Name) || !slices.Contains([]wire.Kind{wire.Text, wire.Bytes, wire.JSON}, c.Kind) {
			return value
		}
		return "IF(" + tooLarge + ", NULL, " + value + ")"
	}) + ", " + tooLarge
}

// recordGroups groups rows by record, in memory. ORDER BY would mix keys that differ only in case,
// and fail on a row that is larger than the server's sort buffer.
type recordGroups struct {
	keyAt   []int
	index   map[string]int
	records [][]bufferedRow
}

type bufferedRow struct {
	values   [][]byte
	tooLarge bool
}

func newRecordGroups(e source.Entity) *recordGroups {
	r := &recordGroups{index: map[string]int{}}
	for _, name := range e.Schema.Key {
		r.keyAt = append(r.keyAt, e.Schema.Index(name))
	}
	return r
}

func (r *recordGroups) add(row [][]byte, tooLarge bool) {
	copied := bufferedRow{values: make([][]byte, len(row)), tooLarge: tooLarge}
	for i, value := range row {
		copied.values[i] = bytes.Clone(value)
	}
	key := make(wire.Key, len(r.keyAt))
	for i, at := range r.keyAt {
		key[i] = string(row[at])
	}
	name := key.String()
	i, known := r.index[name]
	if !known {
		i = len(r.records)
		r.index[name] = i
		r.records = append(r.records, nil)
	}
	r.records[i] = append(r.records[i], copied)
}

func (r *recordGroups) yield(yield func(row [][]byte, tooLarge bool) error) error {
	for _, record := range r.records {
		for _, row := range record {
			if err := yield(row.values, row.tooLarge); err != nil {
				return err
			}
		}
	}
	return nil
}
