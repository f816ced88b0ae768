//go:build unix

package e2e

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

// rowKeeper receives a webhook, and keeps the name of each row that exists, as Redis would have it.
type rowKeeper struct {
	mu   sync.Mutex
	rows map[string]bool
}

func (k *rowKeeper) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var message struct {
		Entity string   `json:"entity"`
		Op     string   `json:"op"`
		Key    []string `json:"key"`
	}
	if err := json.UnmarshalRead(r.Body, &message); err != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	name := message.Entity + ":" + strings.Join(message.Key, ":")
	k.rows[name] = true
	if message.Op == "delete" {
		delete(k.rows, name)
	}
}

func (k *rowKeeper) names() []string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Collect(maps.Keys(k.rows))
}

func TestTargetsWithoutColumnsLoseNoDeleteWhenAKeyChanges(t *testing.T) {
	t.Parallel()
	source, redisURL := testenv.Postgres(t), testenv.Redis(t)
	keeper := &rowKeeper{rows: map[string]bool{}}
	service := httptest.NewServer(keeper)
	t.Cleanup(service.Close)
	for _, table := range []string{"renamed", "moved", "longer"} {
		source.Exec(`CREATE TABLE ` + table + ` (id int PRIMARY KEY, who text NOT NULL);
			INSERT INTO ` + table + ` VALUES (1, 'a'), (2, 'b'), (3, 'c')`)
	}
	s := testsite.New(t, `
hub:
  source: ${SOURCE}
  entities:
    renamed: {table: renamed, evolve: true}
    moved: {table: moved, evolve: true}
    longer: {table: longer, evolve: true}
subscribers:
  cache: {target: "${REDIS}", rules: [{entity: renamed}, {entity: moved, where: 'who != "gone"'}, {entity: longer}]}
  hook: {target: "webhook+${SERVICE}", rules: [{entity: renamed}, {entity: moved, where: 'who != "gone"'}, {entity: longer}]}
`, testsite.Var("SOURCE", source.URL), testsite.Var("REDIS", redisURL), testsite.Var("SERVICE", service.URL))
	process := s.Up()
	s.Wait()
	process.Stop()
	source.Exec(`
		DELETE FROM renamed WHERE id = 1; ALTER TABLE renamed RENAME id TO nr; DELETE FROM renamed WHERE nr = 2;
		DELETE FROM moved WHERE id = 1; ALTER TABLE moved ADD nr bigint; UPDATE moved SET nr = id;
		ALTER TABLE moved DROP id, ADD PRIMARY KEY (nr); UPDATE moved SET who = 'gone' WHERE nr = 2;
		DELETE FROM longer WHERE id = 1; ALTER TABLE longer DROP CONSTRAINT longer_pkey, ADD PRIMARY KEY (who, id);
		DELETE FROM longer WHERE id = 2`)
	s.Start()
	s.Wait()

	want := []string{"renamed:3", "moved:3", "longer:c:3"}
	assert.ElementsMatch(t, want, keeper.names())
	options, err := redis.ParseURL(string(redisURL))
	require.NoError(t, err)
	cache := redis.NewClient(options)
	t.Cleanup(func() { _ = cache.Close() })
	keys := slices.DeleteFunc(cache.Keys(t.Context(), "*").Val(), func(key string) bool { return strings.HasPrefix(key, "_tidings") })
	assert.ElementsMatch(t, want, keys)
	assert.Equal(t, map[string]string{"nr": "3", "who": "c"}, cache.HGetAll(t.Context(), "renamed:3").Val())
}
