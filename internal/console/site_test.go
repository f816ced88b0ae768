package console_test

import (
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

func TestMain(m *testing.M) { testsite.Main(m) }

const (
	password   = "correct horse battery"
	grantToken = "a-token-of-the-east-grant"
	hashKey    = "a-key-that-stays-hidden"
	markup     = `<img src=x onerror="document.title='run'">`
)

// school is a running site whose district "north" refuses a pupil named "Refused".
type school struct {
	*testsite.Site
	source, north, south *testenv.DB
	process              *testsite.Process
}

func newSchool(t *testing.T) school {
	s := school{source: testenv.Postgres(t), north: testenv.Postgres(t), south: testenv.SQLite(t)}
	s.source.Exec(`
		CREATE TABLE pupil (id int PRIMARY KEY, city text, district text, name text);
		CREATE TABLE teacher (id int PRIMARY KEY, name text);
		INSERT INTO teacher VALUES (1, 'Noether');
		INSERT INTO pupil VALUES (1, '51', 'north', 'Ada'), (2, '51', 'south', 'Grace'), (3, '51', 'north', 'Refused'),
			(4, '51', 'north', $$` + markup + `$$)`)
	s.north.Exec(`CREATE TABLE pupil (id int PRIMARY KEY, name text CONSTRAINT polite CHECK (name <> 'Refused'), code text)`)
	s.Site = testsite.New(t, `
temporal: {ui: "http://127.0.0.1:1/ui"}
hub:
  source: ${SOURCE}
  entities:
    pupil: {table: pupil, scope: [city, district]}
    notice: {events: true}
  grants:
    east: {token: `+grantToken+`, scope: 52/east, description: Lakeside Primary}
subscribers:
  north:
    scope: 51/north
    target: ${NORTH}
    rules:
      - entity: pupil
        columns:
          id: id
          name: name
          code: hmac(name, "`+hashKey+`")
  south:
    scope: 51/south
    target: ${SOUTH}
    rules: [{entity: pupil, create: true}, {entity: notice, create: true}]
`, testsite.Var("SOURCE", s.source.URL), testsite.Var("NORTH", s.north.URL), testsite.Var("SOUTH", s.south.URL),
		testsite.Var("PRIVATE", "the-environment's-own"))
	s.process = s.Up()
	return s
}

func (s school) addAccount(t *testing.T, name string, flags ...string) {
	r := s.In(t).Pipe(password+"\n", append([]string{"account", "add", name, "--password-stdin"}, flags...)...)
	require.Zero(t, r.Code, r.Output())
}

// user is a plain HTTP client with cookies, which follows redirects.
type user struct {
	t      *testing.T
	base   string
	client *http.Client
}

var taskPrefix = regexp.MustCompile(`^/tasks/[^/]+/`)

type answer struct {
	status     int
	path       string // after any redirects, and without a task's prefix
	header     http.Header
	html, text string // the body, and the same with its entities resolved
}

func (s school) stranger(t *testing.T) user {
	jar, err := cookiejar.New(nil)
	require.NoError(t, err)
	return user{t, s.URL, &http.Client{Jar: jar}}
}

// signedIn adds an account and signs in with it.
func (s school) signedIn(t *testing.T, name string, flags ...string) user {
	s.addAccount(t, name, flags...)
	u := s.stranger(t)
	require.Equal(t, "/", u.post("/sign-in", "name", name, "password", password).path)
	return u
}

func (u user) in(t *testing.T) user { return user{t, u.base, u.client} }

func (u user) request(method, path string, fields ...string) *http.Request {
	form := url.Values{}
	for i := 0; i < len(fields); i += 2 {
		form.Set(fields[i], fields[i+1])
	}
	r, err := http.NewRequestWithContext(u.t.Context(), method, u.base+path, strings.NewReader(form.Encode()))
	require.NoError(u.t, err)
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	return r
}

func (u user) send(r *http.Request) answer {
	resp, err := u.client.Do(r)
	require.NoError(u.t, err)
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	require.NoError(u.t, err)
	path := taskPrefix.ReplaceAllString(resp.Request.URL.Path, "/")
	return answer{resp.StatusCode, path, resp.Header, string(body), html.UnescapeString(string(body))}
}

func (u user) get(path string) answer { return u.send(u.request(http.MethodGet, path)) }

func (u user) post(path string, fields ...string) answer {
	return u.send(u.request(http.MethodPost, path, fields...))
}

// await returns a page once it has some text.
func (u user) await(path, text string) (a answer) {
	u.t.Helper()
	testenv.Until(u.t, path+" says "+text, func() bool {
		a = u.get(path)
		return strings.Contains(a.text, text)
	})
	return a
}
