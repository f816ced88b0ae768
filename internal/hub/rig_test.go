package hub_test

import (
	"context"
	"errors"
	"flag"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/source/postgres"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/testing/testenv"
)

// Pass -rapid.seed and -rapid.checks to search further.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "12")
	_ = flag.Set("rapid.nofailfile", "true")
	testenv.Main(m)
}

var (
	ctx  = context.Background()
	tiny = hub.Limits{Changes: 4, Deferred: 3, Bytes: 200, FanOut: 12, Waiting: 3}

	pupils    = config.Entity{Name: "pupil", Table: "pupil", Code: 7, Scope: []string{"district", "school"}}
	rooms     = config.Entity{Name: "room", Table: "room"}
	guardians = config.Entity{Name: "guardian", Table: "guardian", Scope: []string{"district", "school"},
		Query: "SELECT g.id, g.name, p.district, p.school FROM guardian g JOIN pupil p ON p.guardian = g.id",
		Watch: []config.Watch{{Table: "pupil", Key: []string{"guardian"}}}}
)

const schools = `
	CREATE TABLE pupil (id int PRIMARY KEY, name text, district text DEFAULT 'a', school text DEFAULT '1',
		guardian int, rversion int DEFAULT 0);
	CREATE TABLE guardian (id int PRIMARY KEY, name text);
	CREATE TABLE room (id int PRIMARY KEY, name text);`

var errBrokerDown = errors.New("the broker is down")

// recorder is a broker that keeps what it is sent.
type recorder struct {
	mu      sync.Mutex
	down    bool
	packets []hub.Packet
}

func (b *recorder) Publish(_ context.Context, packets []hub.Packet) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.down {
		return errBrokerDown
	}
	b.packets = append(b.packets, packets...)
	return nil
}

// rig is a hub whose steps a test takes one by one. Its store is in a database of its own.
type rig struct {
	t require.TestingT
	*hub.Hub
	db, storeDB *testenv.DB
	site        store.Site
	source      source.Source
	broker      *recorder
	limits      hub.Limits
}

// newRig returns a hub that has loaded what the DDL put in the source.
func newRig(t *testing.T, limits hub.Limits, ddl string, defs ...config.Entity) *rig {
	r := &rig{t: t, db: testenv.Postgres(t), storeDB: testenv.Postgres(t), broker: new(recorder), limits: limits}
	r.db.Exec(ddl)
	var err error
	r.source, err = postgres.New(source.Options{URL: r.db.URL, Hub: "edu"})
	require.NoError(t, err)
	t.Cleanup(r.source.Close)
	st, err := store.New(r.storeDB.URL)
	require.NoError(t, err)
	t.Cleanup(st.Close)
	require.NoError(t, st.Migrate(ctx))

	saving := store.SaveInput{Revision: store.Revision{Number: 1, Definitions: config.Definitions{Hub: &config.Hub{
		Name: "edu", Entities: defs, Grants: []config.Grant{{Name: "a", Token: "t", Scope: "a"}},
	}}}}
	for _, def := range defs {
		e, err := r.source.Describe(ctx, def)
		require.NoError(t, err)
		saving.Entities = append(saving.Entities, e)
	}
	require.NoError(t, r.source.Install(ctx, saving.Entities))
	saving.Resync = saving.Entities
	saving.Origin, err = r.source.Origin(ctx)
	require.NoError(t, err)
	r.site = store.Site{Store: st, Name: "edu"}
	require.NoError(t, r.site.Revisions().Save(ctx, saving))
	r.Hub = r.process()
	r.drain()
	return r
}

// process returns the hub as another process would have it.
func (r *rig) process() *hub.Hub { return hub.New(r.site, r.source, r.broker, r.limits) }

func (r *rig) head() store.Head {
	head, err := r.Head(ctx)
	require.NoError(r.t, err)
	return head
}

// log takes the next batch as far as the log.
func (r *rig) log() (int64, hub.Transformed) {
	number := r.head().Batch + 1
	_, err := r.Scan(ctx, number)
	require.NoError(r.t, err)
	result, err := r.Transform(ctx, number)
	require.NoError(r.t, err)
	return number, result
}

func (r *rig) finish(number int64) hub.Notified {
	_, err := r.Publish(ctx, number)
	require.NoError(r.t, err)
	notified, err := r.MarkNotified(ctx, number)
	require.NoError(r.t, err)
	return notified
}

func (r *rig) batch() hub.Transformed {
	number, result := r.log()
	r.finish(number)
	return result
}

// drain runs batches until one is complete.
func (r *rig) drain() (batches []hub.Transformed) {
	for len(batches) == 0 || !batches[len(batches)-1].Complete {
		require.Less(r.t, len(batches), 300, "the hub does not catch up")
		batches = append(batches, r.batch())
	}
	return batches
}

// after runs SQL in the source, and returns the entries that it leads to as "op entity/scope key".
func (r *rig) after(sql string) (entries []string) {
	seen := len(r.messages())
	r.db.Exec(sql)
	r.drain()
	for _, m := range r.messages()[seen:] {
		for _, e := range m.Entries {
			entries = append(entries, string(e.Op)+" "+wire.Topics{}.Messages(m.Entity, m.Scope)+" "+e.Key[0])
		}
	}
	return entries
}

func (r *rig) messages() (messages []wire.Message) {
	for _, p := range r.broker.packets {
		if !p.Retained {
			m, err := wire.ParseMessage(p.Payload)
			require.NoError(r.t, err)
			require.Equal(r.t, wire.Topics{}.Messages(m.Entity, m.Scope), p.Topic)
			messages = append(messages, m)
		}
	}
	return messages
}

// consume returns the "id|name" lines that a consumer of a scope holds by the protocol's rule.
func (r *rig) consume(messages []wire.Message, entity string, scope wire.Scope) string {
	held, lines := map[string]wire.Entry{}, []string{}
	for _, m := range messages {
		for _, e := range m.Entries {
			old := held[e.Key[0]]
			newer := e.Version > old.Version || e.Version == old.Version && old.Op.Removes()
			if m.Entity == entity && scope.Contains(m.Scope) && newer {
				held[e.Key[0]] = e
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(held)) {
		var data struct {
			Name string `json:"name"`
		}
		if !held[key].Op.Removes() {
			require.NoError(r.t, json.Unmarshal(held[key].Data, &data))
			lines = append(lines, key+"|"+data.Name)
		}
	}
	return strings.Join(lines, "\n")
}

// converged compares what the broker was sent with a table.
func (r *rig) converged(table string) {
	require.Equal(r.t, r.db.Text("SELECT id, name FROM "+table+` ORDER BY id::text COLLATE "C"`), r.consume(r.messages(), table, ""))
}

func (r *rig) entityState(name string) store.EntityState {
	states, err := r.site.Entities().States(ctx)
	require.NoError(r.t, err)
	return states[slices.IndexFunc(states, func(s store.EntityState) bool { return s.Name == name })]
}
