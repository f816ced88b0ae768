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

// CurrentProof returns a stored proof, or the zero Proof if it is void: the subscriber's feed, scope, rules or target
// have changed since, or it has reloaded. Pass the zero State if the target cannot be asked.
// A reload of some entities voids only the time of the proof, since the differences may lie in the others.
func CurrentProof(p store.Proof, def config.Subscriber, s State) store.Proof {
	switch {
	case s.Outdated || p.Definition != definitionID(def):
		return store.Proof{}
	case s.Step == 0 || p.Load == s.loadID():
		return p
	case len(s.Reloads) > 0 && strings.HasPrefix(p.Load, s.generationPrefix()):
		p.EqualAt = time.Time{}
		return p
	}
	return store.Proof{}
}

// definitionID leaves out passwords, so that changing one voids no proof.
func definitionID(def config.Subscriber) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", fingerprint(def), def.Feed.String(), def.Target.String()))
	return hex.EncodeToString(sum[:8])
}

// loadID has the time too, because generations start again in a target that was emptied.
func (s State) loadID() string { return s.generationPrefix() + fmt.Sprint(s.LoadStarted) }

func (s State) generationPrefix() string { return fmt.Sprintf("%d/", s.Generation) }
