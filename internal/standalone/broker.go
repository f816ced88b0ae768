package standalone

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/localserver"
	"github.com/tidings/tidings/internal/setup/acl"
	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/store"
)

const (
	hubUser = "_tidings" // no grant can have this name

	grantsInterval = 250 * time.Millisecond
	grantsTimeout  = 15 * time.Second
)

// brokerPassword is the same at each start, and does not give away the store's.
func (s *Servers) brokerPassword() config.Secret {
	return config.Secret(strings.TrimPrefix(string(config.Secret("broker "+s.password).Hash()), "sha256:"))
}

// brokerFiles returns the broker's password_file and acl_file for the grants of some revisions.
func (s *Servers) brokerFiles(ctx context.Context, revisions []store.Revision) (passwords, rules string, err error) {
	access, err := acl.CombineApplied(s.File, revisions)
	if err != nil {
		return "", "", err
	}
	for _, warning := range access.Warnings {
		slog.WarnContext(ctx, "a grant has no account of its own name at the broker", "reason", warning)
	}
	accounts := access.Accounts()
	passwords, err = acl.MosquittoPasswords(accounts)
	return passwords, acl.MosquittoRules(accounts), err
}

// startBroker admits no grant until FollowGrants has read the store.
func (s *Servers) startBroker(ctx context.Context, options localserver.Options) error {
	if err := replaceFile(s.Folder.grantsPath(), nil); err != nil {
		return err
	}
	passwords, rules, err := s.brokerFiles(ctx, nil)
	if err != nil {
		return err
	}
	options.Settings = []string{"log_type error", "log_type warning"}
	s.broker, err = localserver.StartMosquitto(ctx, localserver.MosquittoOptions{Options: options, PasswordFile: passwords, ACL: rules})
	return err
}

// grantsPath names the file with the version of the installation whose grants the broker has.
func (f Folder) grantsPath() string { return f.path("broker-version") }

// FollowGrants keeps the private broker's accounts and rules those of the latest revisions, until the context ends.
func (s *Servers) FollowGrants(ctx context.Context, in store.Installation) {
	if s.broker == nil {
		return
	}
	var loaded, lastFailure string
	for {
		version, err := s.updateBroker(ctx, in, loaded)
		if err == nil {
			loaded, lastFailure = version, ""
		} else if ctx.Err() == nil && err.Error() != lastFailure {
			lastFailure = err.Error()
			slog.WarnContext(ctx, "cannot bring the broker's accounts up to date; trying again", "error", err)
		}
		if err := sleep.For(ctx, grantsInterval); err != nil {
			return
		}
	}
}

// updateBroker loads the grants unless the installation is still at the version that is loaded, and returns its version.
func (s *Servers) updateBroker(ctx context.Context, in store.Installation, loaded string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, grantsTimeout)
	defer cancel()
	version, err := in.Version(ctx)
	if err != nil || version == loaded {
		return version, err
	}
	revisions, err := latestRevisions(ctx, in)
	if err != nil {
		return "", err
	}
	passwords, rules, err := s.brokerFiles(ctx, revisions)
	if err != nil {
		return "", err
	}
	if err := s.broker.SetAccess(ctx, passwords, rules); err != nil {
		return "", err
	}
	return version, replaceFile(s.Folder.grantsPath(), []byte(version))
}

func latestRevisions(ctx context.Context, in store.Installation) (revisions []store.Revision, err error) {
	sites, err := in.Sites(ctx)
	if err != nil {
		return nil, err
	}
	for _, site := range sites {
		rev, err := site.Revisions().Latest(ctx)
		if errors.Is(err, store.ErrNoKey) { // its grants are unknown, and must hold up no other hub's revocation
			continue
		}
		if err != nil {
			return nil, err
		}
		revisions = append(revisions, rev)
	}
	return revisions, nil
}

// AwaitGrants returns once the broker of a running folder has the grants that are applied.
func (f Folder) AwaitGrants(ctx context.Context, in store.Installation) error {
	deadline := time.Now().Add(grantsTimeout)
	for f.IsRunning() {
		version, err := in.Version(ctx)
		if err != nil {
			return err
		}
		loaded, err := os.ReadFile(f.grantsPath())
		if err != nil || string(loaded) == version {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("the revision is saved, but after %s the broker still has the old grants; see the log of tidings standalone",
				grantsTimeout)
		}
		if err := sleep.For(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}
