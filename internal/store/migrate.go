package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/internal/store/keyfile"
	"github.com/tidings/tidings/schema"
)

// ErrNotApplied says that the store lacks what only apply creates.
var ErrNotApplied = errors.New("this config has not been applied here; run: tidings apply")

// ErrTooNew says that a later release has migrated the store.
var ErrTooNew = errors.New("its format is newer than this program; upgrade tidings")

// ErrTooOld says that an earlier release made the store.
var ErrTooOld = errors.New("its format is older than this program; to migrate it, run: tidings apply")

// Plan returns the migrations that Migrate would run.
func (s *Store) Plan(ctx context.Context) ([]string, error) {
	scripts, err := missingMigrations(ctx, s.pool)
	return scripts, s.failed(err)
}

// Migrate brings the store to this program's format, in one transaction. It then encrypts the revisions that
// are in clear, also when an administrator has run the scripts. It makes this machine's key if there is none.
func (s *Store) Migrate(ctx context.Context) error {
	key, err := keyfile.Locate(s.KeyFile).LoadOrCreate()
	if err != nil {
		return err
	}
	if err := s.migrate(ctx, pgx.Tx.Commit); err != nil {
		return s.failed(err)
	}
	return s.failed(s.encryptClearRevisions(ctx, key))
}

func (s *Store) migrate(ctx context.Context, end func(pgx.Tx, context.Context) error) error {
	tx, err := s.pool.Begin(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback(ctx) }()
	if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock(hashtext('tidings_store'))`); err != nil {
		return err
	}
	scripts, err := missingMigrations(ctx, tx)
	if err != nil {
		return err
	}
	for _, script := range scripts {
		if _, err := tx.Exec(ctx, script); err != nil {
			return fmt.Errorf("migrating: %w; it needs PostgreSQL 14 or later and the right to create a schema", err)
		}
	}
	return end(tx, ctx)
}

// MayMigrate tries whether Migrate would succeed, and changes nothing.
func (s *Store) MayMigrate(ctx context.Context) error {
	return s.failed(s.migrate(ctx, pgx.Tx.Rollback))
}

// CheckFormat fails unless the store has exactly this program's format.
func (s *Store) CheckFormat(ctx context.Context) error {
	switch scripts, err := missingMigrations(ctx, s.pool); {
	case err != nil || len(scripts) == 0:
		return s.failed(err)
	case len(scripts) == len(migrations):
		return s.failed(ErrNotApplied)
	}
	return s.failed(ErrTooOld)
}

var migrations, _ = fs.Glob(schema.Store, "store/*.sql")

// recordFormat ends each migration. The table has no key, so a publication FOR ALL TABLES would
// forbid the update without a replica identity.
const recordFormat = `
ALTER TABLE tidings_store.format REPLICA IDENTITY FULL;
UPDATE tidings_store.format SET version = %d`

func missingMigrations(ctx context.Context, q querier) ([]string, error) {
	var format struct{ Version int }
	installed, err := one[struct{ Yes bool }](ctx, q,
		`SELECT EXISTS (SELECT FROM pg_catalog.pg_tables WHERE schemaname = 'tidings_store' AND tablename = 'format')`)
	if installed.Yes {
		format, err = one[struct{ Version int }](ctx, q, `SELECT version FROM tidings_store.format`)
	}
	if err != nil {
		return nil, err
	}
	if format.Version > len(migrations) {
		return nil, ErrTooNew
	}
	var scripts []string
	for i := format.Version; i < len(migrations); i++ {
		script, err := schema.Store.ReadFile(migrations[i])
		if err != nil {
			return nil, err
		}
		scripts = append(scripts, string(script)+fmt.Sprintf(recordFormat, i+1))
	}
	return scripts, nil
}
