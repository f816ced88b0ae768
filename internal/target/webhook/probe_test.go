package webhook

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
)

// It is not parallel, since another test could take the closed port.
func TestPingFindsAServiceDownWithoutARequest(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a ping has sent a request") }))
	defer server.Close()
	to, err := New(config.Subscriber{Target: config.URL("webhook+" + server.URL + "/secret-path")}, "east", nil)
	require.NoError(t, err)
	require.NoError(t, to.Ping(t.Context()))
	server.Close()
	err = to.Ping(t.Context())
	require.ErrorContains(t, err, "cannot be reached")
	require.NotContains(t, err.Error(), "secret-path")
}
