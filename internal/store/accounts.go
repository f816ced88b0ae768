package store

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
)

// Accounts are the console's accounts.
type Accounts struct{ handle }

// Accounts returns the handle for the site's accounts.
func (s Site) Accounts() Accounts { return Accounts{handle: s.handle()} }

// Account says what one user of the console may do.
type Account struct {
	Name     string
	Admin    bool       // may change things
	Contents bool       // may see the values in records
	Scope    wire.Scope // sees nothing outside it
}

// ErrTaken says that an account has the name already.
var ErrTaken = errors.New("an account has this name already; choose another")

// List returns the site's accounts by name.
func (h Accounts) List(ctx context.Context) ([]Account, error) {
	all, err := queryAll[Account](ctx, h.pool,
		`SELECT name, admin, contents, scope FROM tidings_store.account WHERE site = $1 ORDER BY name`,
		h.site)
	return all, h.wrap(err)
}

// Add fails with ErrTaken if the name is in use.
func (h Accounts) Add(ctx context.Context, a Account, hash string, entry AuditEntry) error {
	return h.changeAccount(ctx, entry, ErrTaken,
		`INSERT INTO tidings_store.account VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING`,
		h.site, a.Name, a.Admin, a.Contents, string(a.Scope), hash)
}

// SetRights changes what an account may do, or fails with wire.ErrNotFound.
func (h Accounts) SetRights(ctx context.Context, a Account, entry AuditEntry) error {
	return h.changeAccount(ctx, entry, wire.ErrNotFound,
		`UPDATE tidings_store.account SET admin = $3, contents = $4, scope = $5 WHERE site = $1 AND name = $2`,
		h.site, a.Name, a.Admin, a.Contents, string(a.Scope))
}

// SetPasswordHash replaces an account's password and ends its sessions, or fails with wire.ErrNotFound.
func (h Accounts) SetPasswordHash(ctx context.Context, name, hash string, entry AuditEntry) error {
	return h.changeAccount(ctx, entry, wire.ErrNotFound, `
		WITH ended AS (DELETE FROM tidings_store.session WHERE site = $1 AND account = $2)
		UPDATE tidings_store.account SET hash = $3 WHERE site = $1 AND name = $2`, h.site, name, hash)
}

// Remove deletes an account with its sessions, or fails with wire.ErrNotFound. It does not rely on the
// foreign key, which does nothing under session_replication_role = replica.
func (h Accounts) Remove(ctx context.Context, name string, entry AuditEntry) error {
	return h.changeAccount(ctx, entry, wire.ErrNotFound, `
		WITH ended AS (DELETE FROM tidings_store.session WHERE site = $1 AND account = $2)
		DELETE FROM tidings_store.account WHERE site = $1 AND name = $2`, h.site, name)
}

// changeAccount commits a change together with its entry in the audit trail. It fails with unchanged if no row is affected.
func (h Accounts) changeAccount(ctx context.Context, entry AuditEntry, unchanged error, sql string, args ...any) error {
	err := pgx.BeginFunc(ctx, h.pool, func(tx pgx.Tx) error {
		tag, err := tx.Exec(ctx, sql, args...)
		if err != nil {
			return err
		}
		if tag.RowsAffected() == 0 {
			return unchanged
		}
		_, err = tx.Exec(ctx, insertAuditEntry, h.site, entry.Actor, entry.Address, entry.Action, entry.Object)
		return err
	})
	if errors.Is(err, unchanged) {
		return err
	}
	return h.wrap(err)
}

// PasswordHash returns the hash of an account's password, or wire.ErrNotFound.
func (h Accounts) PasswordHash(ctx context.Context, name string) (string, error) {
	row, err := queryOne[struct{ Hash string }](ctx, h.pool, `SELECT hash FROM tidings_store.account WHERE site = $1 AND name = $2`,
		h.site, name)
	return row.Hash, h.wrap(err)
}
