package workers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/monitoring/health"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/store/keyfile"
)

// listening says whether a process serves HTTP. One that runs a single subscriber of a hub leaves the file's addresses to the hub.
type listening bool

// fatalErrors are those of opening a site that only an operator can fix.
var fatalErrors = []error{store.ErrNotApplied, store.ErrTooOld, store.ErrTooNew, store.ErrNoKey, keyfile.ErrUnusable}

func isFatal(err error) bool {
	_, inConfig := errors.AsType[*config.Error](err)
	return inConfig || slices.ContainsFunc(fatalErrors, func(target error) bool { return errors.Is(err, target) })
}

// openInstallation waits for the store, and fails if the process would have nothing to run. It returns no installation and
// no error if the context ends first.
func openInstallation(ctx context.Context, file *config.File, o Options) (in *site.Installation, listens listening, fatal error) {
	health.NewBoard().RetryUntilOK(ctx, health.Process, "store", func(ctx context.Context) error {
		opened, err := site.OpenInstallation(ctx, file, Engines)
		if isFatal(err) {
			fatal = err
			return nil
		}
		if err != nil {
			return err
		}
		listens, err = checkRunnable(ctx, opened, o)
		if err == nil {
			in = opened
			return nil
		}
		opened.Close()
		if isFatal(err) {
			fatal = err
			return nil
		}
		return err
	})
	return in, listens, fatal
}

// checkRunnable fails unless one of the chosen sites opens, or the installation is still waiting for its first.
func checkRunnable(ctx context.Context, in *site.Installation, o Options) (listening, error) {
	if err := in.Store.CheckFormat(ctx); err != nil && !errors.Is(err, store.ErrNotApplied) {
		return false, err
	}
	names, err := in.Names(ctx)
	if err != nil {
		return false, err
	}
	if len(names) == 0 && len(in.File.Sites()) > 0 {
		return false, fmt.Errorf("store %s: %w", in.File.Store, store.ErrNotApplied)
	}
	for _, part := range in.File.Sites() {
		if part.Hub == nil || slices.Contains(names, part.Hub.Name) {
			continue
		}
		if part.Hub.Name == o.Hub {
			return false, fmt.Errorf("hub %s: %w", o.Hub, store.ErrNotApplied)
		}
		slog.WarnContext(ctx, "a hub of the file starts once it is applied; run: tidings apply", "hub", part.Hub.Name)
	}
	if o.Hub != "" && !slices.Contains(names, o.Hub) {
		applied := cmp.Or(strings.Join(names, ", "), "none")
		return false, &config.Error{Problems: []string{fmt.Sprintf("there is no hub %q; the applied ones are: %s", o.Hub, applied)}}
	}
	if o.Hub != "" {
		names = []string{o.Hub}
	}
	if len(names) == 0 && o.Only != "" && o.Only != health.Hub {
		return false, &config.Error{Problems: []string{fmt.Sprintf("there is no subscriber %q, as nothing has been applied yet", o.Only)}}
	}
	var first error
	for _, name := range names {
		s, err := openChosen(ctx, in, name, o)
		if err != nil {
			first = cmp.Or(first, err)
			continue
		}
		s.Close()
		return listening(o.Listen != "" || s.Hub == nil || o.includes(health.Hub)), nil
	}
	return true, first
}

// notChosenError says that a site lacks the one role that the process runs.
type notChosenError struct{ error }

func (e notChosenError) Unwrap() error { return e.error }

// openChosen opens a site, unless it lacks the one role that the process runs.
func openChosen(ctx context.Context, in *site.Installation, name string, o Options) (*site.Site, error) {
	s, err := in.Open(ctx, name)
	if err != nil || o.Only == "" {
		return s, err
	}
	if o.Only == health.Hub {
		err = s.NeedHub()
	} else {
		_, err = s.Subscribers(o.Only)
	}
	if err != nil {
		s.Close()
		return nil, notChosenError{err}
	}
	return s, nil
}
