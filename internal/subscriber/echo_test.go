package subscriber

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
)

// deliveries feeds one record to a detector, every pace, for an hour or until it is parked. during says how many
// versions arrive in a pause.
func deliveries(pace time.Duration, during func(pause time.Duration) int) (paused time.Duration, parkedAt int) {
	var e echoes
	var version int64
	next := func(versions int) (d wire.Delivery) {
		for range versions {
			version++
			d.Messages = append(d.Messages, wire.Message{Entries: []wire.Entry{{Op: wire.Update, Key: wire.Key{"1"}, Version: version}}})
		}
		return d
	}
	start := time.Now()
	for now, n := start, 1; now.Sub(start) < time.Hour; now, n = now.Add(pace), n+1 {
		pause, looping := e.observe(now, next(1))
		if pause > 0 {
			paused += pause
			now = now.Add(pause)
			_, looping = e.observe(now, next(during(pause)))
		}
		if len(looping) > 0 {
			return paused, n
		}
	}
	return paused, 0
}

func TestARecordThatStopsWithTheSubscriberIsParked(t *testing.T) {
	_, parkedAt := deliveries(200*time.Millisecond, func(time.Duration) int { return 1 })
	require.Equal(t, maxSilences*streakLength, parkedAt)
}

func TestARecordThatTheApplicationKeepsChangingIsHardlyDelayed(t *testing.T) {
	for _, pace := range []time.Duration{10, 200, 1900, 3000, 60_000} {
		pace *= time.Millisecond
		paused, parkedAt := deliveries(pace, func(pause time.Duration) int { return int(pause / pace) })
		require.Zero(t, parkedAt, "every %s", pace)
		require.Less(t, paused, time.Hour*3/100, "every %s", pace)
	}
}
