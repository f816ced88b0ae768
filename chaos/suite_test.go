//go:build unix

package chaos

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/localserver"
	"github.com/tidings/tidings/internal/testing/testenv"
)

const (
	shortSuite = 8  // faults
	checkEvery = 5  // rounds
	longOutage = 12 // seconds, which outlasts a heartbeat and every call's timeout
)

func setting(t *testing.T, name string, otherwise int) int {
	n, err := strconv.Atoi(cmp.Or(os.Getenv(name), strconv.Itoa(otherwise)))
	require.NoError(t, err, name)
	return n
}

// deal shuffles the kinds again and again, so that each comes equally often, and groups them into
// rounds of up to four that strike different parts.
func deal(dice *rand.Rand, kinds []fault, count int) (rounds [][]fault) {
	var deck []fault
	for len(deck) < count {
		for _, i := range dice.Perm(len(kinds)) {
			deck = append(deck, kinds[i])
		}
	}
	for deck = deck[:count]; len(deck) > 0; {
		round, size := []fault{deck[0]}, 1+min(dice.IntN(7), 3)
		deck = slices.DeleteFunc(deck[1:], func(f fault) bool {
			joins := len(round) < size && !f.needsFlow && !slices.ContainsFunc(round, func(g fault) bool { return g.part == f.part })
			if joins {
				round = append(round, f)
			}
			return joins
		})
		rounds = append(rounds, round)
	}
	return rounds
}

func TestFaults(t *testing.T) {
	t.Parallel()
	seed, count := uint64(setting(t, "SEED", 1)), setting(t, "FAULTS", shortSuite)
	engine, source, sourceServer := chosenSource(t)
	store, target := testenv.PrivatePostgres(t), testenv.PrivatePostgres(t)
	broker, temporal := testenv.PrivateBroker(t, localserver.MosquittoOptions{}), testenv.PrivateTemporal(t)
	r := newRig(t, servers{
		source: source, store: store.Database(t), all: target.Database(t), north: target.Database(t),
		broker: broker.URL(), temporal: temporal, engine: engine, capture: chosenCapture(t),
	})
	app := r.startApplication(seed)
	wanted, err := regexp.Compile(os.Getenv("KINDS"))
	require.NoError(t, err)
	kinds := slices.DeleteFunc(faults(app, map[string]*localserver.Process{
		"source": sourceServer, "store": store.Process, "target": target.Process, "broker": broker.Process, "temporal": temporal.Process,
	}), func(f fault) bool { return !wanted.MatchString(f.String()) })
	require.NotEmpty(t, kinds, "KINDS matches no fault of this engine and capture")

	dice := rand.New(rand.NewPCG(seed, 0))
	var resumed []time.Duration
	for i, round := range deal(dice, kinds, count) {
		outage := time.Duration(200+dice.IntN(1800)) * time.Millisecond
		if dice.IntN(15) == 0 && count > shortSuite {
			outage = longOutage * time.Second
		}
		t.Logf("round %d: %v for %v", i+1, round, outage)
		r.suffer(round, outage)
		resumed = append(resumed, r.flowsSoon(fmt.Sprint("after round ", i+1)))
		r.awaitCommands()
		if (i+1)%checkEvery == 0 {
			app.check()
		}
	}
	app.check()
	require.Positive(t, app.commits.Load())
	slices.Sort(resumed)
	t.Logf("seed %d: %d faults in %d rounds beside %d commits; flow resumed after %v at the median and %v at worst",
		seed, count, len(resumed), app.commits.Load(), resumed[len(resumed)/2], slices.Max(resumed))
}

// suffer has the faults last together. Processes return last, as a start waits for the store.
func (r *rig) suffer(round []fault, outage time.Duration) {
	var mends []func()
	defer func() {
		for _, mend := range mends {
			mend()
		}
	}()
	for _, f := range round {
		if mend := f.strike(); f.kind != "cut off" && f.kind != "partition" && (f.part == "hub" || f.part == "subscriber") {
			mends = append(mends, mend)
		} else {
			mends = slices.Insert(mends, 0, mend)
		}
	}
	time.Sleep(outage)
}
