package client

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/tidings/tidings/client/wire"
)

// Options configure a Stream.
type Options struct {
	Feed   Feed
	View   wire.View // default: all that the grant covers
	Broker *Broker   // nil: only pull

	// Recheck is how often the feed is read while the broker is silent, since a broker may drop the
	// very last marker. The default is 5 seconds.
	Recheck time.Duration

	OnBroker  func(error) // told when the broker is lost, and with nil when it is back
	OnSkipped func()      // told of each malformed or foreign message
}

// Stream yields what follows a cursor: from the broker when its markers prove that nothing is
// missing, and otherwise from the feed. It is used by one goroutine.
type Stream struct {
	Options

	inbox     *inbox // nil when only pulling
	connected atomic.Bool
	rejoined  atomic.Bool
	stop      func()

	caughtUp string // the cursor of the last delivery, if nothing was known to follow it
	tip      string // the id of the last batch before it that touched the scope
	readAt   time.Time
}

// Open starts a stream. The broker need not be up.
func Open(ctx context.Context, o Options) (*Stream, error) {
	s := &Stream{Options: o, stop: func() {}}
	if s.Recheck = cmp.Or(o.Recheck, 5*time.Second); o.Broker == nil {
		return s, nil
	}
	hub, err := o.Feed.Hub(ctx)
	if err != nil {
		return nil, err
	}
	view := wire.View{Scope: cmp.Or(o.View.Scope, hub.Scope), Entities: o.View.Entities}
	if len(view.Entities) == 0 {
		for _, schema := range hub.Schemas {
			view.Entities = append(view.Entities, schema.Entity)
		}
	}
	s.View, s.inbox = view, newInbox(hub, view)
	listening, cancel := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan struct{})
	s.stop = func() { cancel(); <-done }
	go func() {
		defer close(done)
		o.Broker.Listen(listening, s.inbox.filters(), s.receive, s.brokerState)
	}()
	return s, nil
}

// Close leaves the broker.
func (s *Stream) Close() { s.stop() }

func (s *Stream) receive(topic string, payload []byte) {
	if !s.inbox.receive(topic, payload) && s.OnSkipped != nil {
		s.OnSkipped()
	}
}

func (s *Stream) brokerState(err error) {
	s.connected.Store(err == nil)
	s.rejoined.Store(true)
	if s.inbox.notify(); s.OnBroker != nil {
		s.OnBroker(err)
	}
}

// Next returns what follows a cursor; the empty cursor starts with the current records. When nothing
// comes within patience, or for some seconds, the delivery is empty, though its cursor may have moved.
// After an error that wraps wire.ErrGone, start again and drop what the new load does not mention.
func (s *Stream) Next(ctx context.Context, cursor string, patience time.Duration) (wire.Delivery, error) {
	if !s.connected.Load() || cursor == "" || cursor != s.caughtUp {
		if s.inbox != nil && (s.connected.Load() || s.rejoined.Load()) {
			patience = 0
		}
		return s.read(ctx, cursor, min(patience, s.Recheck))
	}
	at, err := wire.ParseCursor(cursor)
	if err != nil {
		return wire.Delivery{}, err
	}
	for timeout := time.After(min(patience, s.Recheck-time.Since(s.readAt))); ; {
		messages, next, behind := s.inbox.take(at, s.tip)
		if next != at {
			s.caughtUp, s.tip, s.readAt = next.String(), next.BatchID, time.Now()
			return wire.Delivery{Messages: messages, Cursor: s.caughtUp, Batch: next.Batch}, resolve(ctx, s.Feed, messages)
		}
		if behind || s.rejoined.Load() {
			return s.read(ctx, cursor, 0)
		}
		select {
		case <-s.inbox.wake:
		case <-timeout:
			return s.read(ctx, cursor, 0)
		case <-ctx.Done():
			return wire.Delivery{}, ctx.Err()
		}
	}
}

func (s *Stream) read(ctx context.Context, cursor string, wait time.Duration) (wire.Delivery, error) {
	s.caughtUp, s.readAt = "", time.Now()
	s.rejoined.Store(false)
	dropCovered := func() {}
	if s.inbox != nil {
		dropCovered = s.inbox.covering()
	}
	f, err := Fetch(ctx, s.Feed, wire.Query{View: s.View, Cursor: cursor, Wait: wait})
	if err == nil && f.CaughtUp {
		s.caughtUp, s.tip = f.Cursor, f.tip
		dropCovered()
	}
	return f.Delivery, err
}
