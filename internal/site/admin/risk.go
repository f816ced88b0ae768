package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/store"
)

// Risk is something that a plan destroys, and that whoever applies it must accept.
type Risk struct {
	Kind  RiskKind
	Item  config.Item // the subscriber, entity, grant or hub that it concerns
	Which string      // the table or the revision, which tells the risks of one item apart
	Text  Sentence
}

// RiskKind is what a risk destroys. Its values appear in the console's forms.
type RiskKind string

// The kinds of risk.
const (
	Undoes      RiskKind = "undo"        // an edit that the definitions' author has not seen
	Empties     RiskKind = "empty"       // all rows of a table
	Disconnects RiskKind = "unreachable" // a connection that works
	Removes     RiskKind = "remove"      // some rows of a table, or rows that could not be counted
)

// The kinds of item that only risks name.
const (
	grantItem = "grant"
	hubItem   = "hub"
)

// maxRisksListed bounds the risks of one kind in an error and in the audit trail.
const maxRisksListed = 20

// Blocks reports whether Apply refuses a risk of this kind unless it is accepted.
func (k RiskKind) Blocks() bool { return k != Removes }

// Accept lets Apply take the plan's risks of these kinds.
func (p *Plan) Accept(kinds ...RiskKind) { p.accepted = append(p.accepted, kinds...) }

// RiskKinds returns the kinds of the plan's risks, each once.
func (p *Plan) RiskKinds() []RiskKind { return kindsOf(p.Risks) }

func kindsOf(risks []Risk) (kinds []RiskKind) {
	for _, r := range risks {
		if !slices.Contains(kinds, r.Kind) {
			kinds = append(kinds, r.Kind)
		}
	}
	return kinds
}

// RiskError says that a plan was refused for risks that nobody has accepted.
type RiskError struct{ Risks []Risk }

func (e *RiskError) Error() string {
	return "the change is refused:\n  " + strings.Join(RiskLines(e.Risks), "\n  ")
}

// Kinds returns the kinds of the refused risks, each once.
func (e *RiskError) Kinds() []RiskKind { return kindsOf(e.Risks) }

// FirstRisks returns the first risks of each kind, so that many of one kind cannot hide another, and how many it leaves out.
func FirstRisks(risks []Risk) (first []Risk, omitted int) {
	listed := map[RiskKind]int{}
	for _, r := range risks {
		listed[r.Kind]++
		if listed[r.Kind] <= maxRisksListed {
			first = append(first, r)
		}
	}
	return first, len(risks) - len(first)
}

// RiskLines says the first risks of each kind in words.
func RiskLines(risks []Risk) (lines []string) {
	first, omitted := FirstRisks(risks)
	for _, r := range first {
		lines = append(lines, r.Text.String())
	}
	if omitted > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", omitted))
	}
	return lines
}

// findRisks lists what the plan destroys.
func (p *Plan) findRisks(ctx context.Context, s *site.Site) error {
	if s.Revision.Number == 0 || len(p.Changes) == 0 {
		return nil
	}
	if !s.Revision.Locked { // a locked revision has no rules, scopes or addresses to compare with
		p.Risks = slices.Concat(p.disconnections(ctx, s), p.removals(ctx, s))
	}
	if p.Via != store.ViaFile {
		return nil
	}
	return p.findUndoneConsoleEdits(ctx, s)
}

// blockingRisks returns the risks that need acceptance, split by whether they have it.
func (p *Plan) blockingRisks() (accepted, refused []Risk) {
	for _, r := range p.Risks {
		switch {
		case !r.Kind.Blocks():
		case slices.Contains(p.accepted, r.Kind):
			accepted = append(accepted, r)
		default:
			refused = append(refused, r)
		}
	}
	return accepted, refused
}

// auditRisks adds a refusal or an acceptance of risks to the audit trail.
func auditRisks(ctx context.Context, s *site.Site, entry store.AuditEntry, risks []Risk) error {
	if len(risks) == 0 {
		return nil
	}
	entry.Object = strings.Join(RiskLines(risks), " ")
	return s.Store.AuditTrail().Append(ctx, entry)
}

// refuse returns a *RiskError. What the plan revokes or narrows in grants is saved all the same, since taking access away
// must not wait. Only a scope that has no records is not, as it is most likely mistyped.
func refuse(ctx context.Context, s *site.Site, p *Plan, author string, risks []Risk) error {
	refusal := &RiskError{Risks: risks}
	audited := auditRisks(ctx, s, store.AuditEntry{Actor: author, Address: p.Address, Action: "apply", Refused: true}, risks)
	if s.Revision.Hub == nil || p.Hub == nil {
		return errors.Join(refusal, audited)
	}
	applied := index(s.Revision.Hub.Grants, func(g config.Grant) string { return g.Name })
	grants := slices.Clone(p.Hub.Grants)
	for i, g := range grants {
		item := config.Item{Kind: grantItem, Name: g.Name}
		if slices.ContainsFunc(risks, func(r Risk) bool { return r.Kind == Empties && r.Item == item }) {
			grants[i].Scope = applied[g.Name].Scope
		}
	}
	restrictions := planRestrictions(s, withGrants(s.Revision.Definitions, grants), nil, refusal)
	if restrictions == nil {
		return errors.Join(refusal, audited)
	}
	p.limitTo(restrictions)
	return errors.Join(applyLocked(ctx, s, p, author), audited)
}
