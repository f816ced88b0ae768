package sqltarget

import (
	"context"
	"errors"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

// Compare implements target.Tx.Compare. A value that does not fit its column differs from any stored
// value, and a key that does not fit matches no row.
func Compare(ctx context.Context, s Session, w target.Write) ([]target.Comparison, error) {
	if len(w.Rows) == 0 {
		return nil, nil
	}
	tables, err := s.Tables(ctx, []string{w.Table.Name})
	if err != nil {
		return nil, err
	}
	shape, err := shapeOf(tables[0], w)
	if err != nil {
		return nil, err
	}
	set := RowSet{Shape: shape}
	var positions []int         // of each of the set's rows in w.Rows
	unfit := map[int][]string{} // by position: the columns whose values do not fit
rows:
	for r, row := range w.Rows {
		values := make([]wire.Value, len(shape.Columns))
		for i, column := range shape.Columns {
			v, reason := column.Convert(&w.Columns[i], row[i])
			switch {
			case i < shape.KeyLen && (reason != "" || !v.Valid):
				continue rows
			case reason != "":
				unfit[r] = append(unfit[r], column.Name)
			default:
				values[i] = v
			}
		}
		set.Rows = append(set.Rows, values)
		positions = append(positions, r)
	}
	found, err := match(ctx, s, set)
	if err != nil {
		return nil, err
	}
	result := make([]target.Comparison, len(w.Rows))
	for i, r := range positions {
		result[r] = found[i]
		if found[i].Key != nil && unfit[r] != nil {
			differs := append(unfit[r], found[i].Differs...)
			result[r].Differs = slices.DeleteFunc(Names(w.Columns), func(name string) bool { return !slices.Contains(differs, name) })
		}
	}
	return result, nil
}

// match compares the rows. If the database rejects a value, match splits the rows until it has isolated that value.
func match(ctx context.Context, s Session, set RowSet) ([]target.Comparison, error) {
	if len(set.Rows) == 0 {
		return nil, nil
	}
	found, err := s.Match(ctx, set)
	if _, refused := errors.AsType[*RowError](err); !refused {
		return found, err
	}
	if len(set.Rows) == 1 {
		return matchColumns(ctx, s, set)
	}
	found = nil
	for part := range slices.Chunk(set.Rows, (len(set.Rows)+fanOut-1)/fanOut) {
		some, err := match(ctx, s, RowSet{Shape: set.Shape, Rows: part})
		if err != nil {
			return nil, err
		}
		found = append(found, some...)
	}
	return found, nil
}

// matchColumns compares one row a column at a time, the key alone first.
func matchColumns(ctx context.Context, s Session, set RowSet) ([]target.Comparison, error) {
	var result target.Comparison
	keyLen := set.KeyLen
	row := set.Rows[0]
	for i := keyLen - 1; i < len(set.Columns); i++ {
		keyOnly := i < keyLen
		narrow := *set.Shape
		narrow.Columns = slices.Clone(set.Columns[:keyLen])
		values := slices.Clone(row[:keyLen])
		if !keyOnly {
			narrow.Columns = append(narrow.Columns, set.Columns[i])
			values = append(values, row[i])
		}
		found, err := s.Match(ctx, RowSet{Shape: &narrow, Rows: [][]wire.Value{values}})
		_, refused := errors.AsType[*RowError](err)
		switch {
		case err != nil && !refused:
			return nil, err
		case keyOnly && (refused || found[0].Key == nil):
			return []target.Comparison{{}}, nil
		case keyOnly:
			result = found[0]
		case refused || slices.Contains(found[0].Differs, set.Columns[i].Name):
			result.Differs = append(result.Differs, set.Columns[i].Name)
		}
	}
	return []target.Comparison{result}, nil
}
