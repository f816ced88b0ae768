package console_test

import (
	"bytes"
	"fmt"
	"mime/multipart"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/simplifiedchinese"

	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestMapping(t *testing.T) {
	t.Parallel()
	s := newSchool(t)
	u := s.signedIn(t, "ada", "--admin")
	u.await("/subscribers/south/rules/0", "Grace")
	t.Run("sheet", func(t *testing.T) { mapBySheet(t, u.in(t)) })
	t.Run("grid", func(t *testing.T) {
		b := newBrowser(t, testenv.Program(t, "chromium"), s.URL)
		b.open("/sign-in")
		b.fill("name", "ada")
		b.leave(chromedp.SendKeys("[name=password]", password+"\r"))
		mapInGrid(t, s, b)
	})
}

// change sets a field as typing or choosing does.
func (b browser) change(id, value string) {
	b.t.Helper()
	b.do(chromedp.Evaluate[chromedp.Void](fmt.Sprintf(`{ const field = document.getElementById(%q); field.value = %q;
		field.dispatchEvent(new Event("input", {bubbles: true})) }`, id, value)))
}

func mapInGrid(t *testing.T, s school, b browser) {
	b.open("/subscribers/north")
	b.press("Map columns")
	b.press("pupil")
	b.sees("Replace with a code")
	b.press("Show the plan")
	b.sees("There is nothing to do")

	b.do(chromedp.Click("#edit-t-code"))
	b.sees("Secret key")
	assert.NotContains(t, evaluate[string](b, "document.body.innerHTML"), hashKey)
	b.change("function", "int")
	b.sees("A function fails on a real record")
	b.do(chromedp.Click(`[value="remove:1"]`))
	b.sees("No changes.")

	code := s.north.Text(`SELECT code FROM pupil WHERE id = 1`)
	b.do(chromedp.Click("#edit-t-name"))
	testenv.Until(t, "the line opens", func() bool { return !strings.Contains(b.text(), "Secret key") })
	b.change("function", "mask")
	b.sees("A*a")
	b.change("arg-0-1", "０")
	b.sees("A**")
	b.change("meaning-t-name", "学生姓名")
	b.press("Show the plan")
	b.sees("mask(name, 1, 0)")
	b.sees("description: 学生姓名")
	b.press("Apply this plan")
	b.sees("is applied")
	testenv.Until(t, "the name is masked", func() bool { return s.north.Text(`SELECT name FROM pupil WHERE id = 1`) == "A**" })
	assert.Equal(t, code, s.north.Text(`SELECT code FROM pupil WHERE id = 1`))
	b.open("/audit")
	b.sees("subscriber north, pupil")
}

func (u user) sendSheet(subscriber, action, encoding, file string) answer {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	for name, value := range map[string]string{"do": action, "encoding": encoding, "base": "1"} {
		require.NoError(u.t, form.WriteField(name, value))
	}
	part, err := form.CreateFormFile("file", "rules")
	require.NoError(u.t, err)
	_, err = part.Write([]byte(file))
	require.NoError(u.t, err)
	require.NoError(u.t, form.Close())
	r, err := http.NewRequestWithContext(u.t.Context(), http.MethodPost, u.base+"/subscribers/"+subscriber+"/sheet", &body)
	require.NoError(u.t, err)
	r.Header.Set("Content-Type", form.FormDataContentType())
	return u.send(r)
}

func mapBySheet(t *testing.T, u user) {
	for subscriber, format := range map[string]string{"north": "csv", "south": "xlsx"} {
		file := u.sendSheet(subscriber, format, "UTF-8", "").html
		assert.NotContains(t, file, hashKey)
		assert.Contains(t, u.sendSheet(subscriber, "plan", "UTF-8", file).text, "There is nothing to do")
	}
	gbk, err := simplifiedchinese.GBK.NewEncoder().String("entity,column,value,description\npupil,id,id,学号\n")
	require.NoError(t, err)
	assert.Contains(t, u.sendSheet("north", "plan", "UTF-8", gbk).text, "The file is not in UTF-8")
	assert.Contains(t, u.sendSheet("north", "plan", "GBK", gbk).text, "description: 学号")
	assert.Contains(t, u.sendSheet("north", "plan", "UTF-8", "entity,column,value\npupil,id,id\npupil,name,\n").text, "line 3")
	assert.Equal(t, http.StatusRequestEntityTooLarge, u.sendSheet("north", "plan", "UTF-8", strings.Repeat("x", 4<<20+1)).status)
}
