package feed_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client"
	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/source/postgres"
	"github.com/tidings/tidings/internal/target"
	postgrestarget "github.com/tidings/tidings/internal/target/postgres"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var engines = site.Engines{
	Source: func(o source.Options) (source.Source, error) { return postgres.New(o) },
	Target: func(def config.Subscriber, _ string, _ config.URL) (target.Target, error) {
		return postgrestarget.New(def.Target)
	},
}

// pupils inserts ids from first to last into one school of a district.
func pupils(first, last int, district string) string {
	return fmt.Sprintf(`INSERT INTO pupil SELECT i, '5101', '%s', '101', 'Ada', 'Secretphone' FROM generate_series(%d, %d) i;`,
		district, first, last)
}

func page(t *testing.T, f client.Feed, q wire.Query) wire.Page {
	t.Helper()
	p, err := f.Page(t.Context(), q)
	require.NoError(t, err)
	return p
}

// entries returns a page's as "op key".
func entries(t *testing.T, p wire.Page) (all []string) {
	for _, payload := range p.Messages {
		m, err := wire.ParseMessage(payload)
		require.NoError(t, err)
		for _, e := range m.Entries {
			all = append(all, string(e.Op)+" "+e.Key[0])
		}
	}
	return all
}

type answer struct {
	status int
	header http.Header
	body   []byte
}

func get(t *testing.T, url, token string) answer {
	t.Helper()
	return request(t, http.MethodGet, url, token, "")
}

func post(t *testing.T, url, token, content string) answer {
	t.Helper()
	return request(t, http.MethodPost, url, token, content)
}

func request(t *testing.T, method, url, token, content string) answer {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(content))
	require.NoError(t, err)
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := http.DefaultClient.Do(req)
	require.NoError(t, err)
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	return answer{resp.StatusCode, resp.Header, body}
}
