package store

import (
	"context"
	"time"
)

// Sessions are the console's sessions, and the counts of attempts to sign in.
type Sessions struct{ handle }

// Sessions returns the handle for the installation's sessions.
func (in Installation) Sessions() Sessions { return Sessions{handle: in.handle()} }

// Start stores a new session, unless the password has changed since it was checked against a hash.
func (h Sessions) Start(ctx context.Context, digest []byte, name, hash string, lifetime time.Duration) error {
	_, err := h.pool.Exec(ctx, `
		WITH expired AS (DELETE FROM tidings_store.session WHERE expires_at < now())
		INSERT INTO tidings_store.session
		SELECT $2, installation, name, now() + $5::interval FROM tidings_store.account
		WHERE installation = $1 AND name = $3 AND hash = $4 FOR SHARE`,
		h.installation, digest, name, hash, lifetime)
	return h.wrap(err)
}

// Account returns the account of a session as it is now, or wire.ErrNotFound.
func (h Sessions) Account(ctx context.Context, digest []byte) (Account, error) {
	a, err := queryOne[Account](ctx, h.pool, `
		SELECT `+accountColumns+`
		FROM tidings_store.session s JOIN tidings_store.account a ON (a.installation, a.name) = (s.installation, s.account)
		WHERE s.installation = $1 AND digest = $2 AND expires_at > now()`, h.installation, digest)
	return a, h.wrap(err)
}

// End forgets a session.
func (h Sessions) End(ctx context.Context, digest []byte) error {
	_, err := h.pool.Exec(ctx, `DELETE FROM tidings_store.session WHERE installation = $1 AND digest = $2`, h.installation, digest)
	return h.wrap(err)
}

// CountAttempt counts an attempt to sign in against a subject, which is a name or an address.
// It returns the subject's attempts in the period that began with its first.
func (h Sessions) CountAttempt(ctx context.Context, subject string, period time.Duration) (int, error) {
	if _, err := h.pool.Exec(ctx, `DELETE FROM tidings_store.guess WHERE expires_at < now()`); err != nil {
		return 0, h.wrap(err)
	}
	row, err := queryOne[struct{ Count int }](ctx, h.pool, `
		INSERT INTO tidings_store.guess AS g VALUES ($1, $2, 1, now() + $3::interval)
		ON CONFLICT (installation, subject) DO UPDATE SET count = g.count + 1 RETURNING count`, h.installation, subject, period)
	return row.Count, h.wrap(err)
}

// SubtractAttempts lowers a subject's count of attempts by up to n.
func (h Sessions) SubtractAttempts(ctx context.Context, subject string, n int) error {
	_, err := h.pool.Exec(ctx,
		`UPDATE tidings_store.guess SET count = greatest(count - $3, 0) WHERE installation = $1 AND subject = $2`,
		h.installation, subject, n)
	return h.wrap(err)
}
