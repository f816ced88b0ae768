package site_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
)

func loadSettings(t *testing.T, settings string) (*config.File, error) {
	path := filepath.Join(t.TempDir(), "tidings.yaml")
	require.NoError(t, os.WriteFile(path,
		[]byte(settings+"\nhub: {name: h, source: 'postgres://127.0.0.1/db', entities: {seat: {table: seat}}}"), 0o600))
	return config.Load(path)
}

func TestSubscribersMayHaveTheirOwnBrokerAccount(t *testing.T) {
	t.Parallel()
	for own, want := range map[string]client.Broker{
		"null":                           {URL: "tcp://127.0.0.1:1", Username: "hub", Password: "a"},
		"{username: reads, password: b}": {URL: "tcp://127.0.0.1:1", Username: "reads", Password: "b"},
		"{url: 'tcp://127.0.0.1:2'}":     {URL: "tcp://127.0.0.1:2"},
	} {
		file, err := loadSettings(t, "mqtt: {url: 'tcp://127.0.0.1:1', username: hub, password: a, subscribers: "+own+"}")
		require.NoError(t, err)
		s := site.Site{File: file, Broker: site.BrokerOf(file.Settings)}
		assert.Equal(t, want, *s.SubscriberBroker())
		assert.Equal(t, "hub", s.Broker.Username)
	}
}

func TestTLSSettingsThatCannotWorkAreRefused(t *testing.T) {
	t.Parallel()
	for settings, problem := range map[string]string{
		"mqtt: {url: 'tcp://127.0.0.1:1', tls: {}}":                    "has no effect",
		"mqtt: {url: 'mqtts://127.0.0.1:1', tls: {ca: missing.pem}}":   "no such file",
		"mqtt: {url: 'mqtts://127.0.0.1:1', tls: {ca: tidings.yaml}}":  "holds no certificate", // found beside the config
		"mqtt: {url: 'mqtts://127.0.0.1:1', tls: {key: tidings.yaml}}": `"cert" and "key"`,
		"mqtt: {url: 'tcp://127.0.0.1:1'}\nlisten_tls: {cert: a.pem}":  "needs both",
	} {
		_, err := loadSettings(t, settings)
		assert.ErrorContains(t, err, problem)
	}
}
