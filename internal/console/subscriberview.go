package console

import (
	"cmp"
	"slices"
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site/status"
)

// subscriberView is what the pages show of a subscriber of this site, or of a remote consumer of its feed.
type subscriberView struct {
	status.SubscriberStatus
	Scope       wire.Scope
	Description string
	Badges      badges
	Condition   condition // the most urgent of Badges
	Outdated    bool      // its figures are the last known ones, if any

	// Only a remote consumer has a grant, and only a subscriber of this site has a definition.
	Grant    string
	SeenAt   time.Time
	entities []string // the grant's; none for all
	def      *config.Subscriber

	root string // of its task's pages
}

// Known reports whether it has ever told its position.
func (s subscriberView) Known() bool { return !s.KnownAt.IsZero() }

// Paused reports whether an administrator has paused it.
func (s subscriberView) Paused() bool { return s.State == status.Paused }

// LagKnown reports whether its lag is a present figure.
func (s subscriberView) LagKnown() bool { return s.Known() && !s.Stale && s.State != status.Unknown }

func newSubscriberView(s status.SubscriberStatus, scope wire.Scope, description string) subscriberView {
	view := subscriberView{SubscriberStatus: s, Scope: scope, Description: description}
	hasFindings := s.Differences > 0 || s.Parked > 0
	if s.State != status.Different || !hasFindings { // the findings say in which way it is different
		view.Badges = badges{conditionOf(s.Activity)}
	}
	if s.Differences > 0 {
		view.Badges = view.Badges.with(different)
	}
	if s.Parked > 0 {
		view.Badges = view.Badges.with(hasParked)
	}
	view.Condition = slices.Max(view.Badges)
	return view
}

// Link returns the address of the page that tells most about it.
func (s subscriberView) Link() string {
	if s.def == nil {
		return link(s.root+"/subscribers", "scope", string(s.Scope), "q", s.Name)
	}
	return s.root + "/subscribers/" + s.Name
}

// subscriberViews lists the site's subscribers and its remote consumers, sorted by scope and name.
// askedAt is when the reading of the status began.
func subscriberViews(defs config.Definitions, current status.Status, askedAt time.Time) []subscriberView {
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
		view := newSubscriberView(s, def.Scope, def.Description)
		view.def = def
		view.Outdated = s.KnownAt.Before(askedAt)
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
		view := newSubscriberView(asSubscriber(name, c), c.Scope, grants[c.Grant].Description)
		view.Grant = c.Grant
		view.Outdated = c.State == status.Silent
		view.SeenAt = c.SeenAt
		view.entities = grants[c.Grant].Entities
		all = append(all, view)
	}
	slices.SortStableFunc(all, func(a, b subscriberView) int {
		return cmp.Or(cmp.Compare(a.Scope, b.Scope), cmp.Compare(a.Name, b.Name))
	})
	return all
}

// asSubscriber returns a consumer's status in the shape that the pages show.
func asSubscriber(name string, c status.ConsumerStatus) status.SubscriberStatus {
	return status.SubscriberStatus{
		Name: name, Activity: status.Activity{State: c.State, LagSeconds: c.LagSeconds, Reasons: c.Reasons, Stalls: c.Stalls},
		Batch: c.Batch, Parked: c.Parked, KnownAt: c.SeenAt, VerifiedAt: c.VerifiedAt, Differences: c.Differences,
	}
}

// worstFirst sorts the most urgent first. It ignores changes in flight, so that rows do not jump about as a page refreshes.
func worstFirst(all []subscriberView) []subscriberView {
	rank := func(s subscriberView) (condition, float64) {
		switch s.Condition {
		case unseen:
			return upToDate, -1
		case syncing:
			return upToDate, 0
		}
		return s.Condition, s.LagSeconds
	}
	slices.SortStableFunc(all, func(a, b subscriberView) int {
		conditionA, lagA := rank(a)
		conditionB, lagB := rank(b)
		return cmp.Or(cmp.Compare(conditionB, conditionA), cmp.Compare(lagB, lagA))
	})
	return all
}

// summary adds up some subscribers.
type summary struct {
	Count, Parked int
	NeedAttention int
	Unseen        int
	Worst         condition
	LagSeconds    float64
}

func (sum *summary) add(s subscriberView) {
	sum.Count++
	sum.Parked += s.Parked
	sum.Worst = max(sum.Worst, s.Condition)
	sum.LagSeconds = max(sum.LagSeconds, s.LagSeconds)
	if s.NeedsAttention() {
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
