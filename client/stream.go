package client

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/sleep"
)

// unreadablePause is the least time between the feed reads that unreadable payloads cause, since anyone
// may have sent those payloads.
const unreadablePause = 500 * time.Millisecond

// Options configure a Stream.
type Options struct {
	Feed   Feed
	View   wire.View // default: all that the grant covers
	Broker *Broker   // nil: only read the feed

	// Name is what the hub's status calls this consumer, among the holders of its grant. Without one,
	// the hub keeps no position.
	Name string

	// Recheck is how often the feed is read in any case, since a broker may drop the very last marker.
	// The default is 5 seconds.
	Recheck time.Duration

	OnBroker  func(error) // called when the broker is lost, and with nil when it is back
	OnSkipped func()      // called for each malformed, tampered or foreign message
}

// Stream yields what follows a cursor: from the broker when its markers prove that nothing is
// missing, and otherwise from the feed. It follows changes of the hub's topics and keys by itself.
// It is used by one goroutine.
type Stream struct {
	Options

	// Parked is reported to the hub with the position. It counts the records that the consumer could not apply.
	Parked int

	inbox       *inbox // nil without a broker
	connected   atomic.Bool
	mustRead    atomic.Bool // the subscription or the keys have changed since the last read of the feed
	unsubscribe func()      // nil while not listening

	caughtUp  string    // the cursor of the last delivery, if nothing was known to follow it
	scopeHead string    // the id of the last batch before it that touched the scope
	readAt    time.Time // when the feed was last read
	setup     string    // of the last page
}

// Setup returns the wire.Hub.Setup of the last read of the feed, which changes whenever the hub's entities may have.
func (s *Stream) Setup() string { return s.setup }

// Open starts a stream. The broker need not be up.
func Open(ctx context.Context, o Options) (*Stream, error) {
	s := &Stream{Options: o}
	s.Recheck = cmp.Or(o.Recheck, 5*time.Second)
	if o.Broker == nil {
		return s, nil
	}
	s.inbox = newInbox()
	if err := s.subscribe(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// subscribe asks the hub for its topics and keys, and subscribes anew if it must.
func (s *Stream) subscribe(ctx context.Context) error {
	hub, err := s.Feed.Hub(ctx)
	if err != nil {
		return err
	}
	r := newReader(hub, s.View)
	previous := s.inbox.reader.Swap(r)
	if previous != nil && previous.hub.Grant == hub.Grant && slices.Equal(previous.filters(), r.filters()) {
		s.mustRead.Store(s.unsubscribe != nil) // what came meanwhile may have been unreadable
		return nil
	}
	s.Close()
	if hub.PullOnly {
		if s.OnBroker != nil {
			s.OnBroker(nil) // the broker is no longer needed, so its outage is over
		}
		return nil
	}
	listening, cancel := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan struct{})
	s.unsubscribe = func() {
		cancel()
		<-done
	}
	go func(broker Broker) {
		defer close(done)
		broker.Listen(listening, r.filters(), s.receive, s.brokerState)
	}(s.Broker.As(s.Feed, hub))
	return nil
}

// Close leaves the broker.
func (s *Stream) Close() {
	if s.unsubscribe != nil {
		s.unsubscribe()
		s.unsubscribe = nil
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
	s.mustRead.Store(true)
	s.inbox.notify()
	if s.OnBroker != nil {
		s.OnBroker(err)
	}
}

// Next returns what follows a cursor; the empty cursor starts with the current records. When nothing
// comes within the timeout or within Recheck, the delivery is empty, though its cursor may have moved.
// After an error that wraps wire.ErrGone, go on with wire.Restart(cursor), and drop what the new load does not mention.
func (s *Stream) Next(ctx context.Context, cursor string, timeout time.Duration) (wire.Delivery, error) {
	if !s.connected.Load() || cursor == "" || cursor != s.caughtUp || time.Since(s.readAt) >= s.Recheck {
		if s.connected.Load() || s.mustRead.Load() {
			timeout = 0
		}
		return s.readFeed(ctx, cursor, min(timeout, s.Recheck))
	}
	at, err := wire.ParseCursor(cursor)
	if err != nil {
		return wire.Delivery{}, err
	}
	deadline := time.Now().Add(min(timeout, s.Recheck-time.Since(s.readAt)))
	for {
		messages, next, behind := s.inbox.take(at, s.scopeHead)
		if next != at {
			s.caughtUp = next.String()
			s.scopeHead = next.BatchID
			return wire.Delivery{Messages: messages, Cursor: s.caughtUp, Batch: next.Batch}, resolveRefs(ctx, s.Feed, messages)
		}
		if behind || s.mustRead.Load() {
			return s.readFeed(ctx, cursor, 0)
		}
		wait := time.Until(deadline)
		if s.inbox.unreadable.Load() {
			wait = min(wait, unreadablePause-time.Since(s.readAt))
		}
		if wait <= 0 {
			return s.readFeed(ctx, cursor, 0)
		}
		if err := sleep.OrWake(ctx, wait, s.inbox.wake); err != nil {
			return wire.Delivery{}, err
		}
	}
}

// readFeed returns a delivery from the feed, and subscribes again if the hub's topics or keys have changed.
func (s *Stream) readFeed(ctx context.Context, cursor string, wait time.Duration) (wire.Delivery, error) {
	q := wire.Query{View: s.View, Cursor: cursor, Wait: wait, Report: wire.Report{Consumer: s.Name, Parked: s.Parked}}
	if s.inbox == nil {
		f, err := Fetch(ctx, s.Feed, q)
		s.setup = cmp.Or(f.setup, s.setup)
		return f.Delivery, err
	}
	s.caughtUp = ""
	s.readAt = time.Now()
	s.mustRead.Store(false)
	s.inbox.unreadable.Store(false)
	dropCovered := s.inbox.prepareDrop()
	unopened := s.inbox.unopened.Swap(0)
	r := s.inbox.reader.Load()
	f, err := Fetch(ctx, s.Feed, q)
	if err != nil {
		return wire.Delivery{}, err
	}
	s.setup = f.setup
	if f.setup != r.hub.Setup {
		if err := s.subscribe(ctx); err != nil {
			return wire.Delivery{}, err
		}
	}
	if f.CaughtUp {
		s.caughtUp = f.Cursor
		s.scopeHead = f.scopeHead
		dropCovered()
	}
	if s.inbox.reader.Load().generation() != r.generation() {
		s.inbox.unopened.Store(0)
		return f.Delivery, nil
	}
	for range unopened { // the hub's keys have not changed, so these messages were not the hub's
		s.skipped()
	}
	return f.Delivery, nil
}
