package writer

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/tidings/tidings/client/wire"
)

// Holder is the subscriber that a ledger belongs to. Its name does not tell, since subscribers of
// different sites may have one name and one target.
type Holder struct {
	Site     string     `json:"site"`
	Origin   string     `json:"origin"`
	Scope    wire.Scope `json:"scope"`
	Entities []string   `json:"entities"`
}

// identity is what an engine has learnt of itself: its site's id, and the name of its ledger once it has one.
type identity struct{ site, ledger string }

func (e *Engine) site() string {
	if known := e.identity.Load(); known != nil {
		return known.site
	}
	return e.Home.Site
}

func (e *Engine) holder() *Holder {
	return &Holder{Site: e.site(), Origin: e.Home.Origin, Scope: e.Def.Scope, Entities: e.Reads().Entities}
}

func (e *Engine) holds(s State) bool { return s.Holder != nil && s.Holder.Site == e.site() }

// State reads the subscriber's state from its target.
func (e *Engine) State(ctx context.Context) (State, error) {
	if known := e.identity.Load(); known != nil && known.ledger != "" {
		s, err := e.readState(ctx, known.ledger)
		if err != nil || e.holds(s) {
			return s, err
		}
	}
	ledgers, free, err := e.namesakes(ctx)
	if err != nil {
		return State{}, err
	}
	var latest Revision
	if !slices.ContainsFunc(ledgers, e.holds) {
		latest, err = e.latest(ctx)
		if err != nil {
			return State{}, err
		}
	}
	if i := slices.IndexFunc(ledgers, e.holds); i >= 0 {
		e.identity.Store(&identity{site: e.site(), ledger: ledgers[i].ledger})
		return ledgers[i], nil
	}
	return e.inherit(ctx, latest, ledgers, free)
}

// namesakes returns the ledgers of all subscribers with this one's name, and the state of the next
// ledger to be opened. They are called NAME, NAME/2, NAME/3 and so on.
func (e *Engine) namesakes(ctx context.Context) (ledgers []State, free State, err error) {
	for name := e.Def.Name; ; name = fmt.Sprintf("%s/%d", e.Def.Name, len(ledgers)+1) {
		s, err := e.readState(ctx, name)
		if err != nil || s.Step == 0 {
			return ledgers, s, err
		}
		ledgers = append(ledgers, s)
	}
}

// inherit returns the ledger that the subscriber left under another site's id or under none, or else
// the free one. Its next step makes it the holder.
//
// Two hubs may have one address, such as localhost, so the later one can take a ledger by mistake.
// The earlier one then finds a later revision of another hub in it, and loads into a ledger of its own,
// from its old place among events.
func (e *Engine) inherit(ctx context.Context, latest Revision, ledgers []State, free State) (State, error) {
	ledgers = slices.DeleteFunc(ledgers, func(s State) bool { return s.Holder != nil && !s.Holder.overlaps(e.holder()) })
	if len(ledgers) == 0 {
		return free, nil
	}
	epoch, err := e.hubEpoch(ctx, ledgers)
	if err != nil {
		return State{}, err
	}
	chosen := free
	for _, s := range ledgers {
		sameHub := epoch != "" && s.epoch() == epoch
		sameOrigin := s.Holder != nil && s.Holder.Origin == e.Home.Origin
		switch {
		case s.Holder == nil && (sameHub || s.Rules == e.rules || s.Cursor == ""):
			chosen = s
		case latest.precedes(s) && (sameHub || sameOrigin && s.Cursor == ""):
			return State{}, e.superseded(latest, s)
		case sameHub, sameOrigin && !latest.precedes(s) && (chosen.Step == 0 || s.Rules == e.rules):
			chosen = s
		}
		if sameHub {
			break
		}
	}
	chosen.Unclaimed = chosen.Step > 0
	place := lastPlace(e.site(), ledgers)
	chosen.displaceHolder()
	if place != "" && chosen.epoch() != epoch {
		chosen.Cursor, chosen.Outdated = place, true
	}
	return chosen, nil
}

// displaceHolder keeps the cursor of a ledger's holder, who would else lose its place among events.
func (s *State) displaceHolder() {
	if s.Holder == nil || s.Cursor == "" {
		return
	}
	displaced := map[string]string{}
	maps.Copy(displaced, s.Displaced)
	displaced[s.Holder.Site] = s.Cursor
	s.Displaced = displaced
}

// lastPlace returns the furthest cursor at which a site was displaced from any of the ledgers, or "".
func lastPlace(site string, ledgers []State) (place string) {
	var furthest wire.Turn
	for _, s := range ledgers {
		cursor, err := wire.ParseCursor(s.Displaced[site])
		if err != nil || cursor.EventPlace() < furthest {
			continue
		}
		place, furthest = s.Displaced[site], cursor.EventPlace()
	}
	return place
}

// hubEpoch returns "" where the hub need not or cannot be asked: for a lone ledger without a holder
// that has the subscriber's rules, and for a site that has yet to be applied.
func (e *Engine) hubEpoch(ctx context.Context, ledgers []State) (string, error) {
	if len(ledgers) == 1 && ledgers[0].Holder == nil && ledgers[0].Rules == e.rules {
		return "", nil
	}
	hub, err := e.Feed.Hub(ctx)
	if err != nil && e.site() != "" {
		return "", err
	}
	return hub.Epoch, nil
}

// overlaps reports whether two subscribers could be given the same record.
func (h *Holder) overlaps(other *Holder) bool {
	return (h.Scope.Contains(other.Scope) || other.Scope.Contains(h.Scope)) &&
		slices.ContainsFunc(h.Entities, func(entity string) bool { return slices.Contains(other.Entities, entity) })
}

// Claim makes the subscriber the holder of a ledger that it inherits, and changes nothing else.
func (e *Engine) Claim(ctx context.Context, from State) error {
	w, err := e.begin(ctx, from)
	if err != nil {
		return err
	}
	_, err = w.run(ctx, func() {})
	return err
}
