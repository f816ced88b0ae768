package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/internal/config"
)

// Installation is the sites that one process, address and console serve. A store may hold several.
type Installation struct {
	*Store
	Name string
}

// siteColumns also reads a store of the first release, in which each site is an installation.
const siteColumns = `name, uid, coalesce(to_jsonb(s) ->> 'installation', name)`

type siteRow struct{ Name, UID, Installation string }

func (s *Store) siteOf(row siteRow) Site {
	return Site{Store: s, Name: row.Name, UID: row.UID, Installation: row.Installation}
}

// FindInstallation returns the installation that a file names, or else that of its first applied site. A new one gets the
// name of the file's first site.
func (s *Store) FindInstallation(ctx context.Context, file *config.File) (Installation, error) {
	parts := file.Sites()
	if file.Installation != "" {
		return Installation{Store: s, Name: file.Installation}, nil
	}
	if len(parts) == 0 {
		return Installation{Store: s, Name: config.DefaultInstallation}, nil
	}
	for _, part := range parts {
		site, err := s.FindSite(ctx, part.Definitions)
		if !errors.Is(err, ErrNotApplied) {
			return Installation{Store: s, Name: site.Installation}, err
		}
	}
	fresh := Installation{Store: s, Name: siteName(parts[0].Definitions)}
	tasks, err := Installation{Store: s, Name: config.DefaultInstallation}.Sites(ctx)
	if err != nil || len(tasks) == 0 {
		return fresh, err
	}
	return fresh, &config.Error{Problems: []string{file.Locate("installation", fmt.Sprintf(
		"missing; the store has tasks that were made in the console, such as %s. To run them with this file, add installation: %s. "+
			"To keep apart from them, give another name", tasks[0].Name, config.DefaultInstallation))}}
}

// Sites returns the installation's sites by name. It returns none from a database that has no store yet.
func (in Installation) Sites(ctx context.Context) ([]Site, error) {
	format, err := installedFormat(ctx, in.pool)
	if err != nil || format == 0 {
		return nil, in.wrap(err)
	}
	all, err := in.Store.Sites(ctx)
	return slices.DeleteFunc(all, func(s Site) bool { return s.Installation != in.Name }), err
}

func (in Installation) handle() handle {
	return handle{store: in.Store, pool: in.pool, installation: in.Name}
}

// Parent returns the installation that the site belongs to.
func (s Site) Parent() Installation {
	return Installation{Store: s.Store, Name: s.handle().installation}
}

// UID returns a random name that the installation keeps. It tells the installation from one of the same name in another store.
func (in Installation) UID(ctx context.Context) (string, error) {
	row, err := queryOne[struct{ UID string }](ctx, in.pool, `
		INSERT INTO tidings_store.installation AS i VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET uid = i.uid RETURNING uid`,
		in.Name, NewID())
	return row.UID, in.wrap(err)
}

// forgetInstallation queues the removal of an installation's accounts and audit trail, unless it has a site.
func forgetInstallation(b *pgx.Batch, name string) {
	const unused = ` = $1 AND NOT EXISTS (SELECT FROM tidings_store.site WHERE installation = $1)`
	for _, table := range []string{"session", "account", "guess", "action"} {
		b.Queue(`DELETE FROM tidings_store.`+table+` WHERE installation`+unused, name)
	}
	b.Queue(`DELETE FROM tidings_store.installation WHERE name`+unused, name)
}
