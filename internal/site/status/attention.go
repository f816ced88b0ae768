package status

import (
	"fmt"
	"slices"
	"time"
)

// MaxHealthyLag is the lag up to which changes count as in flight. A busy site is never without them.
const MaxHealthyLag = 30 * time.Second

// Concern is one thing that keeps a site from being well.
type Concern struct {
	Who  string `json:"who"` // such as "Temporal", "hub edu" or "subscriber city"
	Text string `json:"text"`
}

// String returns the concern as one line.
func (c Concern) String() string { return c.Who + ": " + c.Text }

// Concerns lists what keeps status --check from passing. It is empty when all is well.
// What a subscriber only suffers from Temporal or from this site's hub is listed once, at its cause.
func (s Status) Concerns() []Concern {
	var all []Concern
	shared := map[string]bool{}
	add := func(who string, texts []string) {
		for _, text := range texts {
			if !shared[text] {
				all = append(all, Concern{Who: who, Text: text})
			}
		}
	}
	add("Temporal", s.Temporal.concerns())
	add("broker", s.Broker.concerns())
	add("process", textsOf(s.Reasons))
	shared[s.Temporal.Text] = true
	if s.Hub != nil {
		add("hub "+s.Hub.Name, s.Hub.concerns())
		for _, text := range textsOf(s.Hub.Reasons) {
			shared[text] = true
		}
	}
	for _, sub := range s.Subscribers {
		add("subscriber "+sub.Name, sub.concerns())
	}
	for _, c := range s.Consumers {
		add("grant "+c.Grant+", consumer "+c.Name, c.concerns())
	}
	return all
}

// NeedsAttention reports whether the service is down.
func (s Service) NeedsAttention() bool { return s.State == Down }

// NeedsAttention reports whether the role will not become up to date unless someone acts.
// A pause alone is someone's choice.
func (a Activity) NeedsAttention() bool {
	return len(a.Reasons) > 0 || slices.Contains([]State{Stopped, Stalled, Different, Unknown, Silent}, a.State)
}

// NeedsAttention also counts records that cannot be published, and new tables that wait for an administrator.
func (h HubStatus) NeedsAttention() bool {
	return h.Activity.NeedsAttention() || len(h.Problems) > 0 || h.Script != ""
}

// NeedsAttention also counts parked records and differences, even during a pause.
func (sub SubscriberStatus) NeedsAttention() bool {
	return sub.Activity.NeedsAttention() || sub.Parked > 0 || sub.Differences > 0 || sub.lacksValues()
}

func (s Service) concerns() []string {
	if s.State != Down {
		return nil
	}
	return []string{s.Text}
}

func textsOf(reasons []Reason) (texts []string) {
	for _, r := range reasons {
		texts = append(texts, r.String())
	}
	return texts
}

func (a Activity) concerns() []string {
	texts := textsOf(a.Reasons)
	lag := time.Duration(a.LagSeconds * float64(time.Second))
	switch {
	case a.State == Stopped:
		return append(texts, "no process runs it; "+ErrNotRunning.Error())
	case slices.Contains([]State{Paused, Starting, Loading}, a.State):
		return append(texts, "it is "+string(a.State))
	case len(texts) == 0 && lag > MaxHealthyLag:
		return []string{fmt.Sprintf("a change has waited for %s", lag.Round(time.Second))}
	}
	return texts
}

func (h HubStatus) concerns() []string {
	texts := h.Activity.concerns()
	if h.Script != "" {
		texts = append(texts, "new tables wait for their triggers; have an administrator run the script that tidings status prints")
	}
	for _, e := range h.Entities {
		if e.Paused && !e.HasPending { // with work pending, the pause is among the reasons
			texts = append(texts, "entity "+e.Name+": it is paused")
		}
	}
	return texts
}

func (sub SubscriberStatus) concerns() []string {
	texts := sub.Activity.concerns()
	if sub.Parked > 0 {
		texts = append(texts, fmt.Sprintf("parked records: %d; see why with: tidings parked list", sub.Parked))
	}
	for _, note := range sub.Notes {
		if note.Differs {
			texts = append(texts, note.String())
		}
	}
	if sub.Differences > 0 {
		texts = append(texts, fmt.Sprintf(
			"differences at the last verify: %d; run tidings verify %s --repair, or verify again if you have fixed the rows",
			sub.Differences, sub.Name))
	}
	return texts
}

// concerns has only what the consumer reports itself. The hub cannot tell a silent or slow one from one that
// has been retired, or that reads once a day.
func (c ConsumerStatus) concerns() []string {
	if c.State == Silent {
		return nil
	}
	texts := slices.Clone(c.Stalls)
	if c.Parked > 0 {
		texts = append(texts, fmt.Sprintf("parked records: %d", c.Parked))
	}
	if c.Differences > 0 {
		texts = append(texts, fmt.Sprintf("differences at its last verify: %d", c.Differences))
	}
	return texts
}
