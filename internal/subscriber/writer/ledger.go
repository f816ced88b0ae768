package writer

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
)

// LedgerOwner identifies the subscriber that a ledger belongs to. A name is not enough, since subscribers of
// different sites may have the same name and the same target.
type LedgerOwner struct {
	Site     string     `json:"site"`
	Origin   string     `json:"origin"`
	Scope    wire.Scope `json:"scope"`
	Entities []string   `json:"entities"`
	Promoted bool       `json:"promoted,omitzero"` // it has ended, and nobody takes the ledger over
}

// identity is what an engine has learnt of itself: its site's id, and the name of its ledger once it has one.
type identity struct{ site, ledger string }

func (e *Engine) site() string {
	if known := e.identity.Load(); known != nil {
		return known.site
	}
	return e.Site.ID
}

func (e *Engine) asLedgerOwner() *LedgerOwner {
	entities := []string{config.AllEntities} // which keeps the checkpoint small
	if !e.Declared.HasWildcard() {
		entities = e.Reads().Entities
	}
	return &LedgerOwner{Site: e.site(), Origin: e.Site.Origin, Scope: e.Def.Scope, Entities: entities}
}

func (e *Engine) ownsLedger(s State) bool { return s.Owner != nil && s.Owner.Site == e.site() }

// State reads the subscriber's state from its target. Once the subscriber has ended, it returns ErrPromoted.
func (e *Engine) State(ctx context.Context) (State, error) {
	s, err := e.findState(ctx)
	if err != nil {
		return State{}, err
	}
	if s.promoted() {
		return State{}, ErrPromoted
	}
	return s, nil
}

func (e *Engine) findState(ctx context.Context) (State, error) {
	if known := e.identity.Load(); known != nil && known.ledger != "" {
		s, err := e.readState(ctx, known.ledger)
		if err != nil || e.ownsLedger(s) {
			return s, err
		}
	}
	ledgers, free, err := e.ledgersWithName(ctx)
	if err != nil {
		return State{}, err
	}
	var latest Revision
	if !slices.ContainsFunc(ledgers, e.ownsLedger) {
		latest, err = e.latestRevision(ctx)
		if err != nil {
			return State{}, err
		}
	}
	if i := slices.IndexFunc(ledgers, e.ownsLedger); i >= 0 {
		e.identity.Store(&identity{site: e.site(), ledger: ledgers[i].ledger})
		return ledgers[i], nil
	}
	return e.inherit(ctx, latest, ledgers, free)
}

// ledgersWithName returns the states of all ledgers of subscribers with this one's name, and that of the first
// unused ledger. They are called NAME, NAME/2, NAME/3 and so on.
func (e *Engine) ledgersWithName(ctx context.Context) (ledgers []State, free State, err error) {
	for name := e.Def.Name; ; name = fmt.Sprintf("%s/%d", e.Def.Name, len(ledgers)+1) {
		s, err := e.readState(ctx, name)
		if err != nil || s.Step == 0 {
			return ledgers, s, err
		}
		ledgers = append(ledgers, s)
	}
}

// inherit chooses a ledger for a subscriber that owns none. It prefers one that the subscriber used under another
// site id (the store was replaced) or that names no owner, and otherwise returns the free one. The subscriber's
// next step makes it the owner.
//
// Two hubs may have the same address, such as localhost, so the newer site can take a ledger by mistake.
// The older site then finds a later revision of another hub in it, and loads into a new ledger. It resumes
// its events from the cursor in State.Displaced.
func (e *Engine) inherit(ctx context.Context, latest Revision, ledgers []State, free State) (State, error) {
	ledgers = slices.DeleteFunc(ledgers, func(s State) bool { return s.Owner != nil && !s.Owner.overlaps(e.asLedgerOwner()) })
	if len(ledgers) == 0 {
		return free, nil
	}
	if slices.ContainsFunc(ledgers, State.promoted) {
		return State{}, ErrPromoted
	}
	epoch, err := e.hubEpoch(ctx, ledgers)
	if err != nil {
		return State{}, err
	}
	chosen := free
	for _, s := range ledgers {
		sameHub := epoch != "" && s.epoch() == epoch
		sameOrigin := s.Owner != nil && s.Owner.Origin == e.Site.Origin
		switch {
		case s.Owner == nil && (sameHub || s.Rules == e.fingerprint || s.Cursor == ""):
			chosen = s
		case latest.precedes(s) && (sameHub || sameOrigin && s.Cursor == ""):
			return State{}, e.superseded(latest, s)
		case sameHub, sameOrigin && !latest.precedes(s) && (chosen.Step == 0 || s.Rules == e.fingerprint):
			chosen = s
		}
		if sameHub {
			break
		}
	}
	chosen.Unclaimed = chosen.Step > 0
	cursor := displacedCursor(e.site(), ledgers)
	chosen.saveOwnerCursor()
	if cursor != "" && chosen.epoch() != epoch {
		chosen.Cursor = cursor
		chosen.Outdated = true
	}
	return chosen, nil
}

// saveOwnerCursor copies the current owner's cursor to Displaced, so that it misses no events if it loses the ledger.
func (s *State) saveOwnerCursor() {
	if s.Owner == nil || s.Cursor == "" {
		return
	}
	displaced := map[string]string{}
	maps.Copy(displaced, s.Displaced)
	displaced[s.Owner.Site] = s.Cursor
	s.Displaced = displaced
}

// displacedCursor returns the furthest cursor at which a site was displaced from any of the ledgers, or "".
func displacedCursor(site string, ledgers []State) (saved string) {
	var furthest wire.EventSeq
	for _, s := range ledgers {
		cursor, err := wire.ParseCursor(s.Displaced[site])
		if err != nil || cursor.EventPosition() < furthest {
			continue
		}
		saved = s.Displaced[site]
		furthest = cursor.EventPosition()
	}
	return saved
}

// hubEpoch returns the hub's epoch. It returns "" when the epoch is not needed (the only ledger has no owner and has
// this subscriber's rules), and when the hub cannot answer because the site has not been applied yet.
func (e *Engine) hubEpoch(ctx context.Context, ledgers []State) (string, error) {
	if len(ledgers) == 1 && ledgers[0].Owner == nil && ledgers[0].Rules == e.fingerprint {
		return "", nil
	}
	hub, err := e.Feed.Hub(ctx)
	if err != nil && e.site() != "" {
		return "", err
	}
	return hub.Epoch, nil
}

// overlaps reports whether two subscribers could be given the same record.
func (o *LedgerOwner) overlaps(other *LedgerOwner) bool {
	if !o.Scope.Contains(other.Scope) && !other.Scope.Contains(o.Scope) {
		return false
	}
	return slices.Contains(o.Entities, config.AllEntities) || slices.Contains(other.Entities, config.AllEntities) ||
		slices.ContainsFunc(o.Entities, func(entity string) bool { return slices.Contains(other.Entities, entity) })
}

// Claim makes the subscriber the owner of a ledger that it inherits, and changes nothing else.
func (e *Engine) Claim(ctx context.Context, from State) error {
	st, err := e.begin(ctx, from)
	if err != nil {
		return err
	}
	_, err = st.run(ctx, func() {})
	return err
}
