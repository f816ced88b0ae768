package writer

import (
	"context"
	"errors"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

// candidate is a record that differs from the target, and may only have been changing when it was compared.
type candidate struct {
	record      *record
	differences []Difference
}

// compare waits for the subscriber to reach a batch, then adds the records whose rows differ to the candidates.
func (v *verifier) compare(ctx context.Context, list []*record, batch int64) error {
	if err := errors.Join(v.seen.err, v.await(ctx, batch), v.reader.applyRules(ctx, v.plan, list)); err != nil {
		return err
	}
	if len(list) == 0 {
		return nil
	}
	return v.reader.inspect(ctx, func(s State, tx target.Tx) error {
		found, rows, err := v.compareRows(ctx, tx, list)
		if err != nil {
			return err
		}
		mismatched := slices.DeleteFunc(slices.Clone(list), func(rec *record) bool { return found[rec] == nil && rec.refusal == nil })
		if err := readRecordStates(ctx, tx, mismatched); err != nil {
			return err
		}
		v.Rows += rows
		for _, rec := range mismatched {
			if rec.stored.parkedIn != notParked {
				v.addOwnedRowsToSeen(rec)
			}
			v.addCandidate(rec, s.GenerationOf(rec.entity), found[rec])
		}
		return nil
	})
}

// compareRows returns the differences of each record that has any, and the number of rows compared.
func (v *verifier) compareRows(ctx context.Context, tx target.Tx, list []*record) (found map[*record][]Difference, rows int, err error) {
	var ws writeSet
	for _, rec := range list {
		for _, r := range rec.rows {
			ws.add(r.rule, target.Upsert, r.rule.Columns, r.values, origin{record: rec, ref: r.ref})
		}
	}
	found = map[*record][]Difference{}
	for i, w := range ws.list {
		comparisons, err := tx.Compare(ctx, w)
		if err != nil {
			return nil, 0, err
		}
		for j, c := range comparisons {
			from := ws.origins[i][j]
			d := Difference{Fault: Different, Table: w.Table.Name, Key: sqltarget.KeyOf(w.Rows[j][:w.KeyLen]), Columns: c.Differs}
			v.seen.add(from.ref.table, d.Key)
			if c.Key == nil {
				d.Fault = Missing
			} else if !slices.Equal(c.Key, d.Key) {
				v.seen.add(from.ref.table, c.Key)
			}
			if c.Key == nil || len(c.Differs) > 0 {
				found[from.record] = append(found[from.record], d)
			}
		}
		rows += len(comparisons)
	}
	return found, rows, nil
}

// addOwnedRowsToSeen keeps the rows that a parked record has left from counting as extra.
func (v *verifier) addOwnedRowsToSeen(rec *record) {
	for _, o := range rec.stored.ownedRows {
		if key, err := wire.ParseKey(rec.rowKeyText(o)); err == nil {
			v.seen.add(o.table, key)
		}
	}
}

// addCandidate remembers a record's differences, unless the target already has a later state of it.
func (v *verifier) addCandidate(rec *record, generation int, differences []Difference) {
	rec.incoming.generation = generation
	if !rec.stored.supersededBy(rec.incoming) {
		return
	}
	parked := rec.stored.parkedIn != notParked
	switch {
	case rec.refusal != nil && parked:
		differences = []Difference{{Fault: Refused, Table: rec.refusal.Table, Key: rec.key}}
	case rec.refusal != nil: // the rules fail on it now, and did not when it was written
		differences = []Difference{{Fault: Different, Table: rec.refusal.Table, Key: rec.key}}
	case parked:
		differences = []Difference{{Fault: Refused, Table: differences[0].Table, Key: rec.key}}
	}
	v.candidates[rec.id()] = candidate{record: rec, differences: differences}
}

// reportCandidates reports the candidates, which the hub has not changed since they were compared.
// With Repair it rewrites them first.
func (v *verifier) reportCandidates(ctx context.Context) error {
	defer clear(v.candidates)
	if v.Repair && len(v.candidates) > 0 {
		return v.repairCandidates(ctx)
	}
	for _, c := range v.candidates {
		for _, d := range c.differences {
			v.add(d)
		}
	}
	return nil
}
