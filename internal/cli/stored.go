package cli

import (
	"context"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/store"
)

// openStoredSite finds a file's site in the store, for a command that needs no other server. The caller closes it.
func openStoredSite(ctx context.Context, file *config.File) (store.Site, error) {
	st, err := store.New(file.Store)
	if err != nil {
		return store.Site{}, err
	}
	s, err := st.FindSite(ctx, file.Definitions)
	if err != nil {
		st.Close()
		return store.Site{}, err
	}
	return s, nil
}
