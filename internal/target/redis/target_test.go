package redis_test

import (
	"encoding/base64"
	"strconv"
	"strings"
	"testing"

	goredis "github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/localserver"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/redis"
	"github.com/tidings/tidings/internal/target/targettest"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func dial(t testing.TB, url config.URL) *goredis.Client {
	options, err := goredis.ParseURL(string(url))
	require.NoError(t, err)
	client := goredis.NewClient(options)
	testenv.Own(t, client, nil)
	return client
}

func open(t testing.TB, url config.URL) *redis.Target {
	to, err := redis.New(url)
	require.NoError(t, err)
	t.Cleanup(to.Close)
	return to
}

func private(t *testing.T, settings ...string) *localserver.Redis {
	s, err := localserver.StartRedis(t.Context(), localserver.Options{Settings: settings})
	testenv.Own(t, s, err)
	return s
}

// seats takes the id and the occupant of each row in turn.
func seats(action target.Action, texts ...string) target.Write {
	w := target.Write{Table: target.Table{Name: "seat"}, Action: action, KeyLen: 1,
		Columns: []wire.Column{{Name: "id", Kind: wire.Text}, {Name: "who", Kind: wire.Text}}}
	for i := 0; i < len(texts); i += 2 {
		w.Rows = append(w.Rows, []wire.Value{{Text: texts[i], Valid: true}, {Text: texts[i+1], Valid: true}})
	}
	return w
}

func begin(t testing.TB, to *redis.Target, step int64, writes ...target.Write) (target.Tx, []target.Refusal) {
	tx, err := to.Begin(t.Context(), "reader", step)
	require.NoError(t, err)
	refusals, err := tx.Write(t.Context(), writes)
	require.NoError(t, err)
	return tx, refusals
}

func TestConformance(t *testing.T) {
	t.Parallel()
	targettest.Run(t, targettest.Engine{
		New: func(url config.URL) (target.Target, error) { return redis.New(url) },
		Place: func(t *testing.T) targettest.Place {
			url := testenv.Redis(t)
			client := dial(t, url)
			return targettest.Place{URL: url, Row: func(table target.Table, key wire.Key) map[string]string {
				name := table.Name
				for _, part := range key {
					name += ":" + strings.ReplaceAll(strings.ReplaceAll(part, "%", "%25"), ":", "%3A")
				}
				fields, err := client.HGetAll(t.Context(), name).Result()
				require.NoError(t, err)
				for _, c := range table.Columns {
					if raw, ok := fields[c.Name]; ok && c.Kind == wire.Bytes {
						fields[c.Name] = base64.StdEncoding.EncodeToString([]byte(raw))
					}
				}
				if len(fields) == 0 {
					return nil
				}
				return fields
			}}
		},
	})
}

func TestOtherKindsOfKeyAreLeftAlone(t *testing.T) {
	t.Parallel()
	ctx, url := t.Context(), testenv.Redis(t)
	to, client := open(t, url), dial(t, url)
	require.NoError(t, client.Set(ctx, "seat:1", "theirs", 0).Err())
	require.NoError(t, client.HSet(ctx, "seat:archive:1", "who", "theirs").Err())

	tx, refusals := begin(t, to, 0, seats(target.Upsert, "1", "a", "2", "b", "3", "c"),
		seats(target.Update, "1", "a"), seats(target.Delete, "1", ""))
	require.Len(t, refusals, 1)
	assert.Equal(t, [2]int{0, 0}, [2]int{refusals[0].Write, refusals[0].Row})
	assert.Contains(t, refusals[0].Reason, "holds a string")
	require.NoError(t, client.Set(ctx, "seat:3", "theirs", 0).Err())
	require.NoError(t, tx.Commit(ctx, nil, nil))
	assert.Equal(t, []any{"theirs", "theirs"}, client.MGet(ctx, "seat:1", "seat:3").Val())

	tx, _ = begin(t, to, 1)
	found, err := tx.Compare(ctx, seats(target.Upsert, "1", "a", "2", "b"))
	require.NoError(t, err)
	assert.Equal(t, []target.Comparison{{}, {Key: wire.Key{"2"}}}, found)
	for table, want := range map[string][]wire.Key{"seat": {{"2"}}, "se?t": nil, "seat:archive": {{"1"}}} {
		keys, _, err := to.Keys(ctx, target.Table{Name: table, Key: []string{"id"}}, "", 100)
		require.NoError(t, err)
		assert.Equal(t, want, keys, table)
	}
	_, err = to.Describe(ctx, "_tidings")
	assert.ErrorContains(t, err, "another table name")
}

func TestAStaleTransactionWritesNothing(t *testing.T) {
	t.Parallel()
	url := testenv.Redis(t)
	to := open(t, url)
	loser, _ := begin(t, to, 0, seats(target.Upsert, "30", "ghost"))
	winner, _ := begin(t, to, 0, seats(target.Delete, "30", ""))
	require.NoError(t, winner.Commit(t.Context(), nil, nil))
	require.ErrorIs(t, loser.Commit(t.Context(), []target.LedgerEntry{{Namespace: "v", Key: "30", Value: []byte{1}}}, nil), target.ErrStale)
	assert.Equal(t, []string{"_tidings:reader:checkpoint"}, dial(t, url).Keys(t.Context(), "*").Val())
}

func TestTroubleAtTheServerCommitsNothing(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), private(t, "user writer on >hunter2 ~* +@all")
	to, admin := open(t, config.URL("redis://writer:hunter2@"+s.Address)), dial(t, s.URL(0))
	for cause, commands := range map[string][2][]any{
		"OOM":        {{"config", "set", "maxmemory", "1"}, {"config", "set", "maxmemory", "0"}},
		"NOPERM":     {{"acl", "setuser", "writer", "-del"}, {"acl", "setuser", "writer", "+del"}},
		"NOREPLICAS": {{"config", "set", "min-replicas-to-write", "1"}, {"config", "set", "min-replicas-to-write", "0"}},
	} {
		tx, refusals := begin(t, to, 0, seats(target.Upsert, "1", "a secret"), seats(target.Delete, "2", ""))
		require.Empty(t, refusals)
		require.NoError(t, admin.Do(ctx, commands[0]...).Err())
		err := tx.Commit(ctx, nil, nil)
		require.ErrorContains(t, err, cause)
		assert.NotRegexp(t, "a secret|hunter2", err.Error())
		require.NoError(t, admin.Do(ctx, commands[1]...).Err())
		assert.Empty(t, admin.Keys(ctx, "*").Val(), cause)
	}

	tx, _ := begin(t, to, 0, seats(target.Upsert, "1", "kept"))
	require.NoError(t, tx.Commit(ctx, nil, []byte("state")))
	tx, _ = begin(t, to, 1, seats(target.Upsert, "1", "lost"))
	s.Kill()
	require.Error(t, tx.Commit(ctx, nil, nil))
	require.NoError(t, s.Restart(ctx))
	testenv.Until(t, "the checkpoint is back", func() bool {
		c, _ := to.Checkpoint(ctx, "reader")
		return c.Step == 1 && string(c.State) == "state"
	})
	assert.Equal(t, "kept", admin.HGet(ctx, "seat:1", "who").Val())
}

func TestWhatCannotWorkIsNamed(t *testing.T) {
	t.Parallel()
	_, err := redis.New("redis://u:hunter2@127.0.0.1:1/first")
	require.ErrorContains(t, err, "write redis://")
	assert.NotContains(t, err.Error(), "hunter2")

	_, err = redis.New("rediss://127.0.0.1:1?ca=missing.pem")
	require.ErrorContains(t, err, `"ca" names the authority's certificate`)

	url := testenv.Redis(t)
	require.NoError(t, dial(t, url).HSet(t.Context(), "_tidings:reader:checkpoint", "format", 99, "step", 0).Err())
	_, err = open(t, url).Begin(t.Context(), "reader", 0)
	assert.ErrorContains(t, err, "upgrade tidings")

	port, err := localserver.FreePort(0)
	require.NoError(t, err)
	node := private(t, "cluster-enabled yes", "cluster-port "+strconv.Itoa(port))
	assert.ErrorContains(t, open(t, node.URL(0)).Install(t.Context(), nil), "use a single server")
}

func TestAServerThatMayEvictIsRefused(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	s := private(t, "user managed on >pw ~* +@all -config", "user noinfo on >pw ~* +@all -info", "user blind on >pw ~* +@all -config -info")
	admin := dial(t, s.URL(0))
	as := func(user, query string) *redis.Target {
		return open(t, config.URL("redis://"+user+":pw@"+s.Address+query))
	}
	for _, to := range []*redis.Target{as("managed", ""), as("noinfo", ""), as("managed", "?maxmemory_policy=noeviction")} {
		policies := map[string]bool{"noeviction": false, "volatile-lru": false, "allkeys-lru": true, "allkeys-random": true}
		for policy, evicts := range policies {
			require.NoError(t, admin.ConfigSet(ctx, "maxmemory-policy", policy).Err())
			_, planErr := to.Plan(ctx, nil)
			_, beginErr := to.Begin(ctx, "reader", 0)
			for _, err := range []error{planErr, beginErr} {
				if !evicts {
					require.NoError(t, err)
					continue
				}
				require.ErrorAs(t, err, new(target.UnfitError))
				assert.ErrorContains(t, err, "maxmemory-policy is "+policy)
			}
		}
	}
	require.ErrorContains(t, as("blind", "").Install(ctx, nil), "+info")
	assert.NoError(t, as("blind", "?maxmemory_policy=noeviction").Install(ctx, nil))

	s.Kill()
	assert.NotErrorAs(t, as("managed", "").Install(ctx, nil), new(target.UnfitError), "an outage")
}

// BenchmarkTransaction reads 20,000 entries, and writes as many entries and rows of ten columns.
func BenchmarkTransaction(b *testing.B) {
	to, w := open(b, testenv.Redis(b)), target.Write{Table: target.Table{Name: "wide"}, KeyLen: 1, Rows: make([][]wire.Value, 20_000)}
	keys, entries := make([]string, len(w.Rows)), make([]target.LedgerEntry, len(w.Rows))
	for c := range 10 {
		w.Columns = append(w.Columns, wire.Column{Name: "column" + strconv.Itoa(c), Kind: wire.Text})
		for i := range w.Rows {
			keys[i] = strconv.Itoa(1_000_000 + i)
			w.Rows[i] = append(w.Rows[i], wire.Value{Text: keys[i], Valid: true})
			entries[i] = target.LedgerEntry{Namespace: "v", Key: keys[i], Value: make([]byte, 16)}
		}
	}
	for step := int64(0); b.Loop(); step++ {
		tx, _ := begin(b, to, step, w)
		_, err := tx.LedgerEntries(b.Context(), "v", keys)
		require.NoError(b, err)
		require.NoError(b, tx.Commit(b.Context(), entries, nil))
	}
	b.ReportMetric(float64(b.N*len(w.Rows))/b.Elapsed().Seconds(), "rows/s")
}
