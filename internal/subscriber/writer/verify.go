package writer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/target"
)

const (
	verifyPage         = 10_000
	verifyStallTimeout = 30 * time.Second // for a subscriber that does not move
	maxListed          = 1000
)

// VerifyOptions says what Verify may change.
type VerifyOptions struct {
	Repair        bool `json:"repair,omitempty"`         // rewrite missing and different rows, and remove the subscriber's own extra ones
	DeleteForeign bool `json:"delete_foreign,omitempty"` // delete rows that the subscriber never wrote
}

// Fault is a way in which a row is not as the rules would have it.
type Fault string

// The faults.
const (
	Missing   Fault = "missing"
	Different Fault = "different"
	Refused   Fault = "parked"
	Extra     Fault = "extra"   // written by the subscriber, for a record that no longer produces it
	Foreign   Fault = "foreign" // an extra row that the subscriber never wrote
)

// Difference is one finding.
type Difference struct {
	Fault   Fault    `json:"fault"`
	Table   string   `json:"table"`
	Key     wire.Key `json:"key"` // of the row; of the record, if that is parked
	Columns []string `json:"columns,omitempty"`
	Mended  bool     `json:"mended,omitzero"` // Verify has repaired it, and has read the row back
}

// Tally counts what Verify found.
type Tally struct {
	Rows   int           `json:"rows"`
	Found  map[Fault]int `json:"found"`
	Mended int           `json:"mended"`
}

// Findings is a tally with the first of its differences.
type Findings struct {
	Tally
	Differences []Difference `json:"differences"`
}

func (f *Findings) add(d Difference) {
	f.Found[d.Fault]++
	if d.Mended {
		f.Mended++
	}
	if len(f.Differences) < maxListed {
		f.Differences = append(f.Differences, d)
	}
}

// ErrBehind says that a target cannot be verified, as its subscriber is not applying what the hub has.
var ErrBehind = errors.New("the subscriber is behind its hub and not moving; see tidings status, then verify again")

// verifier reads the hub's records as a new consumer would, and compares them with the target. The feed sends any
// change made meanwhile before the next page of records. So a mismatch is first a candidate, and is reported
// only if no newer version of its record follows; otherwise it was a write in flight.
type verifier struct {
	VerifyOptions
	Findings
	engine *Engine
	plan   *plan
	view   wire.View

	cursor     string
	seen       *bloomFilter
	candidates map[recordID]candidate // by entity and key
	extras     map[*table][]wire.Key  // the subscriber's own extra rows, which a repair has yet to delete
}

// candidate is a record that differs from the target, and may only have been changing when it was compared.
type candidate struct {
	record      *record
	differences []Difference
}

// Verify compares the target with what the rules make of the hub's records, in constant memory and
// while both change. It leaves events, and the tables that they fill, alone.
func (e *Engine) Verify(ctx context.Context, how VerifyOptions) (Findings, error) {
	e.InvalidatePlan()
	p, err := e.currentPlan(ctx)
	if err != nil {
		return Findings{}, err
	}
	records := slices.DeleteFunc(slices.Clone(p.entities), func(entity string) bool { return p.events[entity] })
	if len(records) == 0 {
		return Findings{}, fmt.Errorf("%w: %s gets only events, and the hub has no current state of those to compare with",
			errors.ErrUnsupported, e.Def.Name)
	}
	v := verifier{
		VerifyOptions: how, Findings: Findings{Tally: Tally{Found: map[Fault]int{}}}, engine: e, plan: p,
		view: wire.View{Scope: e.Def.Scope, Entities: records}, seen: newBloomFilter(), candidates: map[recordID]candidate{},
		extras: map[*table][]wire.Key{},
	}
	if err := v.catchUp(ctx); err != nil {
		return v.Findings, err
	}
	if err := v.findExtras(ctx); err != nil {
		return v.Findings, err
	}
	return v.finishRepair(ctx)
}

// catchUp compares all that the feed has past the cursor.
func (v *verifier) catchUp(ctx context.Context) error {
	caughtUp := false
	for {
		page, err := client.Fetch(ctx, v.engine.Feed, wire.Query{View: v.view, Cursor: v.cursor, Limit: verifyPage})
		if err != nil {
			return err
		}
		var records recordSet
		records.addMessages(v.plan, 0, page.Messages)
		for id, rec := range records.index {
			if c, ok := v.candidates[id]; ok && rec.incoming.version > c.record.incoming.version {
				delete(v.candidates, id)
			}
		}
		// The feed sends current records (which have no batch id) only after all the changes in its log.
		n := len(page.Messages)
		allChangesSeen := page.CaughtUp || (n > 0 && page.Messages[n-1].BatchID == "")
		if allChangesSeen {
			if err := v.reportCandidates(ctx); err != nil || caughtUp {
				return err
			}
		}
		if err := v.compare(ctx, records.list, page.Batch); err != nil {
			return err
		}
		v.cursor = page.Cursor
		caughtUp = caughtUp || page.CaughtUp
		if caughtUp && len(v.candidates) == 0 {
			return nil
		}
	}
}

// await returns once the subscriber has reached a batch, or ErrBehind if it stops advancing.
func (v *verifier) await(ctx context.Context, batch int64) error {
	lastStep := int64(-1)
	movedAt := time.Now()
	for time.Since(movedAt) < verifyStallTimeout {
		s, err := v.engine.State(ctx)
		if err != nil {
			return err
		}
		if s.Settled() {
			if s.Batch >= batch {
				return nil
			}
			reached, err := v.engine.Reached(ctx, s, batch)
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

// compare waits for the subscriber to reach a batch, then adds the records whose rows differ to the candidates.
func (v *verifier) compare(ctx context.Context, list []*record, batch int64) error {
	if len(list) == 0 {
		return nil
	}
	if err := errors.Join(v.await(ctx, batch), v.engine.applyRules(ctx, v.plan, list)); err != nil {
		return err
	}
	return v.engine.inspect(ctx, func(s State, tx target.Tx) error {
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
			v.addCandidate(rec, s.Generation, found[rec])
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
			d := Difference{Fault: Different, Table: w.Table.Name, Key: keyOf(w.Rows[j][:w.KeyLen]), Columns: c.Differs}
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
	switch {
	case rec.refusal != nil:
		differences = []Difference{{Fault: Refused, Table: rec.refusal.Table, Key: rec.key}}
	case rec.stored.parkedIn != notParked:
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
