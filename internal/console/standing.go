package console

import (
	"cmp"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
)

// briefLag is the lag, in seconds, that is the normal course of things while changes flow.
const briefLag = 10

// condition is a role's state as the console words it. A higher one needs attention sooner.
type condition int

const (
	upToDate condition = iota
	syncing
	loading
	paused
	behind
	refusing
	stopped
	stalled
)

var conditionWords = [...]phrase{
	phrase("up to date"), phrase("syncing"), phrase("loading"), phrase("paused"),
	phrase("behind"), phrase("parked records"), phrase("stopped"), phrase("stalled"),
}

func (c condition) String() string { return string(conditionWords[c]) }

// Tone names the condition's colour.
func (c condition) Tone() string {
	return [...]string{"good", "good", "busy", "idle", "warn", "warn", "bad", "bad"}[c]
}

func conditionOf(a site.Activity, parked int) condition {
	switch {
	case a.State == site.Stalled:
		return stalled
	case a.State == site.Stopped:
		return stopped
	case a.State == "paused":
		return paused
	case parked > 0:
		return refusing
	case a.State == site.Loading:
		return loading
	case a.LagSeconds > briefLag:
		return behind
	case a.LagSeconds > 0:
		return syncing
	}
	return upToDate
}

// standing is a subscriber's status, with its place in the tree.
type standing struct {
	site.SubscriberStatus
	Scope       wire.Scope
	Description string
	Condition   condition

	def *config.Subscriber
}

// Paused reports whether an operator has paused the subscriber.
func (s standing) Paused() bool { return s.State == "paused" }

func standings(defs config.Definitions, status site.Status) []standing {
	byName := map[string]*config.Subscriber{}
	for i, def := range defs.Subscribers {
		byName[def.Name] = &defs.Subscribers[i]
	}
	var all []standing
	for _, s := range status.Subscribers {
		if def := byName[s.Name]; def != nil {
			all = append(all, standing{s, def.Scope, def.Description, conditionOf(s.Activity, s.Parked), def})
		}
	}
	slices.SortFunc(all, func(a, b standing) int { return cmp.Or(cmp.Compare(a.Scope, b.Scope), cmp.Compare(a.Name, b.Name)) })
	return all
}

// worstFirst sorts by need of attention. Lags count only once they are long, so that rows keep still.
func worstFirst(all []standing) []standing {
	slices.SortStableFunc(all, func(a, b standing) int {
		return cmp.Or(cmp.Compare(max(b.Condition, syncing), max(a.Condition, syncing)),
			cmp.Compare(max(b.LagSeconds, briefLag), max(a.LagSeconds, briefLag)))
	})
	return all
}

// summary adds up some subscribers.
type summary struct {
	Count, Parked int
	Troubled      int // those that are behind, or worse
	Worst         condition
	LagSeconds    float64
}

func (sum *summary) add(s standing) {
	sum.Count, sum.Parked = sum.Count+1, sum.Parked+s.Parked
	sum.Worst, sum.LagSeconds = max(sum.Worst, s.Condition), max(sum.LagSeconds, s.LagSeconds)
	if s.Condition >= behind {
		sum.Troubled++
	}
}

func summarize(all []standing) (sum summary) {
	for _, s := range all {
		sum.add(s)
	}
	return sum
}
