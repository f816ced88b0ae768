package notices_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/localserver"
	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

func TestMain(m *testing.M) { testsite.Main(m) }

const token = "a-token-for-school-101"

func read(t *testing.T, name string) string {
	text, err := os.ReadFile(name)
	require.NoError(t, err)
	return string(text)
}

// start runs the example's own two files, on free ports.
func start(t *testing.T, db *testenv.DB) (site *testsite.Site, broker *localserver.Mosquitto, webSocket string) {
	port, err := localserver.FreePort(0)
	require.NoError(t, err)
	webSocket = testsite.FreeAddress(t)
	site = testsite.New(t, read(t, "tidings.yaml"), testsite.Var("SOURCE", db.URL),
		testsite.Var("BROKER", fmt.Sprint("tcp://127.0.0.1:", port)),
		testsite.Var("HUB_PASSWORD", "the-password-of-the-hub"), testsite.Var("SCHOOL_TOKEN", token))
	_, listener, _ := strings.Cut(read(t, "mosquitto.conf"), "listener 9001")
	broker, err = localserver.StartMosquitto(t.Context(), localserver.MosquittoOptions{
		Options: localserver.Options{Port: port,
			Settings: []string{"persistence true", "listener " + strings.TrimPrefix(webSocket, "127.0.0.1:") + listener}},
		ACL: site.Must("acl", "mosquitto"), PasswordFile: site.Must("acl", "mosquitto", "--accounts"),
	})
	if err != nil && strings.Contains(err.Error(), "Websockets support not available") {
		err = &localserver.MissingError{Program: "a Mosquitto with WebSocket support, such as Debian's,", Goal: "test"}
	}
	testenv.Own(t, broker, err)
	site.Up()
	return site, broker, "ws://" + webSocket
}

func browse(t *testing.T, chromium string) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(chromium), chromedp.NoSandbox,
		chromedp.WSURLReadTimeout(2*time.Minute), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	page, err := filepath.Abs("index.html")
	require.NoError(t, err)
	require.NoError(t, chromedp.Do(ctx, chromedp.Navigate("file://"+page)))
	return ctx
}

func TestThePageShowsEachNoticeOnceAsText(t *testing.T) {
	t.Parallel()
	chromium, db := testenv.Program(t, "chromium"), testenv.Postgres(t)
	site, broker, webSocket := start(t, db)
	tab := browse(t, chromium)
	texts := func(selector string) []string {
		found, err := chromedp.Run(tab,
			chromedp.Evaluate[[]string](fmt.Sprintf("Array.from(document.querySelectorAll(%q), e => e.textContent)", selector)))
		require.NoError(t, err)
		return found
	}
	await := func(selector, text string) {
		t.Helper()
		testenv.Until(t, fmt.Sprintf("the page shows %.40q", text),
			func() bool { return strings.Contains(strings.Join(texts(selector), "\n"), text) })
	}
	listen := func(token string) {
		require.NoError(t, chromedp.Do(tab, chromedp.SetValue("[name=broker]", webSocket),
			chromedp.SetValue("[name=filter]", site.Prefix+"notice/#"),
			chromedp.SetValue("[name=token]", token), chromedp.Click("form button")))
	}
	listen("wrong")
	await("#state", "refused this grant and token")
	listen(token)
	await("#state", "Listening")

	const markup = `<img src=x onerror=document.title=1><b>林一</b>`
	long := strings.Repeat("long ", 12_000)
	db.Exec(`SELECT tidings.emit('notice', '5101/07/102', '{"text": "another school"}');
		SELECT tidings.emit('notice', '5101/07/101/7', '{"text": "` + markup + `"}') FROM generate_series(1, 2);
		SELECT tidings.emit('notice', '5101/07/101', '{"text": "` + long + `"}');
		SELECT tidings.emit('notice', '5101/07/101', '{"due": 12345678901234567890}');
		SELECT tidings.emit('notice', '5101/07/101', jsonb_build_object('text', 'part ' || n), merge_key => 'k')
			FROM generate_series(1, 2) n`)
	await("li p", "part 2")
	for batch := range site.Status().Hub.Batch {
		site.Must("replay", fmt.Sprint(batch+1))
	}

	broker.Stop()
	await("#state", "trying again")
	require.NoError(t, broker.Restart(t.Context()))
	db.Exec(`SELECT tidings.emit('notice', '5101/07/101', '{"text": "after the restart"}')`)
	await("li p", "after the restart")

	assert.ElementsMatch(t, []string{markup, markup, long, `{"due":12345678901234567890}`, "part 1", "part 2", "after the restart"},
		texts("li p"))
	assert.Len(t, texts("li"), 6)
	assert.Empty(t, texts("li img, li b"))
}
