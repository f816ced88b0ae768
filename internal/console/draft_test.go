package console_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

const oddPassword = `p@ss:/?#%&" ${X}密码`

// TestTaskJourney goes from an empty installation to a running task, changes it and removes it, without YAML.
func TestTaskJourney(t *testing.T) {
	t.Parallel()
	chromium := testenv.Program(t, "chromium")
	source, target := testenv.Postgres(t), testenv.Postgres(t)
	source.Exec(`
		CREATE TABLE shop_customer (id int PRIMARY KEY, name text, phone text);
		CREATE TABLE shop_order (id int PRIMARY KEY, total int, note text);
		CREATE TABLE shop_log (line text);
		CREATE TABLE staff (id int PRIMARY KEY);
		INSERT INTO shop_customer VALUES (1, 'Ada', '13812345678');
		INSERT INTO shop_order VALUES (7, 70, 'x');
		INSERT INTO staff VALUES (3)`)
	target.Exec(`CREATE TABLE "ShopOrder" (id int PRIMARY KEY, total int)`)
	s := school{Site: testsite.New(t, `store: ${STORE}`, testsite.Var("STORE", testenv.Postgres(t).URL))}
	process := s.Up()
	s.addAccount(t, "ada", "--admin")
	b := newBrowser(t, chromium, s.URL)
	b.open("/")
	b.fill("name", "ada")
	b.leave(chromedp.SendKeys("[name=password]", password+"\r"))

	b.press("New task")
	b.fill("name", "影 碟")
	b.press("Continue")
	b.sees("A name has up to 60")
	b.fill("name", s.Hub)
	b.press("Continue")
	b.connect(source)
	b.fill("database", "misspelt")
	b.press("Continue")
	b.sees("The connection failed.")
	b.fill("database", databaseOf(t, source))
	b.press("Test the connection")
	b.sees("Tables that this user sees: 4.")
	assert.NotContains(t, evaluate[string](b, "document.documentElement.outerHTML"), "密码")
	b.press("Continue")
	b.connect(source)
	b.press("Continue")
	b.sees("The source and the target are the same database.")
	b.connect(target)
	b.press("Continue")

	b.sees("no primary key")
	b.do(chromedp.SendKeys("#filter", "shop"), chromedp.Click("[data-tick=true]"))
	b.leave(chromedp.Reload())
	b.sees("2 of 4 ticked")
	b.press("Continue")
	b.sees("Not copied, as the target has no such column: note")
	b.sees("Looks private, and is not masked: phone")
	maskPhone(b)
	b.open("/drafts/" + s.Hub + "/")
	assert.NotContains(t, b.text(), "Looks private")
	b.press("Continue")
	const untouched = `SELECT to_regnamespace('tidings') IS NULL AND to_regnamespace('tidings_target') IS NULL`
	assert.Equal(t, "t t", source.Text(untouched)+" "+target.Text(untouched))
	b.press("Apply this plan")
	b.sees("The task has started.")
	assert.NotContains(t, b.text(), "No process runs it")
	awaitText(t, target, `SELECT phone FROM shop_customer`, "1*********8")
	awaitText(t, target, `SELECT total FROM "ShopOrder"`, "70")

	b.press("Setup")
	b.press("Add or remove tables")
	b.do(chromedp.Click("[value=staff]"), chromedp.Click("[value=shop_order]"))
	b.press("Continue")
	b.press("Continue")
	b.sees("Tables removed\n1 · shop_order")
	b.press("Apply this plan")
	b.sees("is applied")
	awaitText(t, target, `SELECT id FROM staff`, "3")

	b.do(chromedp.Click("#remove summary"))
	b.fill("confirm", "yes")
	b.press("Remove the task")
	b.sees("Nothing was removed.")
	b.fill("confirm", s.Hub)
	b.press("Remove the task")
	b.sees("Its targets keep their rows.")
	b.sees("Welcome to tidings")
	assert.Equal(t, "t", source.Text(untouched))
	assert.Equal(t, "1*********8", target.Text(`SELECT phone FROM shop_customer`))
	assert.NotContains(t, process.Log(), "p%40ss")
}

func databaseOf(t *testing.T, db *testenv.DB) string {
	u, err := url.Parse(string(db.URL))
	require.NoError(t, err)
	return strings.TrimPrefix(u.Path, "/")
}

// connect fills in a connection's fields. The test servers ask for no password.
func (b browser) connect(db *testenv.DB) {
	u, err := url.Parse(string(db.URL))
	require.NoError(b.t, err)
	b.fill("host", u.Hostname())
	b.fill("port", u.Port())
	b.fill("database", databaseOf(b.t, db))
	b.fill("user", u.User.Username())
	b.fill("password", oddPassword)
}

func maskPhone(b browser) {
	b.press("Map the columns")
	b.do(chromedp.Click(`[data-names^=phone] button[aria-expanded]`), chromedp.WaitVisible("#function"))
	b.do(chromedp.Evaluate[chromedp.Void](fmt.Sprintf(`{
		const list = document.getElementById("function");
		list.value = %q;
		list.dispatchEvent(new Event("input", {bubbles: true}));
	}`, "mask")))
	b.sees("1*********8")
	b.press("Save and go on")
}

func awaitText(t *testing.T, db *testenv.DB, query, want string) {
	testenv.Until(t, query+" gives "+want, func() bool { return db.Text(query) == want })
}
