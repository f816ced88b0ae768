package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

func TestMain(m *testing.M) { testsite.Main(m) }

const hashKey = "0123456789abcdef-key"

func TestTryRunsTheFilesRulesAndWritesNothing(t *testing.T) {
	t.Parallel()
	from, to := testenv.Postgres(t), testenv.SQLite(t)
	from.Exec(`CREATE TABLE seat (line int, no int, name text, PRIMARY KEY (line, no));
		INSERT INTO seat SELECT 1, n, n FROM generate_series(1, 120) n; INSERT INTO seat VALUES (2, 1, 'Ada'), (2, 2, NULL)`)
	const hub = "hub:\n  source: ${SOURCE}\n  entities: {seat: {table: seat}}\n"
	withRule := func(expression string) string {
		return hub + fmt.Sprintf(`subscribers:
  copy:
    target: ${TARGET}
    rules:
      - {entity: seat, create: true, where: no != 5, columns: {line: line, no: no, n: %q}}
`, expression)
	}
	s := testsite.New(t, withRule("int(name) * 2"), testsite.Var("SOURCE", from.URL), testsite.Var("TARGET", to.URL))
	assert.Contains(t, s.Run("rules", "try", "copy").Stderr, "has not been applied")
	s.Rewrite(hub)
	s.Up()
	s.Wait()
	s.Rewrite(withRule("int(name) * 2"))

	assert.Len(t, regexp.MustCompile(`(?m)^seat `).FindAllString(s.Must("rules", "try", "copy", "--limit", "60"), -1), 60)
	assert.Equal(t, "seat [\"1\",\"99\"]\n  row of seat\n    line = \"1\"\n    no = \"99\"\n    n = \"198\"\n",
		s.Must("rules", "try", "copy", "seat", "--key", "1", "--key", "99"))
	assert.Contains(t, s.Must("rules", "try", "copy", "--key", `["2","2"]`), "n = NULL")
	assert.Contains(t, s.Must("rules", "try", "copy", "--key", `["1","5"]`), "no rule makes a row")
	refuses := func(code int, want string, args ...string) {
		t.Helper()
		r := s.Run(append([]string{"rules", "try"}, args...)...)
		assert.Equal(t, code, r.Code, args)
		assert.Contains(t, r.Output(), want)
	}
	refuses(1, "would be parked: seat.n", "copy", "--key", `["2","1"]`)
	refuses(1, "no such record", "copy", "--key", "9")
	refuses(2, `has no subscriber "kopy"`, "kopy")
	refuses(2, `has no rule for "chair"`, "copy", "chair")
	s.Rewrite(withRule("nmae"))
	refuses(2, "subscribers.copy.rules[0]", "copy")
	assert.Equal(t, "0", to.Text(`SELECT count(*) FROM sqlite_master`))
}

const secretiveRules = `
      - entity: seat
        description: "Costs $${PRICE},\nor less"
        create: true
        columns:
          id: id
          hash: {value: 'hmac(name, "` + hashKey + `")', description: "=1+1"}
          price: '"$${PRICE}"'
`

func TestRulesSurviveASheet(t *testing.T) {
	const head = "store: postgres://127.0.0.1/none\nsubscribers:\n  copy:\n    feed: http://127.0.0.1\n    token: t\n" +
		"    target: sqlite:///none\n"
	s := testsite.New(t, head+"    rules:"+secretiveRules, testsite.NoBroker())
	before, err := config.Load(s.Path)
	require.NoError(t, err)

	sheet := s.Must("rules", "export", "copy")
	assert.NotContains(t, sheet, hashKey)
	put(t, s, "rules.csv", sheet)
	put(t, s, "rules.yaml", s.Must("rules", "import", "copy", "rules.csv"))
	t.Setenv("HASH_KEY_1", hashKey)
	after, err := config.Load(put(t, s, "including.yaml", head+"include: rules.yaml\n"))
	require.NoError(t, err)
	assert.Equal(t, before.Subscribers, after.Subscribers)

	s.Must("rules", "export", "copy", "rules.xlsx")
	assert.Equal(t, s.Must("rules", "import", "copy", "rules.csv"), s.Must("rules", "import", "copy", "rules.xlsx"))

	put(t, s, "bad.csv", "entity,column,value\nseat,id,\n")
	r := s.Run("rules", "import", "copy", "bad.csv")
	assert.Equal(t, 2, r.Code)
	assert.Contains(t, r.Stderr, "bad.csv: line 2: the column id has no value")
	assert.Empty(t, r.Stdout)
}

func TestImportNamesWhatItCannotRead(t *testing.T) {
	t.Parallel()
	const unfinished = "hub:\n  source: postgres://127.0.0.1/none\n  entities: {seat: {table: seat}}\n" +
		"subscribers: {copy: {target: 'sqlite:///none'}}\ninclude: not-made-yet.yaml\n"
	s := testsite.New(t, unfinished, testsite.NoBroker())
	put(t, s, "gbk.csv", "entity,column,value,owner\nseat,\xd1\xa7\xba\xc5,id,Li\n")
	assert.Contains(t, s.Run("rules", "import", "copy", "gbk.csv").Stderr, "--encoding gbk")
	r := s.Run("rules", "import", "copy", "gbk.csv", "--encoding", "gbk")
	assert.Contains(t, r.Stdout, "学号: id")
	assert.Contains(t, r.Stderr, `gbk.csv: skipped the column "owner"`)
	r = s.Run("rules", "import", "copy", "gbk.csv", "--encoding", "gbk", "--heading", "owner=description")
	assert.Contains(t, r.Stdout, "description: Li")
	assert.Empty(t, r.Stderr)

	put(t, s, "typo.csv", "entity,column,value\nseta,id,id\n")
	r = s.Run("rules", "import", "copy", "typo.csv")
	assert.Equal(t, 2, r.Code)
	assert.Contains(t, r.Stderr, `typo.csv: line 2: "seta" is no entity`)
}

func TestExportHidesSecretsAndLoadsAgain(t *testing.T) {
	from := testenv.Postgres(t)
	from.Exec(`CREATE TABLE seat (id int PRIMARY KEY, name text)`)
	secrets := map[string]string{
		"HASH_KEY_1":              hashKey,
		"HUB_GRANTS_TOKEN":        "the-token-of-wuhou",
		"HUB_GRANTS_TOKEN_2":      "the-token-of-chenghua",
		"SUBSCRIBERS_HOOK_TARGET": "webhook+http://" + testsite.FreeAddress(t) + "/services/a-secret-path",
	}
	s := testsite.New(t, `
hub:
  source: ${SOURCE}
  entities: {seat: {table: seat}}
  grants: {武侯: {token: the-token-of-wuhou}, 成华: {token: the-token-of-chenghua}}
subscribers:
  hook:
    target: ${HOOK}
    rules:`+secretiveRules, testsite.Var("SOURCE", from.URL), testsite.Var("HOOK", secrets["SUBSCRIBERS_HOOK_TARGET"]))
	s.Must("apply")

	exported := s.Must("export")
	for name, secret := range secrets {
		assert.NotContains(t, exported, secret)
		t.Setenv(name, secret)
	}
	assert.NotContains(t, exported, "a-secret-path")
	assert.Contains(t, s.Must("plan", "-c", put(t, s, "exported.yaml", exported)), "Nothing to do", exported)
}

// put writes a file where the site's commands run.
func put(t *testing.T, s *testsite.Site, name, text string) string {
	t.Helper()
	path := filepath.Join(filepath.Dir(s.Path), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}
