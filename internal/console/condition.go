package console

import (
	"slices"

	"github.com/tidings/tidings/internal/site/status"
)

// condition is how the console shows one of the findings of package status. A higher one is more urgent.
type condition int

const (
	upToDate condition = iota
	unseen             // a grant that nobody uses, or whose consumer reports no position
	syncing
	starting
	loading
	behind
	paused
	different
	hasParked
	brokerDown
	unknown
	silent
	stopped
	stalled
	temporalDown
)

var conditions = [...]struct {
	word     phrase
	tone     string
	headline phrase // the overview's, when nothing is more urgent
}{
	upToDate:     {phrase("up to date"), "good", phrase("Everything is up to date")},
	unseen:       {phrase("never seen"), "idle", phrase("Up to date, apart from grants that were never seen")},
	syncing:      {phrase("syncing"), "good", phrase("Changes are flowing")},
	starting:     {phrase("starting"), "busy", phrase("Part of the sync is starting")},
	loading:      {phrase("loading"), "busy", phrase("Records are being loaded")},
	behind:       {phrase("behind"), "warn", phrase("Some data is late")},
	paused:       {phrase("paused"), "idle", phrase("Part of the sync is paused")},
	different:    {phrase("different"), "warn", phrase("A target differs from the source")},
	hasParked:    {phrase("parked"), "warn", phrase("Some records have not arrived")},
	brokerDown:   {phrase("down"), "bad", phrase("The broker is down")},
	unknown:      {phrase("unknown"), "bad", phrase("Part of the sync cannot be asked")},
	silent:       {phrase("silent"), "bad", phrase("A consumer has gone silent")},
	stopped:      {phrase("stopped"), "bad", phrase("Part of the sync is not running")},
	stalled:      {phrase("stalled"), "bad", phrase("The sync is stalled")},
	temporalDown: {phrase("down"), "bad", phrase("Temporal is down")},
}

func (c condition) String() string { return string(conditions[c].word) }

// Tone returns the CSS class of the condition's colour.
func (c condition) Tone() string { return conditions[c].tone }

var conditionOfState = map[status.State]condition{
	status.UpToDate:  upToDate,
	status.Unseen:    unseen,
	status.Starting:  starting,
	status.Loading:   loading,
	status.Paused:    paused,
	status.Behind:    behind,
	status.Different: different,
	status.Silent:    silent,
	status.Stopped:   stopped,
	status.Stalled:   stalled,
}

func conditionOf(a status.Activity) condition {
	if a.InFlight() {
		return syncing
	}
	c, listed := conditionOfState[a.State]
	if !listed {
		return unknown
	}
	return c
}

// badges are the conditions that a subscriber or an entity has at once, its state first. There is at least one.
type badges []condition

// with adds a condition, which replaces a green one.
func (b badges) with(c condition) badges {
	b = slices.DeleteFunc(b, func(old condition) bool { return old == c || old.Tone() == "good" })
	return append(b, c)
}
