package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/sleep"
)

const (
	minRetryPause  = 200 * time.Millisecond
	maxRetryPause  = 15 * time.Second
	barrierTimeout = 10 * time.Second // how long a sweep may wait for its barrier before deliveries continue
)

// AllEntities, given to Handle, stands for each of the grant's entities that has no handler of its own, also one that is added later.
const AllEntities = "*"

// Consumer calls a handler with each change of an entity: first the current records, then what follows.
// Set its fields and call Handle before Run.
type Consumer struct {
	Options // View.Entities is ignored: the consumer follows those that have a handler

	Checkpoint Checkpoint // nil: every process starts with a load

	// Sweep must remove the records whose last Change had a lower Generation than this one. It is called
	// when a second or later load is complete, which follows a restored hub, a changed grant or view, or
	// a very long absence. Without it, records that were removed meanwhile stay.
	Sweep func(ctx context.Context, generation int) error

	// OnShape is called before an entity's first change in each Run, and before each change whose shape differs from that
	// of the entity's last one. Its error ends Run before that change is handled.
	OnShape func(ctx context.Context, shape wire.Schema) error

	OnError func(error) // called with each failure that Run retries; default: a warning in slog

	entities []string
	handlers map[string]Handler
	shapes   shapes

	mu       sync.Mutex
	position position
	changed  chan struct{} // closed when the position changes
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
	if c.handlers[AllEntities] != nil {
		view.Entities = nil
	}
	return view
}

// applicationError is a failure of a handler, of OnShape, of Sweep or of the Checkpoint. Run does not retry it.
type applicationError struct{ error }

// Run calls the handlers, one at a time, until the context ends. It retries through outages of the hub and
// the broker. It returns the error of a handler, of OnShape, of Sweep or of the Checkpoint, and a refusal that a retry
// would not fix, such as wire.ErrUnauthorized. A later Run continues from the last saved position.
func (c *Consumer) Run(ctx context.Context) error {
	if c.Feed == nil || len(c.entities) == 0 {
		return errors.New("a consumer needs a Feed, and a call of Handle for at least one entity")
	}
	if err := c.loadPosition(ctx); err != nil {
		return err
	}
	c.shapes = shapes{byID: map[string]wire.Schema{}, told: map[string]string{}}
	for pause := minRetryPause; ; pause = min(2*pause, maxRetryPause) {
		began := time.Now()
		err := c.follow(ctx)
		if failure, ok := errors.AsType[applicationError](err); ok {
			return failure.error
		}
		if ctx.Err() != nil || nonRetryable(err) {
			return cmp.Or(ctx.Err(), err)
		}
		if c.OnError != nil {
			c.OnError(err)
		} else {
			slog.WarnContext(ctx, "the hub is out of reach; trying again", "error", err)
		}
		if time.Since(began) > maxRetryPause+answerTimeout { // it worked for a while, so this is a new outage
			pause = minRetryPause
		}
		jittered := pause/2 + rand.N(pause) // thousands of consumers may have lost the hub at once
		if err := sleep.For(ctx, jittered); err != nil {
			return err
		}
	}
}

func nonRetryable(err error) bool {
	return errors.Is(err, wire.ErrUnauthorized) || errors.Is(err, wire.ErrForbidden) ||
		errors.Is(err, wire.ErrNotFound) || errors.Is(err, wire.ErrBadRequest)
}

// follow opens a stream and handles its deliveries until the first failure.
func (c *Consumer) follow(ctx context.Context) error {
	options := c.Options
	options.View = c.view()
	options.Name = cmp.Or(options.Name, "consumer")
	if options.Broker == nil {
		options.Recheck = cmp.Or(options.Recheck, longPoll)
	}
	stream, err := Open(ctx, options)
	if err != nil {
		return err
	}
	defer stream.Close()
	for {
		if err := c.deliver(ctx, stream, stream.Recheck); err != nil {
			return err
		}
		if err := c.sweep(ctx, stream); err != nil {
			return err
		}
	}
}

// deliver passes the next delivery to the handlers, and then saves the position.
func (c *Consumer) deliver(ctx context.Context, stream *Stream, timeout time.Duration) error {
	p := c.currentPosition()
	if p.SweepPending {
		timeout = 0
	}
	delivery, err := stream.Next(ctx, p.Cursor, timeout)
	if errors.Is(err, wire.ErrGone) {
		return c.savePosition(ctx, p.newLoad(p.View, wire.Restart(p.Cursor)))
	}
	if err != nil || delivery.Cursor == p.Cursor {
		return err
	}
	if err := c.fetchShapes(ctx, delivery.Messages); err != nil {
		return err
	}
	for _, change := range changes(delivery.Messages, p.Generation) {
		handle := c.handlers[change.Entity]
		if handle == nil {
			handle = c.handlers[AllEntities]
		}
		if handle == nil {
			return fmt.Errorf("the feed sent entity %q, which was not asked for", change.Entity)
		}
		if err := c.tellShape(ctx, change); err != nil {
			return err
		}
		if err := handle(ctx, change); err != nil {
			return applicationError{fmt.Errorf("handling %s: %w", change.Entity, err)}
		}
	}
	p.Cursor = delivery.Cursor
	p.Loading = delivery.Loading
	return c.savePosition(ctx, p)
}

// sweep calls Sweep if one is pending and the load is complete. It first catches up to a barrier,
// since a hub that is itself still loading has not sent every record yet.
func (c *Consumer) sweep(ctx context.Context, stream *Stream) error {
	p := c.currentPosition()
	if !p.SweepPending || p.Loading {
		return nil
	}
	if c.Sweep != nil {
		caughtUp, err := c.deliverToBarrier(ctx, stream)
		if err != nil || !caughtUp {
			return err
		}
		p = c.currentPosition()
		if err := c.Sweep(ctx, p.Generation); err != nil {
			return applicationError{fmt.Errorf("sweeping: %w", err)}
		}
	}
	p.SweepPending = false
	return c.savePosition(ctx, p)
}

// deliverToBarrier delivers all that was committed to the source before the call. It reports false, so
// that the caller tries again later, if the hub is slow to give a barrier or another load begins.
func (c *Consumer) deliverToBarrier(ctx context.Context, stream *Stream) (caughtUp bool, err error) {
	barrierCtx, cancel := context.WithTimeout(ctx, barrierTimeout)
	defer cancel()
	barrier, err := c.Feed.Barrier(barrierCtx, c.view())
	if _, stalled := errors.AsType[*wire.StalledError](err); stalled {
		<-barrierCtx.Done() // the answer came at once, and the caller asks again without a pause
	}
	if err != nil && barrierCtx.Err() != nil {
		return false, ctx.Err()
	}
	if err != nil {
		return false, err
	}
	p := c.currentPosition()
	generation := p.Generation
	for !passed(p.Cursor, barrier) {
		if err := c.deliver(ctx, stream, 0); err != nil {
			return false, err
		}
		p = c.currentPosition()
		if p.Loading || p.Generation != generation {
			return false, nil
		}
		at, _ := wire.ParseCursor(p.Cursor)
		if at.Batch >= barrier.Batch && !passed(p.Cursor, barrier) {
			return false, nil // the barrier belongs to another epoch
		}
	}
	return true, nil
}
