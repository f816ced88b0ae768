package webhook

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/target"
)

const (
	leaseDuration  = time.Second // a process that is killed repeats at most this much
	leaseMessages  = 500
	firstPause     = 500 * time.Millisecond
	longestPause   = 10 * time.Second // unless the service asks for more
	stallThreshold = 2 * time.Second  // a longer pause after a failure is reported as a stall
)

// Write sends the rows in order, one at a time, and skips those that an earlier attempt has settled.
func (x *tx) Write(ctx context.Context, writes []target.Write) ([]target.Refusal, error) {
	messages, err := x.service.messages(x.ledgerName(x.subscriber), writes)
	if err != nil {
		return nil, err
	}
	for rest := messages; len(rest) > 0; {
		settled, wait, err := x.send(ctx, rest[:min(len(rest), leaseMessages)])
		if err != nil {
			return nil, err
		}
		rest = rest[settled:]
		if err := sleep.For(ctx, wait); err != nil {
			return nil, err
		}
	}
	return x.conclude(messages), nil
}

// send sends messages under one lease. It returns how many are settled, and the time until the next may go.
func (x *tx) send(ctx context.Context, messages []*message) (settled int, wait time.Duration, err error) {
	l, err := x.acquireLease(ctx)
	if err != nil {
		return 0, 0, err
	}
	defer l.ledger.Rollback(ctx)
	if err := x.checkStep(ctx); err != nil { // whoever commits a step discards its receipts
		return 0, 0, err
	}
	receipts, err := l.receipts(ctx, messages)
	if err != nil {
		return 0, 0, err
	}
	called := false
	deadline := time.Now().Add(leaseDuration)
	for _, m := range messages {
		r := receipts[m.row]
		r.restoreOutcome(m)
		if r.settles(m) {
			settled++
			continue
		}
		if m.expired() { // while the messages before it were sent
			m.refusal = "the event has expired"
			settled++
			continue
		}
		if l.pace.Next.After(deadline) || time.Now().After(deadline) {
			wait = time.Until(l.pace.Next)
			if l.pace.Failures > 0 && wait > stallThreshold {
				err = errors.New(l.pace.Reason)
			}
			break
		}
		called = true
		err = l.keepAliveDuring(ctx, func() error { return x.call(ctx, &l.pace, m) })
		if err != nil {
			break
		}
		err = l.record(r, m)
		if err != nil {
			break
		}
		settled++
	}
	if called {
		err = cmp.Or(l.end(ctx), err)
	}
	return settled, wait, err
}

// call sends a message when its time has come, and sets the time of the next.
func (x *tx) call(ctx context.Context, p *pace, m *message) error {
	if err := sleep.For(ctx, time.Until(p.Next)); err != nil {
		return err
	}
	p.Next = time.Now().Add(x.service.interval)
	answer := x.service.post(ctx, m)
	pause := answer.retryAfter
	switch {
	case answer.failure == nil:
		m.refusal = answer.refusal
		p.Failures = 0
		p.Reason = ""
	case ctx.Err() != nil:
		return ctx.Err()
	default:
		pause = max(pause, min(firstPause<<min(p.Failures, 10), longestPause))
		p.Failures++
		p.Reason = answer.failure.Error()
	}
	if pause > time.Until(p.Next) {
		p.Next = time.Now().Add(pause)
	}
	return answer.failure
}

// compare orders the state that a receipt is for and that of a message.
func (r *receipt) compare(m *message) int {
	return cmp.Or(cmp.Compare(r.Load, m.cause.Load), cmp.Compare(r.Version, m.cause.Version))
}

// restoreOutcome gives a message the outcome that an earlier attempt recorded.
func (r *receipt) restoreOutcome(m *message) {
	m.superseded = r.compare(m) > 0 // by a worker that read more of the feed for this step
	m.refusal = cmp.Or(m.refusal, r.Outcomes[m.id])
}

// settles reports whether a message needs no request.
func (r *receipt) settles(m *message) bool {
	_, known := r.Outcomes[m.id]
	return known || m.superseded || m.body == nil
}

func (m *message) expired() bool {
	return !m.cause.Expires.IsZero() && time.Now().After(m.cause.Expires)
}

// conclude returns the refusals, and lists the receipts to delete once the step is committed. A
// parked record is retried as a whole, so the receipts of its delivered rows stay.
func (x *tx) conclude(messages []*message) (refusals []target.Refusal) {
	parked := map[string]bool{}
	for _, m := range messages {
		if m.refusal != "" {
			parked[m.record] = true
			refusals = append(refusals, target.Refusal{Write: m.write, Row: m.index, Column: m.column, Reason: m.refusal})
		}
	}
	for _, m := range messages {
		if m.refusal != "" || !m.superseded && !parked[m.record] {
			x.obsoleteReceipts = append(x.obsoleteReceipts, m.row)
		}
	}
	return refusals
}
