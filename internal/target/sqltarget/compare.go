package sqltarget

import (
	"context"
	"errors"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

// Compare fills target.Tx.Compare. A value that its column cannot hold differs from any that is
// stored, and no row has such a key.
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
	step, unfit := Step{Shape: shape}, map[int][]string{}
	var places []int
rows:
	for r, row := range w.Rows {
		values := make([]wire.Value, len(shape.Columns))
		for i, column := range shape.Columns {
			switch v, reason := column.Convert(&w.Columns[i], row[i]); {
			case i < shape.KeyLen && (reason != "" || !v.Valid):
				continue rows
			case reason != "":
				unfit[r] = append(unfit[r], column.Name)
			default:
				values[i] = v
			}
		}
		step.Rows, places = append(step.Rows, values), append(places, r)
	}
	found, err := match(ctx, s, step)
	if err != nil {
		return nil, err
	}
	result := make([]target.Comparison, len(w.Rows))
	for i, r := range places {
		if result[r] = found[i]; found[i].Key != nil && unfit[r] != nil {
			differs := append(unfit[r], found[i].Differs...)
			result[r].Differs = slices.DeleteFunc(Names(w.Columns), func(name string) bool { return !slices.Contains(differs, name) })
		}
	}
	return result, nil
}

// match narrows down to the values that only the database knows to be unfit.
func match(ctx context.Context, s Session, step Step) ([]target.Comparison, error) {
	if len(step.Rows) == 0 {
		return nil, nil
	}
	found, err := s.Match(ctx, step)
	if _, refused := errors.AsType[*Fault](err); !refused {
		return found, err
	}
	if len(step.Rows) == 1 {
		return matchColumns(ctx, s, step)
	}
	found = nil
	for part := range slices.Chunk(step.Rows, (len(step.Rows)+fanOut-1)/fanOut) {
		some, err := match(ctx, s, Step{step.Shape, part})
		if err != nil {
			return nil, err
		}
		found = append(found, some...)
	}
	return found, nil
}

// matchColumns compares one row a column at a time, the key alone first.
func matchColumns(ctx context.Context, s Session, step Step) ([]target.Comparison, error) {
	var result target.Comparison
	k, row := step.KeyLen, step.Rows[0]
	for i := k - 1; i < len(step.Columns); i++ {
		narrow, values := *step.Shape, row[:k:k]
		if narrow.Columns = step.Columns[:k:k]; i >= k {
			narrow.Columns, values = append(narrow.Columns, step.Columns[i]), append(values, row[i])
		}
		found, err := s.Match(ctx, Step{&narrow, [][]wire.Value{values}})
		_, refused := errors.AsType[*Fault](err)
		switch {
		case err != nil && !refused:
			return nil, err
		case i < k && (refused || found[0].Key == nil):
			return []target.Comparison{{}}, nil
		case i < k:
			result = found[0]
		case refused || slices.Contains(found[0].Differs, step.Columns[i].Name):
			result.Differs = append(result.Differs, step.Columns[i].Name)
		}
	}
	return []target.Comparison{result}, nil
}
