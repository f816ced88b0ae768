package console_test

import (
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/testing/testenv"
)

// TestJourneys follows one administrator through a day. Each journey starts where the last one ended.
func TestJourneys(t *testing.T) {
	t.Parallel()
	chromium := testenv.Program(t, "chromium")
	s := newSchool(t)
	s.addAccount(t, "ada", "--admin")
	b := newBrowser(t, chromium, s.URL)
	for _, journey := range []struct {
		name string
		take func(*testing.T, school, browser)
	}{
		{"sign in", signIn}, {"find and retry a parked record", retryParked}, {"search and replay", searchAndReplay},
		{"pause and resume", pauseAndResume}, {"verify and repair", verifyAndRepair}, {"cancel an event", cancelEvent},
		{"trace what is under way", traceUnderWay},
		{"edit rules and go back", editRules}, {"add an entity", addEntity}, {"use a phone in Chinese", phoneInChinese},
		{"lose the process", loseProcess},
	} {
		if !t.Run(journey.name, func(t *testing.T) {
			s := s
			s.Site, b.t = s.In(t), t
			journey.take(t, s, b)
		}) {
			return
		}
	}
}

func signIn(_ *testing.T, _ school, b browser) {
	b.open("/")
	b.do(chromedp.SendKeys("[name=name]", "ada"))
	b.leave(chromedp.SendKeys("[name=password]", password+"\r"))
	b.sees("Some records have not arrived")
	b.sees("Totals by day entries that the hub has logged\nDay")
}

func retryParked(t *testing.T, s school, b browser) {
	b.press("north")
	b.press("pupil 3")
	b.sees(`check constraint "polite"`)
	b.press("Errors")
	b.press("Retry now")
	b.sees("north: tried 1 again; still parked: 1.")
	s.north.Exec(`ALTER TABLE pupil DROP CONSTRAINT polite`)
	// The subscriber's own retry may have come first, and taken the button away.
	b.leave(chromedp.Evaluate[chromedp.Void](`(document.querySelector("main button") ?? document.querySelector("[aria-current]")).click()`))
	b.sees("No record is parked.")
	assert.Equal(t, "Refused", s.north.Text(`SELECT name FROM pupil WHERE id = 3`))
}

func searchAndReplay(t *testing.T, s school, b browser) {
	b.press("History")
	b.do(chromedp.KeyEvent("/"))
	assert.Equal(t, "key", evaluate[string](b, `document.activeElement.name`))
	b.fill("key", "4")
	b.leave(chromedp.KeyEvent("\r"))
	assert.NotContains(t, b.text(), "Ada")
	b.press("pupil 4")
	b.sees("<img src=x onerror=")
	assert.Equal(t, 0, evaluate[int](b, `document.querySelectorAll("main img").length`))

	broker := s.Listen("pupil/51/south")
	b.press("Batches")
	assert.Regexp(t, `^http://127.0.0.1:1/ui/namespaces/default/workflows/`+s.Hub+`%2Fbatch%2F\d+$`,
		evaluate[string](b, `document.querySelector("td a[rel]").href`))
	b.press("Replay")
	b.sees("is published again. Messages: 2.")
	testenv.Until(t, "the broker has the message", func() bool { return len(broker.Packets()) > 0 })
}

func pauseAndResume(t *testing.T, s school, b browser) {
	b.press("Subscribers")
	b.press("51")
	b.press("south")
	b.press("Pause")
	b.sees("An administrator has paused it.")
	b.press("Resume")
	b.sees("south goes on")

	b.press("Entities")
	b.press("Pause")
	s.source.Exec(`UPDATE pupil SET name = 'Hopper' WHERE id = 2`)
	testenv.Until(t, "the change is put off", func() bool { return s.source.Text(`SELECT count(*) FROM tidings_store.pending`) != "0" })
	assert.Equal(t, "Grace", s.south.Text(`SELECT name FROM pupil`))
	b.press("Overview")
	b.sees("Part of the sync is paused")
	b.press("Entities")
	b.press("Resume")
	testenv.Until(t, "the change arrives", func() bool { return s.south.Text(`SELECT name FROM pupil`) == "Hopper" })
}

func verifyAndRepair(t *testing.T, s school, b browser) {
	s.south.Exec(`UPDATE pupil SET name = 'Tampered'; INSERT INTO pupil (id, name) VALUES (900, 'Theirs')`)
	b.open("/verify")
	b.fill("subscriber", "south")
	question := evaluate[string](b, `var asked; window.confirm = (text) => { asked = text; return false };
		document.querySelector("[name=repair]").click(); asked`)
	assert.Contains(t, question, "Repair south?")
	b.press("Verify")
	b.sees("differences: 1")
	b.press("Verify and repair")
	b.sees("repaired: 1 foreign rows: 1")
	assert.Equal(t, "0", s.south.Text(`SELECT count(*) FROM pupil WHERE name = 'Tampered'`))
	b.press("20") // the run's year
	b.sees("different")
	assert.NotContains(t, b.text(), "Verify and repair")
	s.south.Exec(`DELETE FROM pupil WHERE id = 900`)
}

func cancelEvent(t *testing.T, s school, b browser) {
	s.source.Exec(`SELECT tidings.emit('notice', '51/north', '{"text": "Sports day"}'::jsonb, deliver_at => now() + interval '1 day')`)
	testenv.Until(t, "the event is held", func() bool { return s.source.Text(`SELECT count(*) FROM tidings_store.held`) == "1" })
	b.press("Events")
	b.sees("Sports day")
	b.press("Cancel")
	b.sees("No event is scheduled.")
}

func traceUnderWay(t *testing.T, s school, b browser) {
	traced := func(path, pattern string) {
		t.Helper()
		testenv.Until(t, path+" matches "+pattern, func() bool {
			b.open(path)
			return regexp.MustCompile(pattern).MatchString(b.text())
		})
	}
	b.open("/subscribers/south")
	b.press("Pause")
	testenv.Until(t, "the subscriber has come to rest", func() bool {
		s.source.Exec(`UPDATE pupil SET name = left(name, 6) || random() WHERE id = 2`)
		b.open("/trace?entity=pupil&key=2")
		return strings.Contains(b.text(), "on its way") &&
			s.south.Text(`SELECT name FROM pupil`) != s.source.Text(`SELECT name FROM pupil WHERE id = 2`)
	})
	assert.Regexp(t, `pupil/51/south\s+insert`, b.text(), "the log tells the operation of an earlier batch")
	assert.Contains(t, b.text(), "3 update")
	s.Must("resume", "subscriber", "south")
	traced("/trace?entity=pupil&key=2", `south\s+written\s+pupil \["2"\]`)
	event := s.source.Text(`SELECT tidings.emit('notice', '51/south', '{}'::jsonb)`)
	traced("/trace?entity=notice&key="+event, `south\s+taken`)

	s.source.Exec(`INSERT INTO pupil VALUES (5, '52', 'east', 'Emmy')`)
	traced("/trace?entity=pupil&key=5", `east\s+never seen`)
	require.Equal(t, http.StatusOK, s.Get("/v1/barrier", grantToken).Status)
	page, _ := s.Feed("", grantToken)
	s.Feed("consumer=office&cursor="+page.Cursor, grantToken)
	traced("/trace?entity=pupil&key=5", `office\s+taken`)
	s.source.Exec(`UPDATE pupil SET name = 'Amalie' WHERE id = 5`)
	traced("/trace?entity=pupil&key=5", `office\s+on its way`)
	b.press("east · office")
	b.sees("Lakeside Primary")
	traced("/subscribers?q=lakeside", "east · office")
}

func editRules(t *testing.T, s school, b browser) {
	const pupil = `SELECT name, code FROM pupil WHERE id = 1`
	before := s.north.Text(pupil)
	b.open("/subscribers/north")
	b.press("Edit")
	text := evaluate[string](b, `document.querySelector("textarea").value`)
	b.fill("text", strings.Replace(text, "name: name", "name: upper(name)", 1))
	b.press("Preview")
	b.sees("ADA")
	b.press("Show the plan")
	b.sees("Applying this saves revision 2.")
	correctAfterPlan(t, b)

	other := s.signedIn(t, "bob", "--admin")
	described := []string{"kind", "subscriber", "name", "north", "base", "1", "do", "apply", "text", "description: Bob's words\n" + text}
	require.Equal(t, "/revisions/2", other.post("/edit", described...).path)
	assert.Equal(t, http.StatusConflict, other.post("/edit", described...).status)
	b.press("Apply this plan")
	b.sees("Someone else has applied a revision meanwhile")
	b.sees("+ description: Bob's words")
	assert.Contains(t, evaluate[string](b, `document.querySelector("textarea").value`), "upper(name)", "what was typed is kept")

	b.press("Show the plan")
	b.sees("This undoes revision 2 by bob: subscriber north (description).")
	b.sees("− description: Bob's words")
	b.press("Apply this plan")
	b.sees("To go ahead, confirm each warning above.")
	b.do(chromedp.Click("[name=accept]"))
	b.press("Apply this plan")
	b.sees("Revision 3 is applied.")
	testenv.Until(t, "the new rule has run", func() bool { return s.north.Text(pupil) == strings.Replace(before, "Ada", "ADA", 1) })
	assert.Equal(t, http.StatusOK, s.Get("/v1/hub", grantToken).Status, "an edit leaves the grants as they are")

	b.press("Revisions")
	assert.Regexp(t, `(?s)Revision 3 in use\s+ada\s+change subscriber north\s.*Revision 2\s+bob`, b.text())
	b.press("Revision 1")
	b.press("Go back to this revision")
	b.press("Apply this plan")
	b.sees("Revision 4 is applied.")
	testenv.Until(t, "the old rule has run", func() bool { return s.north.Text(pupil) == before })
}

// correctAfterPlan leaves the editor as it finds it, with a plan for its text.
func correctAfterPlan(t *testing.T, b browser) {
	planned := evaluate[string](b, `document.querySelector("textarea").value`)
	b.do(chromedp.SendKeys("textarea", "#"))
	b.sees("This plan is out of date")
	assert.True(t, evaluate[bool](b, `document.querySelector("[value=apply]").disabled`))
	b.fill("text", planned)
	b.press("Show the plan")

	b.fill("text", strings.Replace(planned, "upper(name)", "mask(name, 1, 0)", 1)) // unseen by the script
	b.press("Apply this plan")
	b.sees("The plan was out of date, so nothing was applied.")
	assert.Contains(t, evaluate[string](b, `document.querySelector("#plan").innerText`), "mask(name, 1, 0)")
	b.fill("text", planned)
	b.press("Show the plan")
}

func addEntity(t *testing.T, s school, b browser) {
	b.press("Entities")
	b.press("Add an entity")
	b.fill("name", "teacher")
	b.fill("text", "table: no_such_table")
	b.press("Show the plan")
	b.sees("This cannot be applied:")
	b.fill("text", "table: teacher")
	b.press("Preview")
	b.sees("integer")
	b.sees("Noether")
	b.fill("key", "2")
	b.press("Preview")
	b.sees("it gives no such record")
	b.press("Show the plan")
	b.sees("SQL for the source")
	b.press("Apply this plan")

	b.open("/edit?kind=subscriber")
	b.fill("name", "staff")
	address, err := url.Parse(string(s.north.URL))
	require.NoError(t, err)
	if _, given := address.User.Password(); !given {
		address.User = url.UserPassword(address.User.Username(), "unasked")
	}
	b.fill("text", "target: "+address.String()+"\nrules: [{entity: teacher, create: true}]")
	b.press("Show the plan")
	b.sees("SQL for the target of staff")
	b.press("Apply this plan")
	testenv.Until(t, "the teacher arrives", func() bool { return s.north.Text(`SELECT name FROM teacher`) == "Noether" })

	b.open("/edit?kind=subscriber&name=staff")
	b.sees("Edit staff")
	assert.Contains(t, evaluate[string](b, `document.querySelector("textarea").value`), "(secret kept)")
	b.press("Remove")
	b.press("Apply this plan")
	b.sees("Revision 7 is applied.")
	b.press("Audit trail")
	b.sees("removal of subscriber staff")
}

func phoneInChinese(t *testing.T, _ school, b browser) {
	b.do(chromedp.EmulateViewport(390, 800))
	b.press("中文")
	for _, path := range slices.Concat(viewerPages, sitePages, ownerPages) {
		b.open(path)
		assert.Equal(t, "zh-CN 390 总览", evaluate[string](b,
			`[document.documentElement.lang, Math.max(390, document.documentElement.scrollWidth),
				document.querySelector("nav a").innerText].join(" ")`), path)
	}
	b.press("English")
}

func loseProcess(_ *testing.T, s school, b browser) {
	b.open("/")
	s.process.Kill()
	b.sees("The console is out of reach.")
}
