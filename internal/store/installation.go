package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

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

// Join moves an applied site into its installation, if it is in another.
func (s Site) Join(ctx context.Context) error {
	_, err := s.pool.Exec(ctx, `UPDATE tidings_store.site SET installation = $2 WHERE name = $1 AND installation <> $2`,
		s.Name, s.handle().installation)
	return s.wrap(err)
}
