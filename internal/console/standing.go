package console

import (
	"cmp"
	"slices"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site/status"
)

// briefLag is the lag, in seconds, that is the normal course of things while changes flow.
const briefLag = 10

// condition is a role's state as the console words it. A higher one needs attention sooner.
type condition int

const (
	unseen condition = iota // a grant that nobody uses, or whose holder tells no position
	upToDate
	syncing
	loading
	paused
	behind
	refusing
	silent
	stopped
	stalled
)

var conditions = [...]struct {
	word phrase
	tone string
}{
	unseen:   {phrase("never seen"), "idle"},
	upToDate: {phrase("up to date"), "good"},
	syncing:  {phrase("syncing"), "good"},
	loading:  {phrase("loading"), "busy"},
	paused:   {phrase("paused"), "idle"},
	behind:   {phrase("behind"), "warn"},
	refusing: {phrase("parked"), "warn"},
	silent:   {phrase("silent"), "bad"},
	stopped:  {phrase("stopped"), "bad"},
	stalled:  {phrase("stalled"), "bad"},
}

func (c condition) String() string { return string(conditions[c].word) }

// Tone names the condition's colour.
func (c condition) Tone() string { return conditions[c].tone }

func conditionOf(a status.Activity, parked int) condition {
	switch {
	case a.State == status.Unseen:
		return unseen
	case a.State == status.Silent:
		return silent
	case a.State == status.Stalled:
		return stalled
	case a.State == status.Stopped:
		return stopped
	case parked > 0:
		return refusing
	case a.State == status.Loading:
		return loading
	case a.LagSeconds > briefLag:
		return behind
	case a.LagSeconds > 0:
		return syncing
	}
	return upToDate
}

// standing is the status of a subscriber, or of a consumer elsewhere, with its place in the tree.
type standing struct {
	status.SubscriberStatus
	Scope       wire.Scope
	Description string
	Condition   condition

	// Only a consumer elsewhere has a grant, and only a subscriber of this site a definition.
	Grant    string
	SeenAt   time.Time
	entities []string // the grant's; none for all
	def      *config.Subscriber
}

// Known reports whether it has ever told its position.
func (s standing) Known() bool { return s.Condition != unseen }

// Link returns the address of the page that tells most about it.
func (s standing) Link() string {
	if s.def == nil {
		return link("/subscribers", "scope", string(s.Scope), "q", s.Name)
	}
	return "/subscribers/" + s.Name
}

func standings(defs config.Definitions, current status.Status, pausedNames []string) []standing {
	byName := map[string]*config.Subscriber{}
	for i, def := range defs.Subscribers {
		byName[def.Name] = &defs.Subscribers[i]
	}
	var all []standing
	for _, s := range current.Subscribers {
		if def := byName[s.Name]; def != nil {
			s.Target = def.Target.String()
			all = append(all, standing{SubscriberStatus: s, Scope: def.Scope, Description: def.Description, Condition: conditionOf(s.Activity, s.Parked), def: def})
			if slices.Contains(pausedNames, s.Name) {
				all[len(all)-1].Condition = paused
			}
		}
	}
	grants := map[string]config.Grant{}
	if defs.Hub != nil {
		for _, g := range defs.Hub.Grants {
			grants[g.Name] = g
		}
	}
	for _, c := range current.Consumers {
		name := c.Grant // holders name themselves, and many keep a default
		if c.Name != "" && c.Name != c.Grant {
			name += " · " + c.Name
		}
		s := status.SubscriberStatus{Name: name, Activity: status.Activity{State: c.State, LagSeconds: c.LagSeconds}, Batch: c.Batch, Parked: c.Parked}
		all = append(all, standing{
			SubscriberStatus: s, Scope: c.Scope, Description: grants[c.Grant].Description, Condition: conditionOf(s.Activity, s.Parked),
			Grant: c.Grant, SeenAt: c.SeenAt, entities: grants[c.Grant].Entities,
		})
	}
	slices.SortStableFunc(all, func(a, b standing) int { return cmp.Or(cmp.Compare(a.Scope, b.Scope), cmp.Compare(a.Name, b.Name)) })
	return all
}

// worstFirst sorts by need of attention. Lags count only once they are long, so that rows keep still.
func worstFirst(all []standing) []standing {
	rank := func(s standing) condition {
		if s.Condition == syncing {
			return upToDate
		}
		return s.Condition
	}
	slices.SortStableFunc(all, func(a, b standing) int {
		return cmp.Or(cmp.Compare(rank(b), rank(a)), cmp.Compare(max(b.LagSeconds, briefLag), max(a.LagSeconds, briefLag)))
	})
	return all
}

// summary adds up some subscribers.
type summary struct {
	Count, Parked int
	Troubled      int // those that are behind, or worse
	Unseen        int
	Worst         condition
	LagSeconds    float64
}

func (sum *summary) add(s standing) {
	sum.Count, sum.Parked = sum.Count+1, sum.Parked+s.Parked
	sum.Worst, sum.LagSeconds = max(sum.Worst, s.Condition), max(sum.LagSeconds, s.LagSeconds)
	if s.Condition >= behind {
		sum.Troubled++
	} else if s.Condition == unseen {
		sum.Unseen++
	}
}

func summarize(all []standing) (sum summary) {
	for _, s := range all {
		sum.add(s)
	}
	return sum
}
