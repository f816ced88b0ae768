package client

import (
	"context"
	"fmt"

	"github.com/tidings/tidings/client/wire"
)

// shapes is what one Run knows of the hub's shapes.
type shapes struct {
	byID map[string]wire.Schema
	told map[string]string // by entity, the id of the shape that OnShape accepted last
}

// fetchShapes gets the shapes of a delivery before any handler runs, so that an outage never interrupts the delivery.
func (c *Consumer) fetchShapes(ctx context.Context, messages []wire.Message) error {
	if c.OnShape == nil {
		return nil
	}
	for _, m := range messages {
		if _, known := c.shapes.byID[m.Schema]; known || m.Schema == "" {
			continue
		}
		shape, err := c.Feed.Schema(ctx, m.Schema)
		if err != nil {
			return err
		}
		c.shapes.byID[m.Schema] = shape
	}
	return nil
}

// tellShape calls OnShape unless a change has the shape of its entity's last one.
func (c *Consumer) tellShape(ctx context.Context, change Change) error {
	if c.OnShape == nil || change.Schema == "" || c.shapes.told[change.Entity] == change.Schema {
		return nil
	}
	if err := c.OnShape(ctx, c.shapes.byID[change.Schema]); err != nil {
		return applicationError{fmt.Errorf("taking a new shape of %s: %w", change.Entity, err)}
	}
	c.shapes.told[change.Entity] = change.Schema
	return nil
}
