package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/localserver"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/workers"
)

// standaloneConfig is the file, in the data folder, that joins the user's file to the private servers.
const standaloneConfig = "standalone.yaml"

func (a *app) standalone() *cobra.Command {
	var folder string
	var o workers.Options
	cmd := &cobra.Command{
		Use: "standalone --data DIR", Short: "Apply and run a file, with a store and a Temporal server of its own", Args: cobra.NoArgs,
		Long: "Standalone is for a site that has no PostgreSQL and no Temporal. " +
			"It runs both on loopback with their data in DIR, and needs\n" +
			"only their programs, postgres and temporal. The file leaves out \"store\", \"key_file\" and \"temporal\".\n" +
			"While it runs, other commands reach the site with -c DIR/" + standaloneConfig + ".",
		Example: "  tidings standalone -c school.yaml --data /var/lib/tidings\n  tidings status -c /var/lib/tidings/" + standaloneConfig,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if folder == "" {
				return usage("name a folder for the site's data with --data")
			}
			own, err := os.Stat(a.path)
			if err != nil {
				return usage("%v; name a config with -c", err)
			}
			if joined, err := os.Stat(filepath.Join(folder, standaloneConfig)); err == nil && os.SameFile(own, joined) {
				return usage("standalone writes %s itself; give -c your own file, under another name or in another folder", a.path)
			}
			servers, err := localserver.OpenStandalone(folder)
			if err != nil {
				return err
			}
			defer func() { err = errors.Join(err, servers.Close()) }()
			err = a.runStandalone(cmd.Context(), servers, o)
			if cmd.Context().Err() != nil {
				return nil //nolint:nilerr // an interrupt is the normal way to stop
			}
			return err
		},
	}
	cmd.Flags().StringVar(&folder, "data", "", "the `folder` that keeps the store and the workflows")
	cmd.Flags().StringVar(&o.Listen, "listen", "", "serve everything at this `address`, in place of the file's")
	return cmd
}

func (a *app) runStandalone(ctx context.Context, servers *localserver.Standalone, o workers.Options) error {
	joined := filepath.Join(servers.Folder, standaloneConfig)
	if err := joinConfig(joined, a.path, servers); err != nil {
		return err
	}
	file, err := config.Load(joined)
	if err != nil {
		return err
	}
	a.tell("Starting the store and Temporal in %s.", servers.Folder)
	if err := servers.Start(ctx); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	var supervising sync.WaitGroup
	supervising.Go(func() { servers.Supervise(ctx) })
	defer supervising.Wait()
	defer stop()

	if err := a.applyStandalone(ctx, file); err != nil {
		return err
	}
	a.tell("Running. For other commands: tidings status -c %s", joined)
	return workers.Run(ctx, file, o)
}

// applyStandalone applies the file. If a server is down, as after a power cut, a site that was applied before still starts.
func (a *app) applyStandalone(ctx context.Context, file *config.File) error {
	s, err := site.Draft(ctx, file, workers.Engines)
	if err != nil {
		return err
	}
	defer s.Close()
	err = a.planAndApply(ctx, s, nil)
	_, badConfig := errors.AsType[*config.Error](err)
	if err != nil && !badConfig && s.Revision.Number > 0 {
		a.tell("warning: the file is not applied, so the latest revision runs: %v", err)
		return nil
	}
	return err
}

var globCharacters = regexp.MustCompile(`[*?[]`)

// joinConfig writes a config at the path joined, which names the private servers and includes the user's own file.
func joinConfig(joined, own string, servers *localserver.Standalone) error {
	own, err := filepath.Abs(own)
	if err != nil {
		return err
	}
	pattern := strings.ReplaceAll(globCharacters.ReplaceAllString(own, "[$0]"), "${", "$${")
	return os.WriteFile(joined, fmt.Appendf(nil, "# Written at each start of tidings standalone. It holds the store's password.\n"+
		"store: %q\nkey_file: key\ntemporal: {address: %q}\ninclude: [%q]\n",
		string(servers.Store()), servers.Temporal(), pattern), 0o600)
}
