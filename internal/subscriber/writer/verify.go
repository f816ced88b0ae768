package writer

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

const (
	verifyPage         = 10_000
	verifyStallTimeout = 30 * time.Second // for a subscriber that does not move
	maxCandidates      = 2 * verifyPage
)

// VerifyOptions says what Verify may change.
type VerifyOptions struct {
	Repair        bool `json:"repair,omitempty"`         // rewrite missing and different rows, and remove the subscriber's own extra ones
	DeleteForeign bool `json:"delete_foreign,omitempty"` // delete rows that the subscriber never wrote
	Scheduled     bool `json:"scheduled,omitempty"`      // rely on the hub's latest audit, and start none
}

// ErrBehind says that a target cannot be verified, as its subscriber is not applying what the hub has.
var ErrBehind = errors.New("the subscriber is behind its hub and not moving; see tidings status, then verify again")

// verifier reads the hub's records as a new consumer would, and compares them with the target. The feed sends any
// change made meanwhile before the next page of records. So a mismatch is first a candidate, and is reported
// only if no newer version of its record follows; otherwise it was a write in flight.
type verifier struct {
	VerifyOptions
	Findings
	engine *Engine // only repairs use it
	reader *Engine
	plan   *plan
	view   wire.View

	cursor     string
	stalled    []Trouble // the entities that the subscriber has set aside, which cannot be repaired
	seen       *keySet
	candidates map[recordID]candidate // by entity and key
	extras     map[*table][]wire.Key  // the subscriber's own extra rows, which a repair has yet to delete
	extraCount int
}

// candidate is a record that differs from the target, and may only have been changing when it was compared.
type candidate struct {
	record      *record
	differences []Difference
}

// Verify has the hub audit its source, and compares the target with what the rules make of the hub's records, in bounded
// memory and while both change. It leaves events, and the tables that they fill, alone. Unless asked to, it writes nothing.
func (e *Engine) Verify(ctx context.Context, how VerifyOptions) (Findings, error) {
	if err := e.checkVerifiable(); err != nil {
		return Findings{}, err
	}
	hub, err := e.Feed.Hub(ctx)
	if err != nil {
		return Findings{}, err
	}
	if !how.Repair && !how.DeleteForeign {
		return e.compareDuringAudit(ctx, hub, how)
	}
	source, err := e.auditSource(ctx, hub, how.Scheduled)
	if err != nil {
		return Findings{}, err
	}
	var created []Difference
	if how.Repair {
		created, err = e.restoreTables(ctx)
		if _, allStalled := errors.AsType[RuleErrors](err); allStalled {
			how = VerifyOptions{} // no step can be taken; the comparison reports why
		} else if err != nil {
			return Findings{}, err
		}
	}
	v, err := e.compareTarget(ctx, how, nil)
	if err != nil {
		return Findings{}, err
	}
	findings, err := v.finishRepair(ctx)
	findings.Source = source
	for _, d := range created {
		findings.add(d)
	}
	return findings, err
}

// compareTarget compares the target with the hub once, and returns the verifier with its findings.
// If an audit is under way, awaitAudit waits for it, and the comparison then covers what the hub has gained meanwhile.
func (e *Engine) compareTarget(ctx context.Context, how VerifyOptions, awaitAudit func() error) (*verifier, error) {
	hub, err := e.Feed.Hub(ctx)
	if err != nil {
		return nil, err
	}
	p, unusable, err := e.comparablePlan(ctx, hub)
	if err != nil {
		return nil, err
	}
	records := slices.DeleteFunc(slices.Clone(p.entities), func(entity string) bool { return p.events[entity] })
	v := &verifier{
		VerifyOptions: how,
		Findings:      Findings{Tally: Tally{Found: map[Fault]int{}, MendedByFault: map[Fault]int{}}, ComparedAt: time.Now()},
		engine:        e,
		reader:        e.reader(),
		plan:          p,
		view:          wire.View{Scope: e.Def.Scope, Entities: records},
		seen:          newKeySet(keysInMemory),
		candidates:    map[recordID]candidate{},
		extras:        map[*table][]wire.Key{},
	}
	defer v.seen.close()
	for _, d := range unusable {
		v.add(d)
	}
	for _, note := range p.shapes.notes {
		if note.Differs {
			v.add(Difference{Fault: Unusable, Table: note.Table, Reason: note.Text})
		}
	}
	if len(records) == 0 {
		s, err := v.reader.State(ctx)
		v.load = s.loadID()
		return v, err
	}
	if err := v.catchUp(ctx); err != nil {
		return nil, err
	}
	if awaitAudit != nil {
		if err := awaitAudit(); err != nil {
			return nil, err
		}
		if err := v.catchUp(ctx); err != nil {
			return nil, err
		}
	}
	if err := v.findExtras(ctx); err != nil {
		return nil, err
	}
	return v, v.seen.err
}

// catchUp compares all that the feed has past the cursor.
func (v *verifier) catchUp(ctx context.Context) error {
	caughtUp := false
	var ahead *recordPage
	for {
		page, err := v.nextPage(ctx, ahead)
		if err != nil {
			return err
		}
		if page.allChangesSeen {
			if err := v.reportCandidates(ctx); err != nil || caughtUp {
				return err
			}
		}
		ahead, err = v.compareAndFetchAhead(ctx, page)
		if err != nil {
			return err
		}
		v.cursor = page.Cursor
		if len(v.candidates) >= maxCandidates {
			if err := v.settleCandidates(ctx); err != nil {
				return err
			}
		}
		caughtUp = caughtUp || page.CaughtUp
		if caughtUp && len(v.candidates) == 0 {
			return nil
		}
	}
}

// nextPage returns the page at the cursor. One that was fetched during the last comparison cannot tell whether that
// comparison's candidates were writes in flight, so it serves only if there are none.
func (v *verifier) nextPage(ctx context.Context, ahead *recordPage) (recordPage, error) {
	if ahead != nil && len(v.candidates) == 0 {
		return *ahead, nil
	}
	return v.fetch(ctx, v.cursor)
}

// compareAndFetchAhead compares a page, and meanwhile fetches the next one, if the feed has more.
func (v *verifier) compareAndFetchAhead(ctx context.Context, page recordPage) (ahead *recordPage, err error) {
	group, ctx := errgroup.WithContext(ctx)
	if !page.CaughtUp {
		group.Go(func() error {
			next, err := v.readPage(ctx, page.Cursor)
			ahead = &next
			return err
		})
	}
	group.Go(func() error { return v.compare(ctx, page.records.list, page.Batch) })
	err = group.Wait()
	return ahead, err
}

// recordPage is a page of the feed, with the latest state of each of its records.
type recordPage struct {
	client.Fetched
	records        recordSet
	allChangesSeen bool // no change in the hub's log follows the page
}

// fetch reads a page, and drops the candidates of which it has a newer version.
func (v *verifier) fetch(ctx context.Context, cursor string) (recordPage, error) {
	page, err := v.readPage(ctx, cursor)
	if err != nil {
		return recordPage{}, err
	}
	for id, rec := range page.records.index {
		if c, ok := v.candidates[id]; ok && rec.incoming.version > c.record.incoming.version {
			delete(v.candidates, id)
		}
	}
	return page, nil
}

// readPage changes nothing in the verifier, so it may run beside a comparison.
func (v *verifier) readPage(ctx context.Context, cursor string) (recordPage, error) {
	page, err := client.Fetch(ctx, v.reader.Feed, wire.Query{View: v.view, Cursor: cursor, Limit: verifyPage})
	if err != nil {
		return recordPage{}, err
	}
	var records recordSet
	records.addMessages(v.plan, 0, page.Messages)
	// The feed sends current records (which have no batch id) only after all the changes in its log.
	n := len(page.Messages)
	allChangesSeen := page.CaughtUp || (n > 0 && page.Messages[n-1].BatchID == "")
	return recordPage{Fetched: page, records: records, allChangesSeen: allChangesSeen}, nil
}

// settleCandidates reads ahead to the end of the hub's log and reports the candidates, so that a long run of
// changes does not pile them up. The cursor stays, since those pages have yet to be compared.
func (v *verifier) settleCandidates(ctx context.Context) error {
	for cursor := v.cursor; ; {
		page, err := v.fetch(ctx, cursor)
		if err != nil {
			return err
		}
		if page.allChangesSeen {
			return v.reportCandidates(ctx)
		}
		cursor = page.Cursor
	}
}

// await returns once the subscriber has reached a batch, or ErrBehind if it stops advancing.
// It does not wait for stalled entities, whose rows are compared as they are.
func (v *verifier) await(ctx context.Context, batch int64) error {
	lastStep := int64(-1)
	movedAt := time.Now()
	for time.Since(movedAt) < verifyStallTimeout {
		s, err := v.reader.State(ctx)
		if err != nil {
			return err
		}
		v.stalled = s.Stalled()
		maps.DeleteFunc(s.Aside, func(entity string, _ Aside) bool { return v.isStalled(entity) })
		if s.Settled() {
			v.load = cmp.Or(v.load, s.loadID())
			if s.Batch >= batch {
				return nil
			}
			reached, err := v.reader.Reached(ctx, s, batch)
			if err != nil || reached {
				return err
			}
		}
		if s.Step != lastStep {
			lastStep = s.Step
			movedAt = time.Now()
		}
		if err := sleep.For(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
	return ErrBehind
}

func (v *verifier) isStalled(entity string) bool {
	return slices.ContainsFunc(v.stalled, func(t Trouble) bool { return t.Entity == entity })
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
