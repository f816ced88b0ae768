package admin

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
)

// planCapture plans the rig's hub with a kind of capture.
func (r *evolveRig) planCapture(kind string) (*site.Site, *Plan) {
	header := strings.Replace(r.header, "  entities:", "  capture: "+kind+"\n  entities:", 1)
	path := filepath.Join(r.t.TempDir(), "tidings.yaml")
	require.NoError(r.t, os.WriteFile(path, []byte(header+"    kid: {table: kid}\n"), 0o600))
	file, err := config.Load(path)
	require.NoError(r.t, err)
	draft, err := site.Draft(r.t.Context(), file, sourceEngines)
	require.NoError(r.t, err)
	r.t.Cleanup(draft.Close)
	plan, err := NewPlan(r.t.Context(), draft, file)
	require.NoError(r.t, err)
	return draft, plan
}

func TestASwitchOfCaptureMayStopAfterAnyStep(t *testing.T) {
	onBothEngines(t, func(r *evolveRig) {
		ctx := r.t.Context()
		r.db.Exec(`CREATE TABLE kid (id int PRIMARY KEY)`)
		require.NoError(r.t, r.apply("table: kid"))
		findsNoFault := func(s *site.Site) {
			r.t.Helper()
			require.NoError(r.t, s.Hub.Look(ctx))
			assert.Empty(r.t, r.state().Broken)
		}
		running := r.Site
		for _, kind := range []string{"log", "triggers"} {
			draft, plan := r.planCapture(kind)
			require.NoError(r.t, install(ctx, draft, plan))
			findsNoFault(running)

			draft, plan = r.planCapture(kind)
			assert.Len(r.t, plan.Resync, 1)
			require.NoError(r.t, install(ctx, draft, plan))
			require.NoError(r.t, draft.Store.Revisions().Save(ctx, plan.SaveInput))
			findsNoFault(draft)

			draft, plan = r.planCapture(kind)
			assert.Empty(r.t, plan.Changes)
			require.NoError(r.t, Apply(ctx, draft, plan, "test"))
			findsNoFault(running) // which has yet to reopen its source
			findsNoFault(draft)

			running, plan = r.planCapture(kind)
			assert.Empty(r.t, plan.Source)
		}
	})
}
