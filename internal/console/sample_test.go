package console_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

// A MySQL source flags the changes that it has handed out, so there a preview could take one from the hub.
func TestAPreviewTakesNoChangeFromTheHub(t *testing.T) {
	t.Parallel()
	source, target := testenv.MariaDB(t), testenv.SQLite(t)
	source.Exec(`CREATE TABLE pupil (id int PRIMARY KEY, district text, name text, secret text)`)
	s := school{Site: testsite.New(t, `
store: ${STORE}
hub: {source: "${SOURCE}", entities: {pupil: {table: pupil}}}
subscribers: {copy: {target: "${TARGET}", rules: [{entity: pupil, create: true}]}}
`, testsite.Var("STORE", testenv.Postgres(t).URL), testsite.Var("SOURCE", source.URL), testsite.Var("TARGET", target.URL))}
	process := s.Up()
	s.Wait()
	process.Stop()
	s.Start("--only", "copy", "--listen", s.Address)

	source.Exec(`INSERT INTO pupil VALUES (1, 'north', 'Ada', 'Unpublished'), (2, 'south', 'Grace', NULL)`)
	admin := s.signedIn(t, "ada", "--admin")
	preview := func(key string) answer {
		return admin.post("/edit", "kind", "entity", "name", "pupil", "base", "1", "do", "preview", "key", key, "text",
			"{table: pupil, scope: [district], exclude: [secret]}")
	}
	assert.Regexp(t, `(?s)north.*south.*Ada.*Grace`, preview("").text)
	assert.NotContains(t, preview("").text, "Unpublished")
	assert.NotContains(t, preview("2").text, "Ada")
	assert.Equal(t, http.StatusUnprocessableEntity, preview(`["1","2"]`).status)

	s.Spawn("run", "--only", "hub", "--listen", testsite.FreeAddress(t))
	s.Wait()
	assert.Equal(t, "Ada\nGrace", target.Text(`SELECT name FROM pupil ORDER BY id`))
}
