package admin

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/source/mysql"
	"github.com/tidings/tidings/internal/source/postgres"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var sourceEngines = site.Engines{Source: func(o source.Options) (source.Source, error) {
	if o.URL.Scheme() == "mysql" {
		return mysql.New(o)
	}
	return postgres.New(o)
}}

// evolveRig is a hub with one entity, kid. The test runs its rounds and its batches.
type evolveRig struct {
	*site.Site
	t       *testing.T
	db      *testenv.DB
	isMySQL bool
	header  string // of the config, up to the entities
}

func onBothEngines(t *testing.T, test func(r *evolveRig)) {
	t.Parallel()
	for name, open := range map[string]func(testing.TB) *testenv.DB{"postgres": testenv.Postgres, "mariadb": testenv.MariaDB} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := &evolveRig{t: t, db: open(t), isMySQL: name == "mariadb"}
			r.header = fmt.Sprintf("store: '%s'\nmqtt: {url: '%s'}\nhub:\n  name: h%s\n  source: '%s'\n  entities:\n",
				string(testenv.Postgres(t).URL), string(testenv.Broker(t)), store.NewID(), string(r.db.URL))
			test(r)
		})
	}
}

// apply applies a config whose kid has these settings, which begin on line 8. More lines may follow them.
func (r *evolveRig) apply(settings string, publish ...string) error {
	path := filepath.Join(r.t.TempDir(), "tidings.yaml")
	require.NoError(r.t, os.WriteFile(path, []byte(r.header+"    kid:\n      "+settings+"\n"), 0o600))
	return r.applyFile(path, publish...)
}

func (r *evolveRig) applyFile(path string, publish ...string) error {
	file, err := config.Load(path)
	require.NoError(r.t, err)
	draft, err := site.Draft(r.t.Context(), file, sourceEngines)
	require.NoError(r.t, err)
	defer draft.Close()
	plan, err := NewPlan(r.t.Context(), draft, file, publish...)
	if err != nil {
		return err
	}
	require.NoError(r.t, Apply(r.t.Context(), draft, plan, "test"))
	if r.Site == nil {
		r.Site, err = site.Open(r.t.Context(), file, sourceEngines)
		require.NoError(r.t, err)
		r.t.Cleanup(r.Close)
	}
	return nil
}

// migrate runs statements, and then rounds until the hub has dealt with them.
func (r *evolveRig) migrate(statements string) {
	r.t.Helper()
	r.db.Exec(statements)
	require.NoError(r.t, r.Hub.Look(r.t.Context()))
	for range 4 {
		require.NoError(r.t, NewReviser(r.Site).Round(r.t.Context()))
		if !r.state().Following {
			return
		}
	}
	r.t.Fatal("the hub does not come to rest")
}

func (r *evolveRig) state() store.EntityState {
	states, err := r.Store.Entities().States(r.t.Context())
	require.NoError(r.t, err)
	return states[0]
}

func (r *evolveRig) revision() store.Revision {
	rev, err := r.Store.Revisions().Latest(r.t.Context())
	require.NoError(r.t, err)
	return rev
}

// shape lists the published columns, each as NAME or NAME=IDENTITY, and then the withheld identities as -IDENTITY.
func (r *evolveRig) shape() string {
	schema := r.revision().Entities[0].Schema
	var words []string
	for _, c := range schema.Columns {
		words = append(words, strings.TrimSuffix(c.Name+"="+c.ID, "="))
	}
	for _, identity := range schema.Withheld {
		words = append(words, "-"+identity)
	}
	return strings.Join(words, " ")
}

// published runs a few batches, and returns all that a new consumer then gets.
func (r *evolveRig) published() string {
	ctx := r.t.Context()
	for range 3 {
		head, err := r.Hub.Head(ctx)
		require.NoError(r.t, err)
		_, err = r.Hub.Scan(ctx, head.Batch+1)
		require.NoError(r.t, err)
		_, err = r.Hub.Transform(ctx, head.Batch+1)
		require.NoError(r.t, err)
	}
	page, err := r.Feed.Page(ctx, wire.Query{})
	require.NoError(r.t, err)
	return fmt.Sprintf("%s", page.Messages)
}
