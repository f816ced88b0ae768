//go:build unix

package chaos

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// replica is a subscriber, and what its target must hold.
type replica struct {
	target
	name     string
	node     *node
	region   string // its scope, or "" for everything
	filtered bool   // its rule leaves out the last school
}

// inScope is the condition on the source's rows that it reads.
func (c *replica) inScope() string {
	if c.region == "" {
		return `region <> ''`
	}
	return `region = '` + c.region + `'`
}

func setOf(rows []string) map[string]bool {
	set := make(map[string]bool, len(rows))
	for _, row := range rows {
		set[row] = true
	}
	return set
}

// beyond returns a few of the rows that others lack.
func beyond(rows, others []string) (found []string) {
	known := setOf(others)
	for _, row := range rows {
		if !known[row] && len(found) < 10 {
			found = append(found, row)
		}
	}
	return found
}

// onEachReplica runs commands for all replicas at once, and returns which succeeded.
func (r *rig) onEachReplica(succeeds func(*replica) bool) []bool {
	results := make([]bool, len(r.replicas))
	var running sync.WaitGroup
	for i, c := range r.replicas {
		running.Go(func() { results[i] = succeeds(c) })
	}
	running.Wait()
	return results
}

// converges requires that once "tidings wait" returns, each target has exactly its scope's rows.
func (r *rig) converges() {
	r.Helper()
	waited := r.onEachReplica(func(c *replica) bool {
		result := c.node.Run("wait", "--timeout", "90s")
		return assert.Zero(r, result.Code, "wait for %s:\n%s", c.name, result.Output())
	})
	require.NotContains(r, waited, false)
	for _, c := range r.replicas {
		r.requireEqual(c)
	}
}

func (r *rig) requireEqual(c *replica) {
	r.Helper()
	compare := func(table, columns, where string) {
		r.Helper()
		want := linesOf(r.source, fmt.Sprintf(`SELECT %s FROM %s WHERE %s`, columns, table, where))
		got := c.rows(table, strings.Split(columns, ", ")...)
		lacks, has := beyond(want, got), beyond(got, want)
		require.Empty(r, append(lacks, has...), "%s has not converged: its %s (%s) lacks %v and has %v", c.name, table, columns, lacks, has)
	}
	where := c.inScope()
	if c.filtered {
		where += " AND " + schoolFilter
	}
	compare("pupil", "id, region, school, serial", where)
	if r.isFull() {
		compare("club", "id, region, serial", c.inScope())
		compare("player", "id, club, region", c.inScope())
		compare("kid", r.kid.names(), "TRUE")
		assert.Empty(r, beyond(r.emitted(c, "NOT waits"), c.tags()), "%s has lost events", c.name)
	}
}

var tagPattern = regexp.MustCompile(`tag-\d+-\d+`)

// tags returns the tag of each event that has arrived, alone or in a digest.
func (c *replica) tags() []string {
	return tagPattern.FindAllString(strings.Join(c.rows("notice", "data"), " "), -1)
}

// emitted returns the tags of the committed events in a replica's scope.
func (r *rig) emitted(c *replica, where string) []string {
	return linesOf(r.source, `SELECT tag FROM emitted WHERE `+c.inScope()+` AND `+where)
}

// requireEveryEvent requires each target to get each committed event of its scope once, and no other.
// It gives time to the scheduled and merged ones, which "tidings wait" does not wait for.
func (r *rig) requireEveryEvent() {
	r.Helper()
	deadline := time.Now().Add(allowed(relayedLimit))
	for _, c := range r.replicas {
		want, got := r.emitted(c, "TRUE"), c.tags()
		for len(beyond(want, got)) > 0 && time.Now().Before(deadline) {
			time.Sleep(200 * time.Millisecond)
			got = c.tags()
		}
		require.Empty(r, beyond(want, got), "%s has lost events", c.name)
		require.Empty(r, beyond(got, want), "%s has events that were never committed in its scope", c.name)
		require.Equal(r, len(want), len(got), "%s has an event under two ids", c.name)
	}
}

// audit checks all that the SQL targets and the broker have ever had against the source's committed history.
func (r *rig) audit() {
	r.Helper()
	const states = `SELECT id, region, school, serial FROM seen`
	for _, c := range r.replicas {
		if c.db == nil {
			continue
		}
		assert.Empty(r, beyond(linesOf(c.db, states), linesOf(r.source, states+` WHERE `+c.inScope())),
			"%s has held states that were never committed in its scope", c.name)
		assert.Empty(r, c.db.Text(`SELECT * FROM (SELECT id, lag(serial) OVER (PARTITION BY id ORDER BY n) AS was, serial FROM seen) s
			WHERE serial < was LIMIT 10`), "a version has gone back in %s", c.name)
	}
	var sent []string
	for place := range r.tap.sent.Range {
		sent = append(sent, place.(string))
	}
	slices.Sort(sent)
	assert.NotEmpty(r, sent)
	assert.Empty(r, beyond(sent, linesOf(r.source, `SELECT id, region, school FROM seen`)),
		"records were published to scopes that they never belonged to")
}
