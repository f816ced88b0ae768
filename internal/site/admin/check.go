package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/store/keyfile"
)

// CheckResult is what Check found about one server or subscriber.
type CheckResult struct {
	Subject  string
	Problems []string // each with its remedy
	Warnings []string
}

// NewCheckResult returns a result whose one problem is err with its remedy, or a passing result if err is nil.
func NewCheckResult(subject string, err error, remedy string) CheckResult {
	if err == nil {
		return CheckResult{Subject: subject}
	}
	return CheckResult{Subject: subject, Problems: []string{fmt.Sprintf("%v; %s", err, remedy)}}
}

const reachRemedy = "check that the server runs, and the URL's host, port, user and password"

// Check tests every part of a file except Temporal. It goes on after a failure, and changes nothing.
func Check(ctx context.Context, file *config.File, engines site.Engines) []CheckResult {
	s := site.New(file, engines)
	defer s.Close()
	results := []CheckResult{checkStore(ctx, s)}
	var entities []source.Entity
	if file.Hub != nil {
		result := CheckResult{Subject: "source " + file.Hub.Source.String()}
		var err error
		entities, err = checkSource(ctx, s, &result)
		result.Problems = append(NewCheckResult(result.Subject, err, reachRemedy).Problems, result.Problems...)
		results = append(results, result)
	}
	if s.Broker != nil {
		results = append(results, checkBroker(ctx, s))
	}
	for _, t := range planTargets(ctx, s, s.File, entities) {
		result := NewCheckResult(fmt.Sprintf("subscriber %s, target %s", t.Subscriber.Name, t.Subscriber.Target), t.Unchecked, reachRemedy)
		result.Problems = append(result.Problems, t.problems...)
		result.Warnings = t.Warnings
		results = append(results, result)
	}
	return results
}

// checkStore opens the site's store, and tests that apply could create or migrate it where that is needed.
func checkStore(ctx context.Context, s *site.Site) CheckResult {
	subject := "store " + s.File.Store.String()
	err := s.OpenStore(ctx)
	tooOld := err == nil && errors.Is(s.Store.CheckFormat(ctx), store.ErrTooOld)
	if tooOld || errors.Is(err, store.ErrNotApplied) {
		err = s.Store.MayMigrate(ctx)
	}
	result := NewCheckResult(subject, err, reachRemedy)
	switch {
	case errors.Is(err, store.ErrNoKey), errors.Is(err, keyfile.ErrUnusable):
		result.Problems = []string{err.Error()} // these errors name their own remedy
		s.Revision = store.Revision{}
	case err == nil:
		problems, err := encodingProblems(ctx, s)
		result = NewCheckResult(subject, err, reachRemedy)
		result.Problems = append(result.Problems, problems...)
	}
	if tooOld {
		result.Warnings = []string{store.ErrTooOld.Error()}
	}
	return result
}

// checkSource opens the source, adds its problems and warnings to result, and returns the entities that it could describe.
// The error says why the source could not be asked.
func checkSource(ctx context.Context, s *site.Site, result *CheckResult) ([]source.Entity, error) {
	if err := s.OpenHub(s.File.Hub); err != nil {
		return nil, err
	}
	entities, problems, err := describeEntities(ctx, s, s.File, s.File.Definitions, nil)
	if err != nil {
		return entities, err
	}
	result.Problems = slices.Concat(problems, grantProblems(s.File, entities), paddedScopeProblems(s.File, entities))
	result.Warnings, err = unpublishedTables(ctx, s, s.File.Definitions, entities)
	if err != nil {
		return entities, err
	}
	findings, err := sourceFindings(ctx, s, entities)
	for _, f := range findings {
		text := f.Text
		if f.Entity != "" {
			text = s.File.Locate("hub.entities."+f.Entity, f.Text)
		}
		if f.Severity == source.Risk {
			result.Warnings = append(result.Warnings, text)
		} else if !slices.Contains(result.Problems, text) { // the file and the revision may share a fault
			result.Problems = append(result.Problems, text)
		}
	}
	privileged, ok := s.Source.(source.Privileged)
	if err != nil || !ok || len(entities) == 0 {
		return entities, err
	}
	missing, err := privileged.Lacking(ctx, entities)
	if len(missing) > 0 {
		result.Problems = append(result.Problems, "apply needs privileges that the role lacks. "+
			"Have an administrator run what tidings plan prints, or give it "+strings.Join(missing, "; "))
	}
	return entities, err
}

// sourceFindings checks the applied entities in full. For an entity that is not applied yet, missing capture is no fault.
func sourceFindings(ctx context.Context, s *site.Site, described []source.Entity) (findings []source.Finding, err error) {
	installed := s.Revision.Entities
	if s.Revision.ReadsLog() != s.File.ReadsLog() { // apply has yet to install the file's kind of capture
		installed = nil
	}
	if len(installed) > 0 {
		findings, err = s.Source.Check(ctx, installed)
		if err != nil {
			return nil, err
		}
	}
	applied := index(installed, func(e source.Entity) string { return e.Name })
	var unapplied []source.Entity
	for _, e := range described {
		if _, known := applied[e.Name]; !known {
			unapplied = append(unapplied, e)
		}
	}
	if len(unapplied) == 0 {
		return findings, nil
	}
	more, err := s.Source.Check(ctx, unapplied)
	for _, f := range more {
		if !f.Uninstalled {
			findings = append(findings, f)
		}
	}
	return findings, err
}
