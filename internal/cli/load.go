package cli

import (
	"context"
	"path/filepath"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/standalone"
)

// load reads the config, with the private servers that standalone runs for it.
func (a *app) load() (*config.File, error) {
	folder, err := standalone.Joined(a.path)
	if err != nil {
		return nil, err
	}
	if folder == "" {
		return config.Load(a.path)
	}
	if !folder.IsRunning() {
		a.tell("note: the store of this config is in %s, and answers only while tidings standalone runs", folder)
	}
	return config.Load(folder.Config())
}

// awaitPrivateBroker returns once the broker of standalone, if the installation has one, enforces the applied grants.
func (a *app) awaitPrivateBroker(ctx context.Context, in *site.Installation) error {
	if !in.File.HasPrivateBroker() {
		return nil
	}
	folder, err := standalone.Joined(a.path)
	if err != nil {
		return err
	}
	if folder == "" { // -c names the config in the folder
		folder = standalone.Folder(filepath.Dir(a.path))
	}
	return folder.AwaitGrants(ctx, in.Store)
}
