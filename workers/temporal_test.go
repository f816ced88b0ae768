package workers

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
)

func TestTemporalIsShownTheAPIKey(t *testing.T) {
	t.Parallel()
	shown := make(chan string, 1)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case shown <- r.Header.Get("Authorization"):
		default:
		}
		w.WriteHeader(http.StatusUnauthorized)
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))

	var file config.File
	file.Temporal = config.Temporal{Address: server.Listener.Addr().String(), Namespace: "edu", APIKey: "k3y", TLS: &config.TLS{CA: ca}}
	temporal, err := NewTemporal(&file)
	require.NoError(t, err)
	defer temporal.Close()
	err = temporal.ping(t.Context())
	require.ErrorContains(t, err, "401")
	assert.NotContains(t, err.Error(), "k3y")
	assert.Equal(t, "Bearer k3y", <-shown)
}
