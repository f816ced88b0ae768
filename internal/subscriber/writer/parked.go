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
	retrySpan    = 5 * time.Second
)

// book names where a record is parked.
type book int

const (
	notParked book = iota
	conflictBook
	refusedBook
)

var parkedBooks = []book{conflictBook, refusedBook}

func (b book) String() string { return [...]string{"", "conflicts", "refused"}[b] }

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

// parkedNote is all that it takes to try a record again.
type parkedNote struct {
	Parked
	Generation int            `json:"generation"`
	Schema     string         `json:"schema,omitzero"`
	Data       jsontext.Value `json:"data,omitzero"`
	Event      bool           `json:"event,omitzero"`
	Expires    time.Time      `json:"expires,omitzero"`
}

// park moves an item into or out of the books of parked records.
func (w *work) park(it *item) error {
	if it.refusal != nil {
		if it.new.parkedIn = refusedBook; it.refusal.Conflict {
			it.new.parkedIn = conflictBook
		}
	}
	was, is, key := it.old.parkedIn, it.new.parkedIn, it.entity+it.name
	w.count(was, -1)
	w.count(is, +1)
	if was != notParked && was != is {
		w.notes = append(w.notes, target.Note{Book: was.String(), Key: key})
	}
	retried := !it.parkedSince.IsZero()
	if is == notParked {
		w.freed = w.freed || retried
		return nil
	}
	if !retried {
		it.parkedSince, w.newlyParked = time.Now(), true
	}
	it.refusal.Reason = strings.ToValidUTF8(it.refusal.Reason, "?")
	value, err := json.Marshal(parkedNote{
		Parked:     Parked{it.entity, it.key, it.new.version, it.new.scope, it.new.removed, it.parkedSince, *it.refusal},
		Generation: it.new.generation, Schema: it.schema, Data: it.data, Event: it.event, Expires: it.expires,
	})
	w.notes = append(w.notes, target.Note{Book: is.String(), Key: key, Value: value})
	return err
}

func (w *work) count(b book, n int) {
	if b != notParked {
		w.state.Parked += n
	}
	if b == conflictBook {
		w.state.Conflicts += n
	}
}

func (e *Engine) readParked(ctx context.Context, s State, b book, from string, limit int) (parked []parkedNote, next string, err error) {
	notes, next, err := e.target.Notes(ctx, s.ledger, b.String(), from, limit)
	parked = make([]parkedNote, len(notes))
	for i, note := range notes {
		if json.Unmarshal(note.Value, &parked[i]) != nil {
			return nil, "", errDamaged
		}
	}
	return parked, next, err
}

// addParked adds a page of parked records to the step. Those of an earlier load wait for the new load
// or its sweep, and those of an entity that has lost its rules are dropped.
func (w *work) addParked(ctx context.Context, b book, from string, limit int) (next string, err error) {
	parked, next, err := w.engine.readParked(ctx, w.state, b, from, limit)
	for _, p := range parked {
		it := item{entity: p.Entity, key: p.Key, schema: p.Schema, data: p.Data, event: p.Event, expires: p.Expires, parkedSince: p.Since,
			new: mark{generation: w.state.Generation, version: p.Version, removed: p.Removal, scope: p.Scope}}
		if w.plan.rules[p.Entity] == nil {
			it.new.removed = true
		} else if p.Generation != w.state.Generation && !p.Event {
			continue
		}
		w.items.add(it)
	}
	return next, err
}

// Retry tries the next page of parked records again.
func (e *Engine) Retry(ctx context.Context, from State) (Result, error) {
	w, err := e.begin(ctx, from)
	if err != nil {
		return Result{}, err
	}
	s := &w.state.Retry
	next, err := w.addParked(ctx, parkedBooks[s.Place.Book], s.Place.From, e.retryLimit())
	if err != nil {
		return Result{}, err
	}
	return w.run(ctx, func() {
		s.Freed = s.Freed || w.freed
		switch more := s.Place.advance(next, len(parkedBooks)); {
		case w.state.Parked == 0:
			*s = Schedule{}
		case more:
		case s.Freed && w.state.Conflicts > 0:
			*s = Schedule{At: time.Now(), Urgent: true}
		default:
			*s = Schedule{Pause: min(max(2*s.Pause, firstPause), longestPause)}
			s.At = time.Now().Add(time.Duration(s.Pause) * time.Second)
		}
	})
}

// retryLimit keeps a step short where each record costs a turn of a webhook's rate, as deliveries wait for it.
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
	err = e.inTurn(ctx, func(s State) error {
		w, err := e.begin(ctx, s)
		if before = s.Parked; err == nil && before > 0 {
			_, err = w.run(ctx, func() { w.state.Retry = Schedule{At: time.Now(), Urgent: true} })
		}
		return err
	})
	for more := true; more && err == nil; {
		err = e.inTurn(ctx, func(s State) (err error) {
			if more, left = s.Retry.Urgent, s.Parked; more {
				_, err = e.Retry(ctx, s)
			}
			return err
		})
	}
	return before, left, err
}

// after updates the schedule with the outcome of a step that was not itself a retry.
func (s *Schedule) after(w *work, loaded bool) {
	soon := time.Now().Add(firstPause * time.Second)
	switch {
	case w.state.Parked == 0:
		*s = Schedule{}
	case w.state.Conflicts > 0 && (w.freed || loaded),
		loaded && w.state.Generation > 1 && len(w.plan.events) > 0: // no load brings an event under the new rules
		s.At, s.Pause, s.Urgent, s.Freed = time.Now(), 0, true, s.Place != Place{}
	case w.newlyParked && (s.At.IsZero() || s.At.After(soon)):
		s.At, s.Pause = soon, firstPause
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
		for at, more := (Place{}), true; more; {
			page, next, err := e.readParked(ctx, s, parkedBooks[at.Book], at.From, retryPage)
			if err != nil {
				yield(Parked{}, err)
				return
			}
			for _, p := range page {
				if !yield(p.Parked, nil) {
					return
				}
			}
			more = at.advance(next, len(parkedBooks))
		}
	}
}
