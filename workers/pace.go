package workers

import "time"

// A batch costs Temporal the same whatever its size, so a steady stream of changes is gathered into fewer batches.
const (
	minBatchGap = 50 * time.Millisecond  // between the starts of any two batches, unless the first is large
	trickleGap  = 200 * time.Millisecond // the same on average, for batches of fewer than fullBatch changes
	fullBatch   = 100

	// trickleCredit is how far the batches may run ahead of that average, so that a few changes in a row do not wait.
	trickleCredit = 20 * trickleGap
)

// pace bounds the rate of a hub's batches. The zero value has all its credit.
type pace struct {
	paidUntil time.Time // when the batches so far would have ended, at trickleGap each
}

// next takes note of a batch, and returns when the next one may start.
func (p *pace) next(started time.Time, changes int) time.Time {
	earliest := started.Add(minBatchGap)
	if changes >= fullBatch {
		return earliest
	}
	p.paidUntil = later(p.paidUntil, started).Add(trickleGap)
	return later(earliest, p.paidUntil.Add(-trickleCredit))
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
