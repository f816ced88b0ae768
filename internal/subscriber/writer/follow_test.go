package writer_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/monitoring/health"
	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/subscriber"
	"github.com/tidings/tidings/internal/subscriber/writer"
	"github.com/tidings/tidings/internal/testing/testenv"
)

// loadingHub is a restored hub that has not read its source again until loaded is closed.
type loadingHub struct {
	*hub
	mu     sync.Mutex
	polls  int
	loaded chan struct{}
}

func (l *loadingHub) Page(ctx context.Context, q wire.Query) (wire.Page, error) {
	sleep.For(ctx, min(q.Wait, 5*time.Millisecond))
	l.mu.Lock()
	defer l.mu.Unlock()
	l.polls++
	return l.hub.Page(ctx, q)
}

func (l *loadingHub) Barrier(ctx context.Context, view wire.View) (wire.Barrier, error) {
	select {
	case <-l.loaded:
		return l.hub.Barrier(ctx, view)
	case <-ctx.Done():
		return wire.Barrier{}, ctx.Err()
	}
}

func (l *loadingHub) polled() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.polls
}

// Each job is done twice by a worker that holds nothing of the follower's, as after a reset elsewhere.
func TestAFollowerSweepsOnlyOnceTheHubHasAllItsRecords(t *testing.T) {
	t.Parallel()
	r := loaded(t, []config.Rule{copyPupil}, pupil(1, "an", 1), pupil(2, "bo", 1), pupil(3, "lost", 1))
	r.hub.restore(pupil(1, "restored", 1))
	feed := &loadingHub{hub: r.hub, loaded: make(chan struct{})}
	st, err := store.New(testenv.Postgres(t).URL)
	require.NoError(t, err)
	defer st.Close()
	require.NoError(t, st.Migrate(ctx))
	site := store.Site{Store: st, Name: "east"}
	require.NoError(t, site.Revisions().Save(ctx, store.SaveInput{Revision: store.Revision{Number: 1}}))
	process := func() *subscriber.Subscriber {
		return &subscriber.Subscriber{Engine: writer.New(r.engine.Def, feed, r.Target), Site: site, Board: health.NewBoard()}
	}

	running, stop := context.WithCancel(ctx)
	var follower sync.WaitGroup
	defer follower.Wait()
	defer stop()
	follower.Go(func() {
		worker := process()
		process().Follow(running, func(_ context.Context, _ string, job subscriber.Job) error {
			_, err := worker.Do(ctx, job)
			assert.NoError(t, err)
			again, err := worker.Do(ctx, job)
			assert.Zero(t, again)
			return err
		})
	})
	testenv.Until(t, "the reload", func() bool { return slices.Contains(r.rows("pupil", "id,name"), "1|restored") })
	polls := feed.polled()
	testenv.Until(t, "some idle polls", func() bool { return feed.polled() > polls+3 })
	r.expect("pupil", "id,name", "1|restored", "2|bo", "3|lost")

	feed.mu.Lock()
	r.hub.commit(pupil(2, "bo", 1))
	feed.mu.Unlock()
	close(feed.loaded)
	testenv.Until(t, "the sweep", func() bool { return r.state().Settled() })
	r.expect("pupil", "id,name", "1|restored", "2|bo")
}
