package console

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site/admin"
)

// consentLabels has the text of the box that accepts each kind of risk.
var consentLabels = map[admin.RiskKind]phrase{
	admin.Undoes:      phrase("Undo their changes"),
	admin.Empties:     phrase("Remove every row of these tables"),
	admin.Removes:     phrase("Remove these rows"),
	admin.Disconnects: phrase("Apply anyway, though it stops the subscriber"),
}

// consent is a plan's risks of one kind, which the user accepts together.
type consent struct {
	Kind     admin.RiskKind
	Label    phrase
	Risks    []string
	Unlisted int
}

// IsConflict reports whether the risks are to the work of others.
func (c consent) IsConflict() bool { return c.Kind == admin.Undoes }

// planView is what the page shows of a plan besides its diffs and SQL, in the user's language.
type planView struct {
	ID       string // see planID
	Consents []consent
	Warnings []string
	Notes    []string

	Replaced   bool // the user asked to apply another plan, which was out of date
	Unaccepted bool // the user asked to apply this one, and left a box unticked
}

// showPlan puts a plan on the proposal's page.
func (req *request) showPlan(p *proposal, plan *admin.Plan, defs config.Definitions) (err error) {
	applied := req.current.Revision.Definitions
	p.Plan = plan
	p.Meanwhile = nil // the plan's risks say which of those it would undo
	p.View = planView{Warnings: req.translate(p, plan.Warnings()), Notes: req.translate(p, plan.Notes())}
	for _, kind := range plan.RiskKinds() {
		risks, omitted := admin.FirstRisks(slices.DeleteFunc(slices.Clone(plan.Risks), func(r admin.Risk) bool { return r.Kind != kind }))
		var sentences []admin.Sentence
		for _, r := range risks {
			sentences = append(sentences, r.Text)
		}
		c := consent{Kind: kind, Label: consentLabels[kind], Risks: req.translate(p, sentences), Unlisted: omitted}
		p.View.Consents = append(p.View.Consents, c)
	}
	p.View.ID, err = planID(plan, applied, defs)
	if err != nil {
		return err
	}
	p.Diffs, err = diffsOf(applied, defs)
	for i, d := range p.Diffs.Items {
		undoes := func(r admin.Risk) bool { return r.Kind == admin.Undoes && r.Item == d.Item }
		p.Diffs.Items[i].Conflicts = slices.ContainsFunc(plan.Risks, undoes)
	}
	return err
}

func (req *request) translate(p *proposal, sentences []admin.Sentence) (texts []string) {
	for _, s := range sentences {
		texts = append(texts, p.keys.scrub(req.lang.say(phrase(s.Format), s.Args...)))
	}
	return texts
}

// planID identifies what a plan's page shows: its changes and its risks. It leaves out counts of rows, which change by
// themselves, and secrets, which could be guessed from it.
func planID(plan *admin.Plan, applied, defs config.Definitions) (string, error) {
	sum := sha256.New()
	_, _ = fmt.Fprintln(sum, plan.Number) // a hash takes every write
	for _, item := range applied.Differing(defs) {
		text, err := defs.Text(item, new(hashKeys).hide)
		if err != nil {
			return "", err
		}
		_, _ = fmt.Fprintf(sum, "%q %q\n", item, text)
	}
	for _, r := range plan.Risks {
		_, _ = fmt.Fprintf(sum, "%q %q %q\n", r.Kind, r.Item, r.Which)
	}
	return hex.EncodeToString(sum.Sum(nil)[:16]), nil
}

// consents reports whether the request is for the very plan that p shows, and accepts all its risks. If not, p says why.
func (req *request) consents(p *proposal) bool {
	seen := req.field("plan")
	if seen == "" { // no plan was shown, so there is none to be out of date, and no risk that the user has seen
		p.View.Unaccepted = len(p.Plan.Risks) > 0
		return !p.View.Unaccepted
	}
	if seen != p.View.ID {
		p.View.Replaced = true
		return false
	}
	unticked := func(c consent) bool { return !slices.Contains(req.r.PostForm["accept"], string(c.Kind)) }
	p.View.Unaccepted = slices.ContainsFunc(p.View.Consents, unticked)
	return !p.View.Unaccepted
}
