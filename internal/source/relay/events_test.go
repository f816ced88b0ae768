package relay_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/source/postgres"
	"github.com/tidings/tidings/internal/source/relay"
	"github.com/tidings/tidings/internal/testing/feedtest"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestARelayMissesNoEventAndKeepsItsExpiry(t *testing.T) {
	ctx := t.Context()
	h := feedtest.New(t, site.Engines{Source: func(o source.Options) (source.Source, error) { return postgres.New(o) }}, "")
	h.Entities, h.Grants = []string{"bell: {events: true, expire: 1h}"}, []string{"city: entities: [bell]"}
	h.Apply()
	ring := func(n int) { h.Commit(fmt.Sprintf(`SELECT tidings.emit('bell', 'a', '{"n":%d}')`, n)) }
	ring(0)

	r := relay.New(config.Hub{Name: "city", Follow: &config.Follow{}}, h.As("city"), h.Store.Store)
	entities, err := r.Entities(ctx)
	require.NoError(t, err)
	require.NoError(t, r.Install(ctx, entities))
	position, err := r.Origin(ctx)
	require.NoError(t, err)

	for n, change := range []func(){
		func() {}, // before the relay first runs
		func() { h.Grants = []string{"city: entities: [bell, pupil]"} },
		func() { h.DB.Exec("ALTER TABLE class ALTER id TYPE bigint") },
	} {
		ring(n + 1)
		change()
		h.Apply()
		h.Commit("")
		var taken []source.Change
		for steps := 0; len(taken) == 0; steps++ {
			require.Less(t, steps, 8, "the event does not arrive")
			require.NoError(t, r.Pull(ctx))
			position, err = r.Scan(ctx, entities, position, 10, func(changes source.Changes, _ source.Snapshot) error {
				taken = changes.List
				return nil
			})
			require.NoError(t, err)
		}
		require.Len(t, taken, 1)
		require.JSONEq(t, fmt.Sprintf(`{"n":%d}`, n+1), taken[0].Event.Data)
		require.WithinDuration(t, time.Now().Add(time.Hour), taken[0].Event.Expires, 10*time.Minute)
	}
}
