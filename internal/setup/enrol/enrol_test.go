//go:build unix

package enrol_test

import (
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

func TestMain(m *testing.M) { testsite.Main(m) }

const (
	pupils = `CREATE TABLE pupil (id int PRIMARY KEY, district text, school text);`
	bureau = "hub:\n  source: ${SOURCE}\n  entities: {pupil: {table: pupil, scope: [district, school]}, notice: {events: true}}\n"
	ids    = `SELECT id FROM pupil ORDER BY id`
)

// province is a running hub with one pupil in each of the schools 07/1 and 07/2.
type province struct {
	*testsite.Site
	t      *testing.T
	source *testenv.DB
}

func newProvince(t *testing.T) province {
	p := province{t: t, source: testenv.Postgres(t)}
	p.source.Exec(pupils + `INSERT INTO pupil VALUES (1, '07', '1'), (2, '07', '2')`)
	p.Site = testsite.New(t, bureau, testsite.Var("SOURCE", p.source.URL))
	p.Up()
	p.Wait()
	return p
}

func (p province) path(name string) string { return filepath.Join(filepath.Dir(p.Path), name) }

func (p province) enrol(list string, flags ...string) testsite.Result {
	require.NoError(p.t, os.WriteFile(p.path("schools.csv"), []byte(list), 0o600))
	return p.Run(append([]string{"enrol", "schools.csv", "--out", "out"}, flags...)...)
}

func (p province) read(name string) string {
	text, err := os.ReadFile(p.path(name))
	require.NoError(p.t, err)
	return string(text)
}

func (p province) token(grant string) string {
	return regexp.MustCompile(`tdg_\w+`).FindString(p.read("out/sites/" + grant + ".yaml"))
}

func (p province) awaitStatus(token string, status int) {
	testenv.Until(p.t, http.StatusText(status), func() bool { return p.Get("/v1/feed", token).Status == status })
}

func TestEnrolRotateAndRevoke(t *testing.T) {
	t.Parallel()
	p := newProvince(t)
	const list = "name,district,school\n\"No. 1: \"\"${HOME}\"\" #x\",07,1\n二中,07,2\n"
	stripped := p.enrol(strings.ReplaceAll(list, "07", "7"))
	assert.Equal(t, 2, stripped.Code)
	assert.Contains(t, stripped.Stderr, "schools.csv: line 3: 7/2 looks like the hub's scope 07/2")
	assert.NoDirExists(t, p.path("out"))

	require.Contains(t, p.enrol(list, "--feed", p.URL).Output(), "2 new")
	require.NoError(t, filepath.Walk(p.path("out"), func(path string, info fs.FileInfo, err error) error {
		assert.Zero(t, info.Mode()&0o077, path)
		return err
	}))
	p.Rewrite(bureau + "include: out/grants.yaml")
	p.Must("apply")
	assert.Contains(t, p.Must("export"), `No. 1: "$${HOME}" #x`)
	first, second := p.token("07-1"), p.token("07-2")
	p.awaitStatus(first, http.StatusOK)
	assert.Equal(t, http.StatusForbidden, p.Get("/v1/feed?scope=07/2", first).Status)

	edited := strings.Replace(p.read("out/grants.yaml"), "scope: 07/2\n", "scope: 07/2\n            rate: 5\n", 1)
	require.Contains(t, edited, "rate: 5")
	require.NoError(t, os.WriteFile(p.path("out/grants.yaml"), []byte(edited), 0o600))
	require.Contains(t, p.enrol(list).Output(), "0 new, 0 changed, 2 as before")
	assert.Equal(t, edited, p.read("out/grants.yaml"), "a repeat keeps the tokens, and keys added by hand")
	assert.Contains(t, p.read("out/sites/07-1.yaml"), p.URL)

	assert.Equal(t, 2, p.Run("enrol", "--out", "out", "--rotate", "07-3").Code)
	p.Must("enrol", "--out", "out", "--rotate", "07-1")
	p.Must("apply")
	p.awaitStatus(first, http.StatusUnauthorized)
	p.awaitStatus(p.token("07-1"), http.StatusOK)
	p.awaitStatus(second, http.StatusOK)

	p.Must("enrol", "--out", "out", "--revoke", "07-2")
	assert.Contains(t, p.enrol(list).Stdout, "Left out, as they are in revoked.txt: 07-2")
	p.Must("apply")
	p.awaitStatus(second, http.StatusUnauthorized)
	p.awaitStatus(p.token("07-1"), http.StatusOK)
	assert.NoFileExists(t, p.path("out/sites/07-2.yaml"))
}

func TestASchoolWithOnlyMySQLRunsStandalone(t *testing.T) {
	t.Parallel()
	target, p := testenv.MariaDB(t), newProvince(t)
	require.Zero(t, p.enrol("district,school\n07,1\n", "--feed", p.URL).Code)
	p.Rewrite(bureau + "include: out/grants.yaml")
	p.Must("apply")
	p.awaitStatus(p.token("07-1"), http.StatusOK)

	data, err := os.MkdirTemp("", "tidings-standalone-") // unlike the test's own folder, PostgreSQL's user can reach it
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(data)) })
	require.NoError(t, os.Chmod(data, 0o711))
	own, joined := p.path("school [1].yaml"), filepath.Join(data, "standalone.yaml")
	require.NoError(t, os.WriteFile(own, []byte(p.read("out/sites/07-1.yaml")), 0o600))
	school := testsite.New(t, "{}", testsite.Var("TARGET", target.URL))
	process := school.Spawn("standalone", "-c", own, "--data", data, "--listen", testsite.FreeAddress(t))
	defer func() { process.Stop() }()
	holds := func(want string) {
		testenv.Until(t, "pupils "+want, func() bool { return target.Try(ids) == nil && target.Text(ids) == want })
	}
	holds("1")
	p.source.Exec(`SELECT tidings.emit('notice', '07/1', '{}')`)
	testenv.Until(t, "the notice", func() bool { return target.Text(`SELECT scope FROM notice`) == "07/1" })
	assert.Contains(t, school.Run("standalone", "-c", own, "--data", data).Stderr, "another process runs a site")

	text, err := os.ReadFile(joined)
	require.NoError(t, err)
	store, err := url.Parse(regexp.MustCompile(`postgres://[^"]+`).FindString(string(text)))
	require.NoError(t, err)
	store.User = url.UserPassword("postgres", "guess")
	_, err = pgconn.Connect(t.Context(), store.String())
	require.ErrorContains(t, err, "28P01", "the store asks for its password")

	process.Kill()
	p.source.Exec(`INSERT INTO pupil VALUES (3, '07', '1'), (4, '07', '2')`)
	process.Restart()
	holds("1\n3")
	assert.Contains(t, process.Stdout(), "Nothing to do: revision 1 is in place", "the store has lasted")

	lock, err := os.ReadFile(filepath.Join(data, "store", "data", "postmaster.pid"))
	require.NoError(t, err)
	pid, err := strconv.Atoi(strings.Fields(string(lock))[0])
	require.NoError(t, err)
	require.NoError(t, syscall.Kill(pid, syscall.SIGQUIT))
	process.AwaitLog("restarting a server")
	p.source.Exec(`DELETE FROM pupil WHERE id = 1`)
	holds("3")
	testenv.Until(t, "verify to pass", func() bool { return school.Run("verify", "-c", joined).Code == 0 })
}

// host returns a hub whose file has a subscriber for each school, with a MariaDB database and one pupil.
func host(t testing.TB, schools int, more string) (s *testsite.Site, source *testenv.DB, targets []*testenv.DB) {
	source = testenv.Postgres(t)
	source.Exec(pupils + fmt.Sprintf(`INSERT INTO pupil SELECT n, '07', n FROM generate_series(0, %d) n`, schools-1))
	text, rules := bureau+"subscribers:\n", "&rules [{entity: pupil, create: true}]"
	for i := range schools {
		targets = append(targets, testenv.MariaDB(t))
		text += fmt.Sprintf("  s%d: {scope: 07/%[1]d, target: %q, rules: %s}\n", i, string(targets[i].URL), rules)
		rules = "*rules"
	}
	return testsite.New(t, text+more, testsite.Var("SOURCE", source.URL)), source, targets
}

func awaitPupils(t testing.TB, targets []*testenv.DB, firstID int) {
	for i, target := range targets {
		testenv.Until(t, fmt.Sprint("school ", i), func() bool { return target.Text(ids) == strconv.Itoa(firstID+i) })
	}
}

func TestTheBureauHostsManySchoolsThoughOneIsAway(t *testing.T) {
	t.Parallel()
	s, source, targets := host(t, 24, "  away: {scope: 07/0, target: 'sqlite:///no/such/folder/school.db', rules: *rules}")
	s.Up()
	awaitPupils(t, targets, 0)

	locker := targets[23].Session()
	locker.Exec(`LOCK TABLES pupil WRITE`)
	source.Exec(`UPDATE pupil SET id = id + 100`)
	awaitPupils(t, targets[:23], 100)
	locker.Exec(`UNLOCK TABLES`)
	awaitPupils(t, targets, 100)
	s.Must("verify", "s23")
}
