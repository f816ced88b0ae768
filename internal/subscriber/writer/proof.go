package writer

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/store"
)

// CurrentProof returns a stored proof, or the zero Proof if it is void: the subscriber's feed, scope or target
// have changed since, or it has reloaded all its entities. Pass the zero State if the target cannot be asked.
// A reload of some entities, or a change of their rules, voids only the time of the proof, since the differences may lie in the others.
func CurrentProof(p store.Proof, def config.Subscriber, s State) store.Proof {
	sameRules := p.Definition == definitionID(def)
	changedInPart := s.RulesChanged || sameRules && len(s.Reloads) > 0
	switch {
	case s.Outdated || !strings.HasPrefix(p.Definition, endsID(def)):
		return store.Proof{}
	case sameRules && (s.Step == 0 || p.Load == s.loadID()):
		return p
	case changedInPart && strings.HasPrefix(p.Load, s.generationPrefix()):
		p.EqualAt = time.Time{}
		return p
	}
	return store.Proof{}
}

func definitionID(def config.Subscriber) string { return endsID(def) + fingerprint(def) }

// endsID identifies what a subscriber reads and where it writes. It leaves out passwords, so that changing one voids no proof.
func endsID(def config.Subscriber) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", def.Scope, def.Feed.String(), def.Target.String()))
	return hex.EncodeToString(sum[:8])
}

// loadID has the time too, because generations start again in a target that was emptied.
func (s State) loadID() string { return s.generationPrefix() + fmt.Sprint(s.LoadStarted) }

func (s State) generationPrefix() string { return fmt.Sprintf("%d/", s.Generation) }
