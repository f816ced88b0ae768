package subscriber

import (
	"maps"
	"math/rand/v2"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

const (
	streakLength = 20              // deliveries of one record, after which it is tested
	streakPace   = 2 * time.Second // they count only if they are this close, on average
	maxStreaks   = 10_000

	pausePaces  = 8 // a pause lasts as long as this many deliveries took, so a record that the source changes goes on changing
	minPause    = time.Second
	maxPause    = 8 * time.Second
	maxInFlight = 3  // versions that a loop can deliver during a pause
	restFactor  = 50 // pauses for new suspects take at most about one part in this many of the time

	maxSilences = 3 // after which the record is parked
)

// echoes finds records that go round a loop of hubs and subscribers which apply could not see.
//
// Such a record looks like one that the application keeps changing, except that it stops when the subscriber does. So the
// subscriber pauses. That ends a loop of two values, since only the later one is written afterwards. A loop in which every
// write makes a new value starts again after each pause, and its record is parked.
type echoes struct {
	streaks  map[writer.RecordName]*streak
	paused   bool      // the next delivery has what arrived during a pause
	restEnds time.Time // no pause for a new suspect before this
}

// streak is a run of deliveries of one record.
type streak struct {
	start      time.Time
	deliveries int
	version    int64 // the latest
	arrivals   int   // versions in the latest delivery
	tested     bool  // by the current pause
	silences   int   // pauses during which it stopped
}

// observe takes note of a delivery. It returns how long to pause before asking for the delivery again, or else
// the versions to park.
func (e *echoes) observe(now time.Time, d wire.Delivery) (pause time.Duration, looping map[writer.RecordName]int64) {
	if e.paused {
		e.paused = false
		e.count(now, d)
		return 0, e.judge(now)
	}
	maps.DeleteFunc(e.streaks, func(_ writer.RecordName, s *streak) bool { return s.isOver(now) })
	e.count(now, d)
	for _, s := range e.streaks {
		if s.isSuspect(now) && (s.silences > 0 || now.After(e.restEnds)) {
			s.tested = true
			pause = max(pause, minPause, min(s.pace(now)*pausePaces, maxPause))
		}
	}
	if pause == 0 {
		return 0, nil
	}
	pause += rand.N(pause) // so that two subscribers of a loop, each holding a value, do not go on together
	e.paused = true
	e.restEnds = now.Add(pause * restFactor)
	return pause, nil
}

func (s *streak) pace(now time.Time) time.Duration {
	return now.Sub(s.start) / time.Duration(s.deliveries)
}

func (s *streak) isSuspect(now time.Time) bool {
	return s.deliveries >= streakLength && s.pace(now) <= streakPace
}

// isOver allows for two of the longest pauses of other subscribers of the loop.
func (s *streak) isOver(now time.Time) bool {
	return now.Sub(s.start) > time.Duration(s.deliveries)*streakPace+4*maxPause
}

func (e *echoes) count(now time.Time, d wire.Delivery) {
	if e.streaks == nil {
		e.streaks = map[writer.RecordName]*streak{}
	}
	for _, s := range e.streaks {
		s.arrivals = 0
	}
	for _, m := range d.Messages {
		for _, entry := range m.Entries {
			name := writer.RecordName{Entity: m.Entity, Key: entry.Key.String()}
			s := e.streaks[name]
			if s == nil && entry.Op != wire.Event && len(e.streaks) < maxStreaks {
				s = &streak{start: now}
				e.streaks[name] = s
			}
			if s == nil || s.version == entry.Version {
				continue
			}
			if s.arrivals == 0 {
				s.deliveries++
			}
			s.arrivals++
			s.version = entry.Version
		}
	}
}

// judge starts each tested streak anew after a pause, and returns the records that have stopped with the subscriber too often.
func (e *echoes) judge(now time.Time) map[writer.RecordName]int64 {
	looping := map[writer.RecordName]int64{}
	for name, s := range e.streaks {
		if !s.tested {
			continue
		}
		silences := s.silences + 1
		if s.arrivals > maxInFlight {
			silences = 0
		}
		*s = streak{start: now, version: s.version, silences: silences}
		if silences >= maxSilences {
			looping[name] = s.version
		}
	}
	return looping
}
