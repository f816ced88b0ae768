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
	if how == (VerifyOptions{}) {
		return e.compareDuringAudit(ctx, hub)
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
