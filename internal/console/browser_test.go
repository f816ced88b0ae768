package console_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/testing/testenv"
)

// browser is one tab of a headless Chromium. A script's error or a breach of the page's policy fails the test.
type browser struct {
	t    *testing.T
	ctx  context.Context
	base string
}

func newBrowser(t *testing.T, program, base string) browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.WindowSize(1280, 900),
		chromedp.WSURLReadTimeout(2*time.Minute), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, stop := context.WithTimeout(context.Background(), 8*time.Minute)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(stop)
	var mu sync.Mutex
	var faults []string
	ctx, stop = chromedp.NewContext(ctx, chromedp.WithListener(func(event any) {
		mu.Lock()
		defer mu.Unlock()
		switch e := event.(type) {
		case *runtime.EventExceptionThrown:
			faults = append(faults, e.ExceptionDetails.Text)
		case *log.EventEntryAdded:
			if e.Entry.Source == "security" {
				faults = append(faults, e.Entry.Text)
			}
		}
	}))
	t.Cleanup(func() {
		stop()
		mu.Lock()
		defer mu.Unlock()
		assert.Empty(t, faults)
	})
	return browser{t, ctx, base}
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

func evaluate[T any](b browser, script string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](script))
	require.NoError(b.t, err, script)
	return value
}

func (b browser) open(path string) { b.t.Helper(); b.do(chromedp.Navigate(b.base + path)) }

// leave waits for the page that a step leads to.
func (b browser) leave(step chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	_, err := chromedp.RunResponse(b.ctx, step)
	require.NoError(b.t, err)
}

// press follows the first link or button whose label starts with some text, and agrees to any question. It
// finds and clicks in one step, as a live page may replace the element between two.
func (b browser) press(label string) {
	b.t.Helper()
	b.leave(chromedp.Evaluate[chromedp.Void](fmt.Sprintf(`window.confirm = () => true;
		[...document.querySelectorAll("main :is(a, button)"), ...document.querySelectorAll("header :is(a, button)")]
			.find((e) => e.checkVisibility() && e.innerText.startsWith(%q)).click()`, label)))
}

func (b browser) fill(field, value string) {
	b.t.Helper()
	b.do(chromedp.Evaluate[chromedp.Void](fmt.Sprintf(`document.querySelector("[name=%s]:not([type=hidden])").value = %q`, field, value)))
}

func (b browser) text() string { b.t.Helper(); return evaluate[string](b, "document.body.innerText") }

// sees waits, without reloading, until the page shows some text.
func (b browser) sees(text string) {
	b.t.Helper()
	var shown string
	defer func() {
		if !strings.Contains(shown, text) {
			b.t.Log(shown)
		}
	}()
	testenv.Until(b.t, "the page shows "+text, func() bool {
		shown = b.text()
		return strings.Contains(shown, text)
	})
}
