package console_test

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var planField = regexp.MustCompile(`name="plan" value="(\w+)"`)

func TestApplyNeedsConsentToThePlanShown(t *testing.T) {
	t.Parallel()
	s := newSchool(t)
	ada := s.signedIn(t, "ada", "--admin")
	editor := ada.get("/edit?kind=subscriber&name=south").text
	text := regexp.MustCompile(`(?s)<textarea[^>]*>\n(.*)</textarea>`).FindStringSubmatch(editor)[1]
	send := func(do, base, text string, more ...string) answer {
		return ada.post("/edit", append([]string{"kind", "subscriber", "name", "south", "base", base, "do", do, "text", text}, more...)...)
	}
	idOf := func(a answer) string {
		require.Regexp(t, planField, a.html)
		return planField.FindStringSubmatch(a.html)[1]
	}

	mistyped := strings.Replace(text, "51/south", "51/suoth", 1)
	planned := send("plan", "1", mistyped)
	assert.Contains(t, planned.text, "This empties pupil of subscriber south. Rows to be removed: 1.")
	assert.Contains(t, send("apply", "1", mistyped, "plan", idOf(planned)).text, "To go ahead, confirm each warning above.")
	assert.Contains(t, send("apply", "1", mistyped, "accept", "empty").text, "To go ahead, confirm each warning above.")

	described := "description: Ada's words\n" + text
	replaced := send("apply", "1", described, "plan", idOf(planned), "accept", "empty")
	assert.Equal(t, http.StatusConflict, replaced.status)
	assert.Contains(t, replaced.text, "The plan was out of date")
	require.Equal(t, "/revisions/2", send("apply", "1", described, "plan", idOf(replaced)).path)

	// The file lacks that edit.
	refused := s.Run("apply")
	assert.Equal(t, 1, refused.Code)
	assert.Contains(t, refused.Output(), "This undoes revision 2 by ada: subscriber south (description).")
	assert.Contains(t, refused.Output(), "tidings apply --force")

	// So does a form that was opened before it.
	assert.Contains(t, send("plan", "1", text).html, `name="opened" value="1"`)
	assert.Contains(t, send("preview", "2", text, "opened", "1").text, "Revision 2 by ada")
	assert.Contains(t, send("plan", "2", text, "opened", "1").text, "This undoes revision 2 by ada")
	assert.NotContains(t, send("plan", "2", "verify: 'off'\n"+described, "opened", "1").text, "revision 2 by ada")

	s.Must("apply", "--force")
	trail := ada.get("/audit").text
	assert.Equal(t, 2, strings.Count(trail, "This undoes revision 2 by ada"), "the refusal and the forcing")
	require.Equal(t, "/revisions/4", send("apply", "3", mistyped, "plan", idOf(send("plan", "3", mistyped)), "accept", "empty").path)
}
