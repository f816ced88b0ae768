package console_test

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/console"
	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

// newCompany is a running installation with the tasks "billing" and "payroll".
func newCompany(t *testing.T) school {
	s := school{source: testenv.Postgres(t), north: testenv.Postgres(t), south: testenv.SQLite(t)}
	s.source.Exec(`CREATE TABLE invoice (id int PRIMARY KEY, city text); INSERT INTO invoice VALUES (1, '51')`)
	s.north.Exec(`CREATE TABLE salary (id int PRIMARY KEY)`)
	s.Site = testsite.New(t, `
store: ${BILLING}
hubs:
  billing: {source: "${BILLING}", description: Invoices, entities: {invoice: {table: invoice, scope: [city]}}}
  payroll: {source: "${PAYROLL}", entities: {salary: {table: salary}}}
subscribers:
  books: {hub: billing, target: "${BOOKS}", rules: [{entity: invoice, create: true}]}
`, testsite.Var("BILLING", s.source.URL), testsite.Var("PAYROLL", s.north.URL), testsite.Var("BOOKS", s.south.URL))
	s.process = s.Up()
	return s
}

func TestRightsOnTasks(t *testing.T) {
	t.Parallel()
	s := newCompany(t)
	admin := s.signedIn(t, "ada", "--admin")
	limited := s.signedIn(t, "bo", "--admin", "--task", "billing")
	reader := s.signedIn(t, "vi", "--task", "billing")
	list := admin.await("/", "up to date")
	assert.Contains(t, list.html, `href="/tasks/payroll/"`)
	assert.Equal(t, "/tasks", admin.get("/errors").path, "an address without a task means none of several")
	assert.Equal(t, http.StatusConflict, admin.post("/subscribers/books/pause", "paused", "true").status)

	ofInstallation, ofTask, ofDraft := console.Routes()
	links := regexp.MustCompile(`(?:href|action)="(/[^"]*)"`)
	for _, r := range ofTask {
		ask := func(u user, task string) answer { return u.send(u.request(r.Method, "/tasks/"+task+r.Path)) }
		assert.Equal(t, "/sign-in", ask(s.stranger(t), "billing").path, r)
		assert.Equal(t, http.StatusNotFound, ask(limited, "payroll").status, r)
		if r.Method == http.MethodPost {
			assert.Equal(t, http.StatusForbidden, ask(reader, "billing").status, r)
			continue
		}
		page := ask(limited, "billing")
		assert.Less(t, page.status, http.StatusInternalServerError, r)
		assert.NotContains(t, page.text, "payroll", r)
		for _, link := range links.FindAllStringSubmatch(page.html, -1) {
			assert.Regexp(t, `^/($|tasks|drafts/billing/|static/|language|password|sign-out)`, link[1], r)
		}
	}
	for _, r := range ofInstallation {
		assert.Equal(t, "/sign-in", s.stranger(t).send(admin.request(r.Method, r.Path)).path, r)
		if !r.ForEveryone {
			assert.Contains(t, []int{http.StatusForbidden, http.StatusNotFound}, limited.send(limited.request(r.Method, r.Path)).status, r)
		}
	}
	assert.NotContains(t, limited.get("/tasks").text, "payroll")
	assert.Equal(t, "payroll|true", s.source.Text(`
		SELECT task, refused::text FROM tidings_store.action WHERE actor = 'bo' AND object = 'GET /tasks/payroll/errors'`))

	limited.get("/tasks/payroll/errors")
	assert.Equal(t, "1", s.source.Text(`SELECT count(*) FROM tidings_store.action WHERE object = 'GET /tasks/payroll/errors'`))

	for _, r := range ofDraft {
		ask := func(u user, task string) answer {
			return u.send(u.request(r.Method, strings.Replace(r.Path, "/drafts/1", "/drafts/"+task, 1)))
		}
		assert.Equal(t, "/sign-in", ask(s.stranger(t), "billing").path, r)
		assert.Equal(t, http.StatusForbidden, ask(reader, "billing").status, r)
		assert.Equal(t, http.StatusForbidden, ask(limited, "payroll").status, r)
	}
	assert.Equal(t, "t", s.source.Text(`SELECT refused FROM tidings_store.action WHERE object = 'GET /drafts/payroll/tables'`))
	mapOwnTask(t, s, limited)
	shareDraft(t, s, admin, limited, ofDraft)
	editOwnTask(t, s, limited)

	for flag, choices := range map[string]string{"--task=biling": "billing, payroll", "--scope=5": "choose from: 51"} {
		refused := s.Run("account", "add", "typo", flag)
		assert.Equal(t, 2, refused.Code)
		assert.Contains(t, refused.Stderr, choices)
	}
	assert.Contains(t, admin.post("/accounts", "do", "add", "name", "typo", "scope", "52").text, "Choose from: 51.")
	assert.Contains(t, admin.get("/audit").text, "refused")
}

func mapOwnTask(t *testing.T, s school, u user) {
	const foreign = "entity,table,column,value\ninvoice,other.invoice,id,id\n"
	assert.Contains(t, u.sendSheet("books", "apply", "UTF-8", foreign).text, "only an administrator of all tasks")
	inDraft := user{t: t, base: u.base + "/drafts/billing", client: u.client}
	assert.Contains(t, inDraft.sendSheet("books", "save", "UTF-8", foreign).text, "only an administrator of all tasks")

	for _, root := range []string{"/tasks", "/drafts"} {
		assert.Equal(t, http.StatusOK, u.get(root+"/billing/subscribers/books/rules/0").status)
	}
	assert.Equal(t, "billing", s.source.Text(`SELECT task FROM tidings_store.action WHERE action = 'preview'`), "one entry for both")

	retarget := func(table string) answer {
		return u.post("/drafts/billing/mapping", "do", "table", "version", "0", "rule", "0", "table", table)
	}
	assert.NotContains(t, retarget("tidings_ledger").html, "<code>tidings_ledger</code>")
	assert.Contains(t, retarget("bills").html, "<code>bills</code>")
	stale := u.post("/drafts/billing/subscribers/books/rules/0",
		"do", "save", "base", "0", "rule", `"invoice""bills"`, "edits", "{}", "meaning-t-city", "Where it is due")
	assert.Contains(t, stale.text, "changed in another window")
	assert.Contains(t, stale.html, `value="Where it is due"`)
	assert.Contains(t, stale.html, `name="base" value="1"`)
	assert.Contains(t, u.get("/drafts/billing/review").text, "table: bills")
	assert.Contains(t, u.post("/drafts/billing/discard").text, "The draft is discarded.")
}

// shareDraft checks that a connection in an administrator's draft is of no use to an account of that task.
func shareDraft(t *testing.T, s school, admin, limited user, routes []console.Route) {
	other, err := url.Parse(string(s.north.URL))
	require.NoError(t, err)
	tested := admin.post("/drafts/billing/source", "do", "test", "engine", "postgres", "tls", "off", "host", other.Hostname(),
		"port", other.Port(), "database", databaseOf(t, s.north), "user", other.User.Username(), "password", oddPassword)
	require.Contains(t, tested.text, "The connection works")
	for _, r := range routes {
		page := limited.send(limited.request(r.Method, strings.Replace(r.Path, "/drafts/1", "/drafts/billing", 1)))
		assert.Equal(t, http.StatusForbidden, page.status, r)
	}
	assert.Contains(t, limited.get("/drafts/billing/tables").text, "has an unfinished draft")
	assert.Contains(t, admin.post("/drafts/billing/discard").text, "The draft is discarded.")
	assert.Contains(t, limited.get("/drafts/billing/tables").text, "invoice")
}

func editOwnTask(t *testing.T, s school, u user) {
	edit := func(do, kind, text string) answer {
		return u.post("/tasks/billing/edit", "kind", kind, "name", "more", "new", "true", "base", "1", "do", do, "text", text)
	}
	for _, c := range []struct{ kind, text string }{
		{"entity", "table: tidings_store.account"},
		{"entity", "table: pg_authid"},
		{"entity", "{table: invoice, query: SELECT 1 AS id}"},
		{"subscriber", "{target: 'postgres://a:b@" + strings.SplitN(string(s.north.URL), "@", 2)[1] + "', rules: [{entity: invoice}]}"},
	} {
		for _, do := range []string{"preview", "apply"} {
			assert.Contains(t, edit(do, c.kind, c.text).text, "only an administrator of all tasks", "%s %s", do, c.text)
		}
	}
	require.Contains(t, edit("apply", "entity", "table: invoice").text, "Revision 2 is applied")
	assert.Equal(t, "bo|billing", s.source.Text(`SELECT actor, task FROM tidings_store.action WHERE revision = 2`))
}
