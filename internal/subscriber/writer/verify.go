package writer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

const (
	verifyPage     = 10_000
	verifyPatience = 30 * time.Second // for a subscriber that does not move
	maxListed      = 1000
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
	Mended  bool     `json:"mended,omitzero"`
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
	if f.Found[d.Fault]++; d.Mended {
		f.Mended++
	}
	if len(f.Differences) < maxListed {
		f.Differences = append(f.Differences, d)
	}
}

// ErrBehind says that a target cannot be judged, as its subscriber is not applying what the hub has.
var ErrBehind = errors.New("the subscriber is behind its hub and not moving; see tidings status, then verify again")

// verifier reads the hub's records as a new consumer would. The feed sends each change made meanwhile
// before the next records, which is what tells a difference from a write in flight.
type verifier struct {
	VerifyOptions
	Findings
	engine *Engine
	plan   *plan
	view   wire.View

	cursor   string
	seen     *sieve
	suspects map[[2]string]suspect // by entity and key
}

type suspect struct {
	item        *item
	differences []Difference
}

// Verify compares the target with what the rules make of the hub's records, in constant memory and
// while both change. It leaves events, and the tables that they fill, alone.
func (e *Engine) Verify(ctx context.Context, how VerifyOptions) (Findings, error) {
	e.Forget()
	p, err := e.prepared(ctx)
	if err != nil {
		return Findings{}, err
	}
	records := slices.DeleteFunc(slices.Clone(p.entities), func(entity string) bool { return p.events[entity] })
	if len(records) == 0 {
		return Findings{}, fmt.Errorf("%w: %s gets only events, and the hub has no current state of those to compare with", errors.ErrUnsupported, e.Def.Name)
	}
	v := verifier{
		VerifyOptions: how, Findings: Findings{Tally: Tally{Found: map[Fault]int{}}}, engine: e, plan: p,
		view: wire.View{Scope: e.Def.Scope, Entities: records}, seen: newSieve(), suspects: map[[2]string]suspect{},
	}
	if err = v.catchUp(ctx); err == nil {
		err = v.findExtras(ctx)
	}
	return v.Findings, err
}

// catchUp compares all that the feed has past the cursor.
func (v *verifier) catchUp(ctx context.Context) error {
	for done := false; ; {
		page, err := client.Fetch(ctx, v.engine.Feed, wire.Query{View: v.view, Cursor: v.cursor, Limit: verifyPage})
		if err != nil {
			return err
		}
		var records items
		records.addMessages(v.plan, 0, page.Messages)
		for name := range records.index {
			if old, suspected := v.suspects[name]; suspected && records.index[name].new.version > old.item.new.version {
				delete(v.suspects, name)
			}
		}
		// A page with current records, or with none at all, has brought the log to its head.
		if n := len(page.Messages); page.CaughtUp || n > 0 && page.Messages[n-1].BatchID == "" {
			if err := v.convict(ctx); err != nil || done {
				return err
			}
		}
		if err := v.compare(ctx, records.list, page.Batch); err != nil {
			return err
		}
		if v.cursor, done = page.Cursor, done || page.CaughtUp; done && len(v.suspects) == 0 {
			return nil
		}
	}
}

// await returns once the subscriber has reached a batch.
func (v *verifier) await(ctx context.Context, batch int64) error {
	for step, movedAt := int64(-1), time.Now(); time.Since(movedAt) < verifyPatience; {
		s, err := v.engine.State(ctx)
		reached := s.Settled() && s.Batch >= batch
		if err == nil && s.Settled() && !reached {
			reached, err = v.engine.Reached(ctx, s, batch)
		}
		if err != nil || reached {
			return err
		}
		if s.Step != step {
			step, movedAt = s.Step, time.Now()
		}
		time.Sleep(20 * time.Millisecond)
	}
	return ErrBehind
}

// inTurn calls step with the subscriber's state until it is not overtaken by another step.
func (e *Engine) inTurn(ctx context.Context, step func(State) error) error {
	for {
		s, err := e.State(ctx)
		if err == nil && s.Outdated {
			err = errors.New("the target has not been loaded under these rules; wait for tidings run to do that")
		}
		if err == nil {
			err = step(s)
		}
		if !errors.Is(err, target.ErrStale) {
			return err
		}
	}
}

// inspect calls look in a transaction that sees the ledger and the rows at one step, and changes nothing.
func (e *Engine) inspect(ctx context.Context, look func(State, target.Tx) error) error {
	return e.inTurn(ctx, func(s State) error {
		tx, err := e.target.Begin(ctx, s.ledger, s.Step)
		if err != nil {
			return err
		}
		defer tx.Rollback(ctx)
		return look(s, tx)
	})
}

func (v *verifier) compare(ctx context.Context, list []*item, batch int64) error {
	if len(list) == 0 {
		return nil
	}
	if err := errors.Join(v.await(ctx, batch), v.engine.produce(ctx, v.plan, list)); err != nil {
		return err
	}
	var ws writes
	for _, it := range list {
		for _, r := range it.rows {
			ws.add(r.rule, target.Upsert, r.rule.Columns, r.values, origin{it, r.output})
		}
	}
	return v.engine.inspect(ctx, func(s State, tx target.Tx) error {
		found, rows := map[*item][]Difference{}, 0
		for i, w := range ws.list {
			comparisons, err := tx.Compare(ctx, w)
			if err != nil {
				return err
			}
			for j, c := range comparisons {
				from := ws.origins[i][j]
				d := Difference{Fault: Different, Table: w.Table.Name, Key: keyOf(w.Rows[j][:w.KeyLen]), Columns: c.Differs}
				if v.seen.add(from.output.table, d.Key); c.Key == nil {
					d.Fault = Missing
				} else if !slices.Equal(c.Key, d.Key) {
					v.seen.add(from.output.table, c.Key)
				}
				if c.Key == nil || len(c.Differs) > 0 {
					found[from.item] = append(found[from.item], d)
				}
			}
			rows += len(comparisons)
		}
		doubtful := slices.DeleteFunc(slices.Clone(list), func(it *item) bool { return found[it] == nil && it.refusal == nil })
		if err := readMarks(ctx, tx, doubtful); err != nil {
			return err
		}
		v.Rows += rows
		for _, it := range doubtful {
			if it.old.parkedIn != notParked {
				v.excuse(it)
			}
			v.suspect(it, s.Generation, found[it])
		}
		return nil
	})
}

// excuse keeps the rows that a parked record has left from counting as extra.
func (v *verifier) excuse(it *item) {
	for _, o := range it.old.outputs {
		if key, err := wire.ParseKey(it.rowName(o)); err == nil {
			v.seen.add(o.table, key)
		}
	}
}

// suspect keeps a record's differences, unless the target holds a later state of it.
func (v *verifier) suspect(it *item, generation int, differences []Difference) {
	if it.new.generation = generation; !it.old.supersededBy(it.new) {
		return
	}
	switch {
	case it.refusal != nil:
		differences = []Difference{{Fault: Refused, Table: it.refusal.Table, Key: it.key}}
	case it.old.parkedIn != notParked:
		differences = []Difference{{Fault: Refused, Table: differences[0].Table, Key: it.key}}
	}
	v.suspects[[2]string{it.entity, it.name}] = suspect{it, differences}
}

// convict reports the suspects, which the hub has not changed since they were compared, and mends them.
func (v *verifier) convict(ctx context.Context) error {
	var rewritten items
	if v.Repair && len(v.suspects) > 0 {
		err := v.engine.inTurn(ctx, func(s State) error {
			w, err := v.engine.begin(ctx, s)
			if err != nil {
				return err
			}
			for _, suspect := range v.suspects {
				it := suspect.item
				w.items.add(item{entity: it.entity, key: it.key, schema: it.schema, data: it.data, new: it.new})
			}
			rewritten = w.items
			_, err = w.run(ctx, func() { w.state.Retry.after(w, false) })
			return err
		})
		if err != nil {
			return err
		}
	}
	for name, s := range v.suspects {
		for _, d := range s.differences {
			d.Mended = v.Repair && rewritten.index[name].refusal == nil
			v.add(d)
		}
	}
	clear(v.suspects)
	return nil
}
