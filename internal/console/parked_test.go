package console_test

import (
	"fmt"
	"net/http"
	"regexp"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/localserver"
	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

var parkedRow = regexp.MustCompile(`>pupil (\d+)</a><td data-label="Subscriber">(\w+)`)

func TestManyParkedRecords(t *testing.T) {
	t.Parallel()
	const first, count = 100, 160
	mysql := testenv.MariaDB(t)
	mysql.Exec(`CREATE TABLE pupil (id int PRIMARY KEY, city text, name varchar(20) UNIQUE, CONSTRAINT small CHECK (id < 200))`)
	cache, err := localserver.StartRedis(t.Context(), localserver.Options{})
	testenv.Own(t, cache, err)
	client := redis.NewClient(&redis.Options{Addr: cache.Address})
	defer func() { _ = client.Close() }()
	expected := map[string][]string{"hook": {"3@hook"}}
	for id := first; id < first+count; id++ {
		require.NoError(t, client.Set(t.Context(), fmt.Sprint("pupil:", id), "not a hash", 0).Err())
		expected["mysql"] = append(expected["mysql"], fmt.Sprint(id, "@mysql"))
		expected["redis"] = append(expected["redis"], fmt.Sprint(id, "@redis"))
	}
	s := newPupils(t, `
subscribers:
  mysql: {scope: a, target: "${MYSQL}", rules: [{entity: pupil}]}
  redis: {scope: a, target: "${REDIS}", rules: [{entity: pupil}]}
  hook: {scope: b, target: "webhook+${HOOK}", rules: [{entity: pupil}]}
`, testsite.Var("MYSQL", mysql.URL), testsite.Var("REDIS", cache.URL(0)), testsite.Var("HOOK", service(t, http.StatusBadRequest)))
	s.Up()
	testenv.Until(t, "the first pupils arrive", func() bool { return mysql.Text(`SELECT count(*) FROM pupil`) == "2" })
	// In MySQL, those under 200 break the unique index and the others the check, so both lists of parked records are in use.
	s.source.Exec(fmt.Sprintf(`INSERT INTO pupil SELECT i, 'a', CASE WHEN i < 200 THEN 'Ada' END FROM generate_series(%d, %d) i`,
		first, first+count-1))
	admin, other := s.signedIn(t, "ada", "--admin"), s.signedIn(t, "bea", "--scope", "b")
	admin.shows("/errors", `mysql · 160 parked .* redis · 160 parked .* hook · 1 parked`)

	get := func(path string) string { return admin.get(path).html }
	var all []string
	for name, rows := range expected {
		assert.ElementsMatch(t, rows, listed(get, "/errors?subscriber="+name, parkedRow), name)
		all = append(all, rows...)
	}
	assert.ElementsMatch(t, all, listed(get, "/errors", parkedRow))
	assert.Len(t, parkedRow.FindAllString(get("/errors"), -1), 50)
	for query, rows := range map[string][]string{
		"key=259": {"259@mysql", "259@redis"}, "key=199&subscriber=mysql": {"199@mysql"}, "key=3": {"3@hook"}, "key=1": nil,
	} {
		assert.Equal(t, rows, listed(get, "/errors?"+query, parkedRow), query)
	}
	for _, path := range []string{"/errors", "/errors?key=259", "/errors?at=mysql"} {
		assert.NotRegexp(t, `>(mysql|redis)`, other.get(path).html, path)
	}
	assertStatus(t, admin, http.MethodGet, http.StatusBadRequest, []string{"/errors?at=mysql&list=2", "/errors?at=mysql&from=*"})
	assert.Contains(t, admin.post("/subscribers/hook/retry").html, `note warn" role="alert">hook: tried 1 again; still parked: 1.`)

	admin.post("/subscribers/mysql/pause", "paused", "true")
	admin.shows("/subscribers?show=troubled", `needing attention: 3 .* mysql paused parked`)
	admin.shows("/errors", `mysql · 160 parked · It is paused`)
	assert.Equal(t, http.StatusConflict, admin.post("/subscribers/mysql/retry").status)
	assert.Equal(t, "1", s.source.Text(`SELECT count(*) FROM tidings_store.action WHERE action = 'retry parked records'`))

	cache.Kill()
	admin.shows("/errors", `redis · 160 parked last known .* ago · Its target cannot be asked`)
	admin.shows("/subscribers/redis", `Parked 160 last known`)
	assert.NotContains(t, admin.shows("/errors?subscriber=redis", `could not be read`), "No record is parked")
}
