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

// CheckResult is the outcome of one of Check's trials.
type CheckResult struct {
	Subject  string
	Problems []string // each with its remedy
	Warnings []string
}

// NewCheckResult returns the result on a server that was tried.
func NewCheckResult(subject string, err error, remedy string) CheckResult {
	if err == nil {
		return CheckResult{Subject: subject}
	}
	return CheckResult{Subject: subject, Problems: []string{fmt.Sprintf("%v; %s", err, remedy)}}
}

const reachRemedy = "check that the server runs, and the URL's host, port, user and password"

// Check tries all of a file but Temporal, goes on after any failure, and changes nothing.
func Check(ctx context.Context, file *config.File, engines site.Engines) []CheckResult {
	s := site.New(file, engines)
	defer s.Close()
	err := s.OpenStore(ctx)
	var warnings []string
	if err == nil && errors.Is(s.Store.CheckFormat(ctx), store.ErrTooOld) {
		warnings = []string{store.ErrTooOld.Error()}
	}
	if warnings != nil || errors.Is(err, store.ErrNotApplied) {
		err = s.Store.MayMigrate(ctx)
	}
	var unfit []string
	if err == nil {
		unfit, err = encodingProblems(ctx, s)
	}
	results := []CheckResult{NewCheckResult("store "+file.Store.String(), err, reachRemedy)}
	if errors.Is(err, store.ErrNoKey) || errors.Is(err, keyfile.ErrUnusable) {
		results[0].Problems = []string{err.Error()} // which has its own remedy
		s.Revision = store.Revision{}
	}
	results[0].Problems, results[0].Warnings = append(results[0].Problems, unfit...), warnings

	var entities []source.Entity
	if file.Hub != nil {
		var v CheckResult
		entities, v = checkSource(ctx, s)
		results = append(results, v)
	}
	if s.Broker != nil {
		results = append(results, checkBroker(ctx, s))
	}
	for _, t := range planTargets(ctx, s, file, entities) {
		v := NewCheckResult(fmt.Sprintf("subscriber %s, target %s", t.Subscriber.Name, t.Subscriber.Target), t.Unchecked, reachRemedy)
		v.Problems = append(v.Problems, t.problems...)
		results = append(results, v)
	}
	return results
}

func checkSource(ctx context.Context, s *site.Site) (entities []source.Entity, v CheckResult) {
	var problems []string
	var findings []source.Finding
	err := s.OpenHub(s.File.Hub)
	if err == nil {
		entities, problems, err = describeEntities(ctx, s, s.File, nil)
		problems = append(problems, hiddenProblems(s.File, entities)...)
	}
	if err == nil {
		findings, err = sourceFindings(ctx, s, entities)
	}
	if p, ok := s.Source.(source.Privileged); ok && err == nil && len(entities) > 0 {
		var lacking []string
		if lacking, err = p.Lacking(ctx, entities); len(lacking) > 0 {
			problems = append(problems, "apply needs privileges that the role lacks. Have an administrator run what tidings plan prints, or give it "+strings.Join(lacking, "; "))
		}
	}
	v = NewCheckResult("source "+s.File.Hub.Source.String(), err, reachRemedy)
	v.Problems = append(v.Problems, problems...)
	for _, f := range findings {
		text := f.Text
		if f.Entity != "" {
			text = s.File.Locate("hub.entities."+f.Entity, f.Text)
		}
		if f.Severity == source.Risk {
			v.Warnings = append(v.Warnings, text)
		} else if !slices.Contains(v.Problems, text) { // the file and the revision may share a fault
			v.Problems = append(v.Problems, text)
		}
	}
	return entities, v
}

// sourceFindings checks the applied entities in full. Of the others it is no fault that apply has yet to run.
func sourceFindings(ctx context.Context, s *site.Site, described []source.Entity) (findings []source.Finding, err error) {
	if len(s.Revision.Entities) > 0 {
		if findings, err = s.Source.Check(ctx, s.Revision.Entities); err != nil {
			return nil, err
		}
	}
	applied := index(s.Revision.Entities, func(e source.Entity) string { return e.Name })
	var fresh []source.Entity
	for _, e := range described {
		if _, known := applied[e.Name]; !known {
			fresh = append(fresh, e)
		}
	}
	if len(fresh) == 0 {
		return findings, nil
	}
	more, err := s.Source.Check(ctx, fresh)
	for _, f := range more {
		if !f.Uninstalled {
			findings = append(findings, f)
		}
	}
	return findings, err
}
