package sqltarget

import (
	"context"
	"fmt"
	"slices"

	"github.com/tidings/tidings/internal/target"
)

// predictDeletes finds the deletes of rows that other rows still refer to. It also links each delete to the
// deletes of its children.
func predictDeletes(ctx context.Context, s Session, deletes []*change) error {
	groups := byShape(deletes)
	referrers := make([][]Referrer, len(groups))
	var stored [][]*change
	deleteOf := map[*change]*change{}
	for i, group := range groups {
		_, err := tryQuery(ctx, s, func() (err error) {
			referrers[i], err = s.Referrers(ctx, group[0].shape.Table)
			return err
		})
		if err != nil {
			return err
		}
		rows, err := readLinks(ctx, s, group, referrers[i], deleteOf)
		if err != nil {
			return err
		}
		stored = append(stored, rows)
	}
	all := slices.Concat(stored...)
	for i, rows := range stored {
		for _, r := range referrers[i] {
			if !r.Restricts {
				continue
			}
			if err := predictInUse(ctx, s, rows, r, all, deleteOf); err != nil {
				return err
			}
		}
	}
	return nil
}

// readLinks reads the columns through which the rows to be deleted refer or are referred to. It returns them as
// changes that are never written, adds these to deleteOf, and sets the deletes' references.
func readLinks(ctx context.Context, s Session, group []*change, referrers []Referrer, deleteOf map[*change]*change) ([]*change, error) {
	table, keyNames := group[0].shape.Table, group[0].shape.keyNames()
	links := &Shape{Table: table}
	for _, c := range table.Columns {
		refers := slices.ContainsFunc(table.ForeignKeys, func(f ForeignKey) bool { return slices.Contains(f.From, c.Name) })
		if refers || slices.ContainsFunc(referrers, func(r Referrer) bool { return slices.Contains(r.To, c.Name) }) {
			links.Columns = append(links.Columns, c)
		}
	}
	if len(links.Columns) == 0 {
		return nil, nil
	}
	keys := project(group, keyNames)
	search := keys.in(table.Name, keyNames)
	search.Read = links.Columns
	found, err := find(ctx, s, search)
	if err != nil {
		return nil, err
	}
	var rows []*change
	for i, c := range keys.changes {
		if f := found[keys.key(i)]; f.Count == 1 {
			row := &change{shape: links, values: f.Values}
			rows = append(rows, row)
			deleteOf[row] = c
		}
	}
	for _, f := range table.ForeignKeys {
		children := project(rows, f.From)
		for i, row := range children.changes {
			c := deleteOf[row]
			c.references = append(c.references, target.Reference{Table: f.Parent, Columns: f.To, Key: KeyOf(children.rows[i])})
		}
	}
	return rows, nil
}

// predictInUse counts the children of each row. Its delete is refused unless all of them are deleted too, and then waits for those.
func predictInUse(ctx context.Context, s Session, rows []*change, r Referrer, all []*change, deleteOf map[*change]*change) error {
	parents := project(rows, r.To)
	search := parents.in(r.Child, r.From)
	search.Unique = false
	found, err := find(ctx, s, search)
	if err != nil || found == nil {
		return err
	}
	leaving := map[string][]*change{}
	for _, group := range byShape(filter(all, func(row *change) bool { return row.shape.Table.Name == r.Child })) {
		children := project(group, r.From)
		for i, row := range children.changes {
			key := children.key(i)
			leaving[key] = append(leaving[key], deleteOf[row])
		}
	}
	var suspects []*change
	for i, row := range parents.changes {
		c, key := deleteOf[row], parents.key(i)
		if found[key].Count == 0 || !c.untried() {
			continue
		}
		rowErr := foreignKeyError(nil, fmt.Sprintf("%s is still referenced from table %s", describeKey(r.To, parents.rows[i]), r.Child))
		if found[key].Count > len(leaving[key]) {
			c.predict(rowErr)
			c.blocked = true
			suspects = append(suspects, c)
			continue
		}
		for _, child := range leaving[key] {
			c.waitsFor = append(c.waitsFor, dependency{on: child, rowErr: rowErr})
		}
	}
	return confirm(ctx, s, suspects)
}
