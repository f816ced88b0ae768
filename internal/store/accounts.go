package store

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/client/wire"
)

// Accounts are the console's accounts.
type Accounts struct{ handle }

// Accounts returns the handle for the installation's accounts.
func (in Installation) Accounts() Accounts { return Accounts{handle: in.handle()} }

// Account says what one user of the console may do.
type Account struct {
	Name     string
	Admin    bool       // may change things
	Contents bool       // may see the values in records
	Scope    wire.Scope // sees nothing outside it
	Limited  bool       // sees only Tasks, which may be none
	Tasks    []string   // names of sites
}

const accountColumns = `name, admin, contents, scope, limited, tasks`

// Sees reports whether the account has its rights on a site.
func (a Account) Sees(site string) bool { return !a.Limited || slices.Contains(a.Tasks, site) }

// ErrTaken says that an account has the name already.
var ErrTaken = errors.New("an account has this name already; choose another")

// List returns the installation's accounts by name.
func (h Accounts) List(ctx context.Context) ([]Account, error) {
	all, err := queryAll[Account](ctx, h.pool,
		`SELECT `+accountColumns+` FROM tidings_store.account WHERE installation = $1 ORDER BY name`,
		h.installation)
	return all, h.wrap(err)
}

const insertAccount = `INSERT INTO tidings_store.account (installation, ` + accountColumns + `, hash)
	VALUES ($1, $2, $3, $4, $5, $6, coalesce($7::text[], '{}'), $8)`

// Add fails with ErrTaken if the name is in use.
func (h Accounts) Add(ctx context.Context, a Account, hash string, entry AuditEntry) error {
	return h.changeAccount(ctx, entry, ErrTaken, insertAccount+` ON CONFLICT DO NOTHING`,
		h.installation, a.Name, a.Admin, a.Contents, string(a.Scope), a.Limited, a.Tasks, hash)
}

// SetRights changes what an account may do, or fails with wire.ErrNotFound.
func (h Accounts) SetRights(ctx context.Context, a Account, entry AuditEntry) error {
	return h.changeAccount(ctx, entry, wire.ErrNotFound, `
		UPDATE tidings_store.account SET admin = $3, contents = $4, scope = $5, limited = $6, tasks = coalesce($7::text[], '{}')
		WHERE installation = $1 AND name = $2`,
		h.installation, a.Name, a.Admin, a.Contents, string(a.Scope), a.Limited, a.Tasks)
}

// SetPasswordHash replaces an account's password and ends its sessions, or fails with wire.ErrNotFound.
func (h Accounts) SetPasswordHash(ctx context.Context, name, hash string, entry AuditEntry) error {
	return h.changeAccount(ctx, entry, wire.ErrNotFound, `
		WITH ended AS (DELETE FROM tidings_store.session WHERE installation = $1 AND account = $2)
		UPDATE tidings_store.account SET hash = $3 WHERE installation = $1 AND name = $2`, h.installation, name, hash)
}

// Remove deletes an account with its sessions, or fails with wire.ErrNotFound. It does not rely on the
// foreign key, which does nothing under session_replication_role = replica.
func (h Accounts) Remove(ctx context.Context, name string, entry AuditEntry) error {
	return h.changeAccount(ctx, entry, wire.ErrNotFound, `
		WITH ended AS (DELETE FROM tidings_store.session WHERE installation = $1 AND account = $2)
		DELETE FROM tidings_store.account WHERE installation = $1 AND name = $2`, h.installation, name)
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
		_, err = tx.Exec(ctx, insertAuditEntry, entry.values(h.installation)...)
		return err
	})
	if errors.Is(err, unchanged) {
		return err
	}
	return h.wrap(err)
}

// PasswordHash returns the hash of an account's password, or wire.ErrNotFound.
func (h Accounts) PasswordHash(ctx context.Context, name string) (string, error) {
	row, err := queryOne[struct{ Hash string }](ctx, h.pool,
		`SELECT hash FROM tidings_store.account WHERE installation = $1 AND name = $2`, h.installation, name)
	return row.Hash, h.wrap(err)
}
