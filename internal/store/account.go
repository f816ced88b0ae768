package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
)

// Account says what one user of the console may do.
type Account struct {
	Name     string
	Admin    bool       // may change things
	Contents bool       // may see what records hold
	Scope    wire.Scope // sees nothing outside it
}

// AuditEntry is one line of the audit trail.
type AuditEntry struct {
	ID                             int64
	At                             time.Time
	Actor, Address, Action, Object string
}

// ErrTaken says that an account has the name already.
var ErrTaken = errors.New("an account has this name already; choose another")

// List returns the site's accounts by name.
func (s Accounts) List(ctx context.Context) ([]Account, error) {
	all, err := list[Account](ctx, s.pool, `SELECT name, admin, contents, scope FROM tidings_store.account WHERE site = $1 ORDER BY name`, s.Name)
	return all, s.failed(err)
}

// Add fails with ErrTaken if the name is in use.
func (s Accounts) Add(ctx context.Context, a Account, hash string, act AuditEntry) error {
	return s.changeAccount(ctx, act, ErrTaken,
		`INSERT INTO tidings_store.account VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING`,
		s.Name, a.Name, a.Admin, a.Contents, string(a.Scope), hash)
}

// SetRights changes what an account may do, or fails with wire.ErrNotFound.
func (s Accounts) SetRights(ctx context.Context, a Account, act AuditEntry) error {
	return s.changeAccount(ctx, act, wire.ErrNotFound,
		`UPDATE tidings_store.account SET admin = $3, contents = $4, scope = $5 WHERE site = $1 AND name = $2`,
		s.Name, a.Name, a.Admin, a.Contents, string(a.Scope))
}

// SetPasswordHash replaces an account's password and ends its sessions, or fails with wire.ErrNotFound.
func (s Accounts) SetPasswordHash(ctx context.Context, name, hash string, act AuditEntry) error {
	return s.changeAccount(ctx, act, wire.ErrNotFound, `
		WITH ended AS (DELETE FROM tidings_store.session WHERE site = $1 AND account = $2)
		UPDATE tidings_store.account SET hash = $3 WHERE site = $1 AND name = $2`, s.Name, name, hash)
}

// Remove deletes an account with its sessions, or fails with wire.ErrNotFound. It does not rely on the
// foreign key, which does nothing under session_replication_role = replica.
func (s Accounts) Remove(ctx context.Context, name string, act AuditEntry) error {
	return s.changeAccount(ctx, act, wire.ErrNotFound, `
		WITH ended AS (DELETE FROM tidings_store.session WHERE site = $1 AND account = $2)
		DELETE FROM tidings_store.account WHERE site = $1 AND name = $2`, s.Name, name)
}

// changeAccount commits a change together with its line in the audit trail.
func (s Accounts) changeAccount(ctx context.Context, act AuditEntry, unchanged error, sql string, args ...any) error {
	err := pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		tag, err := tx.Exec(ctx, sql, args...)
		if err != nil {
			return err
		}
		if tag.RowsAffected() == 0 {
			return unchanged
		}
		_, err = tx.Exec(ctx, insertAct, s.Name, act.Actor, act.Address, act.Action, act.Object)
		return err
	})
	if errors.Is(err, unchanged) {
		return err
	}
	return s.failed(err)
}

// PasswordHash returns the hash of an account's password, or wire.ErrNotFound.
func (s Accounts) PasswordHash(ctx context.Context, name string) (string, error) {
	row, err := one[struct{ Hash string }](ctx, s.pool, `SELECT hash FROM tidings_store.account WHERE site = $1 AND name = $2`, s.Name, name)
	return row.Hash, s.failed(err)
}

// Start keeps a session, unless the password has changed since it was checked against a hash.
func (s Sessions) Start(ctx context.Context, digest []byte, name, hash string, life time.Duration) error {
	_, err := s.pool.Exec(ctx, `
		WITH expired AS (DELETE FROM tidings_store.session WHERE expires_at < now())
		INSERT INTO tidings_store.session
		SELECT $2, site, name, now() + $5::interval FROM tidings_store.account WHERE site = $1 AND name = $3 AND hash = $4 FOR SHARE`,
		s.Name, digest, name, hash, life)
	return s.failed(err)
}

// Account returns the account of a session as it is now, or wire.ErrNotFound.
func (s Sessions) Account(ctx context.Context, digest []byte) (Account, error) {
	a, err := one[Account](ctx, s.pool, `
		SELECT name, admin, contents, scope FROM tidings_store.session s JOIN tidings_store.account a ON (a.site, a.name) = (s.site, s.account)
		WHERE s.site = $1 AND digest = $2 AND expires_at > now()`, s.Name, digest)
	return a, s.failed(err)
}

// End forgets a session.
func (s Sessions) End(ctx context.Context, digest []byte) error {
	_, err := s.pool.Exec(ctx, `DELETE FROM tidings_store.session WHERE site = $1 AND digest = $2`, s.Name, digest)
	return s.failed(err)
}

// CountAttempt counts an attempt against a subject, and returns how many it has had since the first of the period.
func (s Sessions) CountAttempt(ctx context.Context, subject string, period time.Duration) (int, error) {
	if _, err := s.pool.Exec(ctx, `DELETE FROM tidings_store.guess WHERE expires_at < now()`); err != nil {
		return 0, s.failed(err)
	}
	row, err := one[struct{ Count int }](ctx, s.pool, `
		INSERT INTO tidings_store.guess AS g VALUES ($1, $2, 1, now() + $3::interval)
		ON CONFLICT (site, subject) DO UPDATE SET count = g.count + 1 RETURNING count`, s.Name, subject, period)
	return row.Count, s.failed(err)
}

// ForgiveAttempts takes back up to n of a subject's attempts.
func (s Sessions) ForgiveAttempts(ctx context.Context, subject string, n int) error {
	_, err := s.pool.Exec(ctx, `UPDATE tidings_store.guess SET count = greatest(count - $3, 0) WHERE site = $1 AND subject = $2`, s.Name, subject, n)
	return s.failed(err)
}

const insertAct = `INSERT INTO tidings_store.audit (site, actor, address, action, object) VALUES ($1, $2, $3, $4, $5)`

// Append appends to the audit trail.
func (s AuditTrail) Append(ctx context.Context, act AuditEntry) error {
	_, err := s.pool.Exec(ctx, insertAct, s.Name, act.Actor, act.Address, act.Action, act.Object)
	return s.failed(err)
}

// List returns the lines of the audit trail before an id, newest first.
func (s AuditTrail) List(ctx context.Context, before int64, limit int) ([]AuditEntry, error) {
	acts, err := list[AuditEntry](ctx, s.pool, `
		SELECT id, at, actor, address, action, object FROM tidings_store.audit WHERE site = $1 AND id < $2 ORDER BY id DESC LIMIT $3`,
		s.Name, before, limit)
	return acts, s.failed(err)
}
