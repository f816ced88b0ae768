package testenv

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/server"
)

const redisDatabases = 16384

var (
	redisUsed   atomic.Int64
	sharedRedis = shared(func(ctx context.Context) (*server.Redis, error) {
		return server.StartRedis(ctx, server.Options{Settings: []string{"appendonly no", fmt.Sprint("databases ", redisDatabases)}})
	})
	sharedOpenSearch = shared(func(ctx context.Context) (*server.OpenSearch, error) {
		return server.StartOpenSearch(ctx, server.Options{})
	})
	sharedBroker = shared(func(ctx context.Context) (*server.Mosquitto, error) {
		return server.StartMosquitto(ctx, server.MosquittoOptions{})
	})
	sharedTemporal = shared(func(ctx context.Context) (*server.Temporal, error) {
		return server.StartTemporal(ctx, server.TemporalOptions{})
	})
)

// Redis returns a numbered database, never used before, on the shared Redis server.
func Redis(t testing.TB) config.URL {
	t.Helper()
	s, number := sharedRedis(t), int(redisUsed.Add(1))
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
func Temporal(t testing.TB) *server.Temporal {
	t.Helper()
	return sharedTemporal(t)
}

// PrivateBroker starts a broker that this test may configure, stop, kill or freeze.
func PrivateBroker(t testing.TB, options server.MosquittoOptions) *server.Mosquitto {
	t.Helper()
	s, err := server.StartMosquitto(t.Context(), options)
	Own(t, s, err)
	return s
}

// PrivateTemporal starts a Temporal server that this test may stop, kill or freeze.
func PrivateTemporal(t testing.TB) *server.Temporal {
	t.Helper()
	s, err := server.StartTemporal(t.Context(), server.TemporalOptions{})
	Own(t, s, err)
	return s
}
