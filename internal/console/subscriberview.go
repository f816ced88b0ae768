package console

import (
	"cmp"
	"slices"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site/status"
)

// briefLag is the longest lag, in seconds, that counts as normal while changes flow.
const briefLag = 10

// condition is the state that the console shows for a hub, an entity or a subscriber. A higher one is more urgent.
type condition int

const (
	unseen condition = iota // a grant that nobody uses, or whose consumer reports no position
	upToDate
	syncing
	loading
	paused
	behind
	hasParked
	silent
	stopped
	stalled
)

var conditions = [...]struct {
	word phrase
	tone string
}{
	unseen:    {phrase("never seen"), "idle"},
	upToDate:  {phrase("up to date"), "good"},
	syncing:   {phrase("syncing"), "good"},
	loading:   {phrase("loading"), "busy"},
	paused:    {phrase("paused"), "idle"},
	behind:    {phrase("behind"), "warn"},
	hasParked: {phrase("parked"), "warn"},
	silent:    {phrase("silent"), "bad"},
	stopped:   {phrase("stopped"), "bad"},
	stalled:   {phrase("stalled"), "bad"},
}

func (c condition) String() string { return string(conditions[c].word) }

// Tone returns the CSS class of the condition's colour.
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
		return hasParked
	case a.State == status.Loading:
		return loading
	case a.LagSeconds > briefLag:
		return behind
	case a.LagSeconds > 0:
		return syncing
	}
	return upToDate
}

// subscriberView is what the pages show of a subscriber of this site, or of a remote consumer of its feed.
type subscriberView struct {
	status.SubscriberStatus
	Scope       wire.Scope
	Description string
	Condition   condition

	// Only a remote consumer has a grant, and only a subscriber of this site has a definition.
	Grant    string
	SeenAt   time.Time
	entities []string // the grant's; none for all
	def      *config.Subscriber
}

// Known reports whether it has ever reported its position.
func (s subscriberView) Known() bool { return s.Condition != unseen }

// Link returns the address of the page that tells most about it.
func (s subscriberView) Link() string {
	if s.def == nil {
		return link("/subscribers", "scope", string(s.Scope), "q", s.Name)
	}
	return "/subscribers/" + s.Name
}

// subscriberViews lists the site's subscribers and its remote consumers, sorted by scope and name.
func subscriberViews(defs config.Definitions, current status.Status, pausedNames []string) []subscriberView {
	byName := map[string]*config.Subscriber{}
	for i, def := range defs.Subscribers {
		byName[def.Name] = &defs.Subscribers[i]
	}
	var all []subscriberView
	for _, s := range current.Subscribers {
		def := byName[s.Name]
		if def == nil {
			continue
		}
		s.Target = def.Target.String()
		view := subscriberView{
			SubscriberStatus: s,
			Scope:            def.Scope,
			Description:      def.Description,
			Condition:        conditionOf(s.Activity, s.Parked),
			def:              def,
		}
		if slices.Contains(pausedNames, s.Name) {
			view.Condition = paused
		}
		all = append(all, view)
	}
	grants := map[string]config.Grant{}
	if defs.Hub != nil {
		for _, g := range defs.Hub.Grants {
			grants[g.Name] = g
		}
	}
	for _, c := range current.Consumers {
		name := c.Grant // the grant comes first, since consumers choose their own names and many keep a default
		if c.Name != "" && c.Name != c.Grant {
			name += " · " + c.Name
		}
		activity := status.Activity{State: c.State, LagSeconds: c.LagSeconds}
		all = append(all, subscriberView{
			SubscriberStatus: status.SubscriberStatus{Name: name, Activity: activity, Batch: c.Batch, Parked: c.Parked},
			Scope:            c.Scope,
			Description:      grants[c.Grant].Description,
			Condition:        conditionOf(activity, c.Parked),
			Grant:            c.Grant,
			SeenAt:           c.SeenAt,
			entities:         grants[c.Grant].Entities,
		})
	}
	slices.SortStableFunc(all, func(a, b subscriberView) int {
		return cmp.Or(cmp.Compare(a.Scope, b.Scope), cmp.Compare(a.Name, b.Name))
	})
	return all
}

// worstFirst sorts the most urgent first. It ignores brief lags, so that rows do not jump about as a page refreshes.
func worstFirst(all []subscriberView) []subscriberView {
	rank := func(s subscriberView) condition {
		if s.Condition == syncing {
			return upToDate
		}
		return s.Condition
	}
	slices.SortStableFunc(all, func(a, b subscriberView) int {
		return cmp.Or(cmp.Compare(rank(b), rank(a)), cmp.Compare(max(b.LagSeconds, briefLag), max(a.LagSeconds, briefLag)))
	})
	return all
}

// summary adds up some subscribers.
type summary struct {
	Count, Parked int
	NeedAttention int // those that are behind, or worse
	Unseen        int
	Worst         condition
	LagSeconds    float64
}

func (sum *summary) add(s subscriberView) {
	sum.Count++
	sum.Parked += s.Parked
	sum.Worst = max(sum.Worst, s.Condition)
	sum.LagSeconds = max(sum.LagSeconds, s.LagSeconds)
	if s.Condition >= behind {
		sum.NeedAttention++
	} else if s.Condition == unseen {
		sum.Unseen++
	}
}

func summarize(all []subscriberView) (sum summary) {
	for _, s := range all {
		sum.add(s)
	}
	return sum
}
