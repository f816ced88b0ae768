package console_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"

	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestNeitherAReloadNorANewPageDestroys(t *testing.T) {
	t.Parallel()
	chromium := testenv.Program(t, "chromium")
	s := newSchool(t)
	s.addAccount(t, "ada", "--admin")
	b := newBrowser(t, chromium, s.URL)
	b.open("/")
	b.fill("name", "ada")
	b.fill("password", password)
	b.press("Sign in")
	reloadAfterANewPassword(t, s, b)
	keepTypedText(t, s, b)
}

func (b browser) value(field string) string {
	b.t.Helper()
	return evaluate[string](b, `document.querySelector("main [name=`+field+`]").value`)
}

func (b browser) reload() {
	b.t.Helper()
	b.leave(chromedp.Evaluate[chromedp.Void](`location.reload()`))
}

// signInAgain ends the session, presses a button, and signs in on the page that this leads to.
func (b browser) signInAgain(s school, button string) {
	b.t.Helper()
	s.source.Exec(`DELETE FROM tidings_store.session`)
	b.press(button)
	b.sees("Your session has ended, so nothing was done.")
	b.fill("name", "ada")
	b.fill("password", password)
	b.press("Sign in")
}

func reloadAfterANewPassword(t *testing.T, s school, b browser) {
	const stored = `SELECT a::text FROM tidings_store.account a WHERE name = 'abe'`
	b.open("/accounts")
	b.fill("name", "abe")
	for _, button := range []string{"Add an account", "New password"} {
		b.press(button)
		b.sees("The password of abe, shown only now")
		before := s.source.Text(stored)
		b.reload()
		assert.Equal(t, before, s.source.Text(stored))
		assert.NotContains(t, b.text(), "shown only now")
		assert.NotContains(t, b.text(), "has this name already")
	}
}

func keepTypedText(t *testing.T, s school, b browser) {
	b.open("/subscribers/north")
	b.press("Edit")
	page := evaluate[string](b, `location.pathname`)
	typed := "description: 北区 <b>\"x\"</b> postgres://u:a-typed-secret@db\n" + b.value("text")
	kept := func(after string) {
		t.Helper()
		assert.Equal(t, typed, b.value("text"), after)
		assert.Equal(t, page, evaluate[string](b, `location.pathname`), after)
		left := evaluate[string](b,
			`JSON.stringify([{...localStorage}, {...sessionStorage}, history.state, location.href, document.cookie])`)
		assert.NotContains(t, left, "secret", after)
	}
	b.fill("text", typed)
	b.press("中文")
	b.sees("预览")
	kept("a change of language")
	b.press("预览")
	b.press("English")
	kept("a change of language on the answer to a form")
	b.press("Preview")
	b.reload()
	kept("a reload")
	assert.Contains(t, b.text(), "A preview runs the rules", "the form is not sent again")
	b.signInAgain(s, "Show the plan")
	kept("a new session")

	b.fill("text", strings.Replace(typed, "name: name", "name: nmae", 1))
	b.press("Show the plan")
	line := 1 + strings.Count(typed[:strings.Index(typed, "name: name")], "\n")
	assert.Regexp(t, `(?i)line `+strconv.Itoa(line)+`\b.*columns\.name`, b.text())

	b.open("/accounts")
	b.fill("name", "eve")
	b.fill("role", "administrator")
	b.signInAgain(s, "Add an account")
	assert.Equal(t, []string{"eve", "administrator"}, []string{b.value("name"), b.value("role")})
	assert.Equal(t, "0", s.source.Text(`SELECT count(*) FROM tidings_store.account WHERE name = 'eve'`))
}
