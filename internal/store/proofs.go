package store

import (
	"context"
	"time"
)

// Proof is what verify last established about a subscriber. Unlike a Verification, it does not expire.
// It may be void: pass it through writer.CurrentProof before use.
type Proof struct {
	Subscriber string
	Definition string // identifies the feed, scope, rules and target that were verified
	Load       string // identifies the load that was verified

	Run string // the last verify

	// EqualAt is when the target was last proven equal to the source: the earlier of the hub's audit and the comparison
	// with the target. It is zero if that never happened. A verify that finds differences or parked records leaves it as it was.
	EqualAt time.Time

	// Differences counts what the last verify left unmended. It leaves out parked records, which the checkpoint counts.
	Differences int

	// Foreign counts the rows that tidings never wrote. They are not differences, and EqualAt says nothing about them.
	Foreign int
}

// Proofs returns the proofs of all the site's subscribers, by name. One that was never verified has none.
func (h Verifications) Proofs(ctx context.Context) (map[string]Proof, error) {
	all, err := queryAll[Proof](ctx, h.pool, `
		SELECT subscriber, definition, load, run, equal_at, differences, foreign_rows
		FROM tidings_store.proof WHERE site = $1`, h.site)
	proofs := make(map[string]Proof, len(all))
	for _, p := range all {
		if p.EqualAt.IsZero() {
			p.EqualAt = time.Time{} // without the time zone that the driver adds
		}
		proofs[p.Subscriber] = p
	}
	return proofs, h.wrap(err)
}

// SaveProof replaces a subscriber's proof with that of a run which took so long. It keeps a later EqualAt of the same
// definition and load. A run without differences does not clear those that another has reported while it ran.
func (h Verifications) SaveProof(ctx context.Context, p Proof, took time.Duration) error {
	_, err := h.pool.Exec(ctx, `
		INSERT INTO tidings_store.proof AS p (site, subscriber, definition, load, run, equal_at, differences, foreign_rows)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
		ON CONFLICT (site, subscriber) DO UPDATE
		SET definition = $3, load = $4, run = $5, checked_at = now(), differences = $7, foreign_rows = $8,
		    equal_at = CASE WHEN p.definition = $3 AND p.load = $4 THEN greatest(p.equal_at, $6) ELSE $6 END
		WHERE excluded.differences > 0 OR p.differences = 0 OR p.checked_at <= now() - $9::interval`,
		h.site, p.Subscriber, p.Definition, p.Load, p.Run, p.EqualAt, p.Differences, p.Foreign, took)
	return h.wrap(err)
}
