package writer

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/store"
)

// CurrentProof returns a stored proof, or the zero Proof if it is void: the subscriber's feed, scope, rules or target
// have changed since, or it has reloaded. Pass the zero State if the target cannot be asked.
func CurrentProof(p store.Proof, def config.Subscriber, s State) store.Proof {
	reloaded := s.Outdated || (s.Step > 0 && p.Load != s.loadID())
	if reloaded || p.Definition != definitionID(def) {
		return store.Proof{}
	}
	return p
}

// definitionID leaves out passwords, so that changing one voids no proof.
func definitionID(def config.Subscriber) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", fingerprint(def), def.Feed.String(), def.Target.String()))
	return hex.EncodeToString(sum[:8])
}

// loadID has the time too, because generations start again in a target that was emptied.
func (s State) loadID() string { return fmt.Sprintf("%d/%d", s.Generation, s.LoadStarted) }
