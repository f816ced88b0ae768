package client

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/wire"
)

// position is how far a Consumer has come. A Checkpoint stores it as JSON.
type position struct {
	View         string `json:"view"` // the scope and the entities; a change of them starts a new load
	Cursor       string `json:"cursor"`
	Generation   int    `json:"generation"`
	Loading      bool   `json:"loading,omitzero"`
	SweepPending bool   `json:"unswept,omitzero"` // records of earlier generations may remain
}

// newLoad returns the position at the start of the next generation's load.
func (p position) newLoad(view, cursor string) position {
	return position{View: view, Cursor: cursor, Generation: p.Generation + 1, Loading: true, SweepPending: p.Generation > 0}
}

// loadPosition sets the position that Run starts from.
func (c *Consumer) loadPosition(ctx context.Context) error {
	p, err := c.savedPosition(ctx)
	if err != nil {
		return err
	}
	view := fmt.Sprintf("%s %v", c.View.Scope, slices.Sorted(slices.Values(c.entities)))
	if p.View != view {
		p = p.newLoad(view, wire.Reload(p.Cursor))
	}
	c.setPosition(p)
	return nil
}

// savedPosition reads the Checkpoint. Without one, it returns the position that an earlier Run left in memory.
func (c *Consumer) savedPosition(ctx context.Context) (position, error) {
	if c.Checkpoint == nil {
		return c.currentPosition(), nil
	}
	text, err := c.Checkpoint.Load(ctx)
	if err != nil {
		return position{}, fmt.Errorf("loading the checkpoint: %w", err)
	}
	if text == "" {
		return position{}, nil
	}
	var p position
	if err := json.Unmarshal([]byte(text), &p); err != nil {
		return position{}, errors.New("the checkpoint is damaged; restore it, or remove it together with the consumer's data")
	}
	return p, nil
}

// savePosition writes the Checkpoint first, so that Await never sees a position that is not saved.
func (c *Consumer) savePosition(ctx context.Context, p position) error {
	if err := c.writeCheckpoint(ctx, p); err != nil {
		return applicationError{fmt.Errorf("saving the checkpoint: %w", err)}
	}
	c.setPosition(p)
	return nil
}

func (c *Consumer) writeCheckpoint(ctx context.Context, p position) error {
	if c.Checkpoint == nil {
		return nil
	}
	text, err := json.Marshal(p)
	if err != nil {
		return err
	}
	return c.Checkpoint.Save(ctx, string(text))
}

func (c *Consumer) setPosition(p position) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.position = p
	if c.changed != nil {
		close(c.changed)
		c.changed = nil
	}
}

func (c *Consumer) currentPosition() position {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.position
}

// watchPosition returns the position, and a channel that is closed when it next changes.
func (c *Consumer) watchPosition() (position, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.changed == nil {
		c.changed = make(chan struct{})
	}
	return c.position, c.changed
}
