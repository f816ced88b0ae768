package writer_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/writer"
	"github.com/tidings/tidings/internal/target"
)

// listCounter counts the attempts to change a target's list of writers.
type listCounter struct {
	target.Target
	attempts atomic.Int64
}

func (c *listCounter) Begin(ctx context.Context, ledger string, step int64) (target.Tx, error) {
	if ledger == "/writers" {
		c.attempts.Add(1)
	}
	return c.Target.Begin(ctx, ledger, step)
}

func TestSubscribersThatStartTogetherJoinTheListInOneAttemptEach(t *testing.T) {
	t.Parallel()
	const count = 12
	db := openPostgres(t)
	counter := &listCounter{Target: db.Target}
	db.Target = counter
	h := newHub()
	h.commit(pupil(1, "ada", 0))
	lists := new(writer.WriterLists)
	var rigs []*rig
	for i := range count {
		name := fmt.Sprint("school", i)
		db.sql.Exec("CREATE TABLE " + name + " (id int PRIMARY KEY, name text)")
		r := join(t, db, h, config.Subscriber{Name: name, Rules: []config.Rule{rule("pupil", name, "id", "name")}}, writer.SiteInfo{})
		r.engine.Writers = lists
		require.NoError(t, r.engine.Reload(ctx, r.state()))
		rigs = append(rigs, r)
	}
	var loads errgroup.Group
	for _, r := range rigs {
		loads.Go(func() error {
			_, err := r.step()
			return err
		})
	}
	require.NoError(t, loads.Wait())
	require.EqualValues(t, count, counter.attempts.Load())
	list, err := db.Checkpoint(ctx, "/writers")
	require.NoError(t, err)
	for _, r := range rigs {
		r.expect(r.engine.Def.Name, "id,name", "1|ada")
		require.Contains(t, string(list.State), `"`+r.engine.Def.Name+`"`)
	}
}
