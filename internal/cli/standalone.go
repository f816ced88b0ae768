package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/console/account"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/standalone"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/workers"
)

const firstAccount = "admin"

func (a *app) standalone() *cobra.Command {
	var data string
	var o workers.Options
	cmd := &cobra.Command{
		Use: "standalone", Short: "Apply and run a file, starting the servers that it lacks", Args: cobra.NoArgs,
		Long: "Standalone starts whichever of the store, Temporal and Mosquitto the file has no server for, on loopback, and keeps\n" +
			"to that choice at later starts. It needs their programs: postgres, temporal and mosquitto. While it runs, other\n" +
			"commands find those servers by themselves. Without a file it starts empty, for tasks that are made in the console.",
		Example: "  tidings init mysql://user@host/shop --target sqlite://$PWD/shop.db > tidings.yaml\n  tidings standalone\n" +
			"  tidings standalone -c school.yaml --data /var/lib/tidings",
		RunE: func(cmd *cobra.Command, _ []string) error {
			folder, err := a.dataFolder(cmd, data)
			if err != nil {
				return err
			}
			servers, err := standalone.Open(cmd.Context(), folder, a.path)
			if err != nil {
				return err
			}
			err = a.runStandalone(cmd.Context(), servers, o)
			if cmd.Context().Err() != nil { // an interrupt is the normal way to stop
				return servers.Close()
			}
			return errors.Join(err, servers.Close())
		},
	}
	cmd.Flags().StringVar(&data, "data", "", "the `folder` for the servers' data (default: the last one, or NAME-data beside NAME.yaml)")
	cmd.Flags().StringVar(&o.Listen, "listen", "", "serve everything at this `address`, in place of the file's")
	return cmd
}

// dataFolder returns the folder for standalone, and refuses a -c that it cannot run.
func (a *app) dataFolder(cmd *cobra.Command, data string) (standalone.Folder, error) {
	own, err := os.Stat(a.path)
	if err != nil && cmd.Flags().Changed("config") {
		return "", usage("%v; check the name after -c, or leave that out to start empty", err)
	}
	if data == "" && cmd.Flags().Changed("data") {
		return "", usage("--data is empty; name a folder, or leave the flag out")
	}
	if data == "" {
		return standalone.FolderOf(a.path)
	}
	absolute, err := filepath.Abs(data)
	if err != nil {
		return "", err
	}
	folder := standalone.Folder(absolute)
	joined, err := os.Stat(folder.Config())
	if err == nil && os.SameFile(own, joined) {
		return "", usage("standalone writes %s itself; give -c your own file, under another name or in another folder", a.path)
	}
	return folder, nil
}

func (a *app) runStandalone(ctx context.Context, servers *standalone.Servers, o workers.Options) error {
	a.tell("%-9s %s", "Data:", servers.Folder)
	for _, line := range servers.Describe() {
		a.tell("%s", line)
	}
	linkErr := servers.Folder.Link(a.path)
	if linkErr != nil {
		a.tell("Other commands need -c %s, as the config's folder cannot be written.", servers.Folder.Config())
	}
	if err := servers.Start(ctx); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer stop()
	background.Go(func() { servers.Supervise(ctx) })

	if err := a.awaitStore(ctx, servers); err != nil {
		return err
	}
	if err := servers.Remember(); err != nil {
		return err
	}
	in, err := site.OpenInstallation(ctx, servers.File, workers.Engines)
	if err != nil {
		return err
	}
	defer in.Close()
	if err := a.applyStandalone(ctx, in); err != nil {
		return err
	}
	background.Go(func() { servers.FollowGrants(ctx, in.Store) })
	if err := a.welcome(ctx, in, o); err != nil {
		return err
	}
	return workers.Run(ctx, servers.File, o)
}

// awaitStore waits for a store that may still be starting after a power cut. At a folder's first start it fails at once,
// since a wrong URL is then the likelier cause.
func (a *app) awaitStore(ctx context.Context, servers *standalone.Servers) error {
	st, err := store.New(servers.File.Store)
	if err != nil {
		return err
	}
	defer st.Close()
	err = st.Ping(ctx)
	if err == nil || servers.First {
		return err
	}
	a.tell("Waiting for the store: %v", err)
	for st.Ping(ctx) != nil {
		if err := sleep.For(ctx, time.Second); err != nil {
			return err
		}
	}
	return nil
}

// applyStandalone applies the file. A site that cannot be applied, as its source is down or the file would undo an edit in the
// console, runs its latest revision. It fails only if nothing is left to run.
func (a *app) applyStandalone(ctx context.Context, in *site.Installation) error {
	failure := a.applyAll(ctx, in.File, func(ctx context.Context, a *app, s *site.Site) error {
		return a.planAndApply(ctx, s, applyOptions{})
	})
	if failure == nil {
		return nil
	}
	applied, err := in.Names(ctx)
	if err != nil || len(applied) == 0 || in.Store.CheckFormat(ctx) != nil {
		return failure
	}
	a.tell("warning: the file is not applied, so the latest revision runs: %v", failure)
	return nil
}

// welcome prints the console's address, and makes an account if there is none.
func (a *app) welcome(ctx context.Context, in *site.Installation, o workers.Options) error {
	password, err := account.New(in.Store).AddFirst(ctx, author(), firstAccount)
	if err != nil {
		return fmt.Errorf("make the console's first account: %w", err)
	}
	a.say("Console:  %s", consoleURL(in.File.Settings, o))
	if password != "" {
		a.say("Account:  %s\nPassword: %s", firstAccount, password)
		a.tell("The password is shown only now. For a new one, run: tidings account password %s", firstAccount)
	}
	return nil
}

func consoleURL(settings config.Settings, o workers.Options) string {
	address := cmp.Or(o.Listen, settings.AdminListen, settings.Listen)
	host, port, err := net.SplitHostPort(address)
	if err == nil && (host == "" || net.ParseIP(host).IsUnspecified()) {
		address = net.JoinHostPort("127.0.0.1", port)
	}
	if settings.ListenTLS != nil {
		return "https://" + address
	}
	return "http://" + address
}
