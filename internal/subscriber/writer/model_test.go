package writer_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	goredis "github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/writer"
	"github.com/tidings/tidings/internal/target/redis"
	"github.com/tidings/tidings/internal/testing/testenv"
)

// model is a set of rules, and in plain Go what they must leave in the target.
type model struct {
	rules []config.Rule
	check func(r *rig, pupils, cards []record)
}

func line(values ...any) string {
	return strings.ReplaceAll(strings.TrimSpace(fmt.Sprintln(values...)), " ", "|")
}

func names(records []record) (rows []string) {
	for _, p := range records {
		rows = append(rows, line(p.ID, p.Name))
	}
	return rows
}

// checkDesks allows any of the records that want a seat to have it. The others must be parked.
func checkDesks(r *rig, rows []string, pupils, cards []record) {
	wanted, waiting := map[int][2][]string{}, len(pupils)+len(cards)
	for side, records := range [][]record{pupils, cards} {
		for _, p := range records {
			claims := wanted[p.Seat]
			if claims[side] == nil {
				waiting--
			}
			claims[side] = append(claims[side], p.Name)
			wanted[p.Seat] = claims
		}
	}
	require.Len(r.t, rows, len(wanted), "%v for %v", rows, wanted)
	for _, row := range rows {
		cells := strings.Split(row, "|")
		claims, known := wanted[int(cells[0][0]-'0')]
		require.True(r.t, known, "nobody wants %s", row)
		for side, allowed := range claims {
			if allowed == nil {
				allowed = []string{"NULL"}
			}
			require.Contains(r.t, allowed, cells[1+side], "row %s", row)
		}
	}
	require.Len(r.t, r.parked(), waiting)
}

var (
	pupilDesk = keyed(rule("pupil", "desk", "seat", "name"), "seat")
	cardDesk  = keyed(rule("card", "desk", "seat", "card=name"), "seat")

	models = map[string]model{
		"where and split": {
			[]config.Rule{copyPupil, with(keyed(rule("pupil", "member", "id", "club=item", "name"), "id", "club"),
				func(r *config.Rule) { r.Each, r.Where = "clubs", "seat > 1" })},
			func(r *rig, pupils, _ []record) {
				var members []string
				for _, p := range pupils {
					var clubs []string
					require.NoError(r.t, json.Unmarshal([]byte(p.Clubs), &clubs))
					for _, club := range clubs {
						if p.Seat > 1 {
							members = append(members, line(p.ID, club, p.Name))
						}
					}
				}
				r.expect("pupil", "id,name", names(pupils)...)
				r.expect("member", "id,club,name", members...)
				require.Empty(r.t, r.parked())
			},
		},
		"merge under keys that move": {
			[]config.Rule{pupilDesk, cardDesk},
			func(r *rig, pupils, cards []record) { checkDesks(r, r.rows("desk", "seat,name,card"), pupils, cards) },
		},
		"soft deletes under keys that move": {
			[]config.Rule{soft(keyed(rule("pupil", "desk", "seat", "name", "active=true"), "seat"))},
			func(r *rig, pupils, _ []record) {
				checkDesks(r, slices.DeleteFunc(r.rows("desk", "seat,name,card,active"), func(row string) bool {
					return strings.HasSuffix(row, "|false")
				}), pupils, nil)
			},
		},
		"ignored deletes": {
			[]config.Rule{with(copyPupil, func(r *config.Rule) { r.Delete = config.DeleteIgnore })},
			func(r *rig, pupils, _ []record) { require.Subset(r.t, r.rows("pupil", "id,name"), names(pupils)) },
		},
	}
)

func openRedis(t *testing.T) database {
	url := testenv.Redis(t)
	to, err := redis.New(url)
	require.NoError(t, err)
	t.Cleanup(to.Close)
	options, err := goredis.ParseURL(string(url))
	require.NoError(t, err)
	reader := goredis.NewClient(options)
	t.Cleanup(func() { _ = reader.Close() })
	return database{Target: to, wipe: func() { require.NoError(t, reader.FlushDB(ctx).Err()) },
		rows: func(table, columns string) (rows []string) {
			keys, err := reader.Keys(ctx, table+":*").Result()
			require.NoError(t, err)
			for _, key := range keys {
				rows = append(rows, strings.ReplaceAll(line(reader.HMGet(ctx, key, strings.Split(columns, ",")...).Val()...), "<nil>",
					"NULL"))
			}
			return rows
		},
	}
}

// anyRecord draws from few keys, so that records meet. The SQL tables refuse the name "bad".
func anyRecord(names ...string) *rapid.Generator[record] {
	return rapid.Custom(func(t *rapid.T) record {
		return record{
			entity: rapid.SampledFrom([]string{"pupil", "pupil", "card"}).Draw(t, "entity"),
			ID:     rapid.IntRange(1, 4).Draw(t, "id"),
			Name:   rapid.SampledFrom(names).Draw(t, "name"),
			Seat:   rapid.IntRange(1, 4).Draw(t, "seat"),
			Clubs:  rapid.SampledFrom([]string{`[]`, `["go"]`, `["art","go"]`, `["art","run"]`}).Draw(t, "clubs"),
			scopes: rapid.SampledFrom([][]wire.Scope{{"a"}, nil, {"b"}, {"a", "b"}, nil}).Draw(t, "scopes"),
		}
	})
}

func eachModel(t *testing.T, databases map[string]func(*testing.T) database, property func(*rapid.T, *rig, model)) {
	for engine, open := range databases {
		for name, m := range models {
			t.Run(engine+"/"+name, func(t *testing.T) {
				t.Parallel()
				db := open(t)
				rapid.Check(t, func(t *rapid.T) {
					db.wipe()
					r := newRig(t, db, m.rules...)
					r.setBulk(rapid.Bool().Draw(t, "bulk"))
					property(t, r, m)
					m.check(r, r.hub.all("pupil"), r.hub.all("card"))
				})
			})
		}
	}
}

func TestMessagesInAnyOrderAndNumberLeaveTheSameRows(t *testing.T) {
	t.Parallel()
	eachModel(t, map[string]func(*testing.T) database{"postgres": openPostgres, "redis": openRedis}, func(t *rapid.T, r *rig, _ model) {
		r.sync()
		var messages []wire.Message
		for _, batch := range rapid.SliceOfN(rapid.SliceOfN(anyRecord("an", "bo", "cy"), 1, 4), 3, 8).Draw(t, "batches") {
			for _, m := range r.hub.commit(batch...) {
				messages = append(messages, slices.Repeat([]wire.Message{m}, rapid.IntRange(1, 2).Draw(t, "copies"))...)
			}
		}
		for messages = rapid.Permutation(messages).Draw(t, "order"); len(messages) > 0; {
			n := min(len(messages), rapid.IntRange(1, 12).Draw(t, "together"))
			r.deliver(messages[:n]...)
			messages = messages[n:]
		}
	})
}

func TestAnyHistoryConvergesOnTheModel(t *testing.T) {
	t.Parallel()
	eachModel(t, map[string]func(*testing.T) database{"postgres": openPostgres, "redis": openRedis, "not atomic": openLoose},
		func(t *rapid.T, r *rig, m model) {
			r.hub.pageSize = rapid.SampledFrom([]int{1000, 1, 3}).Draw(t, "page")
			changes := rapid.SliceOfN(anyRecord("an", "bo", "cy", "bad"), 1, 5)
			step := func() {
				if _, err := r.step(); !errors.Is(err, errCrash) {
					require.NoError(t, err)
				}
			}
			r.hub.commit(changes.Draw(t, "first")...)
			step()
			actions := []string{"commit", "step", "commit and step", "commit and step", "commit and crash", "crash", "retry",
				"narrow the rules", "restore the hub"}
			for _, action := range rapid.SliceOfN(rapid.SampledFrom(actions), 8, 20).Draw(t, "actions") {
				if strings.HasPrefix(action, "commit") {
					r.hub.commit(changes.Draw(t, "changes")...)
				}
				l, crashes := r.Target.(*loose)
				switch {
				case strings.HasSuffix(action, "crash") && crashes:
					l.crash = true
					step()
					l.crash = false
				case strings.HasSuffix(action, "crash"), strings.HasSuffix(action, "step"):
					step()
				case action == "retry":
					_, _, err := r.engine.RetryAll(ctx)
					require.NoError(t, err)
				case action == "narrow the rules":
					narrow := slices.Clone(m.rules)
					narrow[0].Where = rapid.SampledFrom([]string{"id > 2", "id < 3"}).Draw(t, "where")
					r.changeRules(narrow...)
					step()
				case action == "restore the hub":
					r.hub.restore(changes.Draw(t, "backup")...)
				}
			}
			r.changeRules(m.rules...)
			var corrected []record
			for _, p := range slices.Concat(r.hub.all("pupil"), r.hub.all("card")) {
				if p.Name == "bad" {
					p.Name = "good"
					corrected = append(corrected, p)
				}
			}
			r.sync(corrected...)

			found, err := r.engine.Verify(ctx, writer.VerifyOptions{})
			require.NoError(t, err)
			delete(found.Found, writer.Refused)
			require.Empty(t, found.Found, "%+v", found.Differences)
		})
}
