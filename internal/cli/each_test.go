package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tidings/tidings/internal/site"
)

type writerFunc func(text string)

func (f writerFunc) Write(text []byte) (int, error) {
	f(string(text))
	return len(text), nil
}

func TestSitesThatHangHoldUpNoOther(t *testing.T) {
	t.Parallel()
	var refs []siteRef
	for i := range site.MaxParallel {
		refs = append(refs, siteRef{name: fmt.Sprint("hung", i)})
	}
	refs = append(refs, siteRef{name: "well"})
	printed := make(chan struct{})
	release := sync.OnceFunc(func() { close(printed) })
	var out strings.Builder
	a := &app{log: io.Discard, out: io.MultiWriter(&out, writerFunc(func(string) { release() }))}
	err := a.eachSite(t.Context(), refs, func(_ context.Context, a *app, ref siteRef) error {
		if ref.name == "well" {
			a.say("done")
			return nil
		}
		<-printed
		return errors.New("no answer")
	})
	assert.Equal(t, "-- hub well --\ndone\n\n", out.String())
	assert.ErrorContains(t, err, "failed for 8 of 9 hubs")
	assert.ErrorContains(t, err, "hub hung3: no answer")
}
