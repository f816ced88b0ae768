package demo

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tidings/tidings/deploy/examples/education"
)

// migrated is a table that tidings made, with the column that the example's migration adds.
var migrated = table{subscriber: city, name: "organization", columns: "id, name, hotline"}

// migrate runs the example's migration in the source, and shows the revision and the column that follow from it.
func (d *demo) migrate(ctx context.Context) error {
	migration := parseChange(education.Migration)
	d.say("\n%s  %s", time.Now().Format(time.TimeOnly), migration.title)
	if _, err := d.databases[sourceName].ExecContext(ctx, migration.sql); err != nil {
		return err
	}
	if err := d.waitForSubscribers(ctx); err != nil {
		return err
	}
	revisions, err := d.site.Store.Revisions().List(ctx, math.MaxInt32, 1)
	if err != nil {
		return err
	}
	for _, r := range revisions {
		d.say("  revision %d by %s: %s", r.Number, r.Author, strings.Join(r.Summary, ", "))
	}
	arrived, err := read(ctx, d.databases[migrated.subscriber], migrated.selectAll())
	if err != nil {
		return fmt.Errorf("reading the new column of the %s: %w", migrated.subscriber, err)
	}
	d.say("  %-9s %-15s %s", migrated.subscriber, migrated.name, strings.ReplaceAll(migrated.columns, ", ", " | "))
	for _, key := range slices.Sorted(maps.Keys(arrived)) {
		d.say("  %-25s %s", "", strings.Map(blankControl, arrived[key]))
	}
	return nil
}
