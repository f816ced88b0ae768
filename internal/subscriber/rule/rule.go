// Package rule turns an entity's records into the rows of a target table. It knows no database:
// a rule is checked against descriptions of both sides, and then is a pure function of a record.
package rule

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/rule/formula"
	"github.com/tidings/tidings/internal/target"
)

// maxCells bounds the values that one record may be split into.
const maxCells = 1_000_000

// Rule is a compiled rule. It is safe for concurrent use.
type Rule struct {
	Def     config.Rule
	Table   target.Table
	Columns []wire.Column // as target.Write wants them: key columns first; Kind is that of the values produced
	KeyLen  int
	SameKey bool          // at most one row per record, and its key values are exactly the record's key parts, in order
	Deleted []wire.Column // the columns that a soft delete writes, without the key

	Mismatches []Mismatch

	where, each     *formula.Formula // nil when absent
	values, deleted []*formula.Formula
	padded          []int // the Columns whose values lose the padding of char(n), in order
}

// Error is a record that a rule cannot turn into rows. It quotes no value.
type Error struct {
	Column string // of the target; empty when "where" or "each" failed
	Reason string
}

func (e *Error) Error() string {
	if e.Column == "" {
		return e.Reason
	}
	return "column " + e.Column + ": " + e.Reason
}

// TableName returns the name of the table that a rule writes.
func TableName(def config.Rule) string { return cmp.Or(def.Table, def.Entity) }

// Rows returns the rows that a record produces, none when "where" is not true. values is in the
// order of the schema's columns. Any error is an *Error.
func (r *Rule) Rows(values []wire.Value) ([][]wire.Value, error) {
	in := &formula.Input{Values: values}
	if r.where != nil && !r.where.PerItem {
		if ok, err := r.matches(in); !ok {
			return nil, err
		}
	}
	if r.each != nil {
		return r.split(in)
	}
	row, err := r.row(in)
	if err != nil {
		return nil, err
	}
	return [][]wire.Value{row}, nil
}

// DeletedValues returns the values of Deleted. Any error is an *Error.
func (r *Rule) DeletedValues() ([]wire.Value, error) {
	return evaluate(r.deleted, r.Deleted, &formula.Input{})
}

func (r *Rule) matches(in *formula.Input) (bool, error) {
	v, err := r.where.Value(in)
	if err != nil {
		return false, &Error{Reason: "where: " + err.Error()}
	}
	return v.Text == "true", nil
}

// split returns a row for each item of the rule's "each" list that passes "where".
func (r *Rule) split(in *formula.Input) ([][]wire.Value, error) {
	items, err := r.each.Items(in)
	if err != nil {
		return nil, &Error{Reason: "each: " + err.Error()}
	}
	if limit := maxCells / len(r.Columns); len(items) > limit {
		const format = "each: the list has %d items, and this rule can make %d rows of one record; filter the list"
		return nil, &Error{Reason: fmt.Sprintf(format, len(items), limit)}
	}
	var rows [][]wire.Value
	seen := make(map[string]int, len(items)) // the item that gave each key
	key := make(wire.Key, r.KeyLen)
	for i, item := range items {
		in.Item = item
		in.Index = wire.Value{Text: strconv.Itoa(i), Valid: true}
		if r.where != nil && r.where.PerItem {
			ok, err := r.matches(in)
			if err != nil {
				return nil, err
			}
			if !ok {
				continue
			}
		}
		row, err := r.row(in)
		if err != nil {
			return nil, err
		}
		for k := range key {
			key[k] = formula.Normalize(r.Columns[k].Kind, row[k].Text)
		}
		text := key.String()
		if first, repeated := seen[text]; repeated {
			return nil, &Error{Column: r.Columns[r.KeyLen-1].Name,
				Reason: fmt.Sprintf("items %d and %d give the same key; make index a part of the key", first, i)}
		}
		seen[text] = i
		rows = append(rows, row)
	}
	return rows, nil
}

func (r *Rule) row(in *formula.Input) ([]wire.Value, error) {
	row, err := evaluate(r.values, r.Columns, in)
	if err != nil {
		return nil, err
	}
	for _, i := range r.padded {
		row[i].Text = strings.TrimRight(row[i].Text, " ")
	}
	if i := slices.Index(row[:r.KeyLen], wire.Value{}); i >= 0 {
		return nil, &Error{Column: r.Columns[i].Name,
			Reason: `the key is NULL; give it a default with ??, or leave such rows out with "where"`}
	}
	return row, nil
}

func evaluate(formulas []*formula.Formula, columns []wire.Column, in *formula.Input) ([]wire.Value, error) {
	row := make([]wire.Value, len(formulas))
	for i, f := range formulas {
		var err error
		row[i], err = f.Value(in)
		if err != nil {
			return nil, &Error{Column: columns[i].Name, Reason: err.Error()}
		}
	}
	return row, nil
}
