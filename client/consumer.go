package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/wire"
)

const (
	firstRetry      = 200 * time.Millisecond
	lastRetry       = 15 * time.Second
	barrierPatience = 10 * time.Second // before deliveries get their turn again
)

// Consumer calls a handler with each change of an entity: first the current records, then what follows.
// Set its fields and call Handle before Run.
type Consumer struct {
	Options // View.Entities is ignored: the consumer follows those that have a handler

	Checkpoint Checkpoint // nil: every process starts with a load

	// Sweep must remove the records whose last Change had a lower Generation than this one. It is called
	// when a second or later load is complete, which follows a restored hub, a changed grant or view, or
	// a very long absence. Without it, records that were removed meanwhile stay.
	Sweep func(ctx context.Context, generation int) error

	OnError func(error) // told of each failure that Run outlasts; default: a warning in slog

	entities []string
	handlers map[string]Handler

	mu    sync.Mutex
	place place
	moved chan struct{} // closed when the place changes
}

// place is what a Checkpoint keeps.
type place struct {
	View       string `json:"view"`
	Cursor     string `json:"cursor"`
	Generation int    `json:"generation"`
	Loading    bool   `json:"loading,omitzero"`
	Unswept    bool   `json:"unswept,omitzero"`
}

func (p place) afresh(view, cursor string) place {
	return place{View: view, Cursor: cursor, Generation: p.Generation + 1, Loading: true, Unswept: p.Generation > 0}
}

// Handle sets an entity's handler. A load brings the entities in the order of these calls.
func (c *Consumer) Handle(entity string, h Handler) {
	if c.handlers == nil {
		c.handlers = map[string]Handler{}
	}
	if c.handlers[entity] == nil {
		c.entities = append(c.entities, entity)
	}
	c.handlers[entity] = h
}

func (c *Consumer) view() wire.View {
	view := c.View
	view.Entities = c.entities
	return view
}

// ownError is a failure of the application's, which Run does not outlast.
type ownError struct{ error }

// Run calls the handlers, one at a time, until the context ends. It outlasts outages of the hub and the
// broker. It returns the error of a handler, of Sweep or of the Checkpoint, and a refusal that asking
// again would not mend, such as wire.ErrUnauthorized. A later Run goes on from the last saved place.
func (c *Consumer) Run(ctx context.Context) error {
	if c.Feed == nil || len(c.entities) == 0 {
		return errors.New("a consumer needs a Feed, and a call of Handle for at least one entity")
	}
	if err := c.resume(ctx); err != nil {
		return err
	}
	for pause := firstRetry; ; pause = min(2*pause, lastRetry) {
		began := time.Now()
		err := c.follow(ctx)
		if own, ok := errors.AsType[ownError](err); ok {
			return own.error
		}
		if ctx.Err() != nil || lasting(err) {
			return cmp.Or(ctx.Err(), err)
		}
		if c.OnError != nil {
			c.OnError(err)
		} else {
			slog.WarnContext(ctx, "the hub is out of reach; trying again", "error", err)
		}
		if time.Since(began) > lastRetry+answerTimeout {
			pause = firstRetry
		}
		if err := sleep(ctx, pause/2+rand.N(pause)); err != nil { // thousands may have lost the hub at once
			return err
		}
	}
}

func lasting(err error) bool {
	return errors.Is(err, wire.ErrUnauthorized) || errors.Is(err, wire.ErrForbidden) || errors.Is(err, wire.ErrNotFound) || errors.Is(err, wire.ErrBadRequest)
}

func (c *Consumer) resume(ctx context.Context) error {
	p, _ := c.standing()
	if c.Checkpoint != nil {
		text, err := c.Checkpoint.Load(ctx)
		if err != nil {
			return fmt.Errorf("loading the checkpoint: %w", err)
		}
		if p = (place{}); text != "" && json.Unmarshal([]byte(text), &p) != nil {
			return errors.New("the checkpoint is damaged; restore it, or remove it together with the consumer's data")
		}
	}
	if view := fmt.Sprintf("%s %v", c.View.Scope, slices.Sorted(slices.Values(c.entities))); p.View != view {
		p = p.afresh(view, wire.Reload(p.Cursor))
	}
	c.stand(p)
	return nil
}

// follow returns with the first failure.
func (c *Consumer) follow(ctx context.Context) error {
	o := c.Options
	if o.View, o.Name = c.view(), cmp.Or(o.Name, "consumer"); o.Broker == nil {
		o.Recheck = cmp.Or(o.Recheck, longPoll)
	}
	stream, err := Open(ctx, o)
	if err != nil {
		return err
	}
	defer stream.Close()
	for err == nil {
		if err = c.deliver(ctx, stream, stream.Recheck); err == nil {
			err = c.sweep(ctx, stream)
		}
	}
	return err
}

func (c *Consumer) deliver(ctx context.Context, stream *Stream, patience time.Duration) error {
	p, _ := c.standing()
	if p.Unswept {
		patience = 0
	}
	d, err := stream.Next(ctx, p.Cursor, patience)
	if errors.Is(err, wire.ErrGone) {
		return c.save(ctx, p.afresh(p.View, wire.Restart(p.Cursor)))
	}
	if err != nil || d.Cursor == p.Cursor {
		return err
	}
	for _, change := range changes(d.Messages, p.Generation) {
		handle := c.handlers[change.Entity]
		if handle == nil {
			return fmt.Errorf("the feed sent entity %q, which was not asked for", change.Entity)
		}
		if err := handle(ctx, change); err != nil {
			return ownError{fmt.Errorf("handling %s: %w", change.Entity, err)}
		}
	}
	p.Cursor, p.Loading = d.Cursor, d.Loading
	return c.save(ctx, p)
}

// sweep waits for a barrier first, since a hub that is itself still loading has yet to mention some records.
func (c *Consumer) sweep(ctx context.Context, stream *Stream) error {
	p, _ := c.standing()
	if !p.Unswept || p.Loading {
		return nil
	}
	if c.Sweep != nil {
		waiting, stop := context.WithTimeout(ctx, barrierPatience)
		defer stop()
		barrier, err := c.Feed.Barrier(waiting, c.view())
		if err != nil && waiting.Err() != nil {
			return ctx.Err()
		}
		for generation := p.Generation; err == nil && !passed(p.Cursor, barrier); {
			err = c.deliver(ctx, stream, 0)
			if p, _ = c.standing(); p.Loading || p.Generation != generation {
				return err
			}
			if at, _ := wire.ParseCursor(p.Cursor); at.Batch >= barrier.Batch && !passed(p.Cursor, barrier) {
				return err // the barrier is of another epoch
			}
		}
		if err != nil {
			return err
		}
		if err := c.Sweep(ctx, p.Generation); err != nil {
			return ownError{fmt.Errorf("sweeping: %w", err)}
		}
	}
	p.Unswept = false
	return c.save(ctx, p)
}

func (c *Consumer) save(ctx context.Context, p place) error {
	if c.Checkpoint != nil {
		text, err := json.Marshal(p)
		if err == nil {
			err = c.Checkpoint.Save(ctx, string(text))
		}
		if err != nil {
			return ownError{fmt.Errorf("saving the checkpoint: %w", err)}
		}
	}
	c.stand(p)
	return nil
}

func (c *Consumer) stand(p place) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.place = p; c.moved != nil {
		close(c.moved)
		c.moved = nil
	}
}

func (c *Consumer) standing() (place, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.moved == nil {
		c.moved = make(chan struct{})
	}
	return c.place, c.moved
}
