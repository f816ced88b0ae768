package writer

import (
	"context"
	"iter"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

const (
	eagerRetries = 100  // conflicts tried again with every delivery
	retryPage    = 1000 // parked records tried again in one step
	firstPause   = 2    // seconds
	longestPause = 300
	pagePause    = time.Second     // between the steps of a pass that frees nothing, which leaves the time to new changes
	retrySpan    = 5 * time.Second // how long a step of retries may take at a webhook's rate limit
)

// parkedList says which list a record is parked in. Records that violate a foreign key or a unique index have their
// own, because a change to another record may unblock them. String returns the list's ledger namespace.
type parkedList int

const (
	notParked parkedList = iota
	conflictList
	refusedList
)

var parkedLists = []parkedList{conflictList, refusedList}

func (b parkedList) String() string { return [...]string{"", "conflicts", "refused"}[b] }

// Refusal says why a record is parked. It may quote a value, so it stays out of logs.
type Refusal struct {
	Table    string `json:"table,omitzero"`
	Column   string `json:"column,omitzero"`
	Reason   string `json:"reason"`
	Conflict bool   `json:"conflict,omitzero"` // another record's change may free it
}

// Parked is a record that could not be applied.
type Parked struct {
	Entity  string     `json:"entity"`
	Key     wire.Key   `json:"key"`
	Version int64      `json:"version"`
	Scope   wire.Scope `json:"scope"`
	Removal bool       `json:"removal,omitzero"`
	Since   time.Time  `json:"since"`
	Refusal
}

// parkedEntry is the ledger's entry for a parked record. It has all that a retry needs.
type parkedEntry struct {
	Parked
	Generation int            `json:"generation"`
	Schema     string         `json:"schema,omitzero"`
	Data       jsontext.Value `json:"data,omitzero"`
	Event      bool           `json:"event,omitzero"`
	Expires    time.Time      `json:"expires,omitzero"`
	Links      parkedLinks    `json:"links,omitzero"`
	Orphan     bool           `json:"orphan,omitzero"` // it lacks a parent row
}

// record returns the parked record, to be retried as part of a generation.
func (p parkedEntry) record(generation int) record {
	return record{
		entity: p.Entity, key: p.Key, schema: p.Schema, data: p.Data, event: p.Event, expires: p.Expires, parkedSince: p.Since,
		incoming: recordState{generation: generation, version: p.Version, removed: p.Removal, scope: p.Scope},
		awaited:  p.Links.Awaits,
	}
}

// park queues the ledger entries that move a record into, out of or between the parked lists.
func (st *step) park(rec *record) error {
	if rec.refusal != nil {
		rec.incoming.parkedIn = refusedList
		if rec.refusal.Conflict {
			rec.incoming.parkedIn = conflictList
		}
	}
	was, is := rec.stored.parkedIn, rec.incoming.parkedIn
	key := rec.parkedKey()
	st.countParked(was, -1)
	st.countParked(is, +1)
	if was != notParked && was != is {
		st.ledgerEntries = append(st.ledgerEntries, target.LedgerEntry{Namespace: was.String(), Key: key})
	}
	retried := !rec.parkedSince.IsZero()
	if is == notParked {
		st.unparked = st.unparked || retried
		return nil
	}
	st.state.Parked = max(st.state.Parked, 1) // the count may lag behind the entries; see recountParked
	if !retried {
		rec.parkedSince = time.Now()
		st.newlyParked = true
	}
	if rec.published != nil {
		rec.data = onlyMembers(rec.data, rec.published)
	}
	rec.refusal.Reason = strings.ToValidUTF8(rec.refusal.Reason, "?")
	value, err := json.Marshal(parkedEntry{
		Parked: Parked{
			Entity: rec.entity, Key: rec.key, Version: rec.incoming.version, Scope: rec.incoming.scope,
			Removal: rec.incoming.removed, Since: rec.parkedSince, Refusal: *rec.refusal,
		},
		Generation: rec.incoming.generation, Schema: rec.schema, Data: rec.data, Event: rec.event, Expires: rec.expires,
		Links: rec.links, Orphan: len(rec.rows) > 0 && len(rec.references) > 0,
	})
	st.ledgerEntries = append(st.ledgerEntries, target.LedgerEntry{Namespace: is.String(), Key: key, Value: value})
	return err
}

func (st *step) countParked(b parkedList, n int) {
	if b != notParked {
		st.state.Parked = max(st.state.Parked+n, 0)
	}
	if b == conflictList {
		st.state.Conflicts = max(st.state.Conflicts+n, 0)
	}
}

// recountParked corrects the checkpoint's counts from the ledger. On a target without transactions, a step that is
// cut short can leave its entries without its checkpoint, and its repeat then finds nothing to count.
func (st *step) recountParked(ctx context.Context) error {
	st.state.Parked = 0
	st.state.Conflicts = 0
	for at, more := (Position{}), true; more; {
		list := parkedLists[at.Namespace]
		entries, next, err := st.engine.target.LedgerEntries(ctx, st.state.ledger, list.String(), at.From, retryPage)
		if err != nil {
			return err
		}
		st.countParked(list, len(entries))
		more = at.advance(next, len(parkedLists))
	}
	return nil
}

func (e *Engine) readParked(
	ctx context.Context, s State, b parkedList, from string, limit int,
) (parked []parkedEntry, next string, err error) {
	entries, next, err := e.target.LedgerEntries(ctx, s.ledger, b.String(), from, limit)
	parked = make([]parkedEntry, len(entries))
	for i, entry := range entries {
		if json.Unmarshal(entry.Value, &parked[i]) != nil {
			return nil, "", errDamaged
		}
	}
	return parked, next, err
}

// addParked adds a page of parked records to the step. Those of an earlier load wait for the new load
// or its sweep, and those of an entity that has lost its rules are dropped. Those of an entity that is set aside wait for it.
func (st *step) addParked(ctx context.Context, b parkedList, from string, limit int) (next string, err error) {
	parked, next, err := st.engine.readParked(ctx, st.state, b, from, limit)
	for _, p := range parked {
		// Among many conflicts, an orphan would only slow each delivery down. Its link tells when its parent comes.
		if p.Orphan && !st.retrying && st.state.Conflicts > eagerRetries {
			continue
		}
		if st.state.isAside(p.Entity) {
			continue
		}
		rec := p.record(st.state.GenerationOf(p.Entity))
		rec.retriedFrom = b
		if st.plan.rules[p.Entity] == nil {
			rec.incoming.removed = true
		} else if p.Generation != rec.incoming.generation && !p.Event {
			continue
		}
		st.records.add(rec)
	}
	return next, err
}

// Retry tries the next page of parked records again.
func (e *Engine) Retry(ctx context.Context, from State) (Result, error) {
	st, err := e.begin(ctx, from)
	if err != nil {
		return Result{}, err
	}
	st.retrying = true
	s := &st.state.Retry
	if !e.Atomic() && s.Position == (Position{}) {
		if err := st.recountParked(ctx); err != nil {
			return Result{}, err
		}
	}
	next, err := st.addParked(ctx, parkedLists[s.Position.Namespace], s.Position.From, e.retryLimit())
	if err != nil {
		return Result{}, err
	}
	return st.run(ctx, func() {
		s.Freed = s.Freed || st.unparked
		more := s.Position.advance(next, len(parkedLists))
		switch {
		case st.state.Parked == 0:
			*s = Schedule{}
		case more && (s.Urgent || s.Freed || next == "" || e.Def.Webhook != nil): // the next step continues this pass
		case more:
			s.At = time.Now().Add(pagePause)
		case s.Freed && st.state.Conflicts > 0:
			*s = Schedule{At: time.Now(), Urgent: true}
		default:
			*s = Schedule{Pause: min(max(2*s.Pause, firstPause), longestPause)}
			s.At = time.Now().Add(time.Duration(s.Pause) * time.Second)
		}
	})
}

// retryLimit returns how many records one step retries. It is lower for a rate-limited webhook, because
// new deliveries wait until the step ends.
func (e *Engine) retryLimit() int {
	if e.Def.Webhook != nil {
		if interval, _ := e.Def.Webhook.Rate.Interval(); interval > 0 {
			return min(1+int(retrySpan/interval), retryPage)
		}
	}
	return retryPage
}

// RetryAll tries every parked record now, and returns how many there were and how many are left.
func (e *Engine) RetryAll(ctx context.Context) (before, left int, err error) {
	err = e.withCurrentState(ctx, func(s State) error {
		before = s.Parked
		st, err := e.begin(ctx, s)
		if err != nil || before == 0 {
			return err
		}
		_, err = st.run(ctx, func() { st.state.Retry = Schedule{At: time.Now(), Urgent: true} })
		return err
	})
	if err != nil {
		return before, 0, err
	}
	for {
		done := false
		err := e.withCurrentState(ctx, func(s State) error {
			left = s.Parked
			done = !s.Retry.Urgent
			if done {
				return nil
			}
			_, err := e.Retry(ctx, s)
			return err
		})
		if err != nil || done {
			return before, left, err
		}
	}
}

// updateAfter updates the schedule with the outcome of a step that was not itself a retry.
func (s *Schedule) updateAfter(st *step, loadEnded bool) {
	soon := time.Now().Add(firstPause * time.Second)
	conflictsMayPass := st.state.Conflicts > 0 && (st.unparked || st.firstAwakened != "" || loadEnded)
	// A reload resends records but not events, so only a retry puts parked events through the new rules.
	eventsMayPass := loadEnded && (st.state.Generation > 1 || len(st.state.Reloads) > 0) && len(st.plan.events) > 0
	switch {
	case st.state.Parked == 0:
		*s = Schedule{}
	case conflictsMayPass || eventsMayPass:
		// The pass starts at the records that can go in. Only SQL targets have links, and their page cursors are keys.
		if st.firstAwakened != "" && !s.Urgent {
			s.Position = Position{From: st.firstAwakened}
		}
		s.At = time.Now()
		s.Pause = 0
		s.Urgent = true
		s.Freed = s.Position != Position{} // a pass that is half done must be followed by a whole one
	case st.newlyParked && (s.At.IsZero() || s.At.After(soon)):
		s.At = soon
		s.Pause = firstPause
	}
}

// Parked yields the parked records, and ends with any error.
func (e *Engine) Parked(ctx context.Context) iter.Seq2[Parked, error] {
	return func(yield func(Parked, error) bool) {
		s, err := e.State(ctx)
		if err != nil {
			yield(Parked{}, err)
			return
		}
		for at, more := (Position{}), true; more; {
			page, next, err := e.readParked(ctx, s, parkedLists[at.Namespace], at.From, retryPage)
			if err != nil {
				yield(Parked{}, err)
				return
			}
			for _, p := range page {
				if !yield(p.Parked, nil) {
					return
				}
			}
			more = at.advance(next, len(parkedLists))
		}
	}
}
