// Package redis keeps each row in a hash at TABLE:KEY. A transaction gathers its writes and sends
// them with the ledger in one MULTI, under a WATCH of the checkpoint. That needs all keys on one
// server, so Redis Cluster is not supported.
package redis

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/target"
)

const (
	ledgerFormat   = 1
	maxConns       = 4
	defaultTimeout = time.Minute // for a whole pipeline
)

// Target is one database of a Redis server.
type Target struct {
	url    config.URL
	client *redis.Client

	statedPolicy string // the URL's maxmemory_policy, for a server that does not tell its own
}

var _ target.Target = (*Target)(nil)

// The library would print to standard error what it also returns.
var silence = sync.OnceFunc(logging.Disable)

// New does not connect yet.
func New(address config.URL) (*Target, error) {
	// The parsers' own errors may hold the password.
	malformed := fmt.Errorf("target %s: not a Redis URL, or it has an unknown option; write redis://user:password@host:6379/0", address)
	u, err := url.Parse(string(address))
	if err != nil {
		return nil, malformed
	}
	query := u.Query()
	policy := query.Get("maxmemory_policy")
	ca := query.Get("ca")
	query.Del("maxmemory_policy")
	query.Del("ca")
	u.RawQuery = query.Encode()
	options, err := redis.ParseURL(u.String())
	if err != nil {
		return nil, malformed
	}
	if ca != "" {
		if options.TLSConfig == nil {
			return nil, fmt.Errorf(`target %s: "ca" has no effect on this URL; start it with rediss://`, address)
		}
		options.TLSConfig.RootCAs, err = config.Authorities(ca)
		if err != nil {
			return nil, fmt.Errorf("target %s: %w", address, err)
		}
	}
	silence()
	options.MaxRetries = -1 // a retry on a new connection would run without its WATCH
	options.ContextTimeoutEnabled = true
	options.PoolSize = cmp.Or(options.PoolSize, maxConns)
	options.ReadTimeout = cmp.Or(options.ReadTimeout, defaultTimeout)
	options.WriteTimeout = cmp.Or(options.WriteTimeout, defaultTimeout)
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return &Target{url: address, client: redis.NewClient(options), statedPolicy: policy}, nil
}

// Close closes the connections.
func (t *Target) Close() { _ = t.client.Close() }

// Atomic is true.
func (t *Target) Atomic() bool { return true }

// wrapErr adds the target to an error.
func (t *Target) wrapErr(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("target %s: %w", t.url, err)
}

// Describe returns only the name, which is the prefix of the rows' keys.
func (t *Target) Describe(_ context.Context, table string) (target.Table, error) {
	if strings.HasPrefix(table+":", ledgerPrefix) {
		reason := "keys that start with " + ledgerPrefix + " are tidings' own; choose another table name"
		return target.Table{}, t.wrapErr(target.NameError(reason))
	}
	return target.Table{Name: table}, nil
}

// Plan only tries the server, since Redis needs nothing made beforehand.
func (t *Target) Plan(ctx context.Context, create []target.Table) ([]string, error) {
	return nil, t.Install(ctx, create)
}

// Install only checks that the server is fit.
func (t *Target) Install(ctx context.Context, _ []target.Table) error {
	if err := t.checkNoCluster(ctx); err != nil {
		return t.wrapErr(err)
	}
	return t.wrapErr(t.checkEviction(ctx))
}

// touchTwoSlots reads keys in two hash slots. Redis Cluster refuses that in any command, and Redis Enterprise in a transaction.
func (t *Target) touchTwoSlots(ctx context.Context) error {
	const a, b = ledgerPrefix + "a", ledgerPrefix + "b"
	if err := t.client.Exists(ctx, a, b).Err(); err != nil {
		return err
	}
	pipe := t.client.TxPipeline()
	pipe.Exists(ctx, a)
	pipe.Exists(ctx, b)
	return unlessWrongType(pipe.Exec(ctx))
}

func (t *Target) checkNoCluster(ctx context.Context) error {
	err := t.touchTwoSlots(ctx)
	if redis.HasErrorPrefix(err, "CROSSSLOT") || redis.IsClusterDownError(err) {
		return target.UnfitError("the server is part of a Redis Cluster, which has no transactions across keys; use a single server")
	}
	return err
}

// Checkpoint returns a subscriber's last committed checkpoint.
func (t *Target) Checkpoint(ctx context.Context, subscriber string) (target.Checkpoint, error) {
	c, err := readCheckpoint(ctx, t.client, subscriber)
	return c, t.wrapErr(err)
}

func readCheckpoint(ctx context.Context, from redis.Cmdable, subscriber string) (target.Checkpoint, error) {
	fields, err := from.HGetAll(ctx, checkpointKey(subscriber)).Result()
	if err != nil || len(fields) == 0 {
		return target.Checkpoint{}, err
	}
	step, err := strconv.ParseInt(fields["step"], 10, 64)
	if err != nil || fields["format"] != strconv.Itoa(ledgerFormat) {
		return target.Checkpoint{}, fmt.Errorf("%s is not in a format that this version knows; upgrade tidings", checkpointKey(subscriber))
	}
	return target.Checkpoint{Step: step, State: []byte(fields["state"])}, nil
}

func checkStep(ctx context.Context, from redis.Cmdable, subscriber string, step int64) error {
	c, err := readCheckpoint(ctx, from, subscriber)
	if err != nil {
		return err
	}
	if c.Step != step {
		return target.ErrStale
	}
	return nil
}

// Begin takes no connection and no lock. It checks the eviction policy, which can change at any time.
func (t *Target) Begin(ctx context.Context, subscriber string, step int64) (target.Tx, error) {
	if err := t.checkEviction(ctx); err != nil {
		return nil, t.wrapErr(err)
	}
	if err := checkStep(ctx, t.client, subscriber, step); err != nil {
		return nil, t.wrapErr(err)
	}
	return &tx{target: t, subscriber: subscriber, step: step}, nil
}
