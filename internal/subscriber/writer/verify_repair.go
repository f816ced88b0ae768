package writer

import (
	"context"
	"maps"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

// repairCandidates rewrites the candidates' rows, reads them back, and reports each difference as repaired only if it is gone.
func (v *verifier) repairCandidates(ctx context.Context) error {
	var rewritten recordSet
	changes := changeReader{verifier: v, cursor: v.cursor}
	err := v.engine.withCurrentState(ctx, func(s State) error {
		st, err := v.engine.begin(ctx, s)
		if err != nil {
			return err
		}
		// The ledger's versions do not keep a repair from undoing a change whose version was left unsaved.
		st.recheck = func(ctx context.Context) error {
			err := changes.dropChanged(ctx, s.UnsavedVersion)
			st.records.list = slices.DeleteFunc(st.records.list, func(rec *record) bool { return v.candidates[rec.id()].record == nil })
			return err
		}
		for _, c := range v.candidates {
			rec := c.record
			if s.isAside(rec.entity) || st.plan.rules[rec.entity] == nil { // stalled, so its differences stay
				continue
			}
			st.records.add(record{entity: rec.entity, key: rec.key, schema: rec.schema, data: rec.data, incoming: rec.incoming})
		}
		rewritten = st.records
		_, err = st.run(ctx, func() { st.state.Retry.updateAfter(st, false) })
		return err
	})
	if err != nil {
		return err
	}
	var list []*record
	for _, c := range v.candidates {
		list = append(list, c.record)
	}
	var left map[*record][]Difference
	var unsavedVersion int64
	err = v.reader.inspect(ctx, func(s State, tx target.Tx) (err error) {
		unsavedVersion = s.UnsavedVersion
		left, _, err = v.compareRows(ctx, tx, list)
		if err != nil {
			return err
		}
		return readRecordStates(ctx, tx, list)
	})
	if err != nil {
		return err
	}
	if err := changes.dropChanged(ctx, unsavedVersion); err != nil {
		return err
	}
	for id, c := range v.candidates {
		switch {
		case rewritten.index[id] != nil && rewritten.index[id].refusal != nil:
			v.add(Difference{Fault: Refused, Table: c.differences[0].Table, Key: c.record.key})
		case !c.record.stored.supersededBy(c.record.incoming): // the record has changed meanwhile, so it was a write in flight
		default:
			v.reportRepair(c.differences, left[c.record])
		}
	}
	return nil
}

// changeReader reads the hub's log ahead of a verifier's cursor.
type changeReader struct {
	verifier *verifier
	cursor   string
}

// dropChanged drops the candidates that have changed up to a batch.
func (r *changeReader) dropChanged(ctx context.Context, batch int64) error {
	for {
		at, err := wire.ParseCursor(r.cursor)
		if err != nil || at.Batch >= batch {
			return err
		}
		page, err := r.verifier.fetch(ctx, r.cursor)
		if err != nil {
			return err
		}
		r.cursor = page.Cursor
		if page.allChangesSeen {
			return nil
		}
	}
}

// reportRepair reports one record's differences from before its repair, and those that are left after it.
func (v *verifier) reportRepair(before, left []Difference) {
	for _, d := range before {
		sameRow := func(l Difference) bool { return d.Fault == Refused || l.Table == d.Table && slices.Equal(l.Key, d.Key) }
		if !slices.ContainsFunc(left, sameRow) {
			d.Mended = true
			v.add(d)
		}
	}
	for _, d := range left {
		v.add(d)
	}
}

// removeExtras deletes the extra rows that have been gathered, and reports each as repaired only if it is gone.
// One call writes all tables, so that the target can order the rows by its foreign keys.
func (v *verifier) removeExtras(ctx context.Context) error {
	if len(v.extras) == 0 {
		return nil
	}
	tables := slices.SortedFunc(maps.Keys(v.extras), byName)
	var deletions []target.Write
	for _, t := range tables {
		deletions = append(deletions, t.deletion(v.extras[t]))
	}
	err := v.engine.inspect(ctx, func(s State, tx target.Tx) error {
		if _, err := tx.Write(ctx, deletions); err != nil {
			return err
		}
		return commit(ctx, tx, nil, s)
	})
	if err != nil {
		return err
	}
	remaining, err := v.readBack(ctx, deletions)
	if err != nil {
		return err
	}
	for i, t := range tables {
		for j, key := range v.extras[t] {
			v.add(Difference{Fault: Extra, Table: t.Name, Key: key, Mended: remaining[i][j].Key == nil})
		}
	}
	clear(v.extras)
	v.extraCount = 0
	return nil
}

// readBack returns, for each row of the deletions, whether it still exists: the target may have refused the deletion, or a
// trigger may have cancelled it without an error. The deletions must be committed, since Redis shows no write before that.
func (v *verifier) readBack(ctx context.Context, deletions []target.Write) (remaining [][]target.Comparison, err error) {
	remaining = make([][]target.Comparison, len(deletions))
	err = v.reader.inspect(ctx, func(_ State, tx target.Tx) (err error) {
		for i, probe := range deletions {
			probe.Action = target.Upsert
			remaining[i], err = tx.Compare(ctx, probe)
			if err != nil {
				return err
			}
		}
		return nil
	})
	return remaining, err
}

// finishRepair returns the findings. If extra rows were to be removed, it starts a reload, whose sweep removes their ledger entries.
func (v *verifier) finishRepair(ctx context.Context) (Findings, error) {
	e := v.engine
	findings := v.Findings
	if v.Mended > 0 {
		fires, err := e.firesTriggers(ctx, v.plan)
		if err != nil {
			return findings, err
		}
		if fires {
			findings, err = e.verifyAgain(ctx, findings)
		}
		if err != nil {
			return findings, err
		}
	}
	if !v.Repair || v.Found[Extra] == 0 || len(v.stalled) > 0 && v.MendedByFault[Extra] == 0 {
		return findings, nil
	}
	if err := e.withCurrentState(ctx, func(s State) error { return e.Reload(ctx, s) }); err != nil {
		return findings, err
	}
	s, err := e.State(ctx)
	findings.load = s.loadID() // this reload changes no row, so the findings hold for it
	return findings, err
}

// verifyAgain compares everything once more after a repair that fired triggers, since those may have changed any row.
// It keeps the repairs that have held, and takes all other findings from the second comparison.
func (e *Engine) verifyAgain(ctx context.Context, repaired Findings) (Findings, error) {
	second, err := e.compareTarget(ctx, VerifyOptions{}, nil)
	if err != nil {
		return repaired, err
	}
	after := second.Findings
	left := slices.Clone(after.Differences)
	complete := len(left) < maxListed // otherwise any repair may have been undone
	for _, d := range repaired.Differences {
		sameRow := func(l Difference) bool { return l.Table == d.Table && slices.Equal(l.Key, d.Key) }
		if d.Mended && complete && !slices.ContainsFunc(left, sameRow) {
			after.add(d)
		}
	}
	if len(left) == 0 { // the tally also counts the repairs that are not listed
		after.Tally = repaired.Tally
		after.Mended = after.Total()
		after.MendedByFault = maps.Clone(after.Found)
	}
	return after, nil
}
