//go:build unix

package chaos

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
)

const (
	shortSuite   = 8                      // faults
	volleyRounds = 5                      // between two waits for the flow
	checkEvery   = 2                      // volleys
	longOutage   = 12 * time.Second       // outlasts a heartbeat and every call's timeout
	roundGap     = 600 * time.Millisecond // the most that a round waits for the flow
)

func setting(t *testing.T, name string, otherwise int) int {
	n, err := strconv.Atoi(cmp.Or(os.Getenv(name), strconv.Itoa(otherwise)))
	require.NoError(t, err, name)
	return n
}

// choices returns the values that a variable lists: by default the first known one, and for "all" every one.
func choices[T ~string](t *testing.T, name string, known ...T) (chosen []T) {
	list := cmp.Or(os.Getenv(name), string(known[0]))
	if list == "all" {
		return known
	}
	for value := range strings.SplitSeq(list, ",") {
		require.Contains(t, known, T(value), "%s takes these values, separated by commas, or \"all\"", name)
		chosen = append(chosen, T(value))
	}
	return chosen
}

func chosenCaptures(t *testing.T) []config.Capture {
	return choices(t, "CAPTURE", config.CaptureTriggers, config.CaptureLog)
}

type combination struct {
	source  string
	capture config.Capture
	target  string
}

// combine returns few combinations that have each source under each capture, and each target.
// The seed picks the pairs, so that as many seeds as there are targets give every combination.
func combine(sources []string, captures []config.Capture, targets []string, seed int) (all []combination) {
	hubs := len(sources) * len(captures)
	for i := range max(hubs, len(targets)) {
		hub := i % hubs
		all = append(all, combination{
			source: sources[hub/len(captures)], capture: captures[hub%len(captures)], target: targets[(i+seed)%len(targets)],
		})
	}
	return all
}

func TestSuccessiveSeedsGiveEveryCombination(t *testing.T) {
	captures, seen := []config.Capture{config.CaptureTriggers, config.CaptureLog}, map[combination]bool{}
	for seed := range targetEngines {
		for _, c := range combine(sqlServers, captures, targetEngines, seed) {
			seen[c] = true
		}
	}
	assert.Len(t, seen, len(sqlServers)*len(captures)*len(targetEngines))
}

// deck deals each of its kinds once before it deals any again.
type deck struct {
	dice        *rand.Rand
	kinds, left []fault
}

// fill adds faults to a round, each for another part, up to a size.
func (d *deck) fill(round []fault, size int) []fault {
	fits := func(f fault) bool { return !slices.ContainsFunc(round, func(g fault) bool { return g.part == f.part }) }
	for len(round) < size && slices.ContainsFunc(d.kinds, fits) {
		i := slices.IndexFunc(d.left, fits)
		if i < 0 {
			for _, k := range d.dice.Perm(len(d.kinds)) {
				d.left = append(d.left, d.kinds[k])
			}
			continue
		}
		round = append(round, d.left[i])
		d.left = slices.Delete(d.left, i, i+1)
	}
	return round
}

// deal groups faults into rounds, which strike at once, and those into volleys. A fault that needs the flow opens each volley.
func deal(dice *rand.Rand, kinds []fault, count int) (volleys [][][]fault) {
	openers, others := &deck{dice: dice}, &deck{dice: dice}
	for _, f := range kinds {
		if f.needsFlow {
			openers.kinds = append(openers.kinds, f)
		} else {
			others.kinds = append(others.kinds, f)
		}
	}
	for count > 0 {
		var volley [][]fault
		for round := openers.fill(nil, 1); len(volley) < volleyRounds; round = nil {
			round = others.fill(round, min(2+dice.IntN(5), count))
			if len(round) == 0 {
				break
			}
			volley = append(volley, round)
			count -= len(round)
		}
		volleys = append(volleys, volley)
	}
	return volleys
}

// TestFaults runs $FAULTS faults on each combination of $SOURCE, $CAPTURE and $TARGET that combine picks.
func TestFaults(t *testing.T) {
	t.Parallel()
	seed, count := setting(t, "SEED", 1), setting(t, "FAULTS", shortSuite)
	require.Positive(t, count, "FAULTS")
	for _, on := range combine(choices(t, "SOURCE", sqlServers...), chosenCaptures(t), choices(t, "TARGET", targetEngines...), seed) {
		t.Run(fmt.Sprintf("%s,%s,%s", on.source, on.capture, on.target), func(t *testing.T) {
			runFaults(t, on, uint64(seed), count)
		})
	}
}

func runFaults(t *testing.T, on combination, seed uint64, count int) {
	dice := rand.New(rand.NewPCG(seed, on.stream()))
	r, private := newFullRig(t, on, dice)
	app := r.startApplication(seed)
	wanted, err := regexp.Compile(os.Getenv("KINDS"))
	require.NoError(t, err)
	kinds := slices.DeleteFunc(faults(app, private), func(f fault) bool { return !wanted.MatchString(f.String()) })
	if len(kinds) == 0 {
		t.Skip("NOT TESTED: KINDS matches no fault of this combination")
	}

	start, volleys := time.Now(), deal(dice, kinds, count)
	var resumed []time.Duration
	struck, onFlow := 0, 0
	for v, volley := range volleys {
		for i, round := range volley {
			outage := time.Duration(100+dice.IntN(700)) * time.Millisecond
			if dice.IntN(40) == 0 && count > shortSuite {
				outage = longOutage
			}
			if i == 0 || r.flowsAnywhere(roundGap) {
				onFlow += len(round)
			}
			t.Logf("%.0f s: round %d.%d: %v for %v", time.Since(start).Seconds(), v+1, i+1, round, outage)
			r.suffer(round, outage)
			struck += len(round)
			if i == 0 { // so that the next rounds strike a reload and a migration
				r.edit(dice)
				app.migrate(dice)
			}
		}
		resumed = append(resumed, r.flowsWithin(relayedLimit, fmt.Sprint("after volley ", v+1)))
		r.awaitCommands()
		if (v+1)%checkEvery == 0 || v+1 == len(volleys) {
			app.check()
			t.Logf("checked after %d faults", struck)
		}
	}
	events := len(r.emitted(r.replicas[0], "TRUE"))
	require.Positive(t, events)
	slices.Sort(resumed)
	t.Logf("seed %d: %d faults in %.0f s, %d of them while changes arrived and the others during a recovery; %d commits, %d events; "+
		"the flow resumed after %v at the median and %v at worst",
		seed, struck, time.Since(start).Seconds(), onFlow, app.commits.Load(), events, resumed[len(resumed)/2], slices.Max(resumed))
}

// stream gives each combination other faults under one seed, whichever others are run with it.
func (c combination) stream() uint64 {
	return uint64(crc32.ChecksumIEEE(fmt.Append(nil, c)))
}

// suffer has the faults last together. Processes return last, as a start waits for the store.
func (r *rig) suffer(round []fault, outage time.Duration) {
	var mends, last []func()
	strike := func(f fault) {
		if f.onProcess {
			last = append(last, f.strike())
		} else {
			mends = slices.Insert(mends, 0, f.strike())
		}
	}
	// A frozen process may hold a lock that another fault would wait for, so processes are struck last too.
	var later []fault
	for _, f := range round {
		if f.onProcess && !f.needsFlow {
			later = append(later, f)
		} else {
			strike(f)
		}
	}
	for _, f := range later {
		strike(f)
	}
	time.Sleep(outage)
	for _, mend := range append(mends, last...) {
		mend()
	}
	r.runRemedies()
}

func (r *rig) runRemedies() {
	for _, remedy := range r.remedies {
		remedy()
	}
	r.remedies = nil
}
