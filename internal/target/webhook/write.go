package webhook

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/tidings/tidings/internal/target"
)

const (
	turnLength   = time.Second // a process that is killed repeats at most this much
	turnMessages = 500
	firstPause   = 500 * time.Millisecond
	longestPause = 10 * time.Second // unless the service asks for more
	quietWait    = 2 * time.Second  // a longer pause after a failure is reported as a stall
)

// Write sends the rows in order, one at a time, and skips those that an earlier attempt has settled.
func (x *tx) Write(ctx context.Context, writes []target.Write) ([]target.Refusal, error) {
	messages, err := x.service.messages(x.account(x.subscriber), writes)
	if err != nil {
		return nil, err
	}
	for rest := messages; len(rest) > 0; {
		settled, wait, err := x.send(ctx, rest[:min(len(rest), turnMessages)])
		if rest = rest[settled:]; err == nil {
			err = sleep(ctx, wait)
		}
		if err != nil {
			return nil, err
		}
	}
	return x.conclude(messages), nil
}

// send takes one turn. It returns how many of the messages are settled, and the time until the next may go.
func (x *tx) send(ctx context.Context, messages []*message) (settled int, wait time.Duration, err error) {
	t, err := x.takeTurn(ctx)
	if err != nil {
		return 0, 0, err
	}
	defer t.ledger.Rollback(ctx)
	if err := x.current(ctx); err != nil { // whoever commits a step discards its receipts
		return 0, 0, err
	}
	receipts, err := t.receipts(ctx, messages)
	if err != nil {
		return 0, 0, err
	}
	called, end := false, time.Now().Add(turnLength)
	for _, m := range messages {
		if r := receipts[m.row]; !r.settles(m) && !m.expires() {
			if t.pace.Next.After(end) || time.Now().After(end) {
				if wait = time.Until(t.pace.Next); t.pace.Failures > 0 && wait > quietWait {
					err = errors.New(t.pace.Reason)
				}
				break
			}
			called = true
			if err = t.during(ctx, func() error { return x.call(ctx, &t.pace, m) }); err == nil {
				err = t.record(r, m)
			}
			if err != nil {
				break
			}
		}
		settled++
	}
	if called {
		err = cmp.Or(t.end(ctx), err)
	}
	return settled, wait, err
}

// call sends a message when its time has come, and sets the time of the next.
func (x *tx) call(ctx context.Context, p *pace, m *message) error {
	if err := sleep(ctx, time.Until(p.Next)); err != nil {
		return err
	}
	p.Next = time.Now().Add(x.service.interval)
	answer := x.service.post(ctx, m)
	pause := answer.retryAfter
	switch {
	case answer.failure == nil:
		m.refusal, p.Failures, p.Reason = answer.refusal, 0, ""
	case ctx.Err() != nil:
		return ctx.Err()
	default:
		pause = max(pause, min(firstPause<<min(p.Failures, 10), longestPause))
		p.Failures, p.Reason = p.Failures+1, answer.failure.Error()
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

// settles reports whether a message needs no request, and gives it its earlier outcome.
func (r *receipt) settles(m *message) bool {
	m.overtaken = r.compare(m) > 0 // by a worker that read more of the feed for this step
	refusal, known := r.Outcomes[m.id]
	m.refusal = cmp.Or(m.refusal, refusal)
	return known || m.overtaken || m.body == nil
}

// expires refuses a message that has become too late while those before it were sent.
func (m *message) expires() bool {
	late := !m.cause.Expires.IsZero() && time.Now().After(m.cause.Expires)
	if late {
		m.refusal = "the event has expired"
	}
	return late
}

// conclude lists the refusals, and the receipts that will have served once the step is committed. A
// parked record is tried again as a whole, so the receipts of its delivered rows stay.
func (x *tx) conclude(messages []*message) (refusals []target.Refusal) {
	parked := map[string]bool{}
	for _, m := range messages {
		if m.refusal != "" {
			parked[m.record] = true
			refusals = append(refusals, target.Refusal{Write: m.write, Row: m.index, Column: m.column, Reason: m.refusal})
		}
	}
	for _, m := range messages {
		if m.refusal != "" || !m.overtaken && !parked[m.record] {
			x.spent = append(x.spent, m.row)
		}
	}
	return refusals
}

func sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
