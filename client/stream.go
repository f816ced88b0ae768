package client

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tidings/tidings/client/wire"
)

// doubtPause is the least time between reads of the feed that unreadable payloads cause, since anyone
// may have sent those.
const doubtPause = 500 * time.Millisecond

// Options configure a Stream.
type Options struct {
	Feed   Feed
	View   wire.View // default: all that the grant covers
	Broker *Broker   // nil: only pull

	// Name is what the hub's status calls this consumer, among the holders of its grant. Without one,
	// the hub keeps no position.
	Name string

	// Recheck is how often the feed is read in any case, since a broker may drop the very last marker.
	// The default is 5 seconds.
	Recheck time.Duration

	OnBroker  func(error) // told when the broker is lost, and with nil when it is back
	OnSkipped func()      // told of each malformed, tampered or foreign message
}

// Stream yields what follows a cursor: from the broker when its markers prove that nothing is
// missing, and otherwise from the feed. It follows changes of the hub's topics and keys by itself.
// It is used by one goroutine.
type Stream struct {
	Options

	// Parked is told to the hub with the position: the records that the consumer could not apply.
	Parked int

	inbox     *inbox // nil when only pulling
	connected atomic.Bool
	rejoined  atomic.Bool
	leave     func() // nil while not listening

	caughtUp string // the cursor of the last delivery, if nothing was known to follow it
	tip      string // the id of the last batch before it that touched the scope
	readAt   time.Time
}

// Open starts a stream. The broker need not be up.
func Open(ctx context.Context, o Options) (*Stream, error) {
	s := &Stream{Options: o}
	if s.Recheck = cmp.Or(o.Recheck, 5*time.Second); o.Broker == nil {
		return s, nil
	}
	s.inbox = newInbox()
	if err := s.join(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// join asks the hub for its topics and keys, and subscribes anew if it must.
func (s *Stream) join(ctx context.Context) error {
	hub, err := s.Feed.Hub(ctx)
	if err != nil {
		return err
	}
	r := newReader(hub, s.View)
	if was := s.inbox.reader.Swap(r); was != nil && was.hub.Grant == hub.Grant && slices.Equal(was.filters(), r.filters()) {
		s.rejoined.Store(s.leave != nil) // what came meanwhile may have been unreadable
		return nil
	}
	if s.Close(); hub.PullOnly {
		if s.OnBroker != nil {
			s.OnBroker(nil) // no longer missed
		}
		return nil
	}
	listening, cancel := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan struct{})
	s.leave = func() { cancel(); <-done }
	go func(broker Broker) {
		defer close(done)
		broker.Listen(listening, r.filters(), s.receive, s.brokerState)
	}(s.Broker.As(s.Feed, hub))
	return nil
}

// Close leaves the broker.
func (s *Stream) Close() {
	if s.leave != nil {
		s.leave()
		s.leave = nil
		s.connected.Store(false)
	}
}

func (s *Stream) receive(topic string, payload []byte) {
	if !s.inbox.receive(topic, payload) {
		s.skipped()
	}
}

func (s *Stream) skipped() {
	if s.OnSkipped != nil {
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
// After an error that wraps wire.ErrGone, go on with wire.Restart(cursor), and drop what the new load does not mention.
func (s *Stream) Next(ctx context.Context, cursor string, patience time.Duration) (wire.Delivery, error) {
	if !s.connected.Load() || cursor == "" || cursor != s.caughtUp || time.Since(s.readAt) >= s.Recheck {
		if s.connected.Load() || s.rejoined.Load() {
			patience = 0
		}
		return s.read(ctx, cursor, min(patience, s.Recheck))
	}
	at, err := wire.ParseCursor(cursor)
	if err != nil {
		return wire.Delivery{}, err
	}
	for due := time.Now().Add(min(patience, s.Recheck-time.Since(s.readAt))); ; {
		messages, next, behind := s.inbox.take(at, s.tip)
		if next != at {
			s.caughtUp, s.tip = next.String(), next.BatchID
			return wire.Delivery{Messages: messages, Cursor: s.caughtUp, Batch: next.Batch}, resolve(ctx, s.Feed, messages)
		}
		if behind || s.rejoined.Load() {
			return s.read(ctx, cursor, 0)
		}
		wait := time.Until(due)
		if s.inbox.doubtful.Load() {
			wait = min(wait, doubtPause-time.Since(s.readAt))
		}
		if wait <= 0 {
			return s.read(ctx, cursor, 0)
		}
		select {
		case <-s.inbox.wake:
		case <-time.After(wait):
		case <-ctx.Done():
			return wire.Delivery{}, ctx.Err()
		}
	}
}

func (s *Stream) read(ctx context.Context, cursor string, wait time.Duration) (wire.Delivery, error) {
	q := wire.Query{View: s.View, Cursor: cursor, Wait: wait, Report: wire.Report{Consumer: s.Name, Parked: s.Parked}}
	if s.inbox == nil {
		f, err := Fetch(ctx, s.Feed, q)
		return f.Delivery, err
	}
	s.caughtUp, s.readAt = "", time.Now()
	s.rejoined.Store(false)
	s.inbox.doubtful.Store(false)
	dropCovered, unopened, r := s.inbox.covering(), s.inbox.unopened.Swap(0), s.inbox.reader.Load()
	f, err := Fetch(ctx, s.Feed, q)
	if err == nil && f.setup != r.hub.Setup {
		err = s.join(ctx)
	}
	if err != nil {
		return wire.Delivery{}, err
	}
	if f.CaughtUp {
		s.caughtUp, s.tip = f.Cursor, f.tip
		dropCovered()
	}
	if s.inbox.reader.Load().generation() != r.generation() {
		s.inbox.unopened.Store(0)
		return f.Delivery, nil
	}
	for range unopened { // the keys that they name are not the hub's
		s.skipped()
	}
	return f.Delivery, nil
}
