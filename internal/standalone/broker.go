package standalone

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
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

// access is the accounts of a broker.
type access struct {
	accounts []acl.Account
	hashes   []string       // of each account's password
	index    map[string]int // of each account, by name
}

// hubAccess returns the one account that all hubs share. It may use any topic, so that a new hub need not wait for a rule.
func (s *Servers) hubAccess() (*access, error) {
	hash, err := acl.MosquittoHash(s.brokerPassword())
	a := &access{index: map[string]int{}}
	a.add(acl.Account{Name: hubUser, Filters: []string{"#"}, Publish: true}, hash)
	return a, err
}

// add returns false if the name has another password already. Grants with the same name and token share an account.
func (a *access) add(account acl.Account, hash string) bool {
	i, known := a.index[account.Name]
	if !known {
		a.index[account.Name] = len(a.accounts)
		a.accounts = append(a.accounts, account)
		a.hashes = append(a.hashes, hash)
		return true
	}
	if a.hashes[i] != hash {
		return false
	}
	a.accounts[i].Filters = append(a.accounts[i].Filters, account.Filters...)
	return true
}

// addGrants adds the grants of a revision. fromFile has the hashes for those that were applied without a private broker.
func (a *access) addGrants(rev store.Revision, fromFile map[config.Secret]string) {
	for _, g := range rev.Hub.Grants {
		if g.PullOnly() {
			continue
		}
		hash := cmp.Or(rev.BrokerHashes[g.Token], fromFile[g.Token])
		if hash == "" {
			slog.Warn("a grant can use only the feed, as it was applied while standalone did not run; restart standalone with its token",
				"hub", rev.Hub.Name, "grant", g.Name)
			continue
		}
		added := a.add(acl.Account{Name: g.Name, Filters: acl.GrantFilters(rev.Hub, rev.Entities, g)}, hash)
		if !added {
			slog.Warn("a grant can use only the feed, as a grant of another hub has its name; rename one, or give both one token",
				"hub", rev.Hub.Name, "grant", g.Name)
		}
	}
}

func (a *access) passwordFile() string {
	var text strings.Builder
	for i, account := range a.accounts {
		text.WriteString(account.Name + ":" + a.hashes[i] + "\n")
	}
	return text.String()
}

// startBroker admits no grant until FollowGrants has read the store.
func (s *Servers) startBroker(ctx context.Context, options localserver.Options) error {
	if err := replaceFile(s.Folder.grantsPath(), nil); err != nil {
		return err
	}
	a, err := s.hubAccess()
	if err != nil {
		return err
	}
	options.Settings = []string{"log_type error", "log_type warning"}
	s.broker, err = localserver.StartMosquitto(ctx, localserver.MosquittoOptions{
		Options: options, PasswordFile: a.passwordFile(), ACL: acl.MosquittoRules(a.accounts),
	})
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
	a, err := s.currentAccess(ctx, in)
	if err != nil {
		return "", err
	}
	if err := s.broker.SetAccess(ctx, a.passwordFile(), acl.MosquittoRules(a.accounts)); err != nil {
		return "", err
	}
	return version, replaceFile(s.Folder.grantsPath(), []byte(version))
}

func (s *Servers) currentAccess(ctx context.Context, in store.Installation) (*access, error) {
	fromFile := map[config.Secret]string{}
	for _, part := range s.File.Sites() {
		hashes, err := acl.BrokerHashes(part)
		if err != nil {
			return nil, err
		}
		maps.Copy(fromFile, hashes)
	}
	a, err := s.hubAccess()
	if err != nil {
		return nil, err
	}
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
		if rev.Hub != nil {
			a.addGrants(rev, fromFile)
		}
	}
	return a, nil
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
