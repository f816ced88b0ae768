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
func (s Status) Concerns() []Concern {
	var all []Concern
	add := func(who string, texts []string) {
		for _, text := range texts {
			all = append(all, Concern{Who: who, Text: text})
		}
	}
	add("Temporal", s.Temporal.concerns())
	add("broker", s.Broker.concerns())
	if s.Hub != nil {
		add("hub "+s.Hub.Name, s.Hub.concerns())
	}
	for _, sub := range s.Subscribers {
		add("subscriber "+sub.Name, sub.concerns())
	}
	return all
}

// NeedsAttention reports whether the service is down.
func (s Service) NeedsAttention() bool { return s.State == Down }

// NeedsAttention reports whether the role will not become up to date unless someone acts. A pause alone is someone's choice.
func (a Activity) NeedsAttention() bool {
	if slices.Contains([]State{Paused, Starting}, a.State) {
		return false
	}
	return len(a.Reasons) > 0 || slices.Contains([]State{Stopped, Stalled, Different, Unknown, Silent}, a.State)
}

// NeedsAttention also counts records that cannot be published.
func (h HubStatus) NeedsAttention() bool { return h.Activity.NeedsAttention() || len(h.Problems) > 0 }

// NeedsAttention also counts parked records and differences, even during a pause.
func (sub SubscriberStatus) NeedsAttention() bool {
	return sub.Activity.NeedsAttention() || sub.Parked > 0 || sub.Differences > 0
}

func (s Service) concerns() []string {
	if s.State != Down {
		return nil
	}
	return []string{s.Text}
}

func (a Activity) concerns() []string {
	var texts []string
	for _, r := range a.Reasons {
		texts = append(texts, r.String())
	}
	lag := time.Duration(a.LagSeconds * float64(time.Second))
	switch {
	case len(texts) > 0, a.State == UpToDate, a.State == Different:
		return texts
	case a.State != Behind:
		return []string{"it is " + string(a.State)}
	case lag > MaxHealthyLag:
		return []string{fmt.Sprintf("a change has waited for %s", lag.Round(time.Second))}
	}
	return nil
}

func (h HubStatus) concerns() []string {
	texts := h.Activity.concerns()
	if len(h.Problems) > 0 {
		texts = append(texts, "some records cannot be published; tidings status lists them")
	}
	return texts
}

func (sub SubscriberStatus) concerns() []string {
	texts := sub.Activity.concerns()
	if sub.Parked > 0 {
		texts = append(texts, fmt.Sprintf("parked records: %d; see: tidings parked %s", sub.Parked, sub.Name))
	}
	if sub.Differences > 0 {
		texts = append(texts, fmt.Sprintf("differences at the last verify: %d; run: tidings verify --repair %s", sub.Differences, sub.Name))
	}
	return texts
}
