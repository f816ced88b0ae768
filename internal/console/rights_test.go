package console_test

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/console/account"
)

var (
	viewerPages = []string{"/", "/subscribers", "/subscribers/north", "/errors", "/errors?subscriber=north", "/history",
		"/trace?entity=pupil&key=3", "/events", "/verify", "/password"}
	sitePages  = []string{"/entities", "/batches", "/revisions", "/revisions/1"}
	ownerPages = []string{"/accounts", "/audit", "/edit?kind=entity", "/edit?kind=subscriber&name=north"}

	scopedActions = []string{"/subscribers/north/pause", "/subscribers/north/retry", "/verify", "/events/cancel"}
	ownerActions  = []string{"/entities/pupil/pause", "/batches/1/replay", "/edit", "/revisions/1", "/accounts"}
)

func TestRights(t *testing.T) {
	t.Parallel()
	s := newSchool(t)
	assert.Contains(t, s.stranger(t).get("/").text, "tidings account add", "a new site has no account, and says how to make one")
	admin := s.signedIn(t, "ada", "--admin")
	s.WaitParked()
	admin.await("/errors", "polite")

	for name, test := range map[string]func(*testing.T, school, user){
		"a stranger": stranger, "a viewer": viewer, "a scope": scoped, "another origin": otherOrigin, "guesses": guesses,
		"sessions": sessions, "typed text": typedText, "bad input": badInput,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, s, admin.in(t))
		})
	}
}

func assertStatus(t *testing.T, u user, method string, status int, groups ...[]string) {
	t.Helper()
	for _, paths := range groups {
		for _, path := range paths {
			assert.Equal(t, status, u.send(u.request(method, path)).status, "%s %s", method, path)
		}
	}
}

func stranger(t *testing.T, s school, _ user) {
	u := s.stranger(t)
	for _, path := range append(append(append([]string{}, viewerPages...), sitePages...), ownerPages...) {
		assert.Equal(t, "/sign-in", u.get(path).path, path)
	}
	for _, path := range append(append([]string{}, scopedActions...), ownerActions...) {
		assert.Equal(t, "/sign-in", u.post(path).path, path)
	}
	assert.Contains(t, u.get("/sign-in").header.Get("Content-Security-Policy"), "default-src 'none'")

	u.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	for _, elsewhere := range []string{"//elsewhere.invalid", `/\elsewhere.invalid`, "https://elsewhere.invalid", "/\t/elsewhere.invalid"} {
		r := u.request(http.MethodGet, "/language")
		r.URL.RawQuery = "next=" + strings.NewReplacer("\t", "%09", `\`, "%5C").Replace(elsewhere)
		assert.Equal(t, "/", u.send(r).header.Get("Location"), elsewhere)
	}
	cookie := u.post("/sign-in", "name", "ada", "password", password).header.Get("Set-Cookie")
	assert.Contains(t, cookie, "HttpOnly")
	assert.Contains(t, cookie, "SameSite=Lax")
}

func viewer(t *testing.T, s school, admin user) {
	u := s.signedIn(t, "vera")
	assertStatus(t, u, http.MethodGet, http.StatusOK, viewerPages, sitePages)
	assertStatus(t, u, http.MethodGet, http.StatusForbidden, ownerPages)
	assertStatus(t, u, http.MethodPost, http.StatusForbidden, scopedActions, ownerActions)

	revealing := map[string]string{"/history": "Grace", "/trace?entity=pupil&key=2": "Grace", "/trace?entity=pupil&key=3": "polite",
		"/errors": "polite", "/errors?subscriber=north": "polite"}
	for path, content := range revealing {
		assert.NotContains(t, u.get(path).text, content, path)
	}
	admin.post("/accounts", "do", "change", "name", "vera", "role", "viewer with contents")
	for path, content := range revealing {
		assert.Contains(t, u.get(path).text, content, "%s, once the right is given", path)
	}
	assert.NotContains(t, u.get("/history").html, "<img src=x")
}

func scoped(t *testing.T, s school, _ user) {
	u := s.signedIn(t, "sam", "--admin", "--scope", "51/south")
	assertStatus(t, u, http.MethodGet, http.StatusForbidden, sitePages, ownerPages,
		[]string{"/history?scope=51/north", "/subscribers?scope=51/north", "/events?scope=52"})
	assertStatus(t, u, http.MethodPost, http.StatusForbidden, ownerActions)
	assertStatus(t, u, http.MethodGet, http.StatusNotFound, []string{"/subscribers/north", "/errors?subscriber=north"})
	assertStatus(t, u, http.MethodPost, http.StatusNotFound,
		[]string{"/subscribers/north/pause", "/subscribers/north/retry", "/verify?subscriber=north"})
	for _, path := range []string{"/", "/subscribers", "/subscribers?q=t", "/errors", "/history", "/history?scope=51", "/history?key=1",
		"/trace?entity=pupil&key=1", "/verify"} {
		page := u.get(path)
		assert.Equal(t, http.StatusOK, page.status, path)
		assert.NotRegexp(t, `north|Ada|\beast\b`, page.text, path)
	}
	assert.Contains(t, u.get("/history").text, "Grace")
	assert.Contains(t, u.get("/trace?entity=pupil&key=2").text, "pupil/51/south")
	assert.Contains(t, u.post("/subscribers/south/retry").text, "south: tried 0 again")
	u.await("/", "removed from them</small></h2>\n  <div")
}

func otherOrigin(t *testing.T, _ school, admin user) {
	for header, value := range map[string]string{"Sec-Fetch-Site": "cross-site", "Origin": "https://elsewhere.invalid"} {
		r := admin.request(http.MethodPost, "/accounts", "do", "add", "name", "forged", "role", "administrator")
		r.Header.Set(header, value)
		assert.Equal(t, http.StatusForbidden, admin.send(r).status, header)
	}
	assert.NotContains(t, admin.get("/accounts").text, "forged")
}

func guesses(t *testing.T, s school, admin user) {
	s.addAccount(t, "gus")
	u := s.stranger(t)
	for range account.GuessesPerName {
		require.Equal(t, http.StatusUnauthorized, u.post("/sign-in", "name", "gus", "password", "not the password").status)
	}
	assert.Equal(t, http.StatusTooManyRequests, u.post("/sign-in", "name", "gus", "password", password).status,
		"even the right one is refused now")
	assert.Contains(t, admin.get("/audit").text, "wrong password")

	misplaced := account.NewPassword()
	assert.Equal(t, http.StatusUnauthorized, u.post("/sign-in", "name", misplaced, "password", "gus").status)
	assert.NotContains(t, s.source.Text(`SELECT subject FROM tidings_store.guess UNION SELECT actor FROM tidings_store.action`), misplaced)

	fresh := strings.TrimSpace(s.In(t).Must("account", "password", "gus"))
	assert.Equal(t, "/", u.post("/sign-in", "name", "gus", "password", fresh).path)
	assert.Equal(t, "0", s.source.Text(`SELECT count(*) FROM tidings_store.account WHERE hash NOT LIKE 'pbkdf2-sha256$600000$%'`))
}

func sessions(t *testing.T, s school, admin user) {
	added := admin.post("/accounts", "do", "add", "name", "sue", "role", "viewer")
	made := regexp.MustCompile(`id="password">(\w+)<`).FindStringSubmatch(added.html)
	require.NotNil(t, made)
	u := s.stranger(t)
	require.Equal(t, "/errors", u.post("/sign-in", "name", "sue", "password", made[1], "next", "/errors").path)
	assert.Equal(t, http.StatusBadRequest, u.post("/password", "old", made[1], "new", "short").status)
	assert.Equal(t, "/sign-in", u.post("/password", "old", made[1], "new", password).path)
	assert.Equal(t, "/sign-in", u.get("/").path, "a new password ends the session")

	require.Equal(t, "/", u.post("/sign-in", "name", "sue", "password", password).path)
	s.source.Exec(`UPDATE tidings_store.session SET expires_at = now() WHERE account = 'sue'`)
	assert.Equal(t, "/sign-in", u.get("/").path, "a session expires")

	require.Equal(t, "/", u.post("/sign-in", "name", "sue", "password", password).path)
	admin.post("/accounts", "do", "remove", "name", "sue")
	assert.Equal(t, "/sign-in", u.get("/").path, "a removed account has no session")
	assert.Equal(t, http.StatusConflict, admin.post("/accounts", "do", "remove", "name", "ada").status)
	assert.Equal(t, "ada|add account\nsue|set password\nada|remove account",
		s.source.Text(`SELECT actor, action FROM tidings_store.action WHERE object LIKE 'sue%' ORDER BY id`))
}

func typedText(t *testing.T, _ school, admin user) {
	textarea := regexp.MustCompile(`(?s)<textarea[^>]*>\n(.*)</textarea>`)
	text := textarea.FindStringSubmatch(admin.get("/edit?kind=subscriber&name=north").text)[1]
	assert.Contains(t, text, `hmac(name, "${HASH_KEY_1}")`)
	assert.NotContains(t, admin.get("/revisions/1").text, hashKey)
	preview := func(from, to string) answer {
		require.Contains(t, text, from)
		return admin.post("/edit", "kind", "subscriber", "name", "north", "base", "1", "do", "preview", "key", "1", "text",
			strings.Replace(text, from, to, 1))
	}
	hashed := regexp.MustCompile(`[0-9a-f]{64}`).FindString(preview("id: id", "id: id").text)
	require.NotEmpty(t, hashed)
	assert.Contains(t, preview("hmac(name,", `hmac(name + "",`).text, hashed, "a changed expression keeps its key")

	printed := preview("name: name", `name: '"${PRIVATE} ${HASH_KEY_1}"'`)
	assert.Contains(t, printed.text, "<dd>${PRIVATE} ${HASH_KEY_1}")
	faulty := preview("hmac(name,", "hmac(no_such_column,")
	assert.Equal(t, http.StatusUnprocessableEntity, faulty.status)
	assert.Contains(t, faulty.text, "Line 8:")
	assert.NotContains(t, faulty.text, hashKey)
}

func badInput(t *testing.T, s school, admin user) {
	assertStatus(t, admin, http.MethodGet, http.StatusBadRequest,
		[]string{"/history?since=yesterday", "/history?scope=51/%23", "/history?key=%00", "/verify/%00", "/subscribers?q=%ff",
			`/trace?entity=pupil&key=["1","2"]`})
	assertStatus(t, admin, http.MethodGet, http.StatusNotFound,
		[]string{"/nothing", "/revisions/99", "/revisions/x", "/verify/x", "/trace?entity=x&key=1", "/edit?kind=grant",
			"/edit?kind=entity&name=x"})
	assertStatus(t, admin, http.MethodGet, http.StatusOK,
		[]string{"/subscribers?page=9223372036854775807", "/batches?before=-1", "/history?from=x", "/history?from=-9223372036854775808",
			"/history?batch=9223372036854775807", "/history?entity=x", "/audit?before=0"})
	assert.Equal(t, http.StatusBadRequest, admin.post("/edit", "text", strings.Repeat("x", 1<<20)).status)
	for _, args := range [][]string{{"add", "ada"}, {"add", "no spaces"}, {"add", "wide", "--scope", ""}, {"remove", "nobody"},
		{"add", "weak", "--password-stdin"}} {
		assert.Equal(t, 2, s.In(t).Run(append([]string{"account"}, args...)...).Code, args)
	}
}
