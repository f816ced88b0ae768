package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/store/keyfile"
	"github.com/tidings/tidings/schema"
)

// ErrNotApplied says that the store lacks what only apply creates.
var ErrNotApplied = errors.New("this config has not been applied here; run: tidings apply")

// ErrTooNew says that a later release has migrated the store.
var ErrTooNew = errors.New("its format is newer than this program; upgrade tidings")

// ErrTooOld says that an earlier release made the store.
var ErrTooOld = errors.New("its format is older than this program; to migrate it, run: tidings apply")

// ErrUnreleasedFormat says that the store's format is older than every migration that this program has.
var ErrUnreleasedFormat = errors.New("its format is from before the first release, and this program cannot migrate it; " +
	"run the first release's tidings apply on it first, or name an empty database as the store")

// Plan returns the migrations that Migrate would run.
func (s *Store) Plan(ctx context.Context) ([]string, error) {
	scripts, err := missingMigrations(ctx, s.pool)
	return scripts, s.wrap(err)
}

// Migrate brings the store to this program's format, in one transaction. It then encrypts the revisions that
// are in clear, also when an administrator has run the scripts. It makes this machine's key if there is none.
func (s *Store) Migrate(ctx context.Context) error {
	key, err := keyfile.Locate(s.KeyFile).LoadOrCreate()
	if err != nil {
		return err
	}
	if err := s.migrate(ctx, pgdb.BeginWrite, pgx.Tx.Commit); err != nil {
		return s.wrap(err)
	}
	return s.wrap(s.encryptClearRevisions(ctx, key))
}

// migrate runs the missing migrations in a transaction, which it then commits or rolls back by calling end.
func (s *Store) migrate(ctx context.Context, begin string, end func(pgx.Tx, context.Context) error) error {
	tx, err := s.pool.BeginTx(ctx, pgx.TxOptions{BeginQuery: begin})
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

// MayMigrate tries whether Migrate would succeed, and changes nothing. The trial locks tables that a running hub needs,
// so it ends at the first slow statement, such as one that indexes millions of records. It has shown its rights by then.
func (s *Store) MayMigrate(ctx context.Context) error {
	const queryCanceled = "57014"
	err := s.migrate(ctx, pgdb.BeginWrite+"; SET LOCAL statement_timeout = '2s'", pgx.Tx.Rollback)
	refusal, refused := errors.AsType[*pgconn.PgError](err)
	if refused && refusal.Code == queryCanceled && ctx.Err() == nil {
		return nil
	}
	return s.wrap(err)
}

// CheckFormat fails unless the store has exactly this program's format.
func (s *Store) CheckFormat(ctx context.Context) error {
	scripts, err := missingMigrations(ctx, s.pool)
	switch {
	case err != nil:
		return s.wrap(err)
	case len(scripts) == 0:
		return nil
	case len(scripts) == len(migrations):
		return s.wrap(ErrNotApplied)
	default:
		return s.wrap(ErrTooOld)
	}
}

// migrations are the paths of the scripts, in order.
var migrations, _ = fs.Glob(schema.Store, "store/*.sql")

// recordFormat ends each migration. The table has no key, so a publication FOR ALL TABLES would
// forbid the update without a replica identity.
const recordFormat = `
ALTER TABLE tidings_store.format REPLICA IDENTITY FULL;
UPDATE tidings_store.format SET version = %d`

// formatOf returns the format that a migration leaves, which is the number that starts its file's name.
func formatOf(migration string) int {
	digits, _, _ := strings.Cut(path.Base(migration), "_")
	format, err := strconv.Atoi(digits)
	if err != nil {
		panic(err) // The file is part of the program.
	}
	return format
}

// installedFormat returns 0 for a database without a store.
func installedFormat(ctx context.Context, q querier) (int, error) {
	table, err := queryOne[struct{ Exists bool }](ctx, q,
		`SELECT EXISTS (SELECT FROM pg_catalog.pg_tables WHERE schemaname = 'tidings_store' AND tablename = 'format')`)
	if err != nil || !table.Exists {
		return 0, err
	}
	format, err := queryOne[struct{ Version int }](ctx, q, `SELECT version FROM tidings_store.format`)
	return format.Version, err
}

// missingMigrations returns the scripts that bring the store to this program's format.
func missingMigrations(ctx context.Context, q querier) ([]string, error) {
	installed, err := installedFormat(ctx, q)
	if err != nil {
		return nil, err
	}
	if installed > formatOf(migrations[len(migrations)-1]) {
		return nil, ErrTooNew
	}
	if installed > 0 && installed < formatOf(migrations[0]) {
		return nil, ErrUnreleasedFormat
	}
	var scripts []string
	for _, migration := range migrations {
		format := formatOf(migration)
		if format <= installed {
			continue
		}
		script, err := schema.Store.ReadFile(migration)
		if err != nil {
			return nil, err
		}
		scripts = append(scripts, string(script)+fmt.Sprintf(recordFormat, format))
	}
	return scripts, nil
}
