// Package redis keeps each row in a hash at TABLE:KEY. A transaction gathers its writes and sends
// them with the ledger in one MULTI, under a WATCH of the checkpoint. That needs all keys on one
// server, so Redis Cluster is not supported.
package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
	ledgerFormat = 1
	maxConns     = 4
	patience     = time.Minute // for a whole pipeline
)

// Target is one database of a Redis server.
type Target struct {
	url    config.URL
	client *redis.Client
}

var _ target.Target = (*Target)(nil)

// The library would print to standard error what it also returns.
var silence = sync.OnceFunc(logging.Disable)

// New does not connect yet.
func New(url config.URL) (*Target, error) {
	options, err := redis.ParseURL(string(url))
	if err != nil { // whose text may hold the password
		return nil, fmt.Errorf("target %s: not a Redis URL, or it has an unknown option; write redis://user:password@host:6379/0", url)
	}
	silence()
	options.MaxRetries = -1 // a retry on a new connection would run without its WATCH
	options.ContextTimeoutEnabled = true
	options.PoolSize = cmp.Or(options.PoolSize, maxConns)
	options.ReadTimeout, options.WriteTimeout = cmp.Or(options.ReadTimeout, patience), cmp.Or(options.WriteTimeout, patience)
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return &Target{url: url, client: redis.NewClient(options)}, nil
}

// Close closes the connections.
func (t *Target) Close() { _ = t.client.Close() }

// Atomic is true.
func (t *Target) Atomic() bool { return true }

// named adds the target to an error.
func (t *Target) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("target %s: %w", t.url, err)
}

// Describe returns only the name, which is the prefix of the rows' keys.
func (t *Target) Describe(_ context.Context, table string) (target.Table, error) {
	if strings.HasPrefix(table+":", ledgerPrefix) {
		return target.Table{}, t.named(target.NameError("keys that start with " + ledgerPrefix + " are tidings' own; choose another table name"))
	}
	return target.Table{Name: table}, nil
}

// Plan only tries the server, since Redis needs nothing made beforehand.
func (t *Target) Plan(ctx context.Context, create []target.Table) ([]string, error) {
	return nil, t.Install(ctx, create)
}

// Install only tries the server.
func (t *Target) Install(ctx context.Context, _ []target.Table) error {
	// Each node of a cluster refuses a command whose keys lie in two slots.
	err := t.client.Exists(ctx, ledgerPrefix+"a", ledgerPrefix+"b").Err()
	if redis.HasErrorPrefix(err, "CROSSSLOT") || redis.IsClusterDownError(err) {
		err = errors.New("the server is part of a Redis Cluster, which has no transactions across keys; use a single server")
	}
	return t.named(err)
}

// Checkpoint returns a subscriber's last committed checkpoint.
func (t *Target) Checkpoint(ctx context.Context, subscriber string) (target.Checkpoint, error) {
	c, err := readCheckpoint(ctx, t.client, subscriber)
	return c, t.named(err)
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
	if err == nil && c.Step != step {
		return target.ErrStale
	}
	return err
}

// Begin holds no connection and no lock.
func (t *Target) Begin(ctx context.Context, subscriber string, step int64) (target.Tx, error) {
	if err := checkStep(ctx, t.client, subscriber, step); err != nil {
		return nil, t.named(err)
	}
	return &tx{target: t, subscriber: subscriber, step: step}, nil
}
