package subscriber

import (
	"context"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

// Verify compares the target with the source, once any run that this process has under way has ended. The findings
// name keys, so it keeps them in the store under a workflow run's id, and returns only their counts.
func (s *Subscriber) Verify(ctx context.Context, run string, options writer.VerifyOptions) (writer.Tally, error) {
	s.verifying.Lock()
	defer s.verifying.Unlock()
	started := time.Now()
	engine, err := s.Engine.Current(ctx)
	if err != nil {
		return writer.Tally{}, err
	}
	findings, err := engine.Verify(ctx, options)
	if err != nil {
		return writer.Tally{}, err
	}
	body, err := json.Marshal(findings, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return writer.Tally{}, err
	}
	verifications := s.Site.Verifications()
	if findings.Conclusive() {
		if err := verifications.SaveProof(ctx, findings.Proof(engine.Declared, run), time.Since(started)); err != nil {
			return writer.Tally{}, err
		}
	}
	verification := store.Verification{Run: run, Subscriber: s.Engine.Def.Name, Findings: body}
	return findings.Tally, verifications.Save(ctx, verification, KeepHistory)
}
