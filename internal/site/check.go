package site

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/store/keyfile"
)

// Verdict is the outcome of one of Check's trials.
type Verdict struct {
	Subject  string
	Problems []string // each with its remedy
	Warnings []string
}

// Judge returns the verdict on a server that was tried.
func Judge(subject string, err error, remedy string) Verdict {
	if err == nil {
		return Verdict{Subject: subject}
	}
	return Verdict{Subject: subject, Problems: []string{fmt.Sprintf("%v; %s", err, remedy)}}
}

const reachRemedy = "check that the server runs, and the URL's host, port, user and password"

// Check tries all of a file but Temporal, goes on after any failure, and changes nothing.
func Check(ctx context.Context, file *config.File, engines Engines) []Verdict {
	s := newSite(file, engines)
	defer s.Close()
	err := s.find(ctx)
	var warnings []string
	if err == nil && errors.Is(s.Store.CheckFormat(ctx), store.ErrTooOld) {
		warnings = []string{store.ErrTooOld.Error()}
	}
	if warnings != nil || errors.Is(err, store.ErrNotApplied) {
		err = s.Store.MayMigrate(ctx)
	}
	var unfit []string
	if err == nil {
		unfit, err = s.encodingProblems(ctx)
	}
	verdicts := []Verdict{Judge("store "+file.Store.String(), err, reachRemedy)}
	if errors.Is(err, store.ErrNoKey) || errors.Is(err, keyfile.ErrUnusable) {
		verdicts[0].Problems = []string{err.Error()} // which has its own remedy
		s.Revision = store.Revision{}
	}
	verdicts[0].Problems, verdicts[0].Warnings = append(verdicts[0].Problems, unfit...), warnings

	var entities []source.Entity
	if file.Hub != nil {
		var v Verdict
		entities, v = s.checkSource(ctx)
		verdicts = append(verdicts, v)
	}
	if s.Broker != nil {
		verdicts = append(verdicts, s.checkBroker(ctx))
	}
	for _, t := range s.planTargets(ctx, file, entities) {
		v := Judge(fmt.Sprintf("subscriber %s, target %s", t.Subscriber.Name, t.Subscriber.Target), t.Unchecked, reachRemedy)
		v.Problems = append(v.Problems, t.problems...)
		verdicts = append(verdicts, v)
	}
	return verdicts
}

func (s *Site) checkSource(ctx context.Context) (entities []source.Entity, v Verdict) {
	var problems []string
	var findings []source.Finding
	err := s.openHub(s.File.Hub)
	if err == nil {
		entities, problems, err = s.describe(ctx, s.File, nil)
		problems = append(problems, hiddenProblems(s.File, entities)...)
	}
	if err == nil {
		findings, err = s.findings(ctx, entities)
	}
	if p, ok := s.Source.(source.Privileged); ok && err == nil && len(entities) > 0 {
		var lacking []string
		if lacking, err = p.Lacking(ctx, entities); len(lacking) > 0 {
			problems = append(problems, "apply needs privileges that the role lacks. Have an administrator run what tidings plan prints, or give it "+strings.Join(lacking, "; "))
		}
	}
	v = Judge("source "+s.File.Hub.Source.String(), err, reachRemedy)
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

// findings checks the applied entities in full. Of the others it is no fault that apply has yet to run.
func (s *Site) findings(ctx context.Context, described []source.Entity) (findings []source.Finding, err error) {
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
