package testenv

import (
	"context"
	"fmt"
	"os"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/localserver"
)

const redisDatabases = 16384

var (
	redisUsed   atomic.Int64
	sharedRedis = shared(func(ctx context.Context) (*localserver.Redis, error) {
		settings := []string{"appendonly no", fmt.Sprint("databases ", redisDatabases)}
		return localserver.StartRedis(ctx, localserver.Options{Settings: settings})
	})
	sharedOpenSearch = shared(func(ctx context.Context) (*localserver.OpenSearch, error) {
		return localserver.StartOpenSearch(ctx, localserver.Options{})
	})
	sharedBroker = shared(func(ctx context.Context) (*localserver.Mosquitto, error) {
		return localserver.StartMosquitto(ctx, localserver.MosquittoOptions{})
	})
	sharedTemporal = shared(func(ctx context.Context) (*localserver.Temporal, error) {
		// Four partitions of each task queue, the default, only add idle polls here. Private servers keep them.
		return startTemporal(ctx, "matching.numTaskqueueReadPartitions=1", "matching.numTaskqueueWritePartitions=1")
	})
)

// startTemporal starts a development server with some dynamic settings. If $TIDINGS_TEST_CLUSTER is the absolute path
// of deploy/production, it starts a server on PostgreSQL with that folder's settings instead.
func startTemporal(ctx context.Context, settings ...string) (*localserver.Temporal, error) {
	if production := os.Getenv("TIDINGS_TEST_CLUSTER"); production != "" {
		return localserver.StartTemporalCluster(ctx, production)
	}
	return localserver.StartTemporal(ctx, localserver.TemporalOptions{Options: localserver.Options{Settings: settings}})
}

// Redis returns a numbered database, never used before, on the shared Redis server.
func Redis(t testing.TB) config.URL {
	t.Helper()
	s := sharedRedis(t)
	number := int(redisUsed.Add(1))
	require.Less(t, number, redisDatabases, "every Redis database has been used; lower -count")
	return s.URL(number)
}

// OpenSearch returns the shared cluster. Each test must choose its own index names.
func OpenSearch(t testing.TB) config.URL {
	t.Helper()
	return sharedOpenSearch(t).URL()
}

// Broker returns the shared MQTT broker. Each test must choose its own topics and client ids.
func Broker(t testing.TB) config.URL {
	t.Helper()
	return sharedBroker(t).URL()
}

// Temporal returns the shared Temporal server. Each test must choose its own task queues and workflow ids.
func Temporal(t testing.TB) *localserver.Temporal {
	t.Helper()
	return sharedTemporal(t)
}

// PrivateBroker starts a broker that this test may configure, stop, kill or freeze.
func PrivateBroker(t testing.TB, options localserver.MosquittoOptions) *localserver.Mosquitto {
	t.Helper()
	s, err := localserver.StartMosquitto(t.Context(), options)
	Own(t, s, err)
	return s
}

// PrivateTemporal starts a Temporal server that this test may stop, kill or freeze.
func PrivateTemporal(t testing.TB) *localserver.Temporal {
	t.Helper()
	s, err := startTemporal(t.Context())
	Own(t, s, err)
	return s
}
